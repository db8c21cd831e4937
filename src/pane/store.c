/*
 * The store of panes: adding to it, and forgetting. See flush/methods.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "flush/expired.h"
#include "flush/methods.h"
#include "flush/withheld.h"
#include "ingest/imports.h"
#include "pane/pane.h"
#include "state/cuts.h"
#include "storage/panes.h"
#include "storage/streams.h"
#include "storage/windows.h"

static void
add_pane(WmFlush *flush, const WmStore *store, const WmLocalPane *pane)
{
	WmPaneRow row = {.rollup_id = store->rollup->id,
					 .start = pane->bounds.start,
					 .end = pane->bounds.end,
					 .last_end = pane->bounds.last_end,
					 .next_end = WM_NEVER};
	TimestampTz first_due = wm_first_due_end(store->rollup, pane);
	bool exists = wm_find_pane(row.rollup_id, SnapshotSelf, row.start, &row);

	for (int i = 0; i < pane->groups->count; i++)
	{
		WmGroup *group = pane->groups->all[i];

		group->changed_by = flush->flush_id;
		row.events += group->events;
		row.unstored |= group->unstored;
	}
	wm_add_run(store, pane, !exists);

	row.next_end = first_due > pane->bounds.first_end ? Min(row.next_end, first_due) : first_due;
	row.changed_by = flush->flush_id;
	row.changed_at = flush->clock;
	wm_save_pane(&row);
}

static void
give_up_window(const WmStore *store, WmResults *results, const WmLetterRow *letter)
{
	wm_remove_result(results, (WmWindow){letter->event_time, letter->window_end},
					 wm_stored_key(letter->group_key, letter->group_hash));
}

static TimestampTz
next_end(const WmRollup *rollup)
{
	WmPaneRow pane = {.next_end = WM_NEVER};

	(void) wm_scan_first(wm_scan_due_panes(rollup->id, SnapshotSelf, WM_NO_TIME, WM_NEVER), &pane);
	return pane.next_end;
}

static TimestampTz
first_kept(const WmRollup *rollup)
{
	WmPaneRow pane = {.start = WM_NEVER};

	(void) wm_scan_first(wm_scan_panes(rollup->id, SnapshotSelf, WM_NO_TIME, WM_NEVER), &pane);
	return pane.start;
}

static TimestampTz
first_end_after(const WmRollup *rollup, TimestampTz time)
{
	WmScan *scan =
		wm_scan_panes(rollup->id, SnapshotSelf,
					  wm_windows_span(&rollup->window, Max(time, WM_TIME_MIN)).start, WM_NEVER);
	TimestampTz end = WM_NEVER;
	WmPaneRow pane;

	while (end == WM_NEVER && wm_scan_next(scan, &pane))
		end = wm_first_end_after(&rollup->window, Max(pane.start, WM_TIME_MIN), time);
	wm_scan_end(scan);
	return end;
}

static void
forget_panes(WmFlush *flush, const WmStore *store, TimestampTz through)
{
	WmScan *scan = wm_scan_panes(store->rollup->id, NULL, WM_NO_TIME, through);
	WmSpans withheld = wm_withheld_spans(store->rollup);
	WmPaneRow pane;

	while (wm_scan_next(scan, &pane))
	{
		if (pane.last_end <= through &&
			!wm_spans_overlap(&withheld, (WmWindow){pane.start, pane.end}))
			wm_drop_pane(store, &pane);
	}
	wm_scan_end(scan);
}

static bool
expire_windows(const WmRollup *rollup, TimestampTz through, List **spans)
{
	WmScan *scan = wm_scan_windows(rollup->id, NULL, WM_NO_TIME, through);
	bool any = false;
	WmWindowRow row;

	for (; wm_scan_next(scan, &row); any = true)
	{
		*spans = wm_add_expired(*spans, rollup, (WmWindow){row.start, row.end}, row.unstored);
		wm_scan_delete(scan);
	}
	wm_scan_end(scan);
	return any;
}

static void
visit_forgotten(const WmFlush *flush, const WmRollup *rollup, TimestampTz after,
				WmWindowVisitor visit, void *arg)
{
	WmScan *scan = wm_scan_windows(rollup->id, NULL, after, WM_NEVER);
	WmWindowRow window;

	while (wm_scan_next(scan, &window))
	{
		if (wm_has_forgotten(&flush->state, rollup, window.end))
			visit((WmWindow){window.start, window.end}, arg);
	}
	wm_scan_end(scan);
}

typedef struct Coverage
{
	int32 rollup_id;
	bool all_published;
} Coverage;

static void
check_published(WmWindow window, void *arg)
{
	Coverage *coverage = arg;

	coverage->all_published =
		coverage->all_published && wm_find_window(coverage->rollup_id, SnapshotSelf, window, NULL);
}

static bool
is_wholly_published(const WmRollup *rollup, const WmPaneRow *pane)
{
	Coverage coverage = {rollup->id, true};

	wm_visit_windows(&rollup->window, Max(pane->start, WM_TIME_MIN), WM_NO_TIME, pane->next_end,
					 WM_NEVER, check_published, &coverage);
	return coverage.all_published;
}

/*
 * A pane stays while a window that was never published needs it. Where windows overlap, the open
 * ones then keep all their panes, since none can be made final, and they await publishing again.
 */
