/*
 * Writing a rollup's result table. See result.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/async.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "catalog/owner.h"
#include "flush/append.h"
#include "flush/result.h"
#include "flush/withheld.h"
#include "merge/finish.h"

/* Rows for one statement. */
#define BATCH_ROWS 8192
#define BATCH_REMOVALS 256

struct WmResults
{
	WmFlush *flush;
	const WmRollup *rollup;
	MemoryContext context;
	WmFinisher *finisher; /* NULL until needed */
	TupleDesc columns;    /* ours: the user may have added more */
	bool any_withheld;
	int64 written;

	WmAppender *appender; /* for new rows; NULL when they too must go through "rows" */
	Tuplestorestate *rows;
	bool rows_are_new;
	ItemPointerData removed[BATCH_REMOVALS];
	int removed_count;
};

WmResults *
wm_results_open(WmFlush *flush, const WmRollup *rollup)
{
	WmResults *results = palloc0(sizeof(WmResults));

	results->flush = flush;
	results->rollup = rollup;
	results->context = CurrentMemoryContext;
	wm_act_for(flush, rollup);
	return results;
}

static void
begin_rows(WmResults *results)
{
	MemoryContext caller = MemoryContextSwitchTo(results->context);

	results->rows = tuplestore_begin_heap(false, false, work_mem);
	MemoryContextSwitchTo(caller);
}

static WmFinisher *
finisher_of(WmResults *results)
{
	int width = WM_WINDOW_COLUMNS + results->rollup->plan.output_count + 2;
	MemoryContext caller;

	if (results->finisher != NULL)
		return results->finisher;
	caller = MemoryContextSwitchTo(results->context);
	results->finisher = wm_finisher_open(results->rollup, RowExclusiveLock);
	results->columns = CreateTemplateTupleDesc(width);
	for (int i = 1; i <= width; i++)
		TupleDescCopyEntry(results->columns, (AttrNumber) i,
						   RelationGetDescr(results->finisher->result), (AttrNumber) i);
	begin_rows(results);
	results->appender = wm_appender_open(results->finisher->result, width);
	results->any_withheld = wm_any_withheld(results->rollup);
	results->flush->changed = true;
	MemoryContextSwitchTo(caller);
	return results->finisher;
}

static const char *
column_name(const WmRollup *rollup, int number)
{
	return quote_identifier(get_attname(rollup->relid, (AttrNumber) number, false));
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

static uint64
execute(const char *sql, int count, Oid *types, Datum *values, EphemeralNamedRelation rows)
{
	uint64 processed;

	SPI_connect();
	if (rows != NULL)
		SPI_register_relation(rows);
	if (SPI_execute_with_args(sql, count, types, values, NULL, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	processed = SPI_processed;
	SPI_finish();
	return processed;
}

static void
write_removals(WmResults *results)
{
	Datum *tids = palloc(results->removed_count * sizeof(Datum));
	Datum array;

	for (int i = 0; i < results->removed_count; i++)
		tids[i] = PointerGetDatum(&results->removed[i]);
	array = PointerGetDatum(construct_array(tids, results->removed_count, TIDOID,
											sizeof(ItemPointerData), false, TYPALIGN_SHORT));
	if (execute(psprintf("DELETE FROM ONLY %s WHERE ctid OPERATOR(pg_catalog.=) ANY ($1)",
						 wm_qualified_name(results->rollup->relid)),
				1, (Oid[]){TIDARRAYOID}, &array, NULL) != (uint64) results->removed_count)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not replace a row of rollup \"%s\"",
					   RelationGetRelationName(results->finisher->result)),
				errdetail("Another transaction changed it, or a trigger kept it."),
				errhint("Flush again."));
	results->removed_count = 0;
}

static void
write_rows(WmResults *results)
{
	EphemeralNamedRelationData rows = {
		.md = {.name = "wm_rows",
			   .tupdesc = results->columns,
			   .enrtype = ENR_NAMED_TUPLESTORE,
			   .enrtuples = (double) tuplestore_tuple_count(results->rows)},
		.reldata = results->rows};
	StringInfoData sql;

	if (results->removed_count > 0)
		write_removals(results);
	if (tuplestore_tuple_count(results->rows) == 0)
		return;

	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO %s AS r SELECT * FROM wm_rows",
					 wm_qualified_name(results->rollup->relid));
	if (!results->rows_are_new)
		append_conflict_clause(&sql, results->rollup);
	results->written += (int64) execute(sql.data, 0, NULL, NULL, &rows);
	pfree(sql.data);

	/* Not cleared: each statement leaves a read pointer behind in it. */
	tuplestore_end(results->rows);
	begin_rows(results);
}

