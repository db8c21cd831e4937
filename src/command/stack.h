/*
 * What commands and DDL do for stacked rollups. See catalog/stack.h.
 */
#ifndef WM_COMMAND_STACK_H
#define WM_COMMAND_STACK_H

#include "commands/trigger.h"

#include "catalog/shape.h"
#include "flush/frame.h"

/* Under the stream's locks: checks a new rollup against the one beneath, and gives it its seal. */
extern void wm_prepare_stacking(WmRollupRow *row, const Query *query, Oid table);

/* A NOTICE if the rollup has a publish_every, and the one beneath has none. */
extern void wm_advise_on_publishing(const WmRollupRow *row, const WmRollupRow *beneath);

/* Computes a new stacked rollup from the rows beneath. */
extern void wm_fill_stacked(WmFlush *flush, const WmRollup *rollup);

/* For the row trigger on a result table that has rollups stacked on it. */
extern void wm_follow_row_by_hand(const TriggerData *event);

/* Refuses to drop a rollup on which another is stacked. */
extern void wm_refuse_drop_beneath(const WmRollupRow *rollup);

/* DDL has dropped the rollup's live view. With CASCADE, drops those stacked on it; else refuses. */
extern void wm_follow_drop_beneath(const WmDdl *ddl, const WmStreamRow *stream,
								   const WmRollupRow *rollup);

#endif
