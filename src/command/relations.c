/*
 * A rollup's result table and live view. See relations.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "aggregate/value.h"
#include "catalog/owner.h"
#include "catalog/query.h"
#include "catalog/structure.h"
#include "command/relations.h"

#define LIVE_SUFFIX "_live"

static ColumnDef *
plain_column(const char *name, Oid type)
{
	return makeColumnDef(name, type, -1, InvalidOid);
}

static void
check_names(const List *columns)
{
	for (int i = 0; i < list_length(columns); i++)
	{
		const char *name = list_nth_node(ColumnDef, columns, i)->colname;

		for (int j = 0; j < i; j++)
		{
			if (strcmp(name, list_nth_node(ColumnDef, columns, j)->colname) == 0)
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("the result table would have two columns named \"%s\"", name),
						errdetail("A rollup adds window_start, window_end, revision and flush_id."),
						errhint("Give each column a name of its own with AS."));
		}
	}
}

static List *
result_columns(const Query *query)
{
	List *columns = list_make2(plain_column("window_start", TIMESTAMPTZOID),
							   plain_column("window_end", TIMESTAMPTZOID));
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *target = lfirst(cell);
		const Node *value = (Node *) target->expr;
		Oid type = exprType(value);
		int32 typmod = exprTypmod(value);

		/* An aggregate may be NULL, which its domain might refuse when a dump is restored. */
		if (contain_agg_clause((Node *) target->expr))
			type = getBaseTypeAndTypmod(type, &typmod);
		columns =
			lappend(columns, makeColumnDef(target->resname, type, typmod, exprCollation(value)));
	}
	columns = lappend(columns, plain_column("revision", INT8OID));
	return lappend(columns, plain_column("flush_id", INT8OID));
}

static char *
type_of(const ColumnDef *column)
{
	char *type = format_type_with_typemod(column->typeName->typeOid, column->typeName->typemod);

	if (!OidIsValid(column->collOid) ||
		column->collOid == get_typcollation(column->typeName->typeOid))
		return type;
	return psprintf("%s COLLATE %s", type, generate_collation_name(column->collOid));
}

static bool
has_columns(Oid relid, const List *columns, bool any_names)
{
	Relation table = table_open(relid, NoLock);
	bool fits = RelationGetNumberOfAttributes(table) >= list_length(columns);

	for (int i = 0; fits && i < list_length(columns); i++)
	{
		Form_pg_attribute present = TupleDescAttr(RelationGetDescr(table), i);
		const ColumnDef *wanted = list_nth(columns, i);

		fits = (any_names || strcmp(NameStr(present->attname), wanted->colname) == 0) &&
			   present->atttypid == wanted->typeName->typeOid &&
			   present->atttypmod == wanted->typeName->typemod &&
			   present->attcollation == wanted->collOid;
	}
	table_close(table, NoLock);
	return fits;
}

static char *
live_name(Oid result)
{
	return psprintf("%s" LIVE_SUFFIX, get_rel_name(result));
}

static bool
has_live_view(Oid result)
{
	return wm_rollup_query(get_relname_relid(live_name(result), get_rel_namespace(result))) != NULL;
}

static const char *
column_name(Oid result, int number)
{
	return quote_identifier(get_attname(result, (AttrNumber) number, false));
}

/* Its columns are the result's, less revision and flush_id. */
static bool
has_live_view_of(Oid result, const List *columns)
{
	Oid view = get_relname_relid(live_name(result), get_rel_namespace(result));
	AttrNumber last = (AttrNumber) (list_length(columns) - 2);

	return has_live_view(result) && OidIsValid(get_atttype(view, last)) &&
		   !OidIsValid(get_atttype(view, last + 1));
}

/* A table that a dump has left with its live view may have had its columns renamed. */
static void
check_adoption(Oid relid, const List *columns)
{
	const char *obstacle = "It is not a table of yours with this rollup's columns.";

	if (get_rel_relkind(relid) == RELKIND_RELATION && wm_owns_relation(relid))
	{
		LockRelationOid(relid, ShareRowExclusiveLock);
		if (has_columns(relid, columns, has_live_view_of(relid, columns)))
			obstacle = wm_execute_sql("SELECT FROM %s LIMIT 1", wm_qualified_name(relid)) == 0
						   ? NULL
						   : "It holds rows, which this rollup has not counted.";
	}
	if (obstacle != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists", get_rel_name(relid)),
				errdetail("%s", obstacle), errhint("Choose another name, or rename or drop it."));
}

