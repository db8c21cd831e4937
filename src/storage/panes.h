/*
 * The stored panes of a rollup, and the rows of their blocks.
 *
 * Each window that awaits publishing holds a pane whose next_end is at most its end. One such pane
 * is enough. A pane whose remaining windows all hold a later one that is due for them has its
 * next_end set to its last_end, so that closing a window does not write the row of each of its
 * panes. Whoever drops a pane that awaits publishing must therefore make its neighbours due again.
 */
#ifndef WM_STORAGE_PANES_H
#define WM_STORAGE_PANES_H

#include "storage/rows.h"
#include "storage/scan.h"
#include "time/window.h"

/* The WmPaneRows that start in [from, before), in order. */
extern WmScan *wm_scan_panes(int32 rollup_id, Snapshot snapshot, TimestampTz from,
							 TimestampTz before);
extern bool wm_find_pane(int32 rollup_id, Snapshot snapshot, TimestampTz start, WmPaneRow *row);

/* Those that await publishing and whose next_end lies in (after, through], in its order. */
extern WmScan *wm_scan_due_panes(int32 rollup_id, Snapshot snapshot, TimestampTz after,
								 TimestampTz through);

extern void wm_save_pane(WmPaneRow *row);
extern void wm_delete_pane(const WmPaneRow *row);

/* The WmBlockRows of the panes that start in [first, last], by pane and then oldest run first. */
extern WmScan *wm_scan_blocks(int32 rollup_id, Snapshot snapshot, TimestampTz first,
							  TimestampTz last);

/* Reads the data of a row that a scan has returned under a snapshot that is still held. */
extern void wm_fetch_block(WmBlockRow *row);
extern void wm_insert_block(WmBlockRow *row);
extern void wm_delete_block(const WmBlockRow *row);

/* With their blocks. */
extern void wm_delete_panes(int32 rollup_id);

/* Of the published panes that start within those times, and their small blocks: see bundles.h. */
extern void wm_bundle_panes(int32 rollup_id, WmWindow starts, int size);

#endif
