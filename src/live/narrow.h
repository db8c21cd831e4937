/*
 * Which of a reader's conditions tell what unpublished windows and groups can be passed over.
 * They only save work: every row that is read is still tested by all the conditions.
 */
#ifndef WM_LIVE_NARROW_H
#define WM_LIVE_NARROW_H

#include "nodes/execnodes.h"

#include "live/rows.h"

typedef struct WmNarrowing
{
	const WmRollup *rollup;
	List *on_window;
	List *on_key; /* one for each key, in order, or NIL unless all keys are pinned to some values */
} WmNarrowing;

/* In the conditions, the Vars of "varno" are the view's columns. */
extern WmNarrowing wm_find_narrowing(const WmRollup *rollup, const List *conditions, int varno);

/*
 * What the conditions on one of the window's columns imply for the other. The result table's index
 * begins with both, and only then has the keys. NIL if the table may hold rows of any length.
 */
extern List *wm_implied_conditions(const WmNarrowing *narrowing, int varno);

/* For the executor, once. */
extern void wm_prepare_narrowing(const WmNarrowing *narrowing, PlanState *scan);

/*
 * "keys" has room for the rollup's keys, and is filled if on_key is. Its contents are in the
 * context's per-tuple memory. False when no row can match.
 */
extern bool wm_evaluate_narrowing(const WmNarrowing *narrowing, ExprContext *context,
								  WmWindowBounds *bounds, WmKeyValues *keys);

#endif
