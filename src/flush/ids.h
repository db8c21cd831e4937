/*
 * Forgetting the ids of events that would now be too late in every rollup.
 *
 * A retry of such an event is stopped only by its time, so that time must never open again. The
 * state row keeps the stretches of time in which ids were forgotten, and seal.c seals them whenever
 * the final cut goes back. The windows' own records are not enough: a long session keeps its state
 * well after its first events' ids have gone.
 */
#ifndef WM_FLUSH_IDS_H
#define WM_FLUSH_IDS_H

#include "flush/frame.h"

/* Forgets at most "limit" ids, and has the worker come back if there are more. */
extern void wm_forget_ids(WmFlush *flush, int64 limit);

/* Those stretches, in order. */
extern WmWindow *wm_forgotten_id_spans(const WmStreamStateRow *state, int *count);

#endif
