/*
 * The record of a rollup's published windows. See windows.h.
 */
#include "postgres.h"

#include "storage/bundles.h"
#include "storage/schema.h"
#include "storage/windows.h"

static const WmBundleKind windows = {WM_BUNDLE_OF_WINDOWS,
									 &wm_window_table,
									 "published_window_pkey",
									 {"window_end", "window_start"}};

WmScan *
wm_scan_windows(int32 rollup_id, Snapshot snapshot, TimestampTz after, TimestampTz through)
{
	return wm_scan_with_bundles(&windows, snapshot,
								WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GT("window_end", after),
										 WM_LE("window_end", through)));
}

bool
wm_find_window(int32 rollup_id, Snapshot snapshot, WmWindow bounds, WmWindowRow *row)
{
	return wm_scan_first(wm_scan_with_bundles(&windows, snapshot,
											  WM_WHERE(WM_EQ("rollup_id", rollup_id),
													   WM_EQ("window_end", bounds.end),
													   WM_EQ("window_start", bounds.start))),
						 row);
}

void
wm_save_window(WmWindowRow *row)
{
	wm_save_bundled(&windows, row);
}

void
wm_delete_windows(int32 rollup_id)
{
	wm_delete_with_bundles(&windows, rollup_id);
}

void
wm_bundle_windows(int32 rollup_id, WmWindow ends, int size)
{
	(void) wm_bundle_rows(&windows, rollup_id, ends, size, size);
}
