/*
 * Turning a group into a result row. See finish.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/attempt.h"
#include "merge/finish.h"

typedef struct Work
{
	WmFinisher *finisher;
	WmGroup *group;
	MemoryContext home;
	const char *failure;
} Work;

static Oid
output_type(const WmFinisher *finisher, int output)
{
	AttrNumber number = wm_output_column(&finisher->rollup->plan, output);

	return TupleDescAttr(RelationGetDescr(finisher->result), number - 1)->atttypid;
}

WmFinisher *
wm_finisher_open(const WmRollup *rollup, LOCKMODE mode)
{
	WmFinisher *finisher = palloc0(sizeof(WmFinisher));
	int width = WM_WINDOW_COLUMNS + rollup->plan.output_count + 2;
	ExprContext *context = CreateStandaloneExprContext();

	finisher->rollup = rollup;
	finisher->group_row = MakeSingleTupleTableSlot(rollup->plan.group_columns, &TTSOpsVirtual);
	context->ecxt_scantuple = ExecStoreAllNullTuple(finisher->group_row);
	finisher->evaluator = wm_evaluator(rollup->plan.output_expressions, context);
	finisher->values = palloc0(width * sizeof(Datum));
	finisher->nulls = palloc0(width * sizeof(bool));
	finisher->results = wm_open_result_index(rollup, mode);
	finisher->result = finisher->results.table;
	wm_check_result_table(&rollup->plan, finisher->result);
	for (int i = 0; i < rollup->plan.output_count; i++)
		finisher->checks_domains |= DomainHasConstraints(output_type(finisher, i));
	return finisher;
}

void
wm_finisher_close(WmFinisher *finisher)
{
	wm_close_result_index(&finisher->results, NoLock);
	FreeExprContext(finisher->evaluator.context, true);
}

void
wm_begin_row(WmFinisher *finisher, WmWindow window, WmKey key)
{
	MemoryContext scratch = finisher->evaluator.context->ecxt_per_tuple_memory;
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	MemoryContextReset(scratch);
	finisher->values[0] = TimestampTzGetDatum(window.start);
	finisher->values[1] = TimestampTzGetDatum(window.end);
	wm_key_unpack(&finisher->rollup->plan.layout.keys, key, finisher->group_row->tts_values,
				  finisher->group_row->tts_isnull);
	MemoryContextSwitchTo(caller);
}

static bool
is_lacking(uint32 lacks, int generation)
{
	return lacks != 0 && (uint32) generation >= lacks;
}

static void
finish(void *arg)
{
	Work *work = arg;
	WmFinisher *finisher = work->finisher;
	const WmPlan *plan = &finisher->rollup->plan;
	uint32 lacks = wm_group_lacks(&plan->layout, work->group);
	const WmStoredLayout *stored = lacks == 0 ? NULL : llast(plan->layout.stored);

	for (int i = 0; i < plan->aggregate_count; i++)
	{
		const WmAggregate *aggregate = &plan->aggregates[i];
		NullableDatum result = {Int64GetDatum(work->group->events), aggregate->state != NULL};
		int column = plan->layout.keys.count + i;

		if (stored != NULL && is_lacking(lacks, stored->added_in[i]))
			continue;
		if (aggregate->state != NULL)
			work->failure = aggregate->finish(
				aggregate, work->group->data + aggregate->state->offset, &result, work->home);
		if (work->failure != NULL)
			return;

		/* Several outputs may read it. */
		finisher->group_row->tts_values[column] = MakeExpandedObjectReadOnly(
			result.value, result.isnull, TupleDescAttr(plan->group_columns, column)->attlen);
		finisher->group_row->tts_isnull[column] = result.isnull;
	}

	/* HAVING comes first, since it may be what keeps an output from failing. */
	finisher->has_row = wm_holds(&finisher->evaluator, plan->having);
	for (int i = 0; finisher->has_row && i < plan->output_count; i++)
	{
		/* The whole output is NULL, since coalesce() would turn an unknown sum into a figure. */
		NullableDatum output = is_lacking(lacks, plan->output_generations[i])
								   ? (NullableDatum){0, true}
								   : wm_evaluate(&finisher->evaluator, plan->outputs[i]);

		finisher->values[WM_WINDOW_COLUMNS + i] = output.value;
		finisher->nulls[WM_WINDOW_COLUMNS + i] = output.isnull;

		/* A key passed its domain's checks when it was ingested, but there may be new ones. */
		if (finisher->checks_domains && get_typtype(output_type(finisher, i)) == TYPTYPE_DOMAIN)
			domain_check(output.value, output.isnull, output_type(finisher, i), NULL, NULL);
	}
}

