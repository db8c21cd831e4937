/*
 * Turning a group into a result row. See finish.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "catalog/structure.h"
#include "merge/finish.h"

typedef struct Work
{
	WmFinisher *finisher;
	WmGroup *group;
	MemoryContext home;
	const char *failure;
} Work;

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
	finisher->result = table_open(rollup->relid, mode);
	return finisher;
}

void
wm_finisher_close(WmFinisher *finisher)
{
	if (finisher->index != NULL)
		index_close(finisher->index, NoLock);
	table_close(finisher->result, NoLock);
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

static void
finish(void *arg)
{
	Work *work = arg;
	WmFinisher *finisher = work->finisher;
	const WmPlan *plan = &finisher->rollup->plan;

	for (int i = 0; i < plan->aggregate_count; i++)
	{
		const WmAggregate *aggregate = &plan->aggregates[i];
		NullableDatum result = {Int64GetDatum(work->group->events), aggregate->state != NULL};
		int column = plan->layout.keys.count + i;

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
	for (int i = 0; i < plan->output_count; i++)
	{
		NullableDatum output = wm_evaluate(&finisher->evaluator, plan->outputs[i]);

		finisher->values[WM_WINDOW_COLUMNS + i] = output.value;
		finisher->nulls[WM_WINDOW_COLUMNS + i] = output.isnull;
	}
}

const char *
wm_finish_row(WmFinisher *finisher, WmGroup *group, MemoryContext home)
{
	ExprContext *context = finisher->evaluator.context;
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	Work work = {finisher, group, home};
	const ErrorData *error = NULL;

	if (finisher->rollup->plan.may_raise)
		error = wm_attempt(finish, &work);
	else
		finish(&work);
	MemoryContextSwitchTo(caller);
	return error != NULL ? error->message : work.failure;
}

static Relation
result_index(WmFinisher *finisher)
{
	const WmRollup *rollup = finisher->rollup;
	Oid index;

	if (finisher->index != NULL)
		return finisher->index;
	index =
		wm_result_index(rollup->relid, wm_result_key_columns(wm_rollup_query(rollup->live_view)));
	if (!OidIsValid(index))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("rollup \"%s\" has no unique index", RelationGetRelationName(finisher->result)),
			errhint("Let any restore finish, or have wm_alter_rollup() make it again."));
	return finisher->index = index_open(index, AccessShareLock);
}

static void
match_column(ScanKey key, Relation index, int column, Datum value, bool is_null)
{
	Oid type = index->rd_opcintype[column];
	Oid equal = get_opfamily_member(index->rd_opfamily[column], type, type, BTEqualStrategyNumber);

	ScanKeyEntryInitialize(key, is_null ? SK_ISNULL | SK_SEARCHNULL : 0,
						   index->rd_index->indkey.values[column], BTEqualStrategyNumber,
						   InvalidOid, index->rd_indcollation[column], get_opcode(equal), value);
}

bool
wm_find_result(WmFinisher *finisher, WmWindow window, Snapshot snapshot, ItemPointer tid,
			   int64 *revision)
{
	MemoryContext caller =
		MemoryContextSwitchTo(finisher->evaluator.context->ecxt_per_tuple_memory);
	const WmPlan *plan = &finisher->rollup->plan;
	Relation index = result_index(finisher);
	ScanKeyData keys[WM_WINDOW_COLUMNS + WM_MAX_KEYS];
	SysScanDesc scan;
	HeapTuple tuple;
	bool is_null;

	match_column(&keys[0], index, 0, TimestampTzGetDatum(window.start), false);
	match_column(&keys[1], index, 1, TimestampTzGetDatum(window.end), false);
	for (int i = 0; i < plan->layout.keys.count; i++)
		match_column(&keys[WM_WINDOW_COLUMNS + i], index, WM_WINDOW_COLUMNS + i,
					 finisher->group_row->tts_values[i], finisher->group_row->tts_isnull[i]);

	scan = systable_beginscan_ordered(finisher->result, index, snapshot,
									  WM_WINDOW_COLUMNS + plan->layout.keys.count, keys);
	tuple = systable_getnext_ordered(scan, ForwardScanDirection);
	if (tuple != NULL)
		*tid = tuple->t_self;
	if (tuple != NULL && revision != NULL)
		*revision = DatumGetInt64(heap_getattr(tuple, WM_WINDOW_COLUMNS + plan->output_count + 1,
											   RelationGetDescr(finisher->result), &is_null));
	systable_endscan_ordered(scan);
	MemoryContextSwitchTo(caller);
	return tuple != NULL;
}
