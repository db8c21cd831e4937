/*
 * Refusing a plan that gives wm_ingest_agg the same rows twice. See rerun.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/hash_table.h"
#include "compat.h"
#include "ingest/rerun.h"
#include "ingest/serial_agg.h"

/* The runs of one statement so far. It lives in the executor's memory. */
typedef struct History
{
	dlist_node link;
	const EState *executor;
	HTAB *runs;
	MemoryContextCallback forget;
} History;

/* One call of the aggregate in a plan. */
typedef struct Call
{
	const PlanState *node;
	uint64 origin;         /* a digest of its place in the query, and of its tables */
	Bitmapset *parameters; /* the values of outer queries on which its rows depend */
	bool reads_table;
	bool once_for_each_row; /* of one outer relation, from whose values it makes its rows */
	bool may_have_copy;     /* elsewhere in the plan; known only if once_for_each_row */
	bool run_is_noted;
} Call;

typedef struct Run
{
	uint64 digest; /* the key */
	const Call *call;
} Run;

/* What the rest of the plan does with an aggregate's node. */
typedef struct Surroundings
{
	const Plan *node;
	int joins;            /* not counting those beneath the node */
	int other_aggregates; /* likewise */
	bool is_lateral;      /* on the inner side of a join that passes it values */
	bool is_memoized;
} Surroundings;

static dlist_head histories = DLIST_STATIC_INIT(histories);

static void
forget_history(void *history)
{
	dlist_delete(&((History *) history)->link);
}

static History *
history_of(const EState *executor)
{
	History *history;
	dlist_iter at;

	dlist_foreach(at, &histories)
	{
		history = dlist_container(History, link, at.cur);
		if (history->executor == executor)
			return history;
	}
	history = MemoryContextAlloc(executor->es_query_cxt, sizeof(History));
	history->executor = executor;
	history->runs =
		wm_hash_table("watermark runs", sizeof(uint64), sizeof(Run), executor->es_query_cxt);
	history->forget = (MemoryContextCallback){.func = forget_history, .arg = history};
	MemoryContextRegisterResetCallback(executor->es_query_cxt, &history->forget);
	dlist_push_head(&histories, &history->link);
	return history;
}

static uint64
mix(uint64 digest, const void *bytes, Size length)
{
	return hash_bytes_extended(bytes, (int) length, digest);
}

/* An aggregate that is split by partition has one place in the query, but different tables. */
static bool
note_tables(PlanState *node, void *arg)
{
	Call *call = arg;

	switch (nodeTag(node))
	{
		case T_SeqScanState:
		case T_SampleScanState:
		case T_IndexScanState:
		case T_IndexOnlyScanState:
		case T_BitmapHeapScanState:
		case T_TidScanState:
		case T_TidRangeScanState:
		case T_ForeignScanState:
		case T_CustomScanState:
		case T_CteScanState:
		case T_NamedTuplestoreScanState:
		{
			Relation table = ((ScanState *) node)->ss_currentRelation;

			call->reads_table = true;
			if (table != NULL)
				call->origin = mix(call->origin, &RelationGetRelid(table), sizeof(Oid));
			break;
		}
		default:
			break;
	}
	return planstate_tree_walker(node, note_tables, arg);
}

static List *
plans_beneath(const Plan *plan)
{
	if (IsA(plan, SubqueryScan))
		return list_make1(((const SubqueryScan *) plan)->subplan);
	if (IsA(plan, Append))
		return ((const Append *) plan)->appendplans;
	if (IsA(plan, MergeAppend))
		return ((const MergeAppend *) plan)->mergeplans;
	return IsA(plan, CustomScan) ? ((const CustomScan *) plan)->custom_plans : NIL;
}

/* Returns whether the aggregate's node is in this part of the plan. */
static bool
survey(const Plan *plan, Surroundings *found)
{
	bool is_inner;
	bool is_here;
	ListCell *cell;

	if (plan == NULL || plan == found->node)
		return plan != NULL;
	check_stack_depth();
	is_inner = survey(innerPlan(plan), found);
	is_here = survey(outerPlan(plan), found) || is_inner;
	foreach(cell, plans_beneath(plan))
		is_here |= survey(lfirst(cell), found);

	found->joins += IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
	found->other_aggregates += IsA(plan, Agg);
	found->is_lateral |=
		is_inner && IsA(plan, NestLoop) && ((const NestLoop *) plan)->nestParams != NIL;
	found->is_memoized |= is_here && IsA(plan, Memoize);
	return is_here;
}

/*
 * Two outer rows may hold equal batches of events, as in LATERAL (... FROM unnest(b.times)). Both
 * count, provided that nothing else in the plan could bring one outer row round again.
 */
