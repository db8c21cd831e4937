/*
 * The renamed columns of a result table, as wm_definitions() lists and repeats them.
 *
 * A rollup is declared with its query's names. Whatever reads its table, such as a stacked rollup
 * or a trigger, is declared with the names that the columns have now.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/owner.h"
#include "catalog/query.h"
#include "command/relations.h"
#include "storage/streams.h"

#define PASSING_NAME "wm_renaming_%d"

typedef struct Column
{
	const char *declared;
	const char *present;
} Column;

/* Takes no lock, and leaves out whatever has been dropped meanwhile. */
static List *
columns_of(Oid relid)
{
	WmRollupRow rollup;
	const Query *query =
		wm_find_rollup_row(relid, &rollup) ? wm_rollup_query(rollup.live_view) : NULL;
	const List *numbers = query == NULL ? NIL : wm_result_columns(rollup.live_view);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query == NULL ? NIL : wm_result_column_names(query))
	{
		Column *column = palloc(sizeof(Column));

		*column = (Column){
			lfirst(cell),
			get_attname(relid, wm_result_column(numbers, foreach_current_index(cell)), true)};
		if (column->present != NULL)
			columns = lappend(columns, column);
	}
	return columns;
}

static bool
is_renamed(const Column *column)
{
	return strcmp(column->declared, column->present) != 0;
}

/* No check of rights: pg_get_viewdef shows the same to anyone. */
PG_FUNCTION_INFO_V1(wm_sql_renamed_columns);
Datum
wm_sql_renamed_columns(PG_FUNCTION_ARGS)
{
	ArrayBuildState *pairs = NULL;
	ListCell *cell;

	foreach(cell, columns_of(PG_GETARG_OID(0)))
	{
		const Column *column = lfirst(cell);

		if (!is_renamed(column))
			continue;
		pairs = accumArrayResult(pairs, CStringGetTextDatum(column->declared), false, TEXTOID,
								 CurrentMemoryContext);
		pairs = accumArrayResult(pairs, CStringGetTextDatum(column->present), false, TEXTOID,
								 CurrentMemoryContext);
	}
	if (pairs == NULL)
		PG_RETURN_NULL();
	PG_RETURN_DATUM(makeArrayResult(pairs, CurrentMemoryContext));
}

static void
rename_column(Oid relid, const char *from, const char *to)
{
	wm_execute_sql("ALTER TABLE %s RENAME %s TO %s", wm_qualified_name(relid),
				   quote_identifier(from), quote_identifier(to));
}

/*
 * It renames only columns that still have their declared names, so a second call does nothing. Each
 * goes by way of a third name, since two may have changed places. ALTER TABLE checks the rights.
 */
PG_FUNCTION_INFO_V1(wm_sql_rename_columns);
Datum
wm_sql_rename_columns(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	List *wanted = NIL;
	Datum *pairs;
	int count;
	ListCell *cell;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT, &pairs, NULL,
					  &count);
	foreach(cell, columns_of(relid))
	{
		const Column *column = lfirst(cell);

		for (int i = 0; i + 1 < count && !is_renamed(column); i += 2)
		{
			if (strcmp(column->declared, TextDatumGetCString(pairs[i])) != 0)
				continue;
			rename_column(relid, column->present, psprintf(PASSING_NAME, list_length(wanted)));
			wanted = lappend(wanted, TextDatumGetCString(pairs[i + 1]));
			break;
		}
	}
	foreach(cell, wanted)
		rename_column(relid, psprintf(PASSING_NAME, foreach_current_index(cell)), lfirst(cell));
	PG_RETURN_VOID();
}
