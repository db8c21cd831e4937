/*
 * Counting a query's rows in parallel workers. See parallel.h.
 *
 * The custom scan returns the query's columns and then a message, whose first byte is its kind:
 *
 *	'B'  the row is handed back; its note follows
 *	'R'  journal records follow
 *	'C'  the share's counts follow
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/role.h"
#include "compat.h"
#include "ingest/parallel.h"

#define ROWS_PER_MEMORY_CHECK 512

typedef struct ShareScan
{
	CustomScanState scan;
	const WmShareMethods *methods;
	WmShare *share;
	bool has_begun;
	bool has_ended;
	List *packed; /* records that are being sent, while "sending" is within the list */
	int sending;
	StringInfoData message;
} ShareScan;

static void
begin_scan(CustomScanState *node, EState *executor, int flags)
{
	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), executor, flags);
	initStringInfo(&((ShareScan *) node)->message);
}

/* "row" is NULL unless it is handed back. */
static TupleTableSlot *
send(ShareScan *scan, char kind, const TupleTableSlot *row, const void *data, int length)
{
	TupleTableSlot *result = ExecClearTuple(scan->scan.ss.ss_ScanTupleSlot);
	int last = result->tts_tupleDescriptor->natts - 1;
	StringInfo message = &scan->message;

	message->len = VARHDRSZ;
	appendStringInfoChar(message, kind);
	appendBinaryStringInfo(message, data, length);
	SET_VARSIZE(message->data, message->len);
	for (int i = 0; i < last; i++)
	{
		result->tts_values[i] = row == NULL ? 0 : row->tts_values[i];
		result->tts_isnull[i] = row == NULL || row->tts_isnull[i];
	}
	result->tts_values[last] = PointerGetDatum(message->data);
	result->tts_isnull[last] = false;
	return ExecStoreVirtualTuple(result);
}

/* Counts rows until the share is full or they have ended, or returns one that is handed back. */
static TupleTableSlot *
count_rows(ShareScan *scan)
{
	PlanState *rows = outerPlanState(scan);
	WmShare *share = scan->share;
	bool (*count)(WmShare *) = scan->methods->count;

	do
	{
		for (int i = 0; i < ROWS_PER_MEMORY_CHECK; i++)
		{
			TupleTableSlot *row = ExecProcNode(rows);

			if (TupIsNull(row))
			{
				scan->has_ended = true;
				return NULL;
			}
			slot_getallattrs(row);
			share->row->tts_values = row->tts_values;
			share->row->tts_isnull = row->tts_isnull;
			if (unlikely(!count(share)))
				return row;
		}
	} while (MemoryContextMemAllocated(share->home, true) <= share->budget);
	return NULL;
}

static TupleTableSlot *
next_message(ShareScan *scan)
{
	WmShare *share = scan->share;
	const StringInfoData *records;

	while (scan->packed == NIL || scan->sending == list_length(scan->packed))
	{
		TupleTableSlot *row;

		if (scan->has_ended)
		{
			scan->share = NULL;
			return send(scan, 'C', NULL, share->counts, sizeof(share->counts));
		}
		if (scan->packed != NIL)
			scan->methods->renew(share);
		scan->packed = NIL;
		resetStringInfo(&share->note);
		if ((row = count_rows(scan)) != NULL)
			return send(scan, 'B', row, share->note.data, share->note.len);
		scan->packed = scan->methods->pack(share);
		scan->sending = 0;
		if (scan->packed == NIL)
			scan->methods->renew(share);
	}
	records = list_nth(scan->packed, scan->sending++);
	return send(scan, 'R', NULL, records->data, records->len);
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	ShareScan *scan = (ShareScan *) node;
	TupleTableSlot *row;

	if (!scan->has_begun)
	{
		const Const *orders = linitial(((CustomScan *) node->ss.ps.plan)->custom_private);
		const bytea *bytes = DatumGetByteaP(orders->constvalue);
		Size size = VARSIZE(bytes) - VARHDRSZ;

		scan->share = scan->methods->begin(memcpy(palloc(size), VARDATA(bytes), size));
		if (scan->share != NULL)
			initStringInfo(&scan->share->note);
		scan->has_begun = true;
	}
	if (scan->share != NULL)
		return next_message(scan);

	row = scan->has_ended ? NULL : ExecProcNode(outerPlanState(node));
	if (TupIsNull(row))
		return NULL;
	slot_getallattrs(row);
	return send(scan, 'B', row, "", 0);
}

