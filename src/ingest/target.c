/*
 * Finding the statement that has fired a stream's trigger. See target.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "ingest/target.h"

/*
 * The executor whose per-query memory this is, or NULL. No pointer leads from one to the other. But
 * an EState is the first thing allocated in its context, in the same block as the context's header,
 * so it is always equally far from it. We measure that on one of our own, and check what we find.
 */
static EState *
executor_of(MemoryContext context)
{
	static ptrdiff_t distance = 0;
	static const char *name = NULL;
	EState *executor;

	if (name == NULL)
	{
		executor = CreateExecutorState();
		distance = (char *) executor - (char *) executor->es_query_cxt;
		if (distance <= 0 || distance + sizeof(EState) > executor->es_query_cxt->mem_allocated)
			elog(ERROR, "an executor's state is not in the first block of its memory");
		name = executor->es_query_cxt->name;
		FreeExecutorState(executor);
	}
	if (context == NULL || !IsA(context, AllocSetContext) || context->name != name)
		return NULL;
	executor = (EState *) ((char *) context + distance);
	return IsA(executor, EState) && executor->es_query_cxt == context ? executor : NULL;
}

typedef bool (*Matches)(const ResultRelInfo *table, int trigger, const void *wanted);

/* From the end, where the partition that has just had its first row is. */
static bool
find_among(const List *tables, Matches matches, const void *wanted, WmInsertTarget *target)
{
	for (int i = list_length(tables) - 1; i >= 0; i--)
	{
		ResultRelInfo *table = list_nth(tables, i);

		for (int n = 0; table->ri_TrigDesc != NULL && n < table->ri_TrigDesc->numtriggers; n++)
		{
			if (!matches(table, n, wanted))
				continue;
			target->table = table;
			target->trigger = &table->ri_TrigDesc->triggers[n];
			return true;
		}
	}
	return false;
}

static bool
find_target(MemoryContext context, Matches matches, const void *wanted, WmInsertTarget *target)
{
	EState *executor = target->executor = executor_of(context);

	target->is_routed = false;
	return executor != NULL &&
		   (find_among(executor->es_tuple_routing_result_relations, matches, wanted, target) ||
			find_among(executor->es_opened_result_relations, matches, wanted, target));
}

static bool
has_condition(const ResultRelInfo *table, int trigger, const void *call)
{
	const ExprState *condition = table->ri_TrigWhenExprs[trigger];
	const List *terms = condition == NULL ? NIL : (List *) condition->expr;

	return list_length(terms) == 1 && linitial(terms) == call;
}

static bool
is_of_table(const ResultRelInfo *table, int trigger, const void *relid)
{
	return RelationGetRelid(table->ri_RelationDesc) == *(const Oid *) relid;
}

/* Stands in for the entry that the executor lacks. Whoever routes the rows keeps the table open. */
static void
make_entry(WmInsertTarget *target, Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(target->executor->es_query_cxt);
	Relation table = table_open(relid, NoLock);

	target->table = makeNode(ResultRelInfo);
	InitResultRelInfo(target->table, table, 0, NULL, 0);
	target->is_routed = true;
	table_close(table, NoLock);
	MemoryContextSwitchTo(caller);
}

/*
 * The table of the row that a condition is testing, if the call is given OLD or NEW or a tableoid.
 */
static Oid
table_in_question(EState *executor, const FuncExpr *call)
{
	const Var *row =
		call != NULL && IsA(call, FuncExpr) && call->args != NIL ? linitial(call->args) : NULL;
	const ExprContext *context = executor->es_per_tuple_exprcontext;
	const TupleTableSlot *slot;

	/* A plan refers to its inputs' columns by positive numbers, so only a condition has these. */
	if (row == NULL || !IsA(row, Var) || row->varattno > 0 ||
		(row->varno != INNER_VAR && row->varno != OUTER_VAR) || context == NULL ||
		context->ecxt_per_tuple_memory != CurrentMemoryContext)
		return InvalidOid;
	slot = row->varno == INNER_VAR ? context->ecxt_innertuple : context->ecxt_outertuple;
	return slot == NULL ? InvalidOid : slot->tts_tableOid;
}

static bool
calls_function(Node *node, void *function)
{
	return node != NULL &&
		   ((IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == *(Oid *) function) ||
			expression_tree_walker(node, calls_function, function));
}

/* The condition is one of that table's. It is known which if only one names the function. */
static bool
find_routed_condition(const FmgrInfo *call, WmInsertTarget *target)
{
	Oid relid = table_in_question(target->executor, (FuncExpr *) call->fn_expr);
	const TriggerDesc *triggers;
	const FuncExpr *condition;
	int found = 0;

	if (!OidIsValid(relid) || find_target(call->fn_mcxt, is_of_table, &relid, target))
		return false;
	make_entry(target, relid);
	triggers = target->table->ri_TrigDesc;
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgqual != NULL &&
			calls_function(stringToNode(trigger->tgqual), (void *) &call->fn_oid))
		{
			target->trigger = trigger;
			found++;
		}
	}
	condition = found == 1 ? stringToNode(target->trigger->tgqual) : NULL;
	return condition != NULL && IsA(condition, FuncExpr) && condition->funcid == call->fn_oid;
}

bool
wm_target_of_condition(const FmgrInfo *call, WmInsertTarget *target)
{
	return find_target(call->fn_mcxt, has_condition, call->fn_expr, target) ||
		   (target->executor != NULL && find_routed_condition(call, target));
}

static bool
is_trigger(const ResultRelInfo *table, int trigger, const void *wanted)
{
	return &table->ri_TrigDesc->triggers[trigger] == wanted;
}

static bool
has_check_options(const ResultRelInfo *table, int trigger, const void *unused)
{
	return table->ri_WithCheckOptions != NIL;
}

/* A trigger is called in the executor's per-tuple memory, a child of its per-query memory. */
WmInsertTarget
wm_target_of_trigger(const TriggerData *event)
{
	MemoryContext query = MemoryContextGetParent(CurrentMemoryContext);
	WmInsertTarget target;

	if (find_target(query, is_trigger, event->tg_trigger, &target))
		return target;

	/* A view's conditions are for rows of the table that it names, which a routed row is not. */
	if (target.executor == NULL || find_target(query, has_check_options, NULL, &target))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot find the statement that has fired trigger \"%s\"",
					   event->tg_trigger->tgname),
				errhint("Write to the stream with INSERT, COPY or MERGE, or use wm_ingest()."));
	make_entry(&target, RelationGetRelid(event->tg_relation));
	target.trigger = event->tg_trigger;
	return target;
}
