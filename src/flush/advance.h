/*
 * Moving a stream's watermark: forward with its events, and back by the clamp or a rewind.
 *
 * Finality and retention follow the firm watermark. That is the watermark itself, except after a
 * jump that too few events have confirmed: see wm_firm_jump. Whenever a final cut goes back, the
 * windows whose state is already gone stay final.
 */
#ifndef WM_ADVANCE_H
#define WM_ADVANCE_H

#include "flush/frame.h"
#include "state/tally.h"

/* Never moves it back. "at_least" is the time given to wm_advance, or WM_NO_TIME. */
extern void wm_advance_watermark(WmFlush *flush, WmTally *tally, TimestampTz at_least);

/* Sets it, and every firm watermark to the same. */
extern void wm_set_firm_watermark(WmFlush *flush, TimestampTz watermark);

/* Moves the final cuts after an allowed_lateness has changed. */
extern void wm_follow_lateness(WmFlush *flush);

extern void wm_clamp_if_needed(WmFlush *flush);
extern void wm_rewind_watermark(WmFlush *flush, TimestampTz watermark);

#endif
