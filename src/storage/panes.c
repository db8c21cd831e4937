/*
 * The stored panes of a rollup, and the rows of their blocks. See panes.h.
 */
#include "postgres.h"

#include "access/xact.h"

#include "storage/panes.h"
#include "storage/schema.h"
#include "time/instant.h"

WmScan *
wm_scan_panes(int32 rollup_id, Snapshot snapshot, TimestampTz from, TimestampTz before)
{
	return wm_scan_table(&wm_pane_table, "pane_pkey", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GE("pane_start", from),
								  WM_LT("pane_start", before)));
}

bool
wm_find_pane(int32 rollup_id, Snapshot snapshot, TimestampTz start, WmPaneRow *row)
{
	return wm_scan_first(
		wm_scan_table(&wm_pane_table, "pane_pkey", snapshot,
					  WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_EQ("pane_start", start))),
		row);
}

WmScan *
wm_scan_due_panes(int32 rollup_id, Snapshot snapshot, TimestampTz after, TimestampTz through)
{
	return wm_scan_table(&wm_pane_table, "pane_due", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GT("next_end", after),
								  WM_LE("next_end", Min(through, WM_NEVER - 1))));
}

void
wm_save_pane(WmPaneRow *row)
{
	wm_save_row(&wm_pane_table, row);
}

void
wm_delete_pane(const WmPaneRow *row)
{
	wm_delete_row(&wm_pane_table, row);
}

WmScan *
wm_scan_blocks(int32 rollup_id, Snapshot snapshot, TimestampTz first, TimestampTz last)
{
	return wm_scan_table(&wm_block_table, "block_pkey", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GE("pane_start", first),
								  WM_LE("pane_start", last)));
}

void
wm_fetch_block(WmBlockRow *row)
{
	wm_fetch_row(&wm_block_table, row);
}

void
wm_insert_block(WmBlockRow *row)
{
	wm_insert_row(&wm_block_table, row);
}

void
wm_delete_block(const WmBlockRow *row)
{
	wm_delete_row(&wm_block_table, row);
}

void
wm_delete_panes(int32 rollup_id)
{
	CommandCounterIncrement();
	(void) wm_scan_delete_all(
		wm_scan_table(&wm_pane_table, "pane_pkey", NULL, WM_WHERE(WM_EQ("rollup_id", rollup_id))));
	(void) wm_scan_delete_all(wm_scan_table(&wm_block_table, "block_pkey", NULL,
											WM_WHERE(WM_EQ("rollup_id", rollup_id))));
}
