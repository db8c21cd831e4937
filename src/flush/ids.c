/*
 * Forgetting ids. See ids.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"

#include "flush/ids.h"
#include "state/cuts.h"
#include "storage/arrays.h"
#include "storage/ids.h"

/* Beyond this many, two stretches are joined, and the gap between them counts as forgotten. */
#define MAX_SPANS 16

WmWindow *
wm_forgotten_id_spans(const WmStreamStateRow *state, int *count)
{
	const int64 *times = wm_array_values(state->forgotten_ids, count);
	WmWindow *spans;

	/* With room for add_time, which can pass the limit by one, and adds before it joins. */
	*count /= 2;
	spans = palloc((Max(*count, MAX_SPANS) + 2) * sizeof(WmWindow));
	for (int i = 0; i < *count; i++, times += 2)
		spans[i] = (WmWindow){times[0], times[1]};
	return spans;
}

/*
 * Closes the gap that is narrowest for its age: a rewind most needs the wide and recent one that a
 * jump of the watermark has left. A gap that reaches past "final_before" has open windows, and
 * stays.
 */
static void
close_a_gap(WmWindow *spans, int *count, TimestampTz final_before)
{
	double least = 0;
	int chosen = 0;

	for (int i = 1; i < *count && spans[i].start < final_before; i++)
	{
		double share = (double) (spans[i].start - spans[i - 1].end) /
					   (double) (final_before - spans[i - 1].end);

		if (chosen == 0 || share < least)
		{
			least = share;
			chosen = i;
		}
	}
	if (chosen == 0)
		return;
	spans[chosen - 1].end = spans[chosen].end;
	(*count)--;
	memmove(&spans[chosen], &spans[chosen + 1], (*count - chosen) * sizeof(WmWindow));
}

static void
add_time(WmWindow *spans, int *count, TimestampTz time, TimestampTz final_before)
{
	int at = *count;

	while (at > 0 && spans[at - 1].start > time)
		at--;
	if (at > 0 && time < spans[at - 1].end)
		return;
	memmove(&spans[at + 1], &spans[at], (*count - at) * sizeof(WmWindow));
	spans[at] = (WmWindow){time, time + 1};
	if (++*count > MAX_SPANS)
		close_a_gap(spans, count, final_before);
}

/* The least among the rollups. */
static TimestampTz
least_final_before(const WmFlush *flush)
{
	TimestampTz least =
		flush->stream->rollup_count == 0 ? wm_final_before(&flush->state, NULL) : WM_NEVER;

	for (int i = 0; i < flush->stream->rollup_count; i++)
	{
		TimestampTz own = wm_final_before(&flush->state, &flush->stream->rollups[i]);

		least = Min(least, own);
	}
	return least;
}

/* Up to when events, from "time" on, are known to be too late in every rollup; else "time". */
static TimestampTz
too_late_until(const WmFlush *flush, TimestampTz time)
{
	TimestampTz until = least_final_before(flush);

	for (int i = 0; i < flush->stream->rollup_count; i++)
	{
		const WmRollup *rollup = &flush->stream->rollups[i];
		TimestampTz own = wm_too_late_until(&rollup->window, rollup->counts_partly_late, time,
											wm_final_before(&flush->state, rollup));

		until = Min(until, own);
	}
	return until;
}

void
wm_forget_ids(WmFlush *flush, int64 limit)
{
	WmStreamStateRow *state = &flush->state;
	TimestampTz until = WM_NO_TIME;
	TimestampTz final_before;
	int64 forgotten = 0;
	WmWindow *spans;
	int count;
	WmScan *scan;
	WmIdRow row;

	if (flush->stream->id_count == 0)
		return;
	spans = wm_forgotten_id_spans(state, &count);
	final_before = least_final_before(flush);
	scan = wm_scan_ids(flush->stream->id, final_before);
	for (; wm_scan_next(scan, &row); forgotten++)
	{
		if (row.event_time < WM_TIME_MIN || row.event_time > WM_TIME_MAX)
			wm_damaged("an id outside the range of time");
		if (row.event_time >= until)
			until = too_late_until(flush, row.event_time);
		if (row.event_time >= until)
			break;
		if (forgotten == limit)
		{
			flush->look_again_at = WM_NO_TIME;
			break;
		}
		add_time(spans, &count, row.event_time, final_before);
		wm_scan_delete(scan);
	}
	wm_scan_end(scan);
	if (forgotten == 0)
		return;

	StaticAssertStmt(sizeof(WmWindow) == 2 * sizeof(int64), "a span is a pair of times");
	state->forgotten_ids = wm_make_array((const int64 *) spans, 2 * count, INT8OID);
	flush->changed = true;
	CommandCounterIncrement();
}
