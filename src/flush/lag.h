/*
 * A stream's max_lag: moving the watermark by the clock.
 *
 * It moves only when that closes a window that has events, or makes one final. So a silent stream
 * is written once for each such window, and then not at all.
 */
#ifndef WM_FLUSH_LAG_H
#define WM_FLUSH_LAG_H

#include "flush/frame.h"

/* The first reading of the clock at which it will move the watermark, or WM_NEVER. */
extern TimestampTz wm_lag_due_at(const WmFlush *flush);

/* Call this once the journal has been taken in. */
extern void wm_limit_lag(WmFlush *flush);

#endif
