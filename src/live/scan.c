/*
 * Running the scan of a live view. See scan.h.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeSubplan.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/tuplestore.h"

#include "base/hash_table.h"
#include "catalog/owner.h"
#include "compat.h"
#include "live/narrow.h"
#include "live/rows.h"
#include "live/scan.h"

/* compat.h defines this name, and so comes first. */
#include WM_EXPLAIN_FORMAT_H

typedef enum Phase
{
	NOT_STARTED,
	IN_STORED,
	IN_UNPUBLISHED
} Phase;

typedef struct LiveScan
{
	CustomScanState base;
	TupleDesc columns; /* the view's */
	Phase phase;

	SubPlanState *stored;
	List *arguments; /* of the subplan */
	ExprState *policies;
	ExprState *conditions;
	WmNarrowing narrowing;

	/* The last read of unpublished rows, which a rescan that narrows alike uses again. */
	WmLiveRows rows;
	MemoryContext read_context;
	bool has_read;
	WmWindowBounds bounds;
	WmKeyValues keys[WM_MAX_KEYS];
	Tuplestorestate *unpublished;
	TupleTableSlot *unpublished_row;
	HTAB *replaced; /* tids; NULL while there are none */
	bool may_warn;  /* once, and never of rows that a policy may hide */
} LiveScan;

static void
keep_row(Datum *values, bool *nulls, void *arg)
{
	LiveScan *scan = arg;

	tuplestore_putvalues(scan->unpublished, scan->columns, values, nulls);
}

static void
keep_replaced(ItemPointer stored, void *arg)
{
	LiveScan *scan = arg;

	if (scan->replaced == NULL)
		scan->replaced = wm_hash_table("watermark replaced rows", sizeof(ItemPointerData),
									   sizeof(ItemPointerData), scan->read_context);
	(void) hash_search(scan->replaced, stored, HASH_ENTER, NULL);
}

/*
 * Anyone can write the call, so the caller needs what reading the view takes. In the view itself
 * the caller is its owner, and PostgreSQL has checked the reader.
 */
static void
check_caller(Oid view, Oid caller, const List *used)
{
	bool allowed;
	ListCell *cell;

	if (caller == wm_relation_owner(view))
		return;
	if (!OidIsValid(caller))
		caller = GetUserId();
	if (pg_class_aclcheck(view, caller, ACL_SELECT) == ACLCHECK_OK)
		return;
	allowed = pg_attribute_aclcheck_all(view, caller, ACL_SELECT, ACLMASK_ANY) == ACLCHECK_OK;
	foreach(cell, used)
		allowed &= pg_attribute_aclcheck(view, (AttrNumber) lfirst_int(cell), caller, ACL_SELECT) ==
				   ACLCHECK_OK;
	if (!allowed)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(view));
}

static void
begin_scan(CustomScanState *node, EState *executor, int flags)
{
	LiveScan *scan = (LiveScan *) node;
	PlanState *state = &node->ss.ps;
	const CustomScan *plan = (CustomScan *) state->plan;
	const List *oids = list_nth(plan->custom_private, WM_LIVE_OIDS);
	const WmStream *stream = wm_open_live_rollup(linitial_oid(oids));
	const WmRollup *rollup = stream->rollups;
	SubPlan *stored = list_nth_node(SubPlan, plan->custom_exprs, WM_LIVE_STORED);
	List *conditions = list_nth(plan->custom_exprs, WM_LIVE_CONDITIONS);

	check_caller(rollup->live_view, lsecond_oid(oids),
				 list_nth(plan->custom_private, WM_LIVE_USED_COLUMNS));

	/* This raises the error of row_security = off, which may have been set since the planning. */
	scan->may_warn = check_enable_rls(rollup->relid, InvalidOid, false) != RLS_ENABLED;

	scan->columns = BlessTupleDesc(ExecCleanTypeFromTL(plan->custom_scan_tlist));
	wm_check_live_columns(rollup, scan->columns, 0);
	scan->stored = ExecInitSubPlan(stored, state);
	state->subPlan = lappend(state->subPlan, scan->stored);
	scan->arguments = ExecInitExprList(stored->args, state);
	scan->policies = ExecInitQual(list_nth(plan->custom_exprs, WM_LIVE_POLICIES), state);
	scan->conditions = ExecInitQual(conditions, state);
	scan->narrowing = wm_find_narrowing(rollup, conditions, INDEX_VAR);
	wm_prepare_narrowing(&scan->narrowing, state);

	scan->read_context =
		AllocSetContextCreate(CurrentMemoryContext, "watermark live scan", ALLOCSET_SMALL_SIZES);
	scan->unpublished = tuplestore_begin_heap(false, false, work_mem);
	scan->unpublished_row = ExecInitExtraTupleSlot(executor, scan->columns, &TTSOpsMinimalTuple);
	scan->rows = (WmLiveRows){keep_row, keep_replaced, scan, bms_is_empty(state->plan->extParam)};
	wm_live_rows_begin(&scan->rows, stream, executor->es_snapshot);
}

