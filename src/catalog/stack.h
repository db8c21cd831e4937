/*
 * Stacked rollups: those whose query reads another rollup's result table, the rollup "beneath".
 *
 * Such a rollup belongs to the stream at the bottom of its stack, and has its watermark, flushes
 * and locks. It takes no event and keeps no groups: its windows are computed from the rows beneath.
 * Nothing but its query says that it is stacked. Its id is greater than that of the rollup beneath.
 */
#ifndef WM_CATALOG_STACK_H
#define WM_CATALOG_STACK_H

#include "catalog/stream.h"

/*
 * The rollup that a query of this table would be stacked on. False for a result table that is
 * itself a stream.
 */
extern bool wm_find_stackable(Oid table, WmRollupRow *beneath);

/* Tells whoever selects from a live view to name the rollup itself. */
extern void wm_refuse_live_view(Oid table);

/* False for a rollup that reads its stream, or has lost its live view. */
extern bool wm_find_beneath(const WmRollupRow *rollup, WmRollupRow *beneath);

/* The rollup at the bottom of its stack, which may be itself. */
extern WmRollupRow wm_base_of(const WmRollupRow *rollup);

/* The WmRollupRows that are stacked directly on this one. */
extern List *wm_rollups_on(const WmRollupRow *rollup);

/* Refuses, by name, the windows, settings and parts of a query that cannot be stacked. */
extern void wm_check_stacking(const WmRollupRow *rollup, const Query *query,
							  const WmRollupRow *beneath);

/* Which key of the rollup beneath this key is, unchanged; or -1. */
extern int wm_key_beneath(const WmRollup *rollup, const WmRollup *beneath, int key);

#endif