const char *
wm_finish_row(WmFinisher *finisher, WmGroup *group, MemoryContext home)
{
	ExprContext *context = finisher->evaluator.context;
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	Work work = {finisher, group, home};
	const ErrorData *error = NULL;

	finisher->has_row = false;
	if (group->events <= 0)
		work.failure =
			group->events == 0 ? NULL : "more of its rows have been removed than it had counted";
	else if (unlikely(group->oversized))
		work.failure =
			psprintf("the state of an aggregate has grown beyond %d MB", WM_MAX_STATE_MB);
	else if (finisher->rollup->plan.may_raise || finisher->checks_domains)
		error = wm_attempt(finish, &work);
	else
		finish(&work);
	MemoryContextSwitchTo(caller);
	return error != NULL ? error->message : work.failure;
}

bool
wm_find_result(WmFinisher *finisher, WmWindow window, Snapshot snapshot, ItemPointer tid,
			   int64 *revision)
{
	MemoryContext caller =
		MemoryContextSwitchTo(finisher->evaluator.context->ecxt_per_tuple_memory);
	const WmPlan *plan = &finisher->rollup->plan;
	SysScanDesc scan =
		wm_scan_for_result(&finisher->results, window, finisher->group_row->tts_values,
						   finisher->group_row->tts_isnull, snapshot);
	HeapTuple tuple;
	bool is_null;

	tuple = systable_getnext_ordered(scan, ForwardScanDirection);
	if (tuple != NULL)
		*tid = tuple->t_self;
	if (tuple != NULL && revision != NULL)
		*revision = DatumGetInt64(heap_getattr(tuple, wm_output_column(plan, plan->output_count),
											   RelationGetDescr(finisher->result), &is_null));
	systable_endscan_ordered(scan);
	MemoryContextSwitchTo(caller);
	return tuple != NULL;
}

bool
wm_row_is_stored(WmFinisher *finisher, WmWindow window, Snapshot snapshot)
{
	MemoryContext caller =
		MemoryContextSwitchTo(finisher->evaluator.context->ecxt_per_tuple_memory);
	const WmPlan *plan = &finisher->rollup->plan;
	TupleDesc columns = RelationGetDescr(finisher->result);
	SysScanDesc scan =
		wm_scan_for_result(&finisher->results, window, finisher->group_row->tts_values,
						   finisher->group_row->tts_isnull, snapshot);
	HeapTuple tuple = systable_getnext_ordered(scan, ForwardScanDirection);
	bool same = tuple != NULL;

	for (int i = WM_WINDOW_COLUMNS; same && i < WM_WINDOW_COLUMNS + plan->output_count; i++)
	{
		AttrNumber number = wm_result_column(plan->result_columns, i);
		Form_pg_attribute column = TupleDescAttr(columns, number - 1);
		bool is_null;
		Datum stored = heap_getattr(tuple, number, columns, &is_null);

		same = is_null == finisher->nulls[i] &&
			   (is_null ||
				datum_image_eq(stored, finisher->values[i], column->attbyval, column->attlen));
	}
	systable_endscan_ordered(scan);
	MemoryContextSwitchTo(caller);
	return same;
}