static void
drop_published_panes(const WmStore *store, TimestampTz watermark)
{
	const WmRollup *rollup = store->rollup;
	WmScan *scan = wm_scan_due_panes(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	bool keeps_open = false;
	WmPaneRow pane;

	while (!keeps_open && wm_scan_next(scan, &pane))
		keeps_open = rollup->window.kind != WM_TUMBLING &&
					 !wm_is_closed(pane.last_end, watermark) && !is_wholly_published(rollup, &pane);
	wm_scan_end(scan);

	scan = wm_scan_panes(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	while (wm_scan_next(scan, &pane))
	{
		if (keeps_open && !wm_is_closed(pane.last_end, watermark))
		{
			TimestampTz first_open =
				wm_first_end_after(&rollup->window, Max(pane.start, WM_TIME_MIN), watermark);

			pane.next_end = Min(pane.next_end, first_open);
			wm_save_pane(&pane);
		}
		else if (is_wholly_published(rollup, &pane))
			wm_drop_pane(store, &pane);
	}
	wm_scan_end(scan);
	CommandCounterIncrement();
}

/*
 * A closed window that shares a pane with an unpublished one has lost only some of its events. It
 * becomes final, so that a late event cannot publish the rest as the whole.
 */
static void
truncate_panes(WmFlush *flush, const WmStore *store)
{
	int32 id = store->rollup->id;
	WmScan *scan = wm_scan_windows(id, NULL, WM_NO_TIME, WM_NEVER);
	bool any_final = false;
	WmWindowRow record;
	WmRollupRow row;

	wm_recall_panes(store->rollup);
	drop_published_panes(store, flush->state.watermark);
	while (wm_scan_next(scan, &record))
	{
		if (!wm_is_closed(record.end, flush->state.watermark) ||
			!wm_scan_first(wm_scan_panes(id, SnapshotSelf, record.start, record.end), NULL))
		{
			wm_scan_delete(scan);
			continue;
		}
		record.events = WM_TRUNCATED;
		record.published_by = flush->flush_id;
		wm_save_window(&record);
		any_final = true;
	}
	wm_scan_end(scan);

	if (any_final && wm_find_rollup_row_by_id(id, &row) &&
		wm_note_imports(&row, flush->state.watermark, 0))
	{
		wm_save_rollup_row(&row);
		wm_flush_redefined(flush);
	}
}

static void
rehash_panes(WmFlush *flush, const WmStore *store)
{
	WmScan *scan = wm_scan_panes(store->rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark pane", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmPaneRow pane;

	for (; wm_scan_next(scan, &pane); MemoryContextReset(scratch))
		flush->changed |= wm_rehash_pane(store, &pane);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
}

const WmStoreMethods wm_pane_methods = {
	.read = &wm_pane_read_methods,
	.add = add_pane,
	.follow = wm_follow_in_panes,
	.publish = wm_publish_panes,
	.retry = wm_retry_window,
	.give_up = give_up_window,
	.next_end = next_end,
	.first_kept = first_kept,
	.first_end_after = first_end_after,
	.forget = forget_panes,
	.expire = expire_windows,
	.truncate = truncate_panes,
	.visit_forgotten = visit_forgotten,
	.rehash = rehash_panes,
	.follow_zone = wm_rezone_panes,
	.discard = wm_discard_panes,
	.refresh = wm_refresh_panes,
	.erase = wm_erase_from_panes,
	.judge_history = wm_judge_panes,
	.change_history = wm_change_panes,
};
