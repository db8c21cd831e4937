/*
 * Writing the tables in wm_catalog. See table.h.
 *
 * A superuser may add indexes, columns, constraints and triggers to them, and pg_repack relies on a
 * trigger to see the rows that change while it copies. So rows go through the same executor
 * routines as those of logical replication, which fire row triggers and no statement triggers.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/snapmgr.h"

#include "base/role.h"
#include "compat.h"
#include "storage/table.h"

typedef struct Write
{
	const WmTable *table;
	Relation heap;
	EState *executor;
	ResultRelInfo *target;
	MemoryContext caller;
	bool runs_code; /* the table has additions that evaluate expressions or call functions */
	WmSavedRole writer;
} Write;

static bool
runs_code(const Write *write)
{
	const WmBinding *binding = &write->table->binding;
	const TupleConstr *constraints = RelationGetDescr(write->heap)->constr;
	bool any = binding->has_other_columns || binding->has_other_triggers ||
			   (constraints != NULL && constraints->num_check > 0);

	for (int i = 0; !any && i < write->target->ri_NumIndices; i++)
	{
		const IndexInfo *index = write->target->ri_IndexRelationInfo[i];

		any = index->ii_Expressions != NIL || index->ii_Predicate != NIL;
	}
	return any;
}

static Write
begin_write(WmTable *table)
{
	Write write = {table, wm_open_table(table, RowExclusiveLock), CreateExecutorState()};

	write.caller = MemoryContextSwitchTo(write.executor->es_query_cxt);
	write.executor->es_output_cid = GetCurrentCommandId(true);
	write.target = makeNode(ResultRelInfo);
	InitResultRelInfo(write.target, write.heap, 0, NULL, 0);
	ExecOpenIndices(write.target, false);

	/* The extension's own triggers are there for writes by SQL. */
	if (!table->binding.has_other_triggers)
		write.target->ri_TrigDesc = NULL;

	/* Whoever ingests an event must neither need rights for that code, nor steer it. */
	write.runs_code = runs_code(&write);
	if (write.runs_code)
	{
		write.writer = wm_enter_role(write.heap->rd_rel->relowner, WM_SAFE_SEARCH_PATH);
		PushActiveSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
		write.executor->es_snapshot = GetActiveSnapshot();
		AfterTriggerBeginQuery();
	}
	return write;
}

static void
end_write(const Write *write)
{
	if (write->runs_code)
	{
		AfterTriggerEndQuery(write->executor);
		PopActiveSnapshot();
		wm_leave_role(write->writer);
	}
	ExecCloseIndices(write->target);
	ExecCloseResultRelations(write->executor);
	ExecResetTupleTable(write->executor->es_tupleTable, false);
	MemoryContextSwitchTo(write->caller);
	FreeExecutorState(write->executor);
	table_close(write->heap, NoLock);
}

static void
require_written(const Write *write, bool written)
{
	if (!written)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("a trigger on \"wm_catalog.%s\" has skipped a row", write->table->name),
				errhint("Drop the trigger, or have it return each row."));
}

static TupleTableSlot *
stored_row(const Write *write, const void *row)
{
	TupleTableSlot *slot = table_slot_create(write->heap, &write->executor->es_tupleTable);
	ItemPointerData tid = *(const ItemPointerData *) row;

	if (!table_tuple_fetch_row_version(write->heap, &tid, SnapshotAny, slot))
		elog(ERROR, "a row of wm_catalog.%s has vanished", write->table->name);
	return slot;
}

/* A column that is not ours keeps its value in an update, and takes its default in an insert. */
static void
fill_other_columns(const Write *write, TupleTableSlot *old, Datum *values, bool *nulls)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(write->heap); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(write->heap), i);
		Node *initial;

		if (column->attisdropped || column->attgenerated)
			continue;
		if (old != NULL)
			values[i] = slot_getattr(old, i + 1, &nulls[i]);
		else if ((initial = build_column_default(write->heap, i + 1)) != NULL)
			values[i] = ExecEvalExpr(ExecPrepareExpr((Expr *) initial, write->executor),
									 GetPerTupleExprContext(write->executor), &nulls[i]);
	}
}

