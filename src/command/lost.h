/*
 * Warning of events that a drop loses for good.
 */
#ifndef WM_LOST_H
#define WM_LOST_H

#include "storage/rows.h"

/*
 * A WARNING if the rollup holds events that are neither in its stream's table nor in its result
 * table. Call it before erasing the rollup, under the stream's locks. It needs no live view and no
 * stream's table, and says nothing when the result table is gone too.
 */
extern void wm_warn_of_lost_events(const WmRollupRow *rollup);

#endif
