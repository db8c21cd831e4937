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
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "aggregate/value.h"
#include "base/attempt.h"
#include "catalog/live_view.h"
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
				ereport(
					ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("the result table would have two columns named \"%s\"", name),
					errdetail("A rollup adds window_start, window_end, revision and flush_id."),
					j < WM_WINDOW_COLUMNS
						? errhint(
							  "Leave the window out of the query, or rename the column with AS if it means something else.")
						: errhint("Give each column a name of its own with AS."));
		}
	}
}

static void
check_null(void *domain)
{
	domain_check((Datum) 0, true, *(Oid *) domain, NULL, NULL);
}

/* Whether an array or a row of that type has the domain among its elements or fields. */
static bool
has_part(Oid type, Oid collation, void *domain)
{
	TupleDesc fields;
	bool found = get_element_type(type) == *(Oid *) domain;

	if (!OidIsValid(get_typ_typrelid(type)))
		return found;
	fields = lookup_rowtype_tupdesc(type, -1);
	for (int i = 0; i < fields->natts; i++)
		found |= TupleDescAttr(fields, i)->atttypid == *(Oid *) domain;
	ReleaseTupleDesc(fields);
	return found;
}

/*
 * An aggregate can be NULL although its type is a domain that refuses NULL. An array or a row takes
 * such a value unchecked, and a dump of the result table could then not be restored.
 */
static bool
check_nested_aggregates(Node *node, void *arg)
{
	const TargetEntry *target = arg;
	Oid type;

	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, check_nested_aggregates, arg);
	type = exprType(node);
	if (get_typtype(type) == TYPTYPE_DOMAIN &&
		wm_any_part(exprType((Node *) target->expr), InvalidOid, has_part, &type) &&
		wm_attempt(check_null, &type) != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" could hold a null of domain %s", target->resname,
					   format_type_be(type)),
				errdetail("An aggregate can be null, which that domain does not allow."),
				errhint("Cast the aggregate's argument to %s.", format_type_be(getBaseType(type))));
	return false;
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

static bool
has_columns(Oid relid, const List *columns, Oid left_view)
{
	Relation table = table_open(relid, NoLock);
	const List *numbers = wm_result_columns(left_view);
	bool any_names = OidIsValid(left_view);
	bool fits = RelationGetNumberOfAttributes(table) >= list_length(columns);

	for (int i = 0; fits && i < list_length(columns); i++)
	{
		Form_pg_attribute present =
			TupleDescAttr(RelationGetDescr(table), wm_result_column(numbers, i) - 1);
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

/*
 * The live view that a schema-only dump has left with a table, or InvalidOid. Either may have been
 * renamed or moved. Anyone can copy a view's definition, so the table's owner's come first.
 */
static Oid
left_live_view(Oid result)
{
	Oid named = get_relname_relid(live_name(result), get_rel_namespace(result));
	List *views = NIL;
	List *owners_views = NIL;
	ListCell *cell;

	foreach(cell, wm_live_views_of(result))
	{
		if (get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_TEMP)
			continue;
		views = lappend_oid(views, lfirst_oid(cell));
		if (wm_relation_owner(lfirst_oid(cell)) == wm_relation_owner(result))
			owners_views = lappend_oid(owners_views, lfirst_oid(cell));
	}
	if (owners_views != NIL)
		views = owners_views;
	if (list_member_oid(views, named))
		return named;
	if (list_length(views) > 1)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("both \"%s\" and \"%s\" could be the live view of \"%s\"",
					   get_rel_name(linitial_oid(views)), get_rel_name(lsecond_oid(views)),
					   get_rel_name(result)),
				errhint("Drop the one that is a copy."));
	return views == NIL ? InvalidOid : linitial_oid(views);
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
	Oid view = left_live_view(result);
	AttrNumber last = (AttrNumber) (list_length(columns) - 2);

	return OidIsValid(view) && OidIsValid(get_atttype(view, last)) &&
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
		if (has_columns(relid, columns,
						has_live_view_of(relid, columns) ? left_live_view(relid) : InvalidOid))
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
						 wm_column_type_sql(column->typeName->typeOid, column->typeName->typemod,
											column->collOid),
						 is_ours ? " NOT NULL" : "");
	}

	/* A key may be NULL, which rules the unique index out as the identity. */
	wm_execute_sql("CREATE TABLE %s (%s); ALTER TABLE %s REPLICA IDENTITY FULL", name, list.data,
				   name);
}

List *
wm_result_column_definitions(const Query *query)
{
	List *columns = result_columns(query);
	ListCell *cell;

	check_names(columns);
	foreach(cell, query->targetList)
		(void) check_nested_aggregates((Node *) lfirst_node(TargetEntry, cell)->expr, lfirst(cell));
	return columns;
}

List *
wm_result_column_names(const Query *query)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, result_columns(query))
		names = lappend(names, lfirst_node(ColumnDef, cell)->colname);
	return names;
}

Oid
wm_make_result_table(Oid schema, const char *name, const Query *query)
{
	List *columns = wm_result_column_definitions(query);
	Oid relid = get_relname_relid(name, schema);

	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("rollup \"%s\" cannot be temporary", name), errhint("Name another schema."));
	if (strlen(name) + strlen(LIVE_SUFFIX) >= NAMEDATALEN &&
		(!OidIsValid(relid) || !OidIsValid(left_live_view(relid))))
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
wm_make_result_index(Oid result, Oid live_view)
{
	/* In the view's query, keys that are the same expression have become one. */
	List *keys = wm_result_key_columns(live_view, wm_rollup_query(live_view));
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

Oid
wm_make_live_view(Oid result, const Query *query)
{
	Oid view = left_live_view(result);

	if (!OidIsValid(view))
		return wm_create_live_view(result, NIL, get_rel_namespace(result), live_name(result),
								   query);
	wm_redefine_live_view(view, result, query);
	return view;
}