static bool
has_read_the_same(const LiveScan *scan, const WmWindowBounds *bounds, const WmKeyValues *keys)
{
	const WmKeyColumn *columns = scan->narrowing.rollup->plan.layout.keys.columns;
	bool same = scan->has_read && memcmp(bounds, &scan->bounds, sizeof(WmWindowBounds)) == 0;

	for (int i = 0; same && i < list_length(scan->narrowing.on_key); i++)
	{
		same = keys[i].count == scan->keys[i].count;
		for (int j = 0; same && j < keys[i].count; j++)
			same = datumIsEqual(keys[i].values[j], scan->keys[i].values[j],
								columns[i].type.by_value, columns[i].type.length);
	}
	return same;
}

static WmKeyValues
copy_values(WmKeyValues from, const WmValueType *type)
{
	WmKeyValues copy = {palloc(from.count * sizeof(Datum)), from.count};

	for (int i = 0; i < from.count; i++)
		copy.values[i] = datumCopy(from.values[i], type->by_value, type->length);
	return copy;
}

/* No status shows such a group before a flush tries to publish it, which may be a month away. */
static void
warn_of_failed_group(LiveScan *scan)
{
	if (!scan->rows.has_failed_group || !scan->may_warn)
		return;
	scan->may_warn = false;
	ereport(
		WARNING, errcode(ERRCODE_WARNING),
		errmsg("a result of rollup \"%s\" cannot be computed, so its row is missing or out of date",
			   get_rel_name(scan->narrowing.rollup->relid)),
		errhint("After wm_flush() with force, wm_dead_letters has its group and the error."));
}

static void
read_unpublished(LiveScan *scan)
{
	const WmKeyColumn *columns = scan->narrowing.rollup->plan.layout.keys.columns;
	WmWindowBounds bounds;
	WmKeyValues keys[WM_MAX_KEYS];
	bool may_match =
		wm_evaluate_narrowing(&scan->narrowing, scan->base.ss.ps.ps_ExprContext, &bounds, keys);
	MemoryContext caller;

	ExecClearTuple(scan->unpublished_row);
	if (may_match && has_read_the_same(scan, &bounds, keys))
	{
		tuplestore_rescan(scan->unpublished);
		return;
	}
	tuplestore_clear(scan->unpublished);
	MemoryContextReset(scan->read_context);
	scan->replaced = NULL;
	scan->has_read = may_match;
	if (!may_match)
		return;

	caller = MemoryContextSwitchTo(scan->read_context);
	scan->bounds = bounds;
	for (int i = 0; i < list_length(scan->narrowing.on_key); i++)
		scan->keys[i] = copy_values(keys[i], &columns[i].type);
	MemoryContextSwitchTo(caller);
	wm_live_rows_read(&scan->rows, bounds, scan->narrowing.on_key == NIL ? NULL : scan->keys);
	warn_of_failed_group(scan);
}

static void
start_stored(LiveScan *scan)
{
	ExprContext *context = scan->base.ss.ps.ps_ExprContext;
	PlanState *stored = scan->stored->planstate;
	ListCell *id;
	ListCell *argument;

	/* The arguments are columns of a join's other side, whose values last until the next rescan. */
	forboth(id, scan->stored->subplan->parParam, argument, scan->arguments)
	{
		ParamExecData *parameter = &context->ecxt_param_exec_vals[lfirst_int(id)];

		parameter->value = ExecEvalExprSwitchContext(lfirst(argument), context, &parameter->isnull);
		stored->chgParam = bms_add_member(stored->chgParam, lfirst_int(id));
	}
	ExecReScan(stored);
}

