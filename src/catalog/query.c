/*
 * Finding a rollup's query, and checking its shape. See query.h.
 */
#include "postgres.h"

#include "catalog/pg_rewrite.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/live_view.h"
#include "catalog/query.h"

#define SHAPE_HINT "Write SELECT ... FROM one stream [WHERE ...] [GROUP BY ...]."
#define LATER_HINT "Apply it when reading the result table or the live view."

static void
refuse_if(bool condition, const char *what, const char *hint)
{
	if (condition)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot be used in a rollup", what), errhint("%s", hint));
}

static Oid
check_shape(const Query *query)
{
	const List *from = query->jointree->fromlist;
	const RangeTblEntry *table;

	refuse_if(query->setOperations != NULL, "UNION, INTERSECT or EXCEPT", SHAPE_HINT);
	refuse_if(query->cteList != NIL, "WITH", SHAPE_HINT);
	refuse_if(from == NIL, "a query without FROM", SHAPE_HINT);
	refuse_if(list_length(from) > 1 || !IsA(linitial(from), RangeTblRef), "a join", LATER_HINT);
	table = rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);
	refuse_if(table->rtekind != RTE_RELATION, "a subquery, function or VALUES in FROM", SHAPE_HINT);
	refuse_if(table->tablesample != NULL, "TABLESAMPLE", SHAPE_HINT);
	refuse_if(!table->inh, "ONLY", SHAPE_HINT);
	refuse_if(query->hasSubLinks, "a subquery", LATER_HINT);
	refuse_if(query->hasWindowFuncs || query->windowClause != NIL, "a window function", LATER_HINT);
	refuse_if(query->hasTargetSRFs, "a set-returning function", LATER_HINT);
	refuse_if(query->havingQual != NULL, "HAVING", LATER_HINT);
	refuse_if(query->groupingSets != NIL, "GROUPING SETS, ROLLUP or CUBE",
			  "Create one rollup for each grouping.");
	refuse_if(query->distinctClause != NIL, "SELECT DISTINCT", "Use GROUP BY.");
	refuse_if(query->sortClause != NIL, "ORDER BY", LATER_HINT);
	refuse_if(query->limitCount != NULL || query->limitOffset != NULL, "LIMIT or OFFSET",
			  LATER_HINT);
	refuse_if(query->rowMarks != NIL, "FOR UPDATE or FOR SHARE", SHAPE_HINT);
	refuse_if(!query->hasAggs && query->groupClause == NIL,
			  "a query with no aggregate and no GROUP BY", "Add an aggregate, such as count(*).");
	return table->relid;
}

/* An error's position is within the query, not within the statement that carries it. */
static void
point_into_query(void *text)
{
	int position = geterrposition();

	if (geterrcode() == ERRCODE_UNDEFINED_COLUMN && strstr(text, "window_") != NULL)
		errhint("Leave window_start and window_end out of the query: a rollup adds them.");
	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
}

Query *
wm_parse_query(const char *text, Oid *table)
{
	ErrorContextCallback context = {error_context_stack, point_into_query, (void *) text};
	List *statements;
	Node *statement;
	Query *query;

	error_context_stack = &context;
	statements = raw_parser(text, RAW_PARSE_DEFAULT);
	statement = list_length(statements) == 1 ? linitial_node(RawStmt, statements)->stmt : NULL;
	refuse_if(statement == NULL || !IsA(statement, SelectStmt), "anything but one SELECT statement",
			  SHAPE_HINT);
	query = parse_analyze_fixedparams(linitial(statements), text, NULL, 0, NULL);
	error_context_stack = context.previous;

	refuse_if(query->commandType != CMD_SELECT, "SELECT INTO", SHAPE_HINT);
	*table = check_shape(query);
	return query;
}

Query *
wm_view_query(Oid relid)
{
	HeapTuple rule =
		SearchSysCache2(RULERELNAME, ObjectIdGetDatum(relid), CStringGetDatum(ViewSelectRuleName));
	Query *view;
	bool is_null;

	if (!HeapTupleIsValid(rule))
		return NULL;
	view = linitial_node(Query, (List *) stringToNode(TextDatumGetCString(SysCacheGetAttr(
									RULERELNAME, rule, Anum_pg_rewrite_ev_action, &is_null))));
	ReleaseSysCache(rule);
	return view;
}

Query *
wm_rollup_query(Oid live_view)
{
	const Query *view = wm_view_query(live_view);
	Query *query = view == NULL ? NULL : wm_query_in_view(view);

	if (query != NULL)
		(void) check_shape(query);
	return query;
}

char *
wm_rollup_query_text(Oid live_view)
{
	Query *query = wm_rollup_query(live_view);
	char *text;

	if (query == NULL)
		return NULL;
	text = pg_get_querydef(query, true);
	return text + strspn(text, " ");
}
