/*
 * Reading the rows of a stream's table, as its owner, who reads all of them or none.
 */
#ifndef WM_CATALOG_STORED_ROWS_H
#define WM_CATALOG_STORED_ROWS_H

#include "executor/tuptable.h"
#include "tcop/dest.h"
#include "utils/snapshot.h"

#include "aggregate/groups.h"
#include "base/role.h"
#include "catalog/stream.h"
#include "time/spans.h"

/* A query of the table is planned between these. */
extern WmSavedRole wm_enter_table_reader(const WmStream *stream, Snapshot snapshot);
extern void wm_leave_table_reader(WmSavedRole saved);

/* The plan is not parallel, so the receiver may write. It runs as the caller's role. */
extern void wm_query_stored_rows(const WmStream *stream, Snapshot snapshot, const char *sql,
								 DestReceiver *receiver);

/*
 * Which rows are wanted. The conditions serve the table's indexes, and may let more rows through.
 */
typedef struct WmRowSearch
{
	const WmStream *stream;
	const WmRollup *rollup;
	Snapshot snapshot;
	WmSpans times; /* tidy */
	List *groups;  /* of WmGroup: only rows with one of their keys; NIL for any */
	bool in_order; /* of the time column */
} WmRowSearch;

/* The row has the stream's columns, and NULL in those that the rollup does not need. */
typedef void (*WmRowVisitor)(TupleTableSlot *row, TimestampTz time, void *arg);

/*
 * Visits only rows whose time is among the "times". The visitor runs as the caller's role. This is
 * for rows that the rollup has been given already, so FORCE ROW LEVEL SECURITY does not bind it.
 */
extern void wm_search_stored_rows(const WmRowSearch *wanted, WmRowVisitor visit, void *arg);

#endif