static void
note_surroundings(const PlanState *node, Call *call)
{
	const EState *executor = node->state;
	Surroundings found = {.node = node->plan};
	ListCell *cell;

	(void) survey(executor->es_plannedstmt->planTree, &found);
	foreach(cell, executor->es_plannedstmt->subplans)
		(void) survey(lfirst(cell), &found);
	if (found.is_memoized)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this plan would skip wm_ingest_agg for outer rows with equal values"),
				errhint("Apply wm_ingest_agg to the result of the join, or set enable_memoize to "
						"off."));
	call->may_have_copy = found.other_aggregates > 0;
	call->once_for_each_row =
		found.joins == (found.is_lateral ? 1 : 0) &&
		(executor->es_top_eflags & (EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD)) == 0;
}

/*
 * A call from a view or other stored query has lost its place in the text, so nothing tells a copy
 * of it from another call for the same stream. They all get one place, and a doubt is a refusal.
 */
static uint64
place_of(const Aggref *aggregate)
{
	const Node *first = (Node *) linitial_node(TargetEntry, aggregate->args)->expr;
	Oid stream = exprType(first);

	if (aggregate->location >= 0)
		return (uint64) aggregate->location;
	if (stream == REGCLASSOID && IsA(first, Const))
		stream = DatumGetObjectId(((const Const *) first)->constvalue);
	return mix(0, &stream, sizeof(stream));
}

/* The statement's own parameters, such as $1, are numbered apart and never change. */
static bool
note_parameters(Node *node, void *call)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		((Call *) call)->parameters =
			bms_add_member(((Call *) call)->parameters, ((Param *) node)->paramid);
	return expression_tree_walker(node, note_parameters, call);
}

static Call *
describe_call(PlanState *node, Aggref *aggregate)
{
	Call *call = palloc0(sizeof(Call));

	call->node = node;
	call->origin = place_of(aggregate);
	(void) note_tables(wm_input_of(node), call);
	call->parameters = bms_copy(outerPlan(node->plan)->extParam);
	(void) note_parameters((Node *) aggregate, call);
	if (!call->reads_table && !bms_is_empty(call->parameters))
		note_surroundings(node, call);
	return call;
}

static uint64
mix_value(uint64 digest, Datum value, Oid type)
{
	int16 length;
	bool by_value;

	get_typlenbyval(type, &length, &by_value);
	if (by_value)
		return mix(digest, &value, sizeof(value));
	if (length == -1)
	{
		const struct varlena *bytes = PG_DETOAST_DATUM_PACKED(value);

		return mix(digest, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	}
	return mix(digest, DatumGetPointer(value), datumGetSize(value, false, length));
}

/* Parameters without a type carry the executor's own signals, and unused ones have no value. */
static uint64
run_digest(const Call *call, const EState *executor)
{
	uint64 digest = call->origin;

	for (int id = -1; (id = bms_next_member(call->parameters, id)) >= 0;)
	{
		const ParamExecData *parameter = &executor->es_param_exec_vals[id];
		Oid type = list_nth_oid(executor->es_plannedstmt->paramExecTypes, id);
		bool has_value = OidIsValid(type) && type != INTERNALOID && parameter->execPlan == NULL &&
						 !parameter->isnull && parameter->value != 0;

		digest = mix(digest, &has_value, sizeof(has_value));
		digest = has_value ? mix_value(digest, parameter->value, type)
						   : mix(digest, &parameter->isnull, sizeof(bool));
	}
	return digest;
}

static void
note_run(const Call *call, const EState *executor)
{
	uint64 digest;
	Run *run;
	bool seen;

	if (executor->es_epq_active != NULL)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("a concurrent update would make wm_ingest_agg count the same rows again"),
				errhint("Run the statement again, or lock its rows first."));
	if (call->once_for_each_row && !call->may_have_copy)
		return;
	digest = run_digest(call, executor);

	/* Two calls in one node are never copies, since PostgreSQL merges those. Each gets an entry. */
	do
	{
		run = hash_search(history_of(executor)->runs, &digest, HASH_ENTER, &seen);
		digest++;
	} while (seen && run->call != call && run->call->node == call->node);
	if (!seen)
		run->call = call;
	else if (run->call != call || !call->once_for_each_row)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this plan gives wm_ingest_agg the same rows more than once"),
				errdetail("A join, a subquery or a scrolled cursor runs the aggregate again."),
				errhint("Call it in a statement of its own, or in a WITH query that is marked AS "
						"MATERIALIZED."));
}

void
wm_refuse_rerun(FunctionCallInfo fcinfo, bool took_rows)
{
	Aggref *aggregate = AggGetAggref(fcinfo);
	PlanState *node = (PlanState *) fcinfo->context;
	Call *call = fcinfo->flinfo->fn_extra;
	bool is_first = call == NULL;

	if (aggregate == NULL || (is_first && !took_rows))
		return;
	if (is_first)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		call = fcinfo->flinfo->fn_extra = describe_call(node, aggregate);
		MemoryContextSwitchTo(caller);
	}

	/* The node keeps the last group's result, which is never NULL, until it is started again. */
	if (node->ps_ExprContext->ecxt_aggvalues[aggregate->aggno] == (Datum) 0)
		call->run_is_noted = false;
	if (took_rows && !call->run_is_noted)
	{
		note_run(call, node->state);
		call->run_is_noted = true;
	}
}
