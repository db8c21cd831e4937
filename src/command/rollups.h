/*
 * What the commands on streams need of those on rollups.
 */
#ifndef WM_ROLLUPS_H
#define WM_ROLLUPS_H

#include "storage/rows.h"

/* Drops the rollup and its live view. The caller has claimed the stream. */
extern void wm_drop_rollup(const WmStreamRow *stream, const WmRollupRow *rollup, bool drop_table);

#endif
