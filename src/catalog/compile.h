/*
 * Compiling the rows of a stream and its rollups. stream.h keeps the result.
 */
#ifndef WM_CATALOG_COMPILE_H
#define WM_CATALOG_COMPILE_H

#include "catalog/stream.h"

/* In the current memory context; NULL for a table that is no stream. "only_rollup" may be 0. */
extern WmStream *wm_compile_stream(Oid relid, int32 only_rollup);

/* Both check a row, with errors for the user. The first adds no rollups, and the second no plan. */
extern void wm_compile_settings(WmStream *stream, const WmStreamRow *row);
extern void wm_compile_window(WmRollup *rollup, const WmRollupRow *row);

/* Whether the next flush may move the bounds of the rollup's panes. */
extern bool wm_zone_may_change(const WmRollup *rollup);

#endif
