/*
 * The SQL statements that change a result table. They run as the current role, which is its owner,
 * and FORCE ROW LEVEL SECURITY does not apply to them.
 */
#ifndef WM_FLUSH_STATEMENTS_H
#define WM_FLUSH_STATEMENTS_H

#include "access/htup.h"

#include "catalog/stream.h"

/* Both take rows of these columns, and return how many they wrote. The second replaces rows. */
extern int64 wm_insert_results(const WmRollup *rollup, TupleDesc columns, const HeapTuple *rows,
							   int count);
extern int64 wm_upsert_results(const WmRollup *rollup, TupleDesc columns, const HeapTuple *rows,
							   int count);

/* Raises an error unless it deletes them all. */
extern void wm_delete_results_at(const WmRollup *rollup, ItemPointer tids, int count);

/* Deletes the rows of the windows that end by then. */
extern void wm_delete_results_through(const WmRollup *rollup, TimestampTz end);

/* Deletes the rows of one window that an earlier flush wrote. */
extern void wm_delete_results_before(const WmRollup *rollup, WmWindow window, int64 flush_id);

/* From the first start to the last end of the rows that end by then. Empty if there are none. */
extern WmWindow wm_span_of_results(const WmRollup *rollup, TimestampTz end);

/* Whether one of these statements is being run on that table. */
extern bool wm_is_writing_results(Oid relid);

/* In a trigger: whether that statement fired it, and not one in a trigger of the user's. */
extern bool wm_is_own_statement(Oid relid);

#endif
