/*
 * Moving a stream's watermark: forward with its events, and back by the clamp or a rewind.
 */
#ifndef WM_ADVANCE_H
#define WM_ADVANCE_H

#include "flush/frame.h"
#include "state/tally.h"

/* Never moves it back. */
extern void wm_advance_watermark(WmFlush *flush, WmTally *tally);

/* Either way, with the final cut. Windows whose state is already gone stay final. */
extern void wm_set_watermark(WmFlush *flush, TimestampTz watermark);

extern void wm_clamp_if_needed(WmFlush *flush);
extern void wm_rewind_watermark(WmFlush *flush, TimestampTz watermark);

#endif
