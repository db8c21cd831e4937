/*
 * The definition of a live view. See live_view.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/view.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/dependents.h"
#include "catalog/live_view.h"
#include "catalog/owner.h"
#include "catalog/query.h"
#include "storage/installation.h"
#include "storage/streams.h"

static CommonTableExpr *
first_with_query(const Query *query)
{
	CommonTableExpr *first = query->cteList == NIL ? NULL : linitial(query->cteList);

	return first != NULL && strcmp(first->ctename, WM_QUERY_NAME) == 0 ? first : NULL;
}

/* The call, if the query reads nothing but one function of wm_catalog. */
static const FuncExpr *
only_call(const Query *query)
{
	const RangeTblEntry *entry = query->rtable == NIL ? NULL : llast(query->rtable);
	const FuncExpr *call;

	if (entry == NULL || entry->rtekind != RTE_FUNCTION)
		return NULL;
	call = (FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	return IsA(call, FuncExpr) && call->args != NIL &&
				   get_func_namespace(call->funcid) == wm_catalog_namespace()
			   ? call
			   : NULL;
}

static CommonTableExpr *
holder_in_argument(const Node *argument)
{
	return IsA(argument, SubLink)
			   ? first_with_query(castNode(Query, ((const SubLink *) argument)->subselect))
			   : NULL;
}

Query *
wm_held_definition(const Node *argument)
{
	return holder_in_argument(argument) == NULL ? NULL
												: (Query *) ((const SubLink *) argument)->subselect;
}

Query *
wm_definition_in_view(const Query *view)
{
	const FuncExpr *call = only_call(view);

	return call == NULL ? NULL : wm_held_definition(llast(call->args));
}

Query *
wm_query_in_view(const Query *view)
{
	const CommonTableExpr *holder = first_with_query(view);
	const FuncExpr *call = holder == NULL ? only_call(view) : NULL;

	if (call != NULL)
		holder = holder_in_argument(llast(call->args));
	return holder == NULL ? NULL : (Query *) holder->ctequery;
}

/* A stream may read a result table, so depending on it does not make a view its live view. */
static bool
is_live_view_of(const Query *view, Oid result)
{
	const Query *caller = view->cteList == NIL
							  ? view
							  : (Query *) llast_node(CommonTableExpr, view->cteList)->ctequery;
	const FuncExpr *call = only_call(caller);
	const Const *table = call == NULL ? NULL : linitial(call->args);

	return table != NULL && IsA(table, Const) && table->consttype == REGCLASSOID &&
		   DatumGetObjectId(table->constvalue) == result && wm_query_in_view(view) != NULL;
}

List *
wm_live_views_of(Oid result)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	List *views = NIL;
	ListCell *cell;

	foreach(cell, list_concat_unique_oid(
					  NIL, wm_dependents(RelationRelationId, result, RewriteRelationId)))
	{
		HeapTuple tuple = get_catalog_object_by_oid(rules, Anum_pg_rewrite_oid, lfirst_oid(cell));
		Oid view = HeapTupleIsValid(tuple) ? ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class : 0;
		const Query *definition =
			get_rel_relkind(view) == RELKIND_VIEW ? wm_view_query(view) : NULL;

		if (definition != NULL && is_live_view_of(definition, result))
			views = list_append_unique_oid(views, view);
	}
	table_close(rules, AccessShareLock);
	return views;
}

char *
wm_column_type_sql(Oid type, int32 typmod, Oid collation)
{
	char *name = format_type_with_typemod(type, typmod);

	if (!OidIsValid(collation) || collation == get_typcollation(type))
		return name;
	return psprintf("%s COLLATE %s", name, generate_collation_name(collation));
}

static const char *
column_name(Oid relid, int position)
{
	return quote_identifier(get_attname(relid, (AttrNumber) (position + 1), false));
}

static char *
column_type(Oid relid, int position)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(relid, (AttrNumber) (position + 1), &type, &typmod, &collation);
	return wm_column_type_sql(type, typmod, collation);
}

/* The view's columns are called like those of "names". */
static char *
definition_sql(Oid result, const List *columns, Oid names, int width, const char *query)
{
	StringInfo shown = makeStringInfo();
	StringInfo held = makeStringInfo();
	StringInfo declared = makeStringInfo();

	for (int i = 0; i < width; i++)
	{
		const char *comma = i == 0 ? "" : ", ";
		int stored = wm_result_column(columns, i) - 1;

		appendStringInfo(shown, "%sc%d AS %s", comma, i + 1,
						 column_name(names, names == result ? stored : i));
		appendStringInfo(declared, "%sc%d %s", comma, i + 1, column_type(result, stored));
	}

	/* revision and flush_id are held too. */
	for (int i = 0; i < width + 2; i++)
		appendStringInfo(held, "%s%s AS c%d", i == 0 ? "" : ", ",
						 column_name(result, wm_result_column(columns, i) - 1), i + 1);
	return psprintf("SELECT %s FROM wm_catalog.live('%u'::pg_catalog.regclass,"
					" EXISTS (WITH " WM_QUERY_NAME " AS (%s) SELECT %s FROM ONLY %s)) live (%s)",
					shown->data, result, query, held->data, wm_qualified_name(result),
					declared->data);
}