/* "old" is NULL for an insert. */
static TupleTableSlot *
new_row(const Write *write, const void *row, TupleTableSlot *old)
{
	TupleDesc columns = RelationGetDescr(write->heap);
	TupleTableSlot *slot = ExecInitExtraTupleSlot(write->executor, columns, &TTSOpsHeapTuple);
	Datum *values = palloc0(columns->natts * sizeof(Datum));
	bool *nulls = memset(palloc(columns->natts), true, columns->natts);

	if (write->table->binding.has_other_columns)
		fill_other_columns(write, old, values, nulls);
	wm_row_to_values(write->table, write->heap, row, values, nulls);
	ExecStoreHeapTuple(heap_form_tuple(columns, values, nulls), slot, true);
	if (columns->constr != NULL && columns->constr->has_generated_stored)
		ExecComputeStoredGenerated(write->target, write->executor, slot, CMD_INSERT);
	return slot;
}

/* ExecSimpleRelationInsert does the same, but takes no command id. */
static void
insert_row(WmTable *table, void *row, bool backdated)
{
	Write write = begin_write(table);
	ResultRelInfo *target = write.target;
	TupleTableSlot *slot = new_row(&write, row, NULL);

	if (target->ri_TrigDesc != NULL && target->ri_TrigDesc->trig_insert_before_row)
		require_written(&write, ExecBRInsertTriggers(write.executor, target, slot));
	if (RelationGetDescr(write.heap)->constr != NULL)
		ExecConstraints(target, slot, write.executor);
	table_tuple_insert(write.heap, slot, backdated ? FirstCommandId : GetCurrentCommandId(true), 0,
					   NULL);
	*(ItemPointer) row = slot->tts_tid;
	ExecARInsertTriggers(write.executor, target, slot,
						 wm_insert_index_tuples(target, slot, write.executor), NULL);
	end_write(&write);
}

void
wm_insert_row(WmTable *table, void *row)
{
	insert_row(table, row, false);
}

void
wm_insert_backdated_row(WmTable *table, void *row)
{
	insert_row(table, row, true);
}

/* Updates the row, or with "remove" deletes it. */
static void
change_row(WmTable *table, ItemPointer row, bool remove)
{
	Write write = begin_write(table);
	TupleTableSlot *old = stored_row(&write, row);
	EPQState recheck;

	wm_init_recheck(&recheck, write.executor);
	if (remove)
		ExecSimpleRelationDelete(write.target, write.executor, &recheck, old);
	else
	{
		TupleTableSlot *slot = new_row(&write, row, old);

		ExecSimpleRelationUpdate(write.target, write.executor, &recheck, old, slot);
		*row = slot->tts_tid;
	}
	if (write.target->ri_TrigDesc != NULL)
		require_written(&write, !table_tuple_satisfies_snapshot(write.heap, old, SnapshotSelf));
	EvalPlanQualEnd(&recheck);
	end_write(&write);
}

void
wm_save_row(WmTable *table, void *row)
{
	if (ItemPointerIsValid((ItemPointer) row))
		change_row(table, row, false);
	else
		wm_insert_row(table, row);
}

void
wm_delete_row(WmTable *table, const void *row)
{
	Relation heap = wm_open_table(table, RowExclusiveLock);
	ItemPointerData tid = *(const ItemPointerData *) row;

	if (table->binding.has_other_triggers)
		change_row(table, &tid, true);
	else
		simple_heap_delete(heap, &tid);
	table_close(heap, NoLock);
}

/*
 * The trigger that keeps all but superusers from writing these tables by SQL. Privileges cannot:
 * pg_write_all_data has them on every table, and a changed row can name code to run as any owner.
 */
PG_FUNCTION_INFO_V1(wm_sql_guard_catalog);
Datum
wm_sql_guard_catalog(PG_FUNCTION_ARGS)
{
	const TriggerData *event = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not fired as a trigger");
	if (!superuser())
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for table %s", RelationGetRelationName(event->tg_relation)),
			errdetail("Only a superuser can write the tables of wm_catalog."),
			errhint("Use the functions of the extension, such as wm_alter_stream()."));
	return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(event->tg_event) ? event->tg_newtuple
																	: event->tg_trigtuple);
}
