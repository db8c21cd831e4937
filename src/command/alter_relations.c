/*
 * Giving a result table and its live view the columns of a new query. See alter.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "base/role.h"
#include "catalog/live_view.h"
#include "catalog/owner.h"
#include "catalog/structure.h"
#include "command/alter.h"
#include "command/publications.h"
#include "command/relations.h"

/* The statements that give a new view the owner, options, grants and comments of view %u. */
#define VIEW_PROPERTIES                                                                              \
	"WITH v AS (SELECT *, oid::regclass AS name FROM pg_class WHERE oid = %u),"                      \
	" part AS (SELECT 0 AS number, NULL::name AS col, relacl AS acl FROM v UNION ALL"                \
	"  SELECT attnum, attname, attacl FROM pg_attribute, v"                                          \
	"  WHERE attrelid = v.oid AND attnum = ANY ('{%s}'))"                                            \
	" SELECT concat(format('ALTER VIEW %%s OWNER TO %%s;', name, relowner::regrole),"                \
	"  'ALTER VIEW ' || name || ' SET (' || array_to_string(reloptions, ', ') || ');',"              \
	"  (SELECT string_agg(format('GRANT %%s %%s ON %%s TO %%s %%s;', privilege_type,"                \
	"    '(' || quote_ident(col) || ')', name,"                                                      \
	"    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,"                         \
	"    CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END), '') FROM part, aclexplode(acl)),"     \
	"  (SELECT string_agg(format('COMMENT ON %%s IS %%L;',"                                          \
	"    coalesce('COLUMN ' || name || '.' || quote_ident(col), 'VIEW ' || name), description), '')" \
	"   FROM part JOIN pg_description ON objsubid = number"                                          \
	"   WHERE objoid = v.oid AND classoid = 'pg_class'::regclass)) FROM v"

/* The statements that take back what default privileges have granted on view %u. */
#define DEFAULT_GRANTS                                                                             \
	"SELECT concat(string_agg(DISTINCT format('REVOKE ALL ON %%s FROM %%s;', oid::regclass,"       \
	"  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), ''))"                   \
	" FROM pg_class, aclexplode(relacl) WHERE oid = %u AND grantee <> relowner"

static char *
select_text(const char *sql)
{
	MemoryContext caller = CurrentMemoryContext;
	int level = NewGUCNestLevel();
	char *text;

	wm_set_for_now("search_path", WM_SAFE_SEARCH_PATH);
	SPI_connect();
	if (SPI_execute(sql, false, 1) != SPI_OK_SELECT || SPI_processed != 1)
		elog(ERROR, "could not run \"%s\"", sql);
	text =
		MemoryContextStrdup(caller, SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	AtEOXact_GUC(true, level);
	return text;
}

void
wm_change_every_row(const char *sql)
{
	int level = NewGUCNestLevel();

	wm_set_for_now("row_security", "off");
	wm_execute_sql("%s", sql);
	AtEOXact_GUC(true, level);
}

static AttrNumber
old_column(const WmChange *change, int output)
{
	return wm_output_column(change->old, output);
}

static void
require_same_type(Oid result, AttrNumber number, const ColumnDef *wanted)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(result, number, &type, &typmod, &collation);
	if (type != wanted->typeName->typeOid || typmod != wanted->typeName->typemod ||
		collation != wanted->collOid)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot change column \"%s\" of rollup \"%s\" from type %s to %s",
					   wanted->colname, get_rel_name(result),
					   wm_column_type_sql(type, typmod, collation),
					   wm_column_type_sql(wanted->typeName->typeOid, wanted->typeName->typemod,
										  wanted->collOid)),
				errhint("Cast it to its present type, or give it another name."));
}

/* Returns the table's columns, as wm_result_column takes them. */
static List *
add_columns(const WmChange *change, Oid result, const List *definitions)
{
	List *numbers = list_make2_int(1, 2);

	for (int i = 0; i < change->plan.output_count; i++)
	{
		const ColumnDef *column = list_nth(definitions, WM_WINDOW_COLUMNS + i);
		int old = list_nth_int(change->old_outputs, i);

		if (old >= 0)
			require_same_type(result, old_column(change, old), column);
		else
			wm_execute_sql("ALTER TABLE %s ADD COLUMN %s %s", wm_qualified_name(result),
						   quote_identifier(column->colname),
						   wm_column_type_sql(column->typeName->typeOid, column->typeName->typemod,
											  column->collOid));
		numbers = lappend_int(numbers, get_attnum(result, column->colname));
	}
	numbers = lappend_int(numbers, old_column(change, change->old->output_count));
	return lappend_int(numbers, old_column(change, change->old->output_count + 1));
}

