/*
 * The stored definitions of streams and rollups, and each stream's state row.
 *
 * All but the state row are read as last committed. A "row" may be NULL.
 */
#ifndef WM_STORAGE_STREAMS_H
#define WM_STORAGE_STREAMS_H

#include "storage/rows.h"
#include "storage/scan.h"

/* Whether the table is a stream. */
extern bool wm_find_stream_row(Oid relid, WmStreamRow *row);
extern bool wm_find_stream_row_by_id(int32 id, WmStreamRow *row);

/* Every WmStreamRow, oldest first. */
extern List *wm_stream_rows(void);
extern void wm_save_stream_row(WmStreamRow *row);

/* With its state row and its rollups' rows. */
extern void wm_delete_stream_row(int32 id);

/* WmStreamStateRows: one stream's, and all. */
extern WmScan *wm_scan_stream_state(int32 stream_id, Snapshot snapshot);
extern WmScan *wm_scan_stream_states(void);
extern bool wm_find_stream_state(int32 stream_id, Snapshot snapshot, WmStreamStateRow *row);

/* Writers keep a copy of this row, so change it through wm_save_state. */
extern void wm_write_stream_state(WmStreamStateRow *row);

/* Whether the table is a rollup's result table. */
extern bool wm_find_rollup_row(Oid relid, WmRollupRow *row);
extern bool wm_find_rollup_row_by_id(int32 id, WmRollupRow *row);

/* WmRollupRows: one stream's, oldest first, and all. */
extern List *wm_rollup_rows(int32 stream_id);
extern List *wm_all_rollup_rows(void);

extern void wm_save_rollup_row(WmRollupRow *row);
extern void wm_delete_rollup_row(const WmRollupRow *row);

#endif
