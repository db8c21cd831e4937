/*
 * What wm_verify reports whatever its values are: the windows that cannot be computed from the
 * stored rows, and the results that are withheld. See verify.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ingest/imports.h"
#include "inspect/verify.h"
#include "merge/fold.h"
#include "state/changes.h"
#include "storage/caveats.h"
#include "storage/letters.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/streams.h"
#include "storage/windows.h"

typedef struct Lister
{
	const WmVerification *check;
	WmSortedRows rows;
	MemoryContext scratch;
	List *unflushed; /* of WmUnflushed */
	WmSpans *unclean;
} Lister;

static Lister
begin_list(const WmVerification *check)
{
	return (Lister){
		check, wm_sorted_rows(check, NIL),
		AllocSetContextCreate(CurrentMemoryContext, "watermark key", ALLOCSET_DEFAULT_SIZES)};
}

static WmSortedRows
end_list(Lister *lister)
{
	MemoryContextDelete(lister->scratch);
	wm_sort_rows(&lister->rows);
	return lister->rows;
}

static void
list_window(WmWindow window, void *arg)
{
	Lister *lister = arg;

	if (wm_is_verified(lister->check, window))
		wm_add_sorted_row(&lister->rows, window, NULL, NULL);
}

static void
list_group(Lister *lister, WmWindow window, WmKey key)
{
	MemoryContext caller = MemoryContextSwitchTo(lister->scratch);
	Datum values[WM_MAX_KEYS];
	bool nulls[WM_MAX_KEYS];

	wm_key_unpack(&lister->check->rollup->plan.layout.keys, key, values, nulls);
	wm_add_sorted_row(&lister->rows, window, values, nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(lister->scratch);
}

static void
list_stored_group(Lister *lister, WmWindow window, bytea *key, int64 hash)
{
	MemoryContext caller = MemoryContextSwitchTo(lister->scratch);
	const bytea *whole = key == NULL ? NULL : DatumGetByteaPP(PointerGetDatum(key));

	MemoryContextSwitchTo(caller);
	list_group(lister, window, wm_stored_key(whole, hash));
}

/* The windows that start by "listed" are in the list already. */
static void
list_windows_of_pane(Lister *lister, TimestampTz start, TimestampTz listed)
{
	wm_visit_windows(&lister->check->rollup->window, Max(start, WM_TIME_MIN), listed,
					 lister->check->range.start, WM_NEVER, list_window, lister);
}

static void
list_stored_windows(Lister *lister)
{
	const WmVerification *check = lister->check;
	WmScan *scan =
		wm_scan_windows(check->rollup->id, check->snapshot, check->range.start, WM_NEVER);
	TimestampTz listed = WM_NO_TIME;
	WmWindowRow window;
	WmPaneRow pane;

	while (wm_scan_next(scan, &window))
	{
		if (window.unstored)
			list_window((WmWindow){window.start, window.end}, lister);
	}
	wm_scan_end(scan);

	scan = wm_scan_panes(check->rollup->id, check->snapshot, WM_NO_TIME, WM_NEVER);
	while (wm_scan_next(scan, &pane))
	{
		if (!pane.unstored)
			continue;
		list_windows_of_pane(lister, pane.start, listed);
		listed = pane.start;
	}
	wm_scan_end(scan);
}

/* One outside the range may have been joined to one inside it, by events still in the journal. */
static void
list_stored_sessions(Lister *lister)
{
	const WmVerification *check = lister->check;
	WmScan *scan =
		wm_scan_sessions_after_hash(check->rollup->id, check->snapshot, -1, check->expired);
	WmSessionRow session;

	while (wm_scan_next(scan, &session))
	{
		if (session.unstored)
			list_stored_group(lister, (WmWindow){session.start, session.end}, session.key,
							  session.hash);
	}
	wm_scan_end(scan);
}

static void
list_unflushed_pane(Lister *lister, const WmLocalPane *pane)
{
	const WmRollup *rollup = lister->check->rollup;

	for (int i = 0; pane->groups != NULL && i < pane->groups->count; i++)
	{
		const WmGroup *group = pane->groups->all[i];

		if (!group->unstored)
			continue;
		if (rollup->window.kind != WM_SESSION)
		{
			list_windows_of_pane(lister, pane->bounds.start, WM_NO_TIME);
			return;
		}
		list_group(
			lister,
			(WmWindow){wm_span_of(group)->first, wm_span_of(group)->last + rollup->window.gap},
			wm_group_key(&rollup->plan.layout, group));
	}
}

static WmUnflushed *
unflushed_at(Lister *lister, WmPaneBounds pane)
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
count_unflushed_pane(Lister *lister, const WmLocalPane *pane)
{
	MemoryContext caller = MemoryContextSwitchTo(MemoryContextGetParent(lister->scratch));
	WmUnflushed *piece = unflushed_at(lister, pane->bounds);

	for (int i = 0; pane->groups != NULL && i < pane->groups->count; i++)
		piece->events += pane->groups->all[i]->events;
	MemoryContextSwitchTo(caller);
}

static void
list_unflushed(const WmPaneSet *set, void *lister)
{
	ListCell *cell;

	foreach(cell, set->panes)
	{
		list_unflushed_pane(lister, lfirst(cell));
		count_unflushed_pane(lister, lfirst(cell));
	}
}

/* A session that is about to change is compared as it stands. */
static void
count_change(const WmRowChange *change, void *arg)
{
	Lister *lister = arg;
	const WmRollup *rollup = lister->check->rollup;
	const WmChangePart *part = &change->parts[rollup - lister->check->stream->rollups];
	MemoryContext caller = MemoryContextSwitchTo(MemoryContextGetParent(lister->scratch));

	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		TimestampTz time = change->times[side];

		if (wm_remaining(&part->entries[side]) == 0)
			continue;
		if (rollup->window.kind == WM_SESSION)
			wm_spans_add(lister->unclean,
						 (WmWindow){time - rollup->window.gap, time + rollup->window.gap},
						 CurrentMemoryContext);
		else
			unflushed_at(lister, wm_pane_of(&rollup->window, time))->gain +=
				side == WM_OLD ? -1 : 1;
	}
	MemoryContextSwitchTo(caller);
}

