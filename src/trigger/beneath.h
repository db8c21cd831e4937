/*
 * Telling which rows of a stacked rollup lack a result that is withheld beneath them.
 *
 * A row does if its window holds such a result, at any level, and they agree in the keys that the
 * stack passes up unchanged. A trigger that fires once must wait for that row.
 */
#ifndef WM_TRIGGER_BENEATH_H
#define WM_TRIGGER_BENEATH_H

#include "catalog/stream.h"
#include "trigger/polled.h"

/* The levels beneath that have a withheld result, in the current memory context. Usually NIL. */
extern List *wm_levels_withholding(const WmStream *stream, const WmRollup *rollup,
								   Snapshot snapshot);

/* Quickest when the rows of a window come together. */
extern bool wm_lacks_result_beneath(const List *levels, const WmPolled *polled, HeapTuple row,
									WmWindow window);

#endif