static void
end_scan(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static void
scan_again(CustomScanState *node)
{
	elog(ERROR, "a parallel count cannot be restarted");
}

Node *
wm_create_share_scan(CustomScan *scan)
{
	static const CustomExecMethods methods = {.CustomName = "WatermarkShare",
											  .BeginCustomScan = begin_scan,
											  .ExecCustomScan = next_row,
											  .EndCustomScan = end_scan,
											  .ReScanCustomScan = scan_again};
	ShareScan *state = (ShareScan *) newNode(sizeof(ShareScan), T_CustomScanState);

	state->scan.methods = &methods;
	state->methods = (const WmShareMethods *) scan->methods;
	return (Node *) state;
}

/* Catching an error takes a subtransaction, which a parallel plan cannot have before 17. */
bool
wm_counts_in_parallel(const WmStream *stream, const WmRollup *rollup)
{
	return !wm_has_joins(&rollup->plan) &&
		   (!stream->keeps_errors || rollup->plan.event_expressions == NIL) &&
		   max_parallel_hazard(unconstify(Query *, rollup->plan.query)) == PROPARALLEL_SAFE;
}

static List *
add_column(List *columns, Expr *value)
{
	return lappend(columns,
				   makeTargetEntry(value, (AttrNumber) (list_length(columns) + 1), NULL, false));
}

/* The plan is finished, so its columns are referred to as the executor expects. */
static void
put_beneath(Plan *gather, CustomScan *scan)
{
	Plan *plan = &scan->scan.plan;
	List *values = NIL;
	ListCell *cell;

	foreach(cell, outerPlan(gather)->targetlist)
	{
		const Node *value = (Node *) lfirst_node(TargetEntry, cell)->expr;

		values = lappend(values, makeNullConst(exprType(value), -1, InvalidOid));
	}
	values = lappend(values, makeNullConst(BYTEAOID, -1, InvalidOid));

	gather->targetlist = NIL;
	foreach(cell, values)
	{
		scan->custom_scan_tlist = add_column(scan->custom_scan_tlist, lfirst(cell));
		plan->targetlist =
			add_column(plan->targetlist,
					   (Expr *) makeVarFromTargetEntry(INDEX_VAR, llast(scan->custom_scan_tlist)));
		gather->targetlist =
			add_column(gather->targetlist,
					   (Expr *) makeVarFromTargetEntry(OUTER_VAR, llast(scan->custom_scan_tlist)));
	}
	plan->plan_node_id = PG_INT32_MAX;
	plan->parallel_safe = true;
	outerPlan(plan) = outerPlan(gather);
	outerPlan(gather) = plan;
}

/* Whether the node's rows are the query's own, so that the Gather above it computes nothing. */
static bool
gives_all_columns(const Plan *gather)
{
	const List *given = outerPlan(gather)->targetlist;

	for (int i = 0; i < list_length(gather->targetlist); i++)
	{
		const Expr *wanted = list_nth_node(TargetEntry, gather->targetlist, i)->expr;
		const Expr *has =
			i < list_length(given) ? list_nth_node(TargetEntry, given, i)->expr : NULL;

		if (has == NULL ||
			!equal(has,
				   IsA(wanted, Var)
					   ? list_nth_node(TargetEntry, given, ((Var *) wanted)->varattno - 1)->expr
					   : wanted))
			return false;
	}
	return list_length(given) == list_length(gather->targetlist);
}

PlannedStmt *
wm_plan_shares(Query *query, ParamListInfo parameters, const WmShareMethods *methods,
			   const void *orders, Size size)
{
	PlannedStmt *plan;
	CustomScan *scan;
	int level;

	if (!WM_CAN_CHANGE_USER_IN_PARALLEL || max_parallel_workers_per_gather == 0 ||
		IsInParallelMode() || max_parallel_hazard(query) != PROPARALLEL_SAFE)
		return NULL;

	/* Hardly a row will pass through the Gather. */
	level = NewGUCNestLevel();
	wm_set_for_now("parallel_tuple_cost", "0");
	plan = planner(query, "", CURSOR_OPT_PARALLEL_OK, parameters);
	AtEOXact_GUC(true, level);
	if (!IsA(plan->planTree, Gather) || ((Gather *) plan->planTree)->single_copy ||
		!gives_all_columns(plan->planTree))
		return NULL;

	scan = makeNode(CustomScan);
	scan->methods = &methods->scan;
	scan->custom_private = list_make1(
		makeConst(BYTEAOID, -1, InvalidOid, -1,
				  PointerGetDatum(cstring_to_text_with_len(orders, (int) size)), false, false));
	put_beneath(plan->planTree, scan);
	return plan;
}

/* A saved plan's tables have not been locked by the plan cache, which does not know of it. */
static void
lock_tables(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *table = lfirst(cell);

		if (table->rtekind == RTE_RELATION)
			LockRelationOid(table->relid, table->rellockmode);
	}
}