static void
create_table(const char *name, const List *columns)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < list_length(columns); i++)
	{
		const ColumnDef *column = list_nth(columns, i);
		bool is_ours = i < WM_WINDOW_COLUMNS || i >= list_length(columns) - 2;

		appendStringInfo(&list, "%s%s %s%s", i == 0 ? "" : ", ", quote_identifier(column->colname),
						 type_of(column), is_ours ? " NOT NULL" : "");
	}

	/* A key may be NULL, which rules the unique index out as the identity. */
	wm_execute_sql("CREATE TABLE %s (%s); ALTER TABLE %s REPLICA IDENTITY FULL", name, list.data,
				   name);
}

Oid
wm_make_result_table(Oid schema, const char *name, const Query *query)
{
	List *columns = result_columns(query);
	Oid relid = get_relname_relid(name, schema);

	check_names(columns);
	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("rollup \"%s\" cannot be temporary", name), errhint("Name another schema."));
	if (strlen(name) + strlen(LIVE_SUFFIX) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG),
				errmsg("rollup name \"%s\" is too long", name),
				errhint("Use at most %d bytes, which leaves room for \"%s\".",
						(int) (NAMEDATALEN - sizeof(LIVE_SUFFIX)), LIVE_SUFFIX));

	if (OidIsValid(relid))
		check_adoption(relid, columns);
	else
		create_table(quote_qualified_identifier(get_namespace_name(schema), name), columns);
	return get_relname_relid(name, schema);
}

/*
 * Text is indexed by its bytes wherever that is its equality. This is much faster than a locale's
 * order, and no upgrade of the operating system can change it.
 */
static const char *
operator_class(Oid result, int column)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(result, (AttrNumber) column, &type, &typmod, &collation);
	type = getBaseType(type);
	return (type == TEXTOID || type == VARCHAROID) && get_collation_isdeterministic(collation)
			   ? " pg_catalog.text_pattern_ops"
			   : "";
}

void
wm_make_result_index(Oid result, const Query *query)
{
	List *keys = wm_result_key_columns(query);
	StringInfoData list;

	if (OidIsValid(wm_result_index(result, keys)))
		return;
	initStringInfo(&list);
	for (int i = 0; i < list_length(keys); i++)
		appendStringInfo(&list, "%s%s%s", i == 0 ? "" : ", ",
						 column_name(result, list_nth_int(keys, i)),
						 operator_class(result, list_nth_int(keys, i)));
	wm_execute_sql("CREATE UNIQUE INDEX ON %s (%s) NULLS NOT DISTINCT", wm_qualified_name(result),
				   list.data);
}

/* The first two WITH queries never run: they hold the query, and the columns that it relies on. */
Oid
wm_make_live_view(Oid result, const Query *query)
{
	Oid schema = get_rel_namespace(result);
	const char *name = live_name(result);
	const char *table = wm_qualified_name(result);
	List *columns = result_columns(query);
	int level = wm_use_portable_text();
	StringInfo stored = makeStringInfo();
	StringInfo fresh = makeStringInfo();
	StringInfo declared = makeStringInfo();

	for (int i = 0; i < list_length(columns) - 2; i++)
	{
		const ColumnDef *column = list_nth(columns, i);

		appendStringInfo(stored, "%sr.%s AS %s", i == 0 ? "" : ", ", column_name(result, i + 1),
						 quote_identifier(column->colname));
		appendStringInfo(fresh, "%sf.c%d", i == 0 ? "" : ", ", i);
		appendStringInfo(declared, ", c%d %s", i, type_of(column));
	}
	wm_execute_sql(
		"CREATE %s VIEW %s AS WITH " WM_QUERY_NAME " AS (%s),"
		" wm_columns AS (SELECT %s, %s FROM ONLY %s),"
		" wm_fresh AS MATERIALIZED (SELECT * FROM"
		"  wm_catalog.live_rows('%u'::pg_catalog.regclass) f (replaces pg_catalog.tid%s))"
		" SELECT %s FROM ONLY %s r WHERE NOT r.ctid OPERATOR(pg_catalog.=) ANY"
		"  (SELECT replaces FROM wm_fresh WHERE replaces IS NOT NULL)"
		" UNION ALL SELECT %s FROM wm_fresh f WHERE f.replaces IS NULL",
		has_live_view(result) ? "OR REPLACE" : "",
		quote_qualified_identifier(get_namespace_name(schema), name),
		pg_get_querydef(copyObject(unconstify(Query *, query)), false),
		column_name(result, list_length(columns) - 1), column_name(result, list_length(columns)),
		table, result, declared->data, stored->data, table, fresh->data);
	AtEOXact_GUC(true, level);
	return get_relname_relid(name, schema);
}
