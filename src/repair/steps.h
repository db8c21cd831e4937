/*
 * Choosing where a step of a concurrent backfill ends. Any choice gives the right result.
 *
 * With a B-tree index on the time column, a step has watermark.backfill_rows rows. Without one each
 * step reads the whole table, so it has at least a sixteenth of the rows, by a sample. Either way
 * it has all the rows of at least one second.
 */
#ifndef WM_REPAIR_STEPS_H
#define WM_REPAIR_STEPS_H

#include "repair/rescan.h"
#include "storage/backfills.h"

/* With its partitions. */
typedef struct WmTableSize
{
	double rows; /* as the planner estimates them */
	double pages;
	bool lacks_index; /* and is too large to be sorted for each step */
} WmTableSize;

extern WmTableSize wm_measure_table(const WmStream *stream);

/* After pending.start, and at most pending.end. */
extern TimestampTz wm_end_of_step(const WmRescan *rescan, WmWindow pending, WmTableSize size);

static inline TimestampTz
wm_grain_floor(TimestampTz time)
{
	return wm_floor_div(time, WM_BACKFILL_GRAIN) * WM_BACKFILL_GRAIN;
}

#endif
