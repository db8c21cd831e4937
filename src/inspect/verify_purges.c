/*
 * Finding the windows that were purged. See verify.h.
 *
 * wm_purge leaves a caveat. Dropping, detaching or truncating a part leaves none, and fires no
 * trigger. It shows in a window that has fewer stored rows than it counted, and no change to its
 * rows that could explain it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/parts.h"
#include "inspect/verify.h"
#include "storage/caveats.h"

typedef struct Search
{
	const WmVerification *check;
	const List *unflushed;
	WmSpans purged;
	WmSpans edited;
	bool may_lose_parts;
} Search;

bool
wm_may_lose_partitions(const WmVerification *check)
{
	return wm_may_have_lost_parts(check->stream->relid, check->rollup->id, check->snapshot);
}

/* Passes over the expected rows up to the end of those that belong to the result's window. */
static int64
stored_for(const WmVerification *check, WmSortedRows *expected, const TupleTableSlot *result)
{
	int count_column = expected->row->tts_tupleDescriptor->natts - 1;
	int64 rows = 0;

	for (; !TTS_EMPTY(expected->row); wm_next_sorted_row(expected))
	{
		WmFit fit = check->methods->fit(check, expected->row, result);

		if (fit == WM_WITHIN)
			rows += (int64) DatumGetFloat8(expected->row->tts_values[count_column]);
		else if (fit == WM_OUTGROWS)
			return PG_INT64_MAX; /* uncounted rows have lengthened it, which no purge could */
		else if (check->methods->compare(check, expected->row, result) > 0)
			break;
	}
	return rows;
}

static bool
was_purged(const Search *search, const TupleTableSlot *result, WmSortedRows *expected)
{
	const WmVerification *check = search->check;
	int64 events = 0;
	WmWindow window = check->methods->counted(check, result, search->unflushed,
											  search->may_lose_parts ? &events : NULL);

	if (wm_spans_overlap(&search->purged, window))
		return true;
	return search->may_lose_parts && !wm_spans_overlap(&search->edited, window) &&
		   stored_for(check, expected, result) < events;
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
	Search search = {check, unflushed,
					 wm_caveats(check->rollup->id, WM_PURGED, check->snapshot, WM_ALL_TIME),
					 wm_caveats(check->rollup->id, WM_EDITED, check->snapshot, WM_ALL_TIME),
					 wm_may_lose_partitions(check)};

	if (search.purged.count == 0 && !search.may_lose_parts)
		return;
	for (int i = 0; i < unclean->count; i++)
		wm_spans_add(&search.edited, unclean->all[i], CurrentMemoryContext);
	wm_spans_tidy(&search.edited);

	list_among(&search, actual, expected, purged);

	/* What is left of a window that has no row may pass HAVING. */
	if (check->having != NULL)
		list_among(&search, expected, expected, purged);
}
