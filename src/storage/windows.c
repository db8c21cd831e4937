/*
 * The record of a rollup's published windows. See windows.h.
 */
#include "postgres.h"

#include "access/xact.h"

#include "storage/schema.h"
#include "storage/windows.h"

WmScan *
wm_scan_windows(int32 rollup_id, Snapshot snapshot, TimestampTz after, TimestampTz through)
{
	return wm_scan_table(&wm_window_table, "published_window_pkey", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GT("window_end", after),
								  WM_LE("window_end", through)));
}

bool
wm_find_window(int32 rollup_id, Snapshot snapshot, WmWindow bounds, WmWindowRow *row)
{
	return wm_scan_first(
		wm_scan_table(&wm_window_table, "published_window_pkey", snapshot,
					  WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_EQ("window_end", bounds.end),
							   WM_EQ("window_start", bounds.start))),
		row);
}

void
wm_save_window(WmWindowRow *row)
{
	wm_save_row(&wm_window_table, row);
}

void
wm_delete_windows(int32 rollup_id)
{
	CommandCounterIncrement();
	(void) wm_scan_delete_all(wm_scan_windows(rollup_id, NULL, WM_NO_TIME, WM_NEVER));
}
