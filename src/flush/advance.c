/*
 * Moving a stream's watermark. See advance.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "flush/advance.h"
#include "flush/seal.h"
#include "flush/sources.h"
#include "state/cuts.h"
#include "storage/installation.h"

/* The least of the newest times of the sources that are not quiet; if all are, the greatest. */
static TimestampTz
newest_of_sources(WmFlush *flush, const List *rows, TimestampTz limit)
{
	TimestampTz least = WM_NEVER;
	TimestampTz greatest = WM_NO_TIME;
	TimestampTz first_quiet_at = WM_NEVER;
	ListCell *cell;

	foreach(cell, rows)
	{
		const WmSourceRow *row = lfirst(cell);
		TimestampTz newest = wm_newest_within(wm_load_newest(flush->stream, row->newest), limit);
		TimestampTz quiet_at = wm_quiet_at(row->seen_at, flush->first_flush_at, flush->clock,
										   flush->stream->source_timeout);

		greatest = Max(greatest, newest);
		if (newest != WM_NO_TIME && flush->clock < quiet_at)
		{
			least = Min(least, newest);
			first_quiet_at = Min(first_quiet_at, quiet_at);
		}
	}
	if (least < greatest)
		flush->look_again_at = Min(flush->look_again_at, first_quiet_at);
	return Min(least, greatest);
}

static TimestampTz
watermark_under(WmFlush *flush, const List *sources, int64 max_jump)
{
	TimestampTz limit = wm_jump_limit(flush->newest, max_jump);

	return wm_watermark_of(flush->stream->source_column < 0
							   ? wm_newest_within(flush->newest, limit)
							   : newest_of_sources(flush, sources, limit),
						   flush->stream->delay);
}

static TimestampTz
least_watermark(const WmFlush *flush, const WmCuts *all)
{
	TimestampTz least = flush->state.watermark;

	for (int i = 0; i <= flush->stream->rollup_count; i++)
		least = Min(least, all[i].firm_watermark);
	return least;
}

/*
 * Where the counted events, with those of the tally, put the watermark. Sets the firm watermark of
 * each of "all" likewise.
 */
static TimestampTz
watermark_of_events(WmFlush *flush, WmTally *tally, WmCuts *all)
{
	const WmStream *stream = flush->stream;
	List *sources = tally->sources == NULL
						? NIL
						: wm_take_in_sources(flush, tally, least_watermark(flush, all));
	int64 events = 0;
	int64 last_jump = stream->max_jump;
	TimestampTz watermark;
	TimestampTz firm;

	wm_add_newest(flush->newest, tally->newest, flush->clock);
	if (tally->sources != NULL)
		flush->look_again_at = WM_NEVER;
	for (int i = 0; i < WM_VERDICTS; i++)
		events += flush->state.totals[i];
	firm = watermark = watermark_under(flush, sources, stream->max_jump);
	for (int i = 0; i <= stream->rollup_count; i++)
	{
		int64 jump = wm_firm_jump(stream->max_jump, wm_lateness_at(stream, i), events);

		if (jump != last_jump && wm_is_updated())
			firm = watermark_under(flush, sources, jump);
		last_jump = jump;
		all[i].firm_watermark = firm;
	}
	return watermark;
}

/* Moves it either way, with the cuts. "all" is wm_all_cuts, with the new firm watermarks. */
static void
set_watermark(WmFlush *flush, TimestampTz watermark, WmCuts *all)
{
	WmStreamStateRow *state = &flush->state;
	WmStreamStateRow before = *state;
	int count = flush->stream->rollup_count + 1;
	bool goes_back = false;

	for (int i = 0; i < count; i++)
	{
		WmCuts *cuts = &all[i];

		cuts->firm_watermark = Min(cuts->firm_watermark, watermark);
		cuts->final_cut = wm_final_cut(cuts->firm_watermark, wm_lateness_at(flush->stream, i));
		cuts->epoch_cut = Min(cuts->epoch_cut, cuts->final_cut);
		if (flush->safe_cuts != NULL)
			flush->safe_cuts[i] = Min(flush->safe_cuts[i], cuts->final_cut);
		goes_back |= cuts->final_cut < cuts->final_before;
	}
	state->watermark = watermark;
	wm_set_all_cuts(state, flush->stream, all);
	flush->changed = true;
	if (!goes_back)
		return;

	wm_seal_forgotten_windows(flush, &before);
	for (int i = 0; i < count; i++)
		all[i].final_before = Min(all[i].final_before, all[i].final_cut);
	wm_set_all_cuts(state, flush->stream, all);
}

void
wm_set_firm_watermark(WmFlush *flush, TimestampTz watermark)
{
	WmCuts *all = wm_all_cuts(&flush->state, flush->stream);

	for (int i = 0; i <= flush->stream->rollup_count; i++)
		all[i].firm_watermark = watermark;
	set_watermark(flush, watermark, all);
}

void
wm_follow_lateness(WmFlush *flush)
{
	set_watermark(flush, flush->state.watermark, wm_all_cuts(&flush->state, flush->stream));
}

void
wm_advance_watermark(WmFlush *flush, WmTally *tally, TimestampTz at_least)
{
	const WmCuts *old = wm_all_cuts(&flush->state, flush->stream);
	WmCuts *all = wm_all_cuts(&flush->state, flush->stream);
	TimestampTz of_events = watermark_of_events(flush, tally, all);
	TimestampTz watermark = Max(Max(of_events, flush->state.watermark), at_least);
	bool moves = watermark != flush->state.watermark;

	for (int i = 0; i <= flush->stream->rollup_count; i++)
	{
		TimestampTz firm = at_least == watermark ? at_least : all[i].firm_watermark;

		all[i].firm_watermark = Min(Max(firm, old[i].firm_watermark), watermark);
		moves |= all[i].firm_watermark != old[i].firm_watermark;
	}
	if (moves)
		set_watermark(flush, watermark, all);
}

/*
 * Lowers the newest times, so that the events already counted cannot move the watermark on again.
 */
static void
cap_newest(WmFlush *flush, TimestampTz limit)
{
	wm_newest_cap(flush->newest, limit);
	wm_cap_sources(flush, limit);
}

void
wm_clamp_if_needed(WmFlush *flush)
{
	const char *stored;
	TimestampTz watermark;
	WmCuts *all;
	WmTally nothing;

	if (!wm_needs_clamp(flush->state.watermark, flush->clock))
		return;

	stored = pstrdup(timestamptz_to_str(flush->state.watermark));
	nothing = wm_tally(flush->stream);
	cap_newest(flush, flush->clock);
	all = wm_all_cuts(&flush->state, flush->stream);
	watermark = watermark_of_events(flush, &nothing, all);
	set_watermark(flush, watermark, all);
	flush->state.clamped_total++;
	ereport(
		WARNING,
		errmsg("the watermark of stream \"%s\" was ahead of the clock, and has been set back",
			   get_rel_name(flush->stream->relid)),
		errdetail("It was %s, and is now %s.", stored, timestamptz_to_str(flush->state.watermark)),
		errhint("Check the server's clock. wm_redrive() retries events that were too_late."));
}

void
wm_rewind_watermark(WmFlush *flush, TimestampTz watermark)
{
	cap_newest(flush, wm_time_add(watermark, flush->stream->delay));
	set_watermark(flush, watermark, wm_all_cuts(&flush->state, flush->stream));
}
