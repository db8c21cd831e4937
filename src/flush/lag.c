/*
 * A stream's max_lag. See lag.h.
 */
#include "postgres.h"

#include "flush/advance.h"
#include "flush/lag.h"
#include "flush/methods.h"
#include "state/cuts.h"

/* The least watermark that closes another of the rollup's windows, or makes one final. */
static TimestampTz
next_change(const WmFlush *flush, const WmRollup *rollup)
{
	const WmStoreMethods *methods = wm_methods(rollup);
	TimestampTz closing = methods->first_end_after(rollup, flush->state.watermark);
	TimestampTz settling =
		methods->first_end_after(rollup, wm_cuts(&flush->state, rollup).final_cut);

	return Min(closing, wm_time_add(settling, rollup->allowed_lateness));
}

TimestampTz
wm_lag_due_at(const WmFlush *flush)
{
	const WmStream *stream = flush->stream;
	TimestampTz next = WM_NEVER;

	for (int i = 0; stream->max_lag > 0 && i < wm_all_rollups(stream); i++)
	{
		TimestampTz change = next_change(flush, &stream->rollups[i]);

		next = Min(next, change);
	}

	/* Like wm_advance, it does nothing while a stray has the watermark further ahead. */
	return wm_time_add(Max(next, flush->state.watermark), stream->max_lag);
}

void
wm_limit_lag(WmFlush *flush)
{
	TimestampTz watermark = wm_time_add(flush->clock, -flush->stream->max_lag);

	if (wm_lag_due_at(flush) <= flush->clock)
		wm_set_firm_watermark(flush, watermark);
}
