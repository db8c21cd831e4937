/*
 * Looking rows up in a rollup's result table, through its unique index. No rights are checked.
 */
#ifndef WM_CATALOG_RESULTS_H
#define WM_CATALOG_RESULTS_H

#include "access/genam.h"
#include "utils/rel.h"

#include "catalog/stream.h"

typedef struct WmResultIndex
{
	const WmRollup *rollup;
	Relation table;
	Relation index; /* NULL until needed */
} WmResultIndex;

/* Raises an error if a crash would empty the table. */
extern void wm_check_results_are_logged(Oid relid);

extern Oid wm_find_result_index(const WmRollup *rollup, bool missing_ok);

/* Locks the table. Closing releases a lock of the given mode; NoLock keeps it. */
extern WmResultIndex wm_open_result_index(const WmRollup *rollup, LOCKMODE mode);
extern void wm_close_result_index(WmResultIndex *results, LOCKMODE mode);

/* Scans for the row with these values of the keys in that window. */
extern SysScanDesc wm_scan_for_result(WmResultIndex *results, WmWindow window, const Datum *keys,
									  const bool *nulls, Snapshot snapshot);

/* The same for the rows with these values of the first "count" keys. */
extern SysScanDesc wm_scan_by_leading_keys(WmResultIndex *results, WmWindow window, int count,
										   const Datum *keys, const bool *nulls, Snapshot snapshot);

/*
 * Moves on to the next window that has rows, by start and then end, if it starts before that time.
 */
extern bool wm_next_result_window(WmResultIndex *results, WmWindow *window, TimestampTz before,
								  Snapshot snapshot);

/* Scans, in order, the rows whose windows start within the range. */
extern SysScanDesc wm_scan_results_from(WmResultIndex *results, WmWindow range, Snapshot snapshot);

/* The parts of a row of a result table that has these columns. The key is newly allocated. */
extern WmWindow wm_window_of_result(HeapTuple row, TupleDesc columns);
extern WmKey wm_key_of_result(const WmPlan *plan, HeapTuple row, TupleDesc columns);

/* These two see what has been committed, and take no predicate lock. */
extern bool wm_window_has_results(WmResultIndex *results, WmWindow window);

/* The WmWindows of the key's rows that overlap the range, among those no longer than "longest". */
extern List *wm_results_overlapping(WmResultIndex *results, WmKey key, WmWindow range,
									int64 longest);

/* Two SQL triggers on a result table tell of an INSERT by hand, and of a TRUNCATE. */
#define WM_IMPORT_TRIGGER "wm_imported"
#define WM_TRUNCATE_TRIGGER "wm_truncated"
#define WM_IMPORTED_ROWS "wm_imported_rows"

extern bool wm_has_result_triggers(Oid relid);

/* Making them takes the rights of the table's owner. */
extern void wm_make_result_triggers(const WmRollupRow *rollup);

/*
 * A third, once a rollup has been stacked on the table, tells of each row that is changed by hand.
 */
#define WM_STACK_TRIGGER "wm_stacked"
extern void wm_make_stack_trigger(Oid relid);

extern void wm_drop_result_triggers(Oid relid);

#endif
