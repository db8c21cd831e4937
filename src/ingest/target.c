/*
 * Finding the statement that has fired a stream's trigger. See target.h.
 */
#include "postgres.h"

#include "executor/executor.h"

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

bool
wm_target_of_condition(const FmgrInfo *call, WmInsertTarget *target)
{
	return find_target(call->fn_mcxt, has_condition, call->fn_expr, target);
}

static bool
is_trigger(const ResultRelInfo *table, int trigger, const void *wanted)
{
	return &table->ri_TrigDesc->triggers[trigger] == wanted;
}

/* A trigger is called in the executor's per-tuple memory, a child of its per-query memory. */
WmInsertTarget
wm_target_of_trigger(const TriggerData *event)
{
	WmInsertTarget target;

	if (!find_target(MemoryContextGetParent(CurrentMemoryContext), is_trigger, event->tg_trigger,
					 &target))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot find the statement that has fired trigger \"%s\"",
					   event->tg_trigger->tgname),
				errhint("Write to the stream with INSERT, COPY or MERGE, or use wm_ingest()."));
	return target;
}