/* As CREATE OR REPLACE VIEW does it, which is refused for a live view. */
static void
widen_view(const WmChange *change, Oid view, const List *definitions)
{
	List *commands = NIL;

	for (int i = change->old->output_count; i < change->plan.output_count; i++)
	{
		AlterTableCmd *command = makeNode(AlterTableCmd);

		command->subtype = AT_AddColumnToView;
		command->def = list_nth(definitions, WM_WINDOW_COLUMNS + i);
		commands = lappend(commands, command);
	}
	if (commands == NIL)
		return;
	EventTriggerInhibitCommandCollection();
	AlterTableInternal(view, commands, true);
	EventTriggerUndoInhibitCommandCollection();
	CommandCounterIncrement();
}

/* A view cannot lose a column, so it is made again. What depends on it refuses that, by name. */
static Oid
remake_view(const WmChange *change, const WmRollupRow *row, const List *numbers)
{
	Oid view = row->live_view;
	Oid schema = get_rel_namespace(view);
	const char *name = get_rel_name(view);
	StringInfo kept = makeStringInfo();
	const char *properties;
	List *names = NIL;

	for (int i = 0; i < WM_WINDOW_COLUMNS + change->plan.output_count; i++)
	{
		int old = i < WM_WINDOW_COLUMNS ? i - WM_WINDOW_COLUMNS
										: list_nth_int(change->old_outputs, i - WM_WINDOW_COLUMNS);

		if (i >= WM_WINDOW_COLUMNS && old < 0)
			break;
		appendStringInfo(kept, "%s%d", i == 0 ? "" : ",", WM_WINDOW_COLUMNS + old + 1);
		names =
			lappend(names, get_attname(view, (AttrNumber) (WM_WINDOW_COLUMNS + old + 1), false));
	}
	properties = select_text(psprintf(VIEW_PROPERTIES, view, kept->data));
	performDeletion(&(ObjectAddress){RelationRelationId, view}, DROP_RESTRICT, 0);
	CommandCounterIncrement();

	view = wm_create_live_view(row->relid, numbers, schema, name, change->plan.query);
	for (int i = 0; i < list_length(names); i++)
	{
		const char *present = get_attname(view, (AttrNumber) (i + 1), false);

		if (strcmp(present, list_nth(names, i)) != 0)
			wm_execute_sql("ALTER VIEW %s RENAME %s TO %s", wm_qualified_name(view),
						   quote_identifier(present), quote_identifier(list_nth(names, i)));
	}
	wm_execute_sql("%s%s", select_text(psprintf(DEFAULT_GRANTS, view)), properties);
	return view;
}

void
wm_change_relations(const WmChange *change, WmRollupRow *row)
{
	List *definitions = wm_result_column_definitions(change->plan.query);
	Oid index =
		wm_result_index(row->relid, wm_result_key_columns(row->live_view, change->old->query));
	List *numbers = add_columns(change, row->relid, definitions);
	const char *table = wm_qualified_name(row->relid);
	List *dropped = NIL;
	ListCell *cell;

	for (int i = 0; i < change->old->output_count; i++)
	{
		if (!list_member_int(change->old_outputs, i))
			dropped = lappend(dropped, get_attname(row->relid, old_column(change, i), false));
	}
	if (dropped != NIL)
		row->live_view = remake_view(change, row, numbers);
	else
	{
		widen_view(change, row->live_view, definitions);
		wm_reshape_live_view(row->live_view, row->relid, numbers, change->plan.query);
	}

	if (change->drops_key || change->adds_key)
		wm_execute_sql("DROP INDEX %s", wm_qualified_name(index));
	foreach(cell, dropped)
		wm_execute_sql("ALTER TABLE %s DROP COLUMN %s", table, quote_identifier(lfirst(cell)));
	wm_make_result_index(row->relid, row->live_view);
	wm_check_publications(row->relid);
}
