/*
 * How far each rollup's windows are final.
 *
 * The stream's state row has common cuts, for the rollups that go by the stream's allowed_lateness,
 * and a further set for each rollup that has its own. All sets move by the same rules, so such a
 * rollup is final exactly where it would be in a stream of that lateness. Ask here about a rollup,
 * and never read the common cuts for it.
 */
#ifndef WM_STATE_CUTS_H
#define WM_STATE_CUTS_H

#include "catalog/stream.h"

/* A NULL rollup gives the common cuts. The firm watermark is filled in. */
extern WmCuts wm_cuts(const WmStreamStateRow *state, const WmRollup *rollup);

static inline TimestampTz
wm_final_before(const WmStreamStateRow *state, const WmRollup *rollup)
{
	return wm_cuts(state, rollup).final_before;
}

/* Whether the state of the rollup's window that ends then is gone. */
static inline bool
wm_has_forgotten(const WmStreamStateRow *state, const WmRollup *rollup, TimestampTz end)
{
	return wm_is_forgotten(end, wm_final_before(state, rollup), &rollup->seal);
}

/* The cuts of each rollup by its position, and after those the common ones. */
extern WmCuts *wm_all_cuts(const WmStreamStateRow *state, const WmStream *stream);

/* Stores such an array. The row must already have the watermark that goes with it. */
extern void wm_set_all_cuts(WmStreamStateRow *state, const WmStream *stream, const WmCuts *all);

/* The allowed_lateness that goes with a position in such an array. */
static inline int64
wm_lateness_at(const WmStream *stream, int position)
{
	return position < stream->rollup_count ? stream->rollups[position].allowed_lateness
										   : stream->allowed_lateness;
}

/* For a rollup that has just been made, and that no writer knows of yet. */
extern void wm_begin_cuts(WmStreamStateRow *state, const WmStream *stream, const WmRollup *rollup);

/* Whether some final_before is behind its final cut; and behind the cut of this epoch's start. */
extern bool wm_finality_lags(const WmStreamStateRow *state, const WmStream *stream);
extern bool wm_finality_waits(const WmStreamStateRow *state);

/* These two read a state row's "own_cuts". The first gives NULL for a rollup that has none. */
extern const WmCuts *wm_find_own_cuts(ArrayType *own_cuts, int32 rollup_id);
extern bool wm_any_own_cut_is_held(ArrayType *own_cuts);

#endif
