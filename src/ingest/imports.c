/*
 * Telling imported history from published results. See imports.h.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "catalog/results.h"
#include "ingest/imports.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/windows.h"

typedef struct Search
{
	const WmRollup *rollup;
	WmResultIndex index;
	bool found;
} Search;

bool
wm_note_imports(WmRollupRow *row, TimestampTz watermark, int64 longest)
{
	TimestampTz before = Max(watermark, WM_TIME_MIN); /* so that it shows without a watermark too */
	bool is_news = before > row->imported_before || longest > row->longest_import;

	row->imported_before = Max(row->imported_before, before);
	row->longest_import = Max(row->longest_import, longest);
	return is_news;
}

/* The result rows are read first: a flush that commits meanwhile brings their record with it. */
static void
check_window(WmWindow window, void *arg)
{
	Search *search = arg;
	int32 id = search->rollup->id;
	WmWindowRow record;
	bool has_rows;

	if (search->found)
		return;
	has_rows = wm_window_has_results(&search->index, window);
	if (wm_find_window(id, NULL, window, &record))
		search->found = record.events == WM_TRUNCATED;
	else
		search->found =
			has_rows && !wm_scan_first(wm_scan_panes(id, NULL, window.start, window.end), NULL);
}

bool
wm_has_session(const WmRollup *rollup, Snapshot snapshot, WmKey key, WmWindow window)
{
	const WmKeyLayout *keys = &rollup->plan.layout.keys;
	WmScan *scan = wm_scan_sessions_of_hash(rollup->id, snapshot, key.hash, window.start);
	bool found = false;
	WmSessionRow row;

	while (wm_scan_next_kept(scan, &row))
	{
		if (wm_key_equal(keys, key, wm_stored_key(row.key, key.hash)))
		{
			found = row.start < window.end;
			break;
		}
	}
	wm_scan_end(scan);
	return found;
}

List *
wm_imported_sessions(const WmRollup *rollup, WmKey key, WmWindow range)
{
	WmResultIndex index = wm_open_result_index(rollup, AccessShareLock);
	List *windows = wm_results_overlapping(&index, key, range, rollup->longest_import);
	ListCell *cell;

	wm_close_result_index(&index, AccessShareLock);
	foreach(cell, windows)
	{
		const WmWindow *window = lfirst(cell);

		if (window->end > rollup->imported_before || wm_has_session(rollup, NULL, key, *window))
			windows = foreach_delete_current(windows, cell);
	}
	return windows;
}

/* Any closed window may hold an import. A session's must have been noted, with its length. */
TimestampTz
wm_assumed_imports_before(const WmRollup *rollup, TimestampTz watermark)
{
	return rollup->window.gap > 0 ? rollup->imported_before : watermark;
}

bool
wm_meets_import(WmAccumulator *accumulator, WmLocalPane *pane, TimestampTz time, TimestampTz before)
{
	const WmRollup *rollup = accumulator->panes.rollup;
	int64 gap = accumulator->panes.gap;
	Search search = {rollup};

	if (gap > 0)
		return wm_imported_sessions(
				   rollup,
				   wm_key(&rollup->plan.layout.keys, accumulator->key->data, accumulator->key->len),
				   (WmWindow){time, time + gap}) != NIL;
	if (!pane->imports_known)
	{
		search.index = wm_open_result_index(rollup, AccessShareLock);
		wm_visit_windows(&rollup->window, time, WM_NO_TIME, WM_NO_TIME, before, check_window,
						 &search);
		wm_close_result_index(&search.index, AccessShareLock);
		pane->imports_known = true;
		pane->has_import = search.found;
	}
	return pane->has_import;
}

static WmKey
key_of_row(const WmPlan *plan, TupleTableSlot *row)
{
	StringInfo key = makeStringInfo();

	for (int i = 0; i < plan->layout.keys.count; i++)
	{
		int column = wm_key_column(plan, i) - 1;

		(void) wm_key_pack(&plan->layout.keys.columns[i], row->tts_values[column],
						   row->tts_isnull[column], key);
	}
	return wm_key(&plan->layout.keys, key->data, key->len);
}

bool
wm_find_imports(const WmRollup *rollup, WmRollupRow *row, TimestampTz watermark)
{
	Relation table = table_open(rollup->relid, AccessShareLock);
	TupleTableSlot *result = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, SnapshotSelf, 0, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark result", ALLOCSET_DEFAULT_SIZES);
	WmWindow previous = {0};
	bool is_news = false;

	for (; table_scan_getnextslot(scan, ForwardScanDirection, result); MemoryContextReset(scratch))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		WmWindow window;
		bool is_known;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(result);
		window = (WmWindow){DatumGetTimestampTz(result->tts_values[0]),
							DatumGetTimestampTz(result->tts_values[1])};
		if (rollup->window.gap > 0)
			is_known = wm_has_session(rollup, NULL, key_of_row(&rollup->plan, result), window);
		else
			is_known = (window.start == previous.start && window.end == previous.end) ||
					   wm_find_window(rollup->id, NULL, window, NULL);
		if (!is_known)
			is_news |= wm_note_imports(row, watermark, wm_window_length(window));
		previous = window;
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(scratch);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(result);
	table_close(table, NoLock);
	return is_news;
}
