/*
 * A scan whose table's rows are merged, in order, with further rows from elsewhere.
 * wm_scan_row_in_doubt and wm_scan_row_is_ours are not for such a scan.
 */
#ifndef WM_STORAGE_MERGED_SCAN_H
#define WM_STORAGE_MERGED_SCAN_H

#include "access/sdir.h"

#include "storage/table.h"

typedef struct WmFurtherRows WmFurtherRows;

struct WmFurtherRows
{
	bool (*has_next)(WmFurtherRows *rows, ScanDirection direction);

	/* Takes that next row, unless "other" is given and comes first. */
	bool (*take_before)(WmFurtherRows *rows, const void *other, ScanDirection direction);

	/* These two are about the row last taken. */
	void (*read)(const WmFurtherRows *rows, void *row, bool keep);
	void (*remove)(const WmFurtherRows *rows);

	void (*end)(WmFurtherRows *rows);
};

/* Before the scan's first step. */
extern void wm_scan_merge(WmScan *scan, WmFurtherRows *further);

/* As wm_scan_table, with the snapshot of another scan, before which it must end. */
extern WmScan *wm_scan_beside(const WmScan *other, WmTable *table, const char *index,
							  const WmBound *where);

#endif
