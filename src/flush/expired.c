/*
 * What retention has deleted. See expired.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "flush/expired.h"
#include "state/cuts.h"
#include "storage/arrays.h"
#include "storage/installation.h"

#define MOST_SPANS 4
#define NUMBERS_IN_SPAN ((int) (sizeof(WmExpired) / sizeof(int64)))

TimestampTz
wm_retention_cut(const WmStreamStateRow *state, const WmRollup *rollup)
{
	WmCuts cuts = wm_cuts(state, rollup);

	return rollup->retention == 0
			   ? WM_NO_TIME
			   : Min(wm_time_add(cuts.firm_watermark, -rollup->retention), cuts.final_before);
}

static const WmExpired *
all_spans(const WmStreamStateRow *state, int *count)
{
	const int64 *numbers = wm_array_values(state->expired, count);

	*count /= NUMBERS_IN_SPAN;
	return (const WmExpired *) numbers;
}

List *
wm_expired_spans(const WmStreamStateRow *state, const WmRollup *rollup)
{
	int count;
	const WmExpired *all = all_spans(state, &count);
	List *spans = NIL;

	for (int i = 0; i < count; i++)
	{
		if (all[i].rollup_id == rollup->id)
			spans = wm_add_expired(spans, rollup, all[i].span, all[i].unstored != 0);
	}

	/* 0.1.0 kept no such record, so all that it may have deleted counts. */
	if (!rollup->is_described && wm_retention_cut(state, rollup) != WM_NO_TIME)
		spans = wm_add_expired(
			spans, rollup,
			(WmWindow){WM_NO_TIME, Max(wm_retention_cut(state, rollup), rollup->seal.before)},
			false);
	return spans;
}

/* The time between the span at that position and the next; 0 if they touch. */
static uint64
gap_after(const List *spans, int at)
{
	TimestampTz end = ((WmExpired *) list_nth(spans, at))->span.end;
	TimestampTz start = ((WmExpired *) list_nth(spans, at + 1))->span.start;

	return start > end ? (uint64) start - (uint64) end : 0;
}

bool
wm_was_expired(const List *spans, WmWindow window)
{
	ListCell *cell;

	foreach(cell, spans)
	{
		if (wm_lies_in(window, ((WmExpired *) lfirst(cell))->span))
			return true;
	}
	return false;
}

List *
wm_add_expired(List *spans, const WmRollup *rollup, WmWindow window, bool unstored)
{
	WmExpired *added = palloc(sizeof(WmExpired));
	int at = 0;

	*added = (WmExpired){rollup->id, window, unstored};
	while (at < list_length(spans) &&
		   ((WmExpired *) list_nth(spans, at))->span.start <= window.start)
		at++;
	spans = list_insert_nth(spans, at, added);

	while (list_length(spans) > 1)
	{
		int nearest = 0;
		WmExpired *first;
		WmExpired *second;

		for (int i = 1; i < list_length(spans) - 1; i++)
			nearest = gap_after(spans, i) < gap_after(spans, nearest) ? i : nearest;
		if (gap_after(spans, nearest) > 0 && list_length(spans) <= MOST_SPANS)
			break;
		first = list_nth(spans, nearest);
		second = list_nth(spans, nearest + 1);
		first->span.end = Max(first->span.end, second->span.end);
		first->unstored |= second->unstored;
		spans = list_delete_nth_cell(spans, nearest + 1);
		pfree(second);
	}
	return spans;
}

void
wm_set_expired_spans(WmFlush *flush, const WmRollup *rollup, const List *spans)
{
	int count;
	const WmExpired *all = all_spans(&flush->state, &count);
	WmExpired *kept = palloc((count + list_length(spans)) * sizeof(WmExpired));
	int kept_count = 0;
	ListCell *cell;

	if (!wm_is_updated())
		return;
	for (int i = 0; i < count; i++)
	{
		if (all[i].rollup_id != rollup->id &&
			wm_stream_rollup(flush->stream, (int32) all[i].rollup_id) != NULL)
			kept[kept_count++] = all[i];
	}
	foreach(cell, spans)
		kept[kept_count++] = *(WmExpired *) lfirst(cell);
	flush->state.expired =
		kept_count == 0 ? NULL
						: wm_make_array((int64 *) kept, kept_count * NUMBERS_IN_SPAN, INT8OID);
	flush->changed = true;
}