static void
buffer_row(WmResults *results, int64 revision, bool is_new)
{
	WmFinisher *finisher = results->finisher;

	finisher->values[results->columns->natts - 2] = Int64GetDatum(revision);
	finisher->values[results->columns->natts - 1] = Int64GetDatum(results->flush->flush_id);
	if (is_new && results->appender != NULL)
	{
		wm_append_row(results->appender, finisher->values, finisher->nulls);
		results->written++;
		return;
	}
	if (is_new != results->rows_are_new || tuplestore_tuple_count(results->rows) >= BATCH_ROWS)
		write_rows(results);
	results->rows_are_new = is_new;
	tuplestore_putvalues(results->rows, results->columns, finisher->values, finisher->nulls);
}

static bool
finish_row(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home)
{
	WmFinisher *finisher = finisher_of(results);
	WmKey key = wm_group_key(&results->rollup->plan.layout, group);
	const char *failure;

	wm_begin_row(finisher, window, key);
	failure = wm_finish_row(finisher, group, home);
	if (failure != NULL)
		wm_withhold(results->flush->stream, finisher, window, key, failure);
	else if (results->any_withheld)
		wm_release_withheld(results->rollup, window, key);
	return failure == NULL;
}

bool
wm_put_result(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home, bool is_new)
{
	if (!finish_row(results, window, group, home))
		return false;
	buffer_row(results, 1, is_new);
	return true;
}

/* Returns the revision of the present keys' row in that window, or 0. */
static int64
retire_row(WmResults *results, WmWindow window, bool remove)
{
	int64 revision = 0;

	if (results->removed_count == BATCH_REMOVALS)
		write_removals(results);
	if (wm_find_result(results->finisher, window, GetLatestSnapshot(),
					   &results->removed[results->removed_count], &revision) &&
		remove)
		results->removed_count++;
	return revision;
}

bool
wm_put_session_result(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home,
					  const WmWindow *replaced, int count, int64 revision)
{
	WmKey key = wm_group_key(&results->rollup->plan.layout, group);
	bool finished = finish_row(results, window, group, home);

	for (int i = 0; i < count; i++)
	{
		bool same = replaced[i].start == window.start && replaced[i].end == window.end;
		int64 previous = finished ? retire_row(results, replaced[i], !same) : 0;

		revision = Max(revision, previous);
		if (results->any_withheld && !same)
			wm_release_withheld(results->rollup, replaced[i], key);
	}
	if (finished)
		buffer_row(results, revision + 1, count == 0 && revision == 0);
	return finished;
}

int64
wm_result_revision(WmResults *results, WmWindow window, WmKey key)
{
	wm_begin_row(finisher_of(results), window, key);
	return retire_row(results, window, false);
}

void
wm_remove_result(WmResults *results, WmWindow window, WmKey key)
{
	wm_begin_row(finisher_of(results), window, key);
	(void) retire_row(results, window, true);
	if (results->any_withheld)
		wm_release_withheld(results->rollup, window, key);
}

static void
notify(const WmResults *results)
{
	StringInfoData payload;

	initStringInfo(&payload);
	appendStringInfoString(&payload, "{\"rollup\": ");
	escape_json(&payload, wm_qualified_name(results->rollup->relid));
	appendStringInfo(&payload, ", \"flush_id\": " INT64_FORMAT "}", results->flush->flush_id);
	Async_Notify("watermark", payload.data);
}

void
wm_results_close(WmResults *results)
{
	if (results->appender != NULL)
		wm_appender_close(results->appender);
	if (results->finisher != NULL)
	{
		write_rows(results);
		tuplestore_end(results->rows);
		wm_finisher_close(results->finisher);
	}
	if (results->written > 0)
		notify(results);
	results->flush->rows_written += results->written;
	pfree(results);
}

void
wm_delete_results_through(const WmRollup *rollup, TimestampTz end)
{
	/* The condition on the start is for the index. */
	(void) execute(psprintf("DELETE FROM ONLY %s WHERE %s OPERATOR(pg_catalog.<) $1"
							" AND %s OPERATOR(pg_catalog.<=) $1",
							wm_qualified_name(rollup->relid), column_name(rollup, 1),
							column_name(rollup, 2)),
				   1, (Oid[]){TIMESTAMPTZOID}, (Datum[]){TimestampTzGetDatum(end)}, NULL);
}

void
wm_delete_results_before(const WmRollup *rollup, WmWindow window, int64 flush_id)
{
	(void) execute(psprintf("DELETE FROM ONLY %s WHERE %s OPERATOR(pg_catalog.=) $1"
							" AND %s OPERATOR(pg_catalog.=) $2 AND %s OPERATOR(pg_catalog.<) $3",
							wm_qualified_name(rollup->relid), column_name(rollup, 1),
							column_name(rollup, 2),
							column_name(rollup, WM_WINDOW_COLUMNS + rollup->plan.output_count + 2)),
				   3, (Oid[]){TIMESTAMPTZOID, TIMESTAMPTZOID, INT8OID},
				   (Datum[]){TimestampTzGetDatum(window.start), TimestampTzGetDatum(window.end),
							 Int64GetDatum(flush_id)},
				   NULL);
}