/* Until ALTER EXTENSION watermark UPDATE, the database has only the function of 0.1.0. */
static char *
unconverted_sql(Oid result, Oid names, int width, const char *query)
{
	const char *table = wm_qualified_name(result);
	StringInfo stored = makeStringInfo();
	StringInfo fresh = makeStringInfo();
	StringInfo declared = makeStringInfo();

	for (int i = 0; i < width; i++)
	{
		appendStringInfo(stored, "%sr.%s AS %s", i == 0 ? "" : ", ", column_name(result, i),
						 column_name(names, i));
		appendStringInfo(fresh, "%sf.c%d", i == 0 ? "" : ", ", i);
		appendStringInfo(declared, ", c%d %s", i, column_type(result, i));
	}
	return psprintf("WITH " WM_QUERY_NAME " AS (%s),"
					" wm_columns AS (SELECT %s, %s FROM ONLY %s),"
					" wm_fresh AS MATERIALIZED (SELECT * FROM wm_catalog." WM_UNCONVERTED_FUNCTION
					"('%u'::pg_catalog.regclass) f (replaces pg_catalog.tid%s))"
					" SELECT %s FROM ONLY %s r WHERE NOT r.ctid OPERATOR(pg_catalog.=) ANY"
					"  (SELECT replaces FROM wm_fresh WHERE replaces IS NOT NULL)"
					" UNION ALL SELECT %s FROM wm_fresh f WHERE f.replaces IS NULL",
					query, column_name(result, width), column_name(result, width + 1), table,
					result, declared->data, stored->data, table, fresh->data);
}

static int
view_width(const Query *query)
{
	return WM_WINDOW_COLUMNS + ExecCleanTargetListLength(query->targetList);
}

/* Call it, and parse what it gives, under wm_use_portable_text. */
static char *
view_sql(Oid result, const List *columns, Oid names, const Query *query)
{
	const char *text = pg_get_querydef(copyObject(unconstify(Query *, query)), false);

	return wm_is_updated() ? definition_sql(result, columns, names, view_width(query), text)
						   : unconverted_sql(result, names, view_width(query), text);
}

static Query *
parse_view(const char *sql)
{
	return parse_analyze_fixedparams(linitial(raw_parser(sql, RAW_PARSE_DEFAULT)), sql, NULL, 0,
									 NULL);
}

Oid
wm_create_live_view(Oid result, const List *columns, Oid schema, const char *name,
					const Query *query)
{
	int level = wm_use_portable_text();

	wm_execute_sql("CREATE VIEW %s AS %s",
				   quote_qualified_identifier(get_namespace_name(schema), name),
				   view_sql(result, columns, result, query));
	AtEOXact_GUC(true, level);
	return get_relname_relid(name, schema);
}

/* CREATE OR REPLACE VIEW would reset the view's options, such as security_invoker. */
void
wm_reshape_live_view(Oid view, Oid result, const List *columns, const Query *query)
{
	int level = wm_use_portable_text();

	wm_require_owner(view);
	LockRelationOid(view, AccessExclusiveLock);
	StoreViewQuery(view, parse_view(view_sql(result, columns, view, query)), true);
	CommandCounterIncrement();
	AtEOXact_GUC(true, level);
}

void
wm_redefine_live_view(Oid view, Oid result, const Query *query)
{
	wm_reshape_live_view(view, result, wm_result_columns(view), query);
}

static bool
is_unconverted(Oid view)
{
	Oid argument = REGCLASSOID;
	Oid function = GetSysCacheOid3(
		PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(WM_UNCONVERTED_FUNCTION),
		PointerGetDatum(buildoidvector(&argument, 1)), ObjectIdGetDatum(wm_catalog_namespace()));

	return list_member_oid(wm_dependents(ProcedureRelationId, function, RewriteRelationId),
						   get_rewrite_oid(view, ViewSelectRuleName, true));
}

typedef struct Conversion
{
	Oid view;
	Oid result;
	bool is_busy;
} Conversion;

/*
 * The owners may by now lack rights that parsing needs, so a superuser parses. The rollup's query
 * is moved over as it is, since parsing its constants again could run a user's code.
 */
static void
convert(void *arg)
{
	Conversion *conversion = arg;
	Oid view = conversion->view;
	WmSavedRole saved;
	Query *query;
	Query *definition;

	conversion->is_busy = !ConditionalLockRelationOid(view, AccessExclusiveLock);
	if (conversion->is_busy || !is_unconverted(view) ||
		!list_member_oid(wm_live_views_of(conversion->result), view))
		return;

	query = wm_rollup_query(view);
	saved = wm_enter_role(BOOTSTRAP_SUPERUSERID, WM_SAFE_SEARCH_PATH);
	definition =
		parse_view(definition_sql(conversion->result, NIL, view, view_width(query), "SELECT"));
	holder_in_argument(llast(only_call(definition)->args))->ctequery = (Node *) query;
	StoreViewQuery(view, definition, true);
	wm_leave_role(saved);
	CommandCounterIncrement();
}

/* A view whose rule has been tampered with must stop neither the update nor other rollups. */
bool
wm_convert_live_view(Oid view, Oid result)
{
	Conversion conversion = {view, result};
	const ErrorData *error;

	if (!is_unconverted(view) || !wm_is_updated())
		return true;
	error = wm_attempt(convert, &conversion);
	if (error != NULL)
		ereport(
			WARNING, errcode(error->sqlerrcode),
			errmsg("could not convert live view \"%s\": %s", get_rel_name(view), error->message),
			errhint("Drop its rollup with wm_drop_rollup(), and create it again."));
	return !conversion.is_busy;
}

PG_FUNCTION_INFO_V1(wm_sql_convert_live_views);
Datum
wm_sql_convert_live_views(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	foreach(cell, wm_all_rollup_rows())
	{
		const WmRollupRow *rollup = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!wm_convert_live_view(rollup->live_view, rollup->relid))
			ereport(NOTICE, errmsg("live view \"%s\" is in use, and is left for a flush to convert",
								   get_rel_name(rollup->live_view)));
	}
	PG_RETURN_VOID();
}
