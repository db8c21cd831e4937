/*
 * Finding the windows that were purged. See verify.h.
 *
 * wm_purge leaves a caveat. Dropping, detaching or truncating a part leaves none, and fires no
 * trigger. It shows in a clean window that has fewer stored rows than it counted.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "inspect/verify.h"
#include "storage/caveats.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/windows.h"
#include "catalog/parts.h"

typedef struct Search
{
	const WmVerification *check;
	const List *unflushed;
	WmSpans purged;
	WmSpans unclean;
	bool may_lose_parts;
} Search;

bool
wm_may_lose_partitions(const WmVerification *check)
{
	return wm_may_have_lost_parts(check->stream->relid, check->rollup->id, check->snapshot);
}

/* A final window has only its record, and one that awaits publishing has more in its panes. */
static int64
counted_in_window(const Search *search, WmWindow window)
{
	const WmVerification *check = search->check;
	WmScan *scan = wm_scan_panes(check->rollup->id, check->snapshot, window.start, window.end);
	WmWindowRow record = {.events = 0};
	WmPaneRow pane;
	int64 events = 0;
	int64 gain = 0;
	ListCell *cell;

	while (wm_scan_next(scan, &pane))
		events += pane.events;
	wm_scan_end(scan);
	foreach(cell, search->unflushed)
	{
		const WmUnflushed *piece = lfirst(cell);

		if (!wm_overlap(piece->bounds, window))
			continue;
		events += piece->events;
		gain += piece->gain;
	}
	(void) wm_find_window(check->rollup->id, check->snapshot, window, &record);
	return Max(events, record.events) + gain;
}

/* Leaves out the events that no flush has taken in. Widens "bounds" to the stored sessions'. */
static int64
counted_in_session(const WmVerification *check, const TupleTableSlot *result, WmWindow *bounds)
{
	WmWindow window = wm_window_of_row(result);
	WmKey key = wm_key_of_sorted_row(check, result);
	WmScan *scan =
		wm_scan_sessions_of_hash(check->rollup->id, check->snapshot, key.hash, window.start);
	WmSessionRow row;
	int64 events = 0;

	while (wm_scan_next_kept(scan, &row) && row.start < window.end)
	{
		if (!wm_key_equal(&check->rollup->plan.layout.keys, key, wm_stored_key(row.key, key.hash)))
			continue;
		events += row.events;
		*bounds = (WmWindow){Min(bounds->start, row.start), Max(bounds->end, row.end)};
	}
	wm_scan_end(scan);
	return events;
}

/* Rows that were never counted have lengthened it, which no purge could. */
static bool
outgrows_session(const WmVerification *check, const TupleTableSlot *expected,
				 const TupleTableSlot *result)
{
	return check->rollup->window.kind == WM_SESSION &&
		   wm_overlap(wm_window_of_row(expected), wm_window_of_row(result)) &&
		   wm_compare_row_keys(check, expected, result) == 0;
}

/* Passes over the expected rows up to the end of those that belong to the result's window. */
static int64
stored_for(const WmVerification *check, WmSortedRows *expected, const TupleTableSlot *result)
{
	int count_column = expected->row->tts_tupleDescriptor->natts - 1;
	int64 rows = 0;

	for (; !TTS_EMPTY(expected->row); wm_next_sorted_row(expected))
	{
		if (wm_belongs_to(check, expected->row, result))
			rows += (int64) DatumGetFloat8(expected->row->tts_values[count_column]);
		else if (outgrows_session(check, expected->row, result))
			return PG_INT64_MAX;
		else if (wm_compare_rows(check, expected->row, result) > 0)
			break;
	}
	return rows;
}

static bool
was_purged(const Search *search, const TupleTableSlot *result, WmSortedRows *expected)
{
	const WmVerification *check = search->check;
	WmWindow window = wm_window_of_row(result);
	bool is_session = check->rollup->window.kind == WM_SESSION;
	int64 in_session = is_session ? counted_in_session(check, result, &window) : 0;

	if (wm_spans_overlap(&search->purged, window))
		return true;
	return search->may_lose_parts && !wm_spans_overlap(&search->unclean, window) &&
		   stored_for(check, expected, result) <
			   (is_session ? in_session : counted_in_window(search, window));
}

/* Lists the windows of the rows in "shown". That may be "expected" itself. */
static void
list_among(const Search *search, WmSortedRows *shown, WmSortedRows *expected, WmSortedRows *purged)
{
	const WmVerification *check = search->check;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark window", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *row = MakeSingleTupleTableSlot(shown->row->tts_tupleDescriptor, &TTSOpsVirtual);

	while (!TTS_EMPTY(shown->row))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		ExecCopySlot(row, shown->row);
		if (was_purged(search, row, expected))
			wm_add_sorted_row(purged, wm_window_of_row(row), row->tts_values + WM_WINDOW_COLUMNS,
							  row->tts_isnull + WM_WINDOW_COLUMNS);
		while (!TTS_EMPTY(shown->row) && wm_belongs_to(check, shown->row, row))
			wm_next_sorted_row(shown);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(scratch);
	wm_rewind_sorted_rows(shown);
	wm_rewind_sorted_rows(expected);
}

void
wm_list_purged(const WmVerification *check, WmSortedRows *actual, WmSortedRows *expected,
			   const List *unflushed, const WmSpans *unclean, WmSortedRows *purged)
{
	WmWindow always = {WM_NO_TIME, WM_NEVER};
	Search search = {check, unflushed,
					 wm_caveats(check->rollup->id, WM_PURGED, check->snapshot, always),
					 wm_caveats(check->rollup->id, WM_UNCLEAN, check->snapshot, always),
					 wm_may_lose_partitions(check)};

	if (search.purged.count == 0 && !search.may_lose_parts)
		return;
	for (int i = 0; i < unclean->count; i++)
		wm_spans_add(&search.unclean, unclean->all[i], CurrentMemoryContext);
	wm_spans_tidy(&search.unclean);

	list_among(&search, actual, expected, purged);

	/* What is left of a window that has no row may pass HAVING. */
	if (check->having != NULL)
		list_among(&search, expected, expected, purged);
}
