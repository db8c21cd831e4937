/*
 * Appending rows in bulk. See append.h.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "flush/append.h"
#include "storage/installation.h"

#define ROWS_AT_A_TIME 256

bool
wm_can_append(Relation table, int width)
{
	const TupleConstr *constraints = RelationGetDescr(table)->constr;

	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		Oid function = table->trigdesc->triggers[i].tgfoid;

		if (get_func_namespace(function) != wm_catalog_namespace() ||
			strcmp(get_func_name(function), "follow_results") != 0)
			return false;
	}
	return RelationGetNumberOfAttributes(table) == width && table->rd_rules == NULL &&
		   !table->rd_rel->relispartition && constraints != NULL && constraints->num_check == 0;
}

static void
check_not_null(Relation table, HeapTuple row)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		if (heap_attisnull(row, i + 1, NULL) &&
			TupleDescAttr(RelationGetDescr(table), i)->attnotnull)
			ereport(
				ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("null value in column \"%s\" of rollup \"%s\" violates not-null constraint",
					   NameStr(TupleDescAttr(RelationGetDescr(table), i)->attname),
					   RelationGetRelationName(table)),
				errtablecol(table, i + 1));
	}
}

void
wm_append_rows(Relation table, const HeapTuple *rows, int count)
{
	EState *executor = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(executor->es_query_cxt);
	ResultRelInfo *target = makeNode(ResultRelInfo);
	TupleTableSlot *slots[ROWS_AT_A_TIME];

	InitResultRelInfo(target, table, 0, NULL, 0);
	ExecOpenIndices(target, false);
	for (int i = 0; i < Min(count, ROWS_AT_A_TIME); i++)
		slots[i] = ExecInitExtraTupleSlot(executor, RelationGetDescr(table), &TTSOpsHeapTuple);

	MemoryContextSwitchTo(GetPerTupleMemoryContext(executor));
	for (int first = 0; first < count; first += ROWS_AT_A_TIME)
	{
		int some = Min(count - first, ROWS_AT_A_TIME);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < some; i++)
		{
			if (HeapTupleHasNulls(rows[first + i]))
				check_not_null(table, rows[first + i]);
			ExecStoreHeapTuple(rows[first + i], slots[i], false);
		}
		table_multi_insert(table, slots, some, GetCurrentCommandId(true), 0, NULL);
		for (int i = 0; i < some; i++)
			(void) wm_insert_index_tuples(target, slots[i], executor);
		ResetPerTupleExprContext(executor);
	}

	ExecResetTupleTable(executor->es_tupleTable, false);
	ExecCloseIndices(target);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(executor);
	CommandCounterIncrement();
}
