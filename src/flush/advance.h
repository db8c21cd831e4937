/*
 * Moving a stream's watermark: forward with its events, and back by the clamp or a rewind.
 *
 * Finality and retention follow the firm watermark. That is the watermark itself, except after a
 * jump that too few events have confirmed: see wm_firm_jump.
 */
#ifndef WM_ADVANCE_H
#define WM_ADVANCE_H

#include "flush/frame.h"
#include "state/tally.h"

static inline TimestampTz
wm_firm_watermark(const WmStreamStateRow *state)
{
	return state->firm_watermark == WM_NO_TIME ? state->watermark
											   : Min(state->firm_watermark, state->watermark);
}

/* Never moves it back. "at_least" is the time given to wm_advance, or WM_NO_TIME. */
extern void wm_advance_watermark(WmFlush *flush, WmTally *tally, TimestampTz at_least);

/* Either way, with the final cut. Windows whose state is already gone stay final. */
extern void wm_set_watermark(WmFlush *flush, TimestampTz watermark, TimestampTz firm);

extern void wm_clamp_if_needed(WmFlush *flush);
extern void wm_rewind_watermark(WmFlush *flush, TimestampTz watermark);

#endif
