/*
 * Stepping through the rows that a named store has picked, in the order of an index.
 *
 * Where a store takes a snapshot, NULL means the latest committed rows and this transaction's own,
 * whatever the isolation level. The holder of a flush lock reads its stream with SnapshotSelf.
 */
#ifndef WM_STORAGE_SCAN_H
#define WM_STORAGE_SCAN_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

typedef struct WmScan WmScan;

/* The row's pointers last until the next call, and may be toasted. "row" may be NULL. */
extern bool wm_scan_next(WmScan *scan, void *row);
extern bool wm_scan_previous(WmScan *scan, void *row);

/* As wm_scan_next, but the pointers are detoasted copies in the current memory context. */
extern bool wm_scan_next_kept(WmScan *scan, void *row);

/* The following four are about the row last returned. This one reads it again, as copies. */
extern void wm_scan_keep(WmScan *scan, void *row);
extern void wm_scan_delete(WmScan *scan);

/* Whether another transaction is changing it, or has since the snapshot. */
extern bool wm_scan_row_in_doubt(WmScan *scan);

/* Whether this transaction wrote it. */
extern bool wm_scan_row_is_ours(WmScan *scan);

extern void wm_scan_end(WmScan *scan);

/* Each of these ends the scan. Rows are kept, and "row" may be NULL. */
extern bool wm_scan_first(WmScan *scan, void *row);
extern List *wm_scan_all(WmScan *scan);

/* Returns the number of rows. The deletion is visible at once. */
extern int64 wm_scan_delete_all(WmScan *scan);

#endif
