/*
 * The SQL statements that change a result table. See statements.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/async.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "base/attempt.h"
#include "catalog/owner.h"
#include "flush/statements.h"

static Oid table_being_written;
static int written_at_depth; /* of triggers */

/* "number" counts from 1, in a result row. */
static const char *
column_name(const WmRollup *rollup, int number)
{
	return quote_identifier(get_attname(
		rollup->relid, wm_result_column(rollup->plan.result_columns, number - 1), false));
}

static void
append_conflict_clause(StringInfo sql, const WmRollup *rollup)
{
	const WmPlan *plan = &rollup->plan;
	int revision = WM_WINDOW_COLUMNS + plan->output_count + 1;
	const char *name = column_name(rollup, revision);

	appendStringInfo(sql, " ON CONFLICT (%s, %s", column_name(rollup, 1), column_name(rollup, 2));
	for (int i = 0; i < plan->layout.keys.count; i++)
		appendStringInfo(sql, ", %s",
						 column_name(rollup, WM_WINDOW_COLUMNS + 1 + plan->key_outputs[i]));
	appendStringInfo(sql,
					 ") DO UPDATE SET %s = GREATEST(r.%s OPERATOR(pg_catalog.+) 1, excluded.%s)",
					 name, name, name);
	for (int i = WM_WINDOW_COLUMNS + 1; i <= revision + 1; i++)
	{
		if (i != revision)
			appendStringInfo(sql, ", %s = excluded.%s", column_name(rollup, i),
							 column_name(rollup, i));
	}
}

bool
wm_is_writing_results(Oid relid)
{
	return relid == table_being_written;
}

bool
wm_is_own_statement(Oid relid)
{
	return wm_is_writing_results(relid) && wm_trigger_depth() == written_at_depth + 1;
}

/*
 * Row security is applied when a statement is prepared. The exemption ends there, so that it does
 * not reach what the user's triggers read, and a table with rules, which could read anything, is
 * refused.
 */
static SPIPlanPtr
prepare(const WmRollup *rollup, const char *sql, int count, Oid *types)
{
	Relation table = table_open(rollup->relid, RowExclusiveLock);
	bool exempt = table->rd_rel->relforcerowsecurity && table->rd_rules == NULL;
	SPIPlanPtr plan;
	Oid user;
	int security_context;

	if (!exempt && check_enable_rls(rollup->relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("result table \"%s\" has both a rule and forced row security",
					   RelationGetRelationName(table)),
				errdetail("Its policies could hide from a flush the rows that it must replace."),
				errhint("Use a trigger in place of the rule."));
	table_close(table, NoLock);
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(user, security_context | (exempt ? SECURITY_NOFORCE_RLS : 0));
	plan = SPI_prepare(sql, count, types);
	SetUserIdAndSecContext(user, security_context);
	return plan;
}

/* Returns the number of rows processed, or the value that a SELECT gives. */
static int64
execute(const WmRollup *rollup, const char *sql, int count, Oid *types, Datum *values,
		EphemeralNamedRelation rows)
{
	Oid outer = table_being_written;
	int outer_depth = written_at_depth;
	volatile int64 result;

	SPI_connect();
	if (rows != NULL)
		SPI_register_relation(rows);
	table_being_written = rollup->relid;
	written_at_depth = wm_trigger_depth();
	PG_TRY();
	{
		int status = SPI_execute_plan(prepare(rollup, sql, count, types), values, NULL, false, 0);

		if (status < 0)
			elog(ERROR, "could not run \"%s\"", sql);
		result = status == SPI_OK_SELECT
					 ? DatumGetInt64(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1,
												   &(bool){false}))
					 : (int64) SPI_processed;
	}
	PG_FINALLY();
	{
		table_being_written = outer;
		written_at_depth = outer_depth;
	}
	PG_END_TRY();
	SPI_finish();
	return result;
}

