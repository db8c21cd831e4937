/*
 * Finding a rollup's query, and checking its shape. See query.h.
 */
#include "postgres.h"

#include "catalog/pg_rewrite.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/joins.h"
#include "catalog/live_view.h"
#include "catalog/query.h"
#include "compat.h"
#include "storage/streams.h"

#define SHAPE_HINT                                                                                 \
	"Write SELECT ... FROM one stream [JOIN ...] [WHERE ...] [GROUP BY ...] [HAVING ...]."
#define JOIN_HINT "Write FROM the stream, and then [LEFT] JOIN each table ON its unique key."
#define LATER_HINT "Apply it when reading the result table or the live view."

typedef struct Obstacle
{
	const char *what; /* NULL when there is none */
	const char *hint;
} Obstacle;

static void
refuse_if(bool condition, const char *what, const char *hint)
{
	if (condition)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot be used in a rollup", what), errhint("%s", hint));
}

static Obstacle
find_obstacle_in_joins(const Query *query)
{
	ListCell *cell;

	foreach(cell, wm_join_clauses(query))
	{
		const JoinExpr *join = lfirst(cell);
		const RangeTblEntry *table;

		if (join->jointype != JOIN_INNER && join->jointype != JOIN_LEFT)
			return (Obstacle){"RIGHT JOIN or FULL JOIN", JOIN_HINT};
		if (!IsA(join->rarg, RangeTblRef))
			return (Obstacle){"a nested join", JOIN_HINT};
		table = rt_fetch(((RangeTblRef *) join->rarg)->rtindex, query->rtable);
		if (table->rtekind != RTE_RELATION)
			return (Obstacle){"a join to a subquery, function or VALUES", JOIN_HINT};
		if (table->tablesample != NULL)
			return (Obstacle){"TABLESAMPLE", JOIN_HINT};
		if (join->quals == NULL)
			return (Obstacle){"CROSS JOIN", JOIN_HINT};
	}
	return (Obstacle){NULL};
}

/* Without an obstacle, the table that the query begins with is the first in its range table. */
static Obstacle
find_obstacle(const Query *query)
{
	const List *from = query->jointree == NULL ? NIL : query->jointree->fromlist;
	const List *joins = wm_join_clauses(query);
	const RangeTblRef *first = joins != NIL  ? (RangeTblRef *) linitial_node(JoinExpr, joins)->larg
							   : from != NIL ? linitial(from)
											 : NULL;
	bool has_one = list_length(from) == 1 && first->rtindex == 1;
	const RangeTblEntry *table = has_one ? linitial(query->rtable) : &(RangeTblEntry){0};
	const struct
	{
		bool is_there;
		Obstacle obstacle;
	} checks[] = {
		{query->commandType != CMD_SELECT, {"SELECT INTO", SHAPE_HINT}},
		{query->setOperations != NULL, {"UNION, INTERSECT or EXCEPT", SHAPE_HINT}},
		{query->cteList != NIL, {"WITH", SHAPE_HINT}},
		{from == NIL, {"a query without FROM", SHAPE_HINT}},
		{!has_one, {"a join with a comma", JOIN_HINT}},
		{table->rtekind != RTE_RELATION, {"a subquery, function or VALUES in FROM", SHAPE_HINT}},
		{table->tablesample != NULL, {"TABLESAMPLE", SHAPE_HINT}},
		{!table->inh, {"ONLY", SHAPE_HINT}},
		{query->hasSubLinks, {"a subquery", LATER_HINT}},
		{query->hasWindowFuncs || query->windowClause != NIL, {"a window function", LATER_HINT}},
		{query->hasTargetSRFs, {"a set-returning function", LATER_HINT}},
		{query->groupingSets != NIL,
		 {"GROUPING SETS, ROLLUP or CUBE", "Create one rollup for each grouping."}},
		{query->distinctClause != NIL, {"SELECT DISTINCT", "Use GROUP BY."}},
		{query->sortClause != NIL, {"ORDER BY", LATER_HINT}},
		{query->limitCount != NULL || query->limitOffset != NULL, {"LIMIT or OFFSET", LATER_HINT}},
		{query->rowMarks != NIL, {"FOR UPDATE or FOR SHARE", SHAPE_HINT}},
		{!query->hasAggs && query->groupClause == NIL,
		 {"a query with no aggregate and no GROUP BY", "Add an aggregate, such as count(*)."}},
	};

	for (size_t i = 0; i < lengthof(checks); i++)
	{
		if (checks[i].is_there)
			return checks[i].obstacle;
	}
	return find_obstacle_in_joins(query);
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

static bool
has_stream_later(const Query *query, Oid first)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && wm_find_stream_row(entry->relid, NULL))
			return entry->relid != first && !wm_find_rollup_row(first, NULL);
	}
	return false;
}

Query *
wm_parse_query(const char *text, Oid *table)
{
	ErrorContextCallback context = {error_context_stack, point_into_query, (void *) text};
	List *statements;
	Node *statement;
	Query *query;
	Obstacle obstacle;

	error_context_stack = &context;
	statements = raw_parser(text, RAW_PARSE_DEFAULT);
	statement = list_length(statements) == 1 ? linitial_node(RawStmt, statements)->stmt : NULL;
	refuse_if(statement == NULL || !IsA(statement, SelectStmt), "anything but one SELECT statement",
			  SHAPE_HINT);
	query = parse_analyze_fixedparams(linitial(statements), text, NULL, 0, NULL);
	error_context_stack = context.previous;

	obstacle = find_obstacle(query);
	refuse_if(obstacle.what != NULL, obstacle.what, obstacle.hint);
	*table = linitial_node(RangeTblEntry, query->rtable)->relid;
	refuse_if(has_stream_later(query, *table), "a join that does not begin with the stream",
			  JOIN_HINT);
	return query;
}

Node *
wm_having_of(const Query *query)
{
	return wm_over_tables(unconstify(Query *, query), query->havingQual);
}

/* Stored bases depend on this order. */
List *
wm_query_expressions(const Query *query)
{
	List *all = list_make3(query->jointree->quals, query->targetList, query->havingQual);
	ListCell *cell;

	foreach(cell, wm_join_clauses(query))
		all = lappend(all, lfirst_node(JoinExpr, cell)->quals);
	return (List *) wm_over_tables(unconstify(Query *, query), all);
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

	return query != NULL && find_obstacle(query).what == NULL ? query : NULL;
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

List *
wm_result_columns(Oid live_view)
{
	const Query *view = wm_view_query(live_view);
	const Query *held = view == NULL ? NULL : wm_definition_in_view(view);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, held == NULL ? NIL : held->targetList)
	{
		const Var *column = (Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(column, Var) || column->varattno <= 0)
			return NIL;
		columns = lappend_int(columns, column->varattno);
	}
	return columns;
}