/* Returns a slot for the messages. */
static TupleTableSlot *
run_plan(WmGathering *gathering, PlannedStmt *plan, Snapshot snapshot, ParamListInfo parameters,
		 Tuplestorestate *messages)
{
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);
	QueryDesc *query;
	TupleDesc columns;

	lock_tables(plan);
	SetTuplestoreDestReceiverParams(receiver, messages, CurrentMemoryContext, false, NULL, NULL);
	PushCopiedSnapshot(snapshot);
	query = CreateQueryDesc(plan, "", GetActiveSnapshot(), InvalidSnapshot, receiver, parameters,
							NULL, 0);
	ExecutorStart(query, 0);
	columns = CreateTupleDescCopy(query->tupDesc);
	wm_run_to_end(query);
	gathering->workers = castNode(GatherState, query->planstate)->nworkers_launched;
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	PopActiveSnapshot();
	return MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
}

static void
take_message(WmGathering *gathering, TupleTableSlot *message, TupleTableSlot *row)
{
	int width = gathering->columns->natts;
	const bytea *bytes = DatumGetByteaPP(message->tts_values[width]);
	WmReader in = wm_reader(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	char kind = *wm_get_bytes(&in, 1);
	int64 counts[WM_SHARE_COUNTS];

	if (kind == 'R')
		gathering->take_records(in, gathering->arg);
	else if (kind == 'B')
	{
		memcpy(row->tts_values, message->tts_values, width * sizeof(Datum));
		memcpy(row->tts_isnull, message->tts_isnull, width * sizeof(bool));
		gathering->take_row(row, in, gathering->arg);
	}
	else
	{
		memcpy(counts, wm_get_bytes(&in, sizeof(counts)), sizeof(counts));
		for (int i = 0; i < WM_SHARE_COUNTS; i++)
			gathering->counts[i] += counts[i];
	}
}

void
wm_gather_shares(WmGathering *gathering, PlannedStmt *plan, Snapshot snapshot,
				 ParamListInfo parameters)
{
	MemoryContext own =
		AllocSetContextCreate(CurrentMemoryContext, "watermark gather", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(own);
	MemoryContext scratch = AllocSetContextCreate(own, "watermark message", ALLOCSET_DEFAULT_SIZES);
	Tuplestorestate *messages = tuplestore_begin_heap(false, false, work_mem);
	TupleTableSlot *message = run_plan(gathering, plan, snapshot, parameters, messages);
	TupleTableSlot *row =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(gathering->columns, &TTSOpsVirtual));

	while (tuplestore_gettupleslot(messages, true, false, message))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(message);
		MemoryContextSwitchTo(scratch);
		take_message(gathering, message, row);
		MemoryContextSwitchTo(own);
		MemoryContextReset(scratch);
	}
	ExecDropSingleTupleTableSlot(message);
	tuplestore_end(messages);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(own);
}
