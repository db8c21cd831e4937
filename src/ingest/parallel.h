/*
 * Counting a query's rows in parallel workers, for wm_ingest_agg and for a backfill or refresh.
 *
 * PostgreSQL plans the query, whose columns are a stream's. If the plan is a Gather, a custom scan
 * is put right beneath that. In each process it adds up that process's share of the rows, and
 * passes on journal records in their place. A row that needs more than adding up is handed back as
 * it is.
 *
 * Nothing can be written during a parallel plan. So the leader keeps what arrives in a tuplestore,
 * and takes it in once the workers have gone.
 */
#ifndef WM_INGEST_PARALLEL_H
#define WM_INGEST_PARALLEL_H

#include "nodes/extensible.h"

#include "catalog/stream.h"

#define WM_SHARE_COUNTS (WM_DUPLICATE + 1)

/* One process's part of the work. It begins a larger struct, which is the methods' own. */
typedef struct WmShare
{
	TupleTableSlot *row; /* virtual; the row at hand is put here */
	MemoryContext home;  /* the share is drained when this has outgrown "budget" */
	Size budget;
	StringInfoData note;           /* goes with a row that is handed back */
	int64 counts[WM_SHARE_COUNTS]; /* added up over all processes */
} WmShare;

typedef struct WmShareMethods
{
	CustomScanMethods scan; /* a name of their own, and wm_create_share_scan */

	/* NULL has every row handed back, without a note. */
	WmShare *(*begin)(const void *orders);

	/* Counts the row, or returns false to hand it back. */
	bool (*count)(WmShare *share);

	/* The records of what has been counted, as StringInfos that last until the next "renew". */
	List *(*pack)(WmShare *share);
	void (*renew)(WmShare *share);
} WmShareMethods;

extern Node *wm_create_share_scan(CustomScan *scan);

/* Whether all that the rollup does with an event can be done in a parallel plan. */
extern bool wm_counts_in_parallel(const WmStream *stream, const WmRollup *rollup);

/* NULL unless the planner chooses workers. Each process gets a copy of the orders. */
extern PlannedStmt *wm_plan_shares(Query *query, ParamListInfo parameters,
								   const WmShareMethods *methods, const void *orders, Size size);

typedef struct WmGathering
{
	/* Set by the caller. Both run in scratch memory, and may write. */
	void (*take_records)(WmReader records, void *arg);
	void (*take_row)(TupleTableSlot *row, WmReader note, void *arg);
	void *arg;
	TupleDesc columns; /* the stream's */

	int64 counts[WM_SHARE_COUNTS];
	int workers;
} WmGathering;

extern void wm_gather_shares(WmGathering *gathering, PlannedStmt *plan, Snapshot snapshot,
							 ParamListInfo parameters);

#endif
