/*
 * Bundles: several rows of one table of wm_catalog, packed into one row of wm_catalog.block.
 *
 * A pane, its block and its window's record take 500 bytes as rows with their index entries, where
 * a small window's results take a quarter of that. So those that are unlikely to change again are
 * bundled. Nothing outside this folder can tell: a scan merges the bundled rows with the loose
 * ones, under one snapshot, and changing a bundled row first makes all of its bundle loose again.
 *
 * A row is either loose or in one bundle. The bundles of a kind cover separate stretches of time,
 * within which there may be loose rows too. A bundled row's tid is its bundle's, with a mark.
 */
#ifndef WM_STORAGE_BUNDLES_H
#define WM_STORAGE_BUNDLES_H

#include "storage/rows.h"
#include "storage/table.h"
#include "time/instant.h"
#include "time/window.h"

#define WM_MAX_BUNDLE_KEYS 3

/* These numbers are stored. */
typedef enum WmBundleTag
{
	WM_BUNDLE_OF_PANES = 1,
	WM_BUNDLE_OF_BLOCKS = 2,
	WM_BUNDLE_OF_WINDOWS = 3
} WmBundleTag;

typedef struct WmBundleKind
{
	WmBundleTag tag;
	WmTable *table; /* see packed_rows.h */
	const char *index;

	/* The index's columns after rollup_id. All are 64 bits wide, and the first is a time. */
	const char *keys[WM_MAX_BUNDLE_KEYS];
	bool (*accepts)(const void *row); /* NULL if any row can be bundled */
} WmBundleKind;

/*
 * As wm_scan_table. The first bound gives the rollup. The scan must keep to one direction, and
 * under SnapshotSelf its table must not be written before it ends.
 */
extern WmScan *wm_scan_with_bundles(const WmBundleKind *kind, Snapshot snapshot,
									const WmBound *where);

/* The rest need the flush lock, but for fetching. */

/* As wm_fetch_row, wm_save_row and wm_delete_row, for a row that may be bundled. */
extern void wm_fetch_bundled(const WmBundleKind *kind, void *row);
extern void wm_save_bundled(const WmBundleKind *kind, void *row);
extern void wm_delete_bundled(const WmBundleKind *kind, const void *row);

/* All of a rollup's rows. No bundle is read, so a damaged one goes too. */
extern void wm_delete_with_bundles(const WmBundleKind *kind, int32 rollup_id);

/*
 * Bundles loose rows whose time is within "times" and after the last bundle's, "size" at a time,
 * and a remainder if it has "fewest". It stops after a bounded number, and returns the times that
 * the new bundles cover. No scan may be open.
 */
extern WmWindow wm_bundle_rows(const WmBundleKind *kind, int32 rollup_id, WmWindow times, int size,
							   int fewest);

/* What bundle_scan.c shares with bundles.c. */

/* The bounds on wm_catalog.block, less any on "id", which is the time of a bundle's last row. */
#define WM_BUNDLES_OF(kind, rollup)                                                                \
	WM_EQ("rollup_id", rollup), WM_EQ("pane_start", WM_NEVER), WM_EQ("run", (kind)->tag)

/* The bundle's rows, in order and with their tids. They are in the current memory context. */
extern List *wm_rows_of_bundle(const WmBundleKind *kind, const WmBlockRow *bundle);

#endif