static int64
write_rows(const WmRollup *rollup, TupleDesc columns, const HeapTuple *rows, int count,
		   bool replace)
{
	EphemeralNamedRelationData relation = {.md = {.name = "wm_rows",
												  .tupdesc = columns,
												  .enrtype = ENR_NAMED_TUPLESTORE,
												  .enrtuples = count},
										   .reldata =
											   tuplestore_begin_heap(false, false, work_mem)};
	StringInfoData sql;
	int64 written;

	for (int i = 0; i < count; i++)
		tuplestore_puttuple(relation.reldata, rows[i]);
	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO %s AS r", wm_qualified_name(rollup->relid));
	for (int i = 1; i <= columns->natts; i++)
		appendStringInfo(&sql, "%s%s", i == 1 ? " (" : ", ", column_name(rollup, i));
	appendStringInfoString(&sql, ") SELECT * FROM wm_rows");
	if (replace)
		append_conflict_clause(&sql, rollup);
	written = execute(rollup, sql.data, 0, NULL, NULL, &relation);
	tuplestore_end(relation.reldata);
	return written;
}

int64
wm_insert_results(const WmRollup *rollup, TupleDesc columns, const HeapTuple *rows, int count)
{
	return write_rows(rollup, columns, rows, count, false);
}

int64
wm_upsert_results(const WmRollup *rollup, TupleDesc columns, const HeapTuple *rows, int count)
{
	return write_rows(rollup, columns, rows, count, true);
}

void
wm_delete_results_at(const WmRollup *rollup, ItemPointer tids, int count)
{
	Datum *elements = palloc(count * sizeof(Datum));
	Datum array;

	for (int i = 0; i < count; i++)
		elements[i] = PointerGetDatum(&tids[i]);
	array = PointerGetDatum(
		construct_array(elements, count, TIDOID, sizeof(ItemPointerData), false, TYPALIGN_SHORT));
	if (execute(rollup,
				psprintf("DELETE FROM ONLY %s WHERE ctid OPERATOR(pg_catalog.=) ANY ($1)",
						 wm_qualified_name(rollup->relid)),
				1, (Oid[]){TIDARRAYOID}, &array, NULL) != count)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not replace a row of rollup \"%s\"", get_rel_name(rollup->relid)),
				errdetail("Another transaction changed it, or a trigger kept it."),
				errhint("Try again, or let the trigger allow the DELETE."));
}

void
wm_delete_results_through(const WmRollup *rollup, TimestampTz end)
{
	/* The condition on the start is for the index. */
	(void) execute(rollup,
				   psprintf("DELETE FROM ONLY %s WHERE %s OPERATOR(pg_catalog.<) $1"
							" AND %s OPERATOR(pg_catalog.<=) $1",
							wm_qualified_name(rollup->relid), column_name(rollup, 1),
							column_name(rollup, 2)),
				   1, (Oid[]){TIMESTAMPTZOID}, (Datum[]){TimestampTzGetDatum(end)}, NULL);
}

void
wm_delete_results_before(const WmRollup *rollup, WmWindow window, int64 flush_id)
{
	(void) execute(rollup,
				   psprintf("DELETE FROM ONLY %s WHERE %s OPERATOR(pg_catalog.=) $1"
							" AND %s OPERATOR(pg_catalog.=) $2 AND %s OPERATOR(pg_catalog.<) $3",
							wm_qualified_name(rollup->relid), column_name(rollup, 1),
							column_name(rollup, 2),
							column_name(rollup, WM_WINDOW_COLUMNS + rollup->plan.output_count + 2)),
				   3, (Oid[]){TIMESTAMPTZOID, TIMESTAMPTZOID, INT8OID},
				   (Datum[]){TimestampTzGetDatum(window.start), TimestampTzGetDatum(window.end),
							 Int64GetDatum(flush_id)},
				   NULL);
}

WmWindow
wm_span_of_results(const WmRollup *rollup, TimestampTz end)
{
	const char *from = psprintf(
		"FROM ONLY %s WHERE %s OPERATOR(pg_catalog.<) $1 AND %s OPERATOR(pg_catalog.<=) $1",
		wm_qualified_name(rollup->relid), column_name(rollup, 1), column_name(rollup, 2));
	Oid type = TIMESTAMPTZOID;
	Datum value = TimestampTzGetDatum(end);

	return (WmWindow){execute(rollup,
							  psprintf("SELECT COALESCE(pg_catalog.min(%s), $1) %s",
									   column_name(rollup, 1), from),
							  1, &type, &value, NULL),
					  execute(rollup,
							  psprintf("SELECT COALESCE(pg_catalog.max(%s), $1) %s",
									   column_name(rollup, 2), from),
							  1, &type, &value, NULL)};
}
