/*
 * The stored panes of a rollup, and the rows of their blocks. See panes.h.
 */
#include "postgres.h"

#include "storage/bundles.h"
#include "storage/fronts.h"
#include "storage/panes.h"
#include "storage/schema.h"
#include "time/instant.h"

/* Beside a larger block, the cost of a row is small. A bundle of these fits in a page. */
#define LARGEST_BUNDLED_BLOCK 200

/* The index of due panes knows only the loose ones. */
static bool
is_published(const void *pane)
{
	return ((const WmPaneRow *) pane)->next_end == WM_NEVER;
}

static bool
is_small(const void *row)
{
	const WmBlockRow *block = row;

	return block->data != NULL && block->bytes <= LARGEST_BUNDLED_BLOCK;
}

static const WmBundleKind panes = {
	WM_BUNDLE_OF_PANES, &wm_pane_table, "pane_pkey", {"pane_start"}, is_published};
static const WmBundleKind blocks = {
	WM_BUNDLE_OF_BLOCKS, &wm_block_table, "block_pkey", {"pane_start", "run", "id"}, is_small};

WmScan *
wm_scan_panes(int32 rollup_id, Snapshot snapshot, TimestampTz from, TimestampTz before)
{
	WmFront front = wm_front(rollup_id, snapshot);

	return wm_scan_with_bundles(&panes, snapshot,
								WM_WHERE(WM_EQ("rollup_id", rollup_id),
										 WM_GE("pane_start", Max(from, Min(front.kept, before))),
										 WM_LT("pane_start", before)));
}

bool
wm_find_pane(int32 rollup_id, Snapshot snapshot, TimestampTz start, WmPaneRow *row)
{
	return wm_scan_first(
		wm_scan_with_bundles(&panes, snapshot,
							 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_EQ("pane_start", start))),
		row);
}

WmScan *
wm_scan_due_panes(int32 rollup_id, Snapshot snapshot, TimestampTz after, TimestampTz through)
{
	WmFront front = wm_front(rollup_id, snapshot);

	if (front.due > after)
		after = front.due - 1;
	return wm_scan_table(&wm_pane_table, "pane_due", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GT("next_end", after),
								  WM_LE("next_end", Min(through, WM_NEVER - 1))));
}

void
wm_save_pane(WmPaneRow *row)
{
	wm_lower_front(row->rollup_id, row->next_end, row->start);
	wm_save_bundled(&panes, row);
}

void
wm_delete_pane(const WmPaneRow *row)
{
	wm_delete_bundled(&panes, row);
}

WmScan *
wm_scan_blocks(int32 rollup_id, Snapshot snapshot, TimestampTz first, TimestampTz last)
{
	return wm_scan_with_bundles(&blocks, snapshot,
								WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GE("pane_start", first),
										 WM_LE("pane_start", Min(last, WM_NEVER - 1))));
}

void
wm_fetch_block(WmBlockRow *row)
{
	wm_fetch_bundled(&blocks, row);
}

void
wm_insert_block(WmBlockRow *row)
{
	wm_insert_row(&wm_block_table, row);
}

void
wm_delete_block(const WmBlockRow *row)
{
	wm_delete_bundled(&blocks, row);
}

void
wm_delete_panes(int32 rollup_id)
{
	wm_delete_with_bundles(&panes, rollup_id);
	wm_delete_with_bundles(&blocks, rollup_id);
}

void
wm_bundle_panes(int32 rollup_id, WmWindow starts, int size)
{
	(void) wm_bundle_rows(&blocks, rollup_id, wm_bundle_rows(&panes, rollup_id, starts, size, size),
						  size, 2);
}
