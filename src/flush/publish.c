/*
 * Deciding which windows to publish. See publish.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "flush/early.h"
#include "flush/methods.h"
#include "flush/publish.h"
#include "storage/backfills.h"

bool
wm_is_ready(const WmFlush *flush, TimestampTz end, TimestampTz changed_at, bool force)
{
	const WmStream *stream = flush->stream;

	return force || wm_is_closed(end, flush->state.watermark) ||
		   (stream->idle_timeout > 0 && end <= wm_ended_by_clock(flush->clock, stream->delay) &&
			flush->clock >=
				wm_quiet_at(changed_at, flush->first_flush_at, flush->clock, stream->idle_timeout));
}

void
wm_publish_through(WmFlush *flush, const WmRollup *rollup, TimestampTz horizon, bool force)
{
	WmStore store = wm_flush_store(flush, rollup);
	WmResults *results = wm_results_open(flush, rollup);

	CommandCounterIncrement();
	horizon = Min(horizon, wm_whole_through(&flush->state, rollup->id));
	wm_methods(rollup)->publish(flush, &store, results, horizon, force);
	wm_results_close(results);
}

void
wm_publish(WmFlush *flush, const WmRollup *rollup, bool force)
{
	TimestampTz horizon = flush->state.watermark;

	if (flush->stream->idle_timeout > 0)
		horizon = Max(horizon, wm_ended_by_clock(flush->clock, flush->stream->delay));
	wm_publish_through(flush, rollup, force ? END_TIMESTAMP : horizon, force);
	if (wm_early_due_at(flush, rollup) <= flush->clock)
	{
		wm_publish_through(flush, rollup, END_TIMESTAMP, true);
		wm_note_published_early(flush, rollup);
	}
}

void
wm_publish_withheld(WmFlush *flush, const WmRollup *rollup, const WmLetterRow *letter)
{
	WmStore store = wm_flush_store(flush, rollup);
	WmResults *results = wm_results_open(flush, rollup);

	wm_methods(rollup)->retry(&store, results, letter);
	wm_results_close(results);
	CommandCounterIncrement();
}
