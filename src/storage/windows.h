/*
 * The record of a rollup's published windows.
 */
#ifndef WM_STORAGE_WINDOWS_H
#define WM_STORAGE_WINDOWS_H

#include "storage/rows.h"
#include "storage/scan.h"
#include "time/window.h"

/* The WmWindowRows that end in (after, through], in order of their ends. */
extern WmScan *wm_scan_windows(int32 rollup_id, Snapshot snapshot, TimestampTz after,
							   TimestampTz through);
extern bool wm_find_window(int32 rollup_id, Snapshot snapshot, WmWindow bounds, WmWindowRow *row);

extern void wm_save_window(WmWindowRow *row);

extern void wm_delete_windows(int32 rollup_id);

/* Of the records that end within those times: see bundles.h. */
extern void wm_bundle_windows(int32 rollup_id, WmWindow ends, int size);

#endif
