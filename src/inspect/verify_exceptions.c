/*
 * What wm_verify reports whatever its values are: the windows that cannot be computed from the
 * stored rows, and the results that are withheld. See verify.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "inspect/verify.h"
#include "merge/fold.h"
#include "state/changes.h"
#include "storage/caveats.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "storage/windows.h"

static WmLister
begin_list(const WmVerification *check)
{
	return (WmLister){
		check, wm_sorted_rows(check, NIL),
		AllocSetContextCreate(CurrentMemoryContext, "watermark key", ALLOCSET_DEFAULT_SIZES)};
}

static WmSortedRows
end_list(WmLister *lister)
{
	MemoryContextDelete(lister->scratch);
	wm_sort_rows(&lister->rows);
	return lister->rows;
}

void
wm_list_window(WmWindow window, void *arg)
{
	WmLister *lister = arg;

	if (wm_is_verified(lister->check, window))
		wm_add_sorted_row(&lister->rows, window, NULL, NULL);
}

void
wm_list_group(WmLister *lister, WmWindow window, WmKey key)
{
	MemoryContext caller = MemoryContextSwitchTo(lister->scratch);
	Datum values[WM_MAX_KEYS];
	bool nulls[WM_MAX_KEYS];

	wm_key_unpack(&lister->check->rollup->plan.layout.keys, key, values, nulls);
	wm_add_sorted_row(&lister->rows, window, values, nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(lister->scratch);
}

void
wm_list_stored_group(WmLister *lister, WmWindow window, bytea *key, int64 hash)
{
	MemoryContext caller = MemoryContextSwitchTo(lister->scratch);
	const bytea *whole = key == NULL ? NULL : DatumGetByteaPP(PointerGetDatum(key));

	MemoryContextSwitchTo(caller);
	wm_list_group(lister, window, wm_stored_key(whole, hash));
}

WmUnflushed *
wm_unflushed_at(WmLister *lister, WmPaneBounds pane)
{
	WmUnflushed *piece;

	for (int i = list_length(lister->unflushed) - 1; i >= 0; i--)
	{
		piece = list_nth(lister->unflushed, i);
		if (piece->bounds.start == pane.start)
			return piece;
	}
	piece = palloc(sizeof(WmUnflushed));
	*piece = (WmUnflushed){{pane.start, pane.end}};
	lister->unflushed = lappend(lister->unflushed, piece);
	return piece;
}

static void
count_unflushed_pane(WmLister *lister, const WmLocalPane *pane)
{
	MemoryContext caller = MemoryContextSwitchTo(MemoryContextGetParent(lister->scratch));
	WmUnflushed *piece = wm_unflushed_at(lister, pane->bounds);

	for (int i = 0; pane->groups != NULL && i < pane->groups->count; i++)
		piece->events += pane->groups->all[i]->events;
	MemoryContextSwitchTo(caller);
}

static void
list_unflushed(const WmPaneSet *set, void *arg)
{
	WmLister *lister = arg;
	ListCell *cell;

	foreach(cell, set->panes)
	{
		lister->check->methods->list_unflushed(lister, lfirst(cell));
		count_unflushed_pane(lister, lfirst(cell));
	}
}

static void
count_change(const WmRowChange *change, void *arg)
{
	WmLister *lister = arg;
	const WmRollup *rollup = lister->check->rollup;
	const WmChangePart *part = &change->parts[rollup - lister->check->stream->rollups];
	MemoryContext caller = MemoryContextSwitchTo(MemoryContextGetParent(lister->scratch));

	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		if (wm_remaining(&part->entries[side]) > 0)
			lister->check->methods->note_change(lister, change->times[side],
												side == WM_OLD ? -1 : 1);
	}
	MemoryContextSwitchTo(caller);
}

static void
list_imports(WmLister *lister)
{
	const WmVerification *check = lister->check;
	WmSortedRows results;
	MemoryContext caller;

	if (check->rollup->imported_before == WM_NO_TIME)
		return;
	(void) wm_read_results(check, check->rollup->relid, check->rollup->imported_before, &results);
	wm_sort_rows(&results);
	caller = MemoryContextSwitchTo(lister->scratch);
	for (; !TTS_EMPTY(results.row); wm_next_sorted_row(&results))
	{
		const TupleTableSlot *row = results.row;

		if (check->methods->is_imported(check, row))
			wm_add_sorted_row(&lister->rows, wm_window_of_row(row),
							  row->tts_values + WM_WINDOW_COLUMNS,
							  row->tts_isnull + WM_WINDOW_COLUMNS);
		MemoryContextReset(lister->scratch);
	}
	MemoryContextSwitchTo(caller);
	wm_end_sorted_rows(&results);
}

/* No event waits for a stacked rollup, and only retention beneath purges it. */
static WmSortedRows
unverifiable_stacked_windows(const WmVerification *check)
{
	WmLister lister = begin_list(check);
	int32 id = check->rollup->id;
	WmSpans purged = wm_caveats(id, WM_PURGED, check->snapshot, WM_ALL_TIME);
	WmScan *scan = wm_scan_windows(id, check->snapshot, check->range.start, WM_NEVER);
	WmWindowRow record;

	while (wm_scan_next(scan, &record))
	{
		if (wm_spans_overlap(&purged, (WmWindow){record.start, record.end}))
			wm_list_window((WmWindow){record.start, record.end}, &lister);
	}
	wm_scan_end(scan);
	list_imports(&lister);
	return end_list(&lister);
}

static WmSortedRows
unverifiable_windows(const WmVerification *check, WmSortedRows *actual, WmSortedRows *expected)
{
	WmLister lister = begin_list(check);
	WmStreamStateRow state = {.stream_id = check->stream->id};
	WmFold fold = {.state = &state, .spill = list_unflushed, .arg = &lister};

	check->methods->list_stored(&lister);
	list_imports(&lister);

	(void) wm_find_stream_state(state.stream_id, check->snapshot, &state);
	(void) wm_fold_unflushed(&fold, check->stream, check->snapshot);
	lister.unclean = fold.tally.unclean;
	wm_visit_changes(fold.changes, count_change, &lister);
	wm_close_changes(fold.changes);
	wm_list_purged(check, actual, expected, lister.unflushed, fold.tally.unclean, &lister.rows);
	return end_list(&lister);
}

WmSortedRows
wm_unverifiable_windows(const WmVerification *check, WmSortedRows *actual, WmSortedRows *expected)
{
	return check->beneath != NULL ? unverifiable_stacked_windows(check)
								  : unverifiable_windows(check, actual, expected);
}

WmSortedRows
wm_withheld_results(const WmVerification *check)
{
	WmLister lister = begin_list(check);
	WmScan *scan = wm_scan_withheld(check->rollup->id, check->snapshot,
									Max(check->range.start, check->expired), WM_NEVER);
	WmLetterRow letter;

	while (wm_scan_next(scan, &letter))
		wm_list_stored_group(&lister, (WmWindow){letter.event_time, letter.window_end},
							 letter.group_key, letter.group_hash);
	wm_scan_end(scan);
	return end_list(&lister);
}