static TupleTableSlot *
take_row(LiveScan *scan, const TupleTableSlot *from)
{
	TupleTableSlot *row = ExecClearTuple(scan->base.ss.ss_ScanTupleSlot);
	int width = scan->columns->natts;

	memcpy(row->tts_values, from->tts_values, width * sizeof(Datum));
	memcpy(row->tts_isnull, from->tts_isnull, width * sizeof(bool));
	if (row->tts_tupleDescriptor->natts > width)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(scan->base.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);

		row->tts_values[width] =
			HeapTupleGetDatum(heap_form_tuple(scan->columns, row->tts_values, row->tts_isnull));
		row->tts_isnull[width] = false;
		MemoryContextSwitchTo(caller);
	}
	return ExecStoreVirtualTuple(row);
}

static TupleTableSlot *
next_stored(LiveScan *scan)
{
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(scan->stored->planstate);

		if (TupIsNull(row))
			return NULL;
		slot_getallattrs(row);
		if (scan->replaced == NULL ||
			hash_search(scan->replaced, DatumGetPointer(row->tts_values[scan->columns->natts]),
						HASH_FIND, NULL) == NULL)
			return take_row(scan, row);
	}
}

static TupleTableSlot *
next_unpublished(LiveScan *scan)
{
	ExprContext *context = scan->base.ss.ps.ps_ExprContext;

	while (tuplestore_gettupleslot(scan->unpublished, true, false, scan->unpublished_row))
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		slot_getallattrs(scan->unpublished_row);
		context->ecxt_scantuple = take_row(scan, scan->unpublished_row);
		if (ExecQual(scan->policies, context) && ExecQual(scan->conditions, context))
			return context->ecxt_scantuple;
	}
	return NULL;
}

static TupleTableSlot *
next_row(ScanState *node)
{
	LiveScan *scan = (LiveScan *) node;
	TupleTableSlot *row;

	if (scan->phase == NOT_STARTED)
	{
		read_unpublished(scan);
		start_stored(scan);
		scan->phase = IN_STORED;
	}
	if (scan->phase == IN_STORED && (row = next_stored(scan)) != NULL)
		return row;
	scan->phase = IN_UNPUBLISHED;
	return next_unpublished(scan);
}

/*
 * An UPDATE that joins a live view checks its row again after a concurrent change, against the row
 * of the view that it had joined. For a scan of no table, the executor asks this for that row.
 */
static bool
recheck_row(ScanState *node, TupleTableSlot *row)
{
	LiveScan *scan = (LiveScan *) node;
	EPQState *recheck = node->ps.state->es_epq_active;
	int entry = bms_singleton_member(((CustomScan *) node->ps.plan)->custom_relids);
	ExprContext *context = node->ps.ps_ExprContext;
	bool is_first = scan->phase == NOT_STARTED;

	if (recheck->relsubs_rowmark[entry - 1] == NULL)
		return next_row(node) != NULL;
	scan->phase = IN_UNPUBLISHED;
	if (!is_first || !EvalPlanQualFetchRowMark(recheck, entry, scan->unpublished_row))
		return false;
	slot_getallattrs(scan->unpublished_row);
	context->ecxt_scantuple = take_row(scan, scan->unpublished_row);
	return ExecQual(scan->conditions, context);
}

static TupleTableSlot *
run_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_row, recheck_row);
}

static void
restart_scan(CustomScanState *node)
{
	((LiveScan *) node)->phase = NOT_STARTED;
	ExecClearTuple(node->ss.ss_ScanTupleSlot);
}

static void
end_scan(CustomScanState *node)
{
	LiveScan *scan = (LiveScan *) node;

	ExecClearTuple(scan->unpublished_row);
	tuplestore_end(scan->unpublished);
	wm_live_rows_end(&scan->rows);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	const LiveScan *scan = (LiveScan *) node;
	const WmNarrowing *narrowing = &scan->narrowing;
	List *by = NIL;

	if (narrowing->on_window != NIL)
		by = lappend(by, "window");
	if (narrowing->on_key != NIL)
		by = lappend(by, "key");
	if (by != NIL)
		ExplainPropertyList("Unpublished Rows By", by, explain);
}

static const CustomExecMethods exec_methods = {.CustomName = "Live View",
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = run_scan,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = restart_scan,
											   .ExplainCustomScan = explain_scan};

static Node *
create_state(CustomScan *plan)
{
	LiveScan *scan = palloc0(sizeof(LiveScan));

	NodeSetTag(scan, T_CustomScanState);
	scan->base.methods = &exec_methods;
	return (Node *) scan;
}

const CustomScanMethods wm_live_scan_methods = {"Live View", create_state};
