/*
 * Computing windows from the stored rows: backfill and refresh.
 */
#ifndef WM_REPAIR_REFRESH_H
#define WM_REPAIR_REFRESH_H

#include "flush/frame.h"

/* For a new rollup, while writers are locked out. */
extern void wm_backfill(WmFlush *flush, const WmRollup *rollup);

/* Publishes the windows that have ended by the clock, and forgets the final ones. */
extern void wm_publish_backfilled(WmFlush *flush, const WmRollup *rollup);

/* A flush, in the middle of which the windows that overlap the range are computed again. */
extern void wm_refresh(WmFlush *flush, int32 rollup_id, WmWindow range, bool force);

#endif