/* The rule of ingest/imports.h, but under our snapshot: no flush has a record of the row. */
static bool
is_imported(const WmVerification *check, const TupleTableSlot *result)
{
	WmWindow window = wm_window_of_row(result);
	int32 id = check->rollup->id;
	WmWindowRow record;

	if (check->rollup->window.kind == WM_SESSION)
		return !wm_has_session(check->rollup, check->snapshot, wm_key_of_sorted_row(check, result),
							   window);
	if (wm_find_window(id, check->snapshot, window, &record))
		return record.events == WM_TRUNCATED;
	return check->beneath != NULL ||
		   !wm_scan_first(wm_scan_panes(id, check->snapshot, window.start, window.end), NULL);
}

static void
list_imports(Lister *lister)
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

		if (is_imported(check, row))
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
	Lister lister = begin_list(check);
	int32 id = check->rollup->id;
	WmSpans purged = wm_caveats(id, WM_PURGED, check->snapshot, (WmWindow){WM_NO_TIME, WM_NEVER});
	WmScan *scan = wm_scan_windows(id, check->snapshot, check->range.start, WM_NEVER);
	WmWindowRow record;

	while (wm_scan_next(scan, &record))
	{
		if (wm_spans_overlap(&purged, (WmWindow){record.start, record.end}))
			list_window((WmWindow){record.start, record.end}, &lister);
	}
	wm_scan_end(scan);
	list_imports(&lister);
	return end_list(&lister);
}

static WmSortedRows
unverifiable_windows(const WmVerification *check, WmSortedRows *actual, WmSortedRows *expected)
{
	Lister lister = begin_list(check);
	WmStreamStateRow state = {.stream_id = check->stream->id};
	WmFold fold = {.state = &state, .spill = list_unflushed, .arg = &lister};

	if (check->rollup->window.kind == WM_SESSION)
		list_stored_sessions(&lister);
	else
		list_stored_windows(&lister);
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
	Lister lister = begin_list(check);
	WmScan *scan = wm_scan_withheld(check->rollup->id, check->snapshot,
									Max(check->range.start, check->expired), WM_NEVER);
	WmLetterRow letter;

	while (wm_scan_next(scan, &letter))
		list_stored_group(&lister, (WmWindow){letter.event_time, letter.window_end},
						  letter.group_key, letter.group_hash);
	wm_scan_end(scan);
	return end_list(&lister);
}
