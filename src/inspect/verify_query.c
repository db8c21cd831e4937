/*
 * wm_verify's two queries: one of the live view, and the plain GROUP BY. See verify.h.
 *
 * The second gives the aggregates and not HAVING or the outputs. Those are computed row by row
 * afterwards, so that one that fails is reported, and so that rounding errors can be traced
 * through.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/owner.h"
#include "compat.h"
#include "inspect/verify.h"

static int
index_of(const List *list, const Node *node)
{
	int at = list_length(list) - 1;

	while (at >= 0 && !equal(list_nth(list, at), node))
		at--;
	return at;
}

static Node *
refer_to_expected_row(Node *node, void *context)
{
	WmVerification *check = context;
	int column;

	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
	{
		check->aggregates = list_append_unique(check->aggregates, node);
		column = wm_leading_columns(check) + index_of(check->aggregates, node);
	}
	else if (list_member(check->keys, node))
		column = WM_WINDOW_COLUMNS + index_of(check->keys, node);
	else
		return expression_tree_mutator(node, refer_to_expected_row, check);
	return (Node *) makeVar(1, (AttrNumber) (column + 1), exprType(node), exprTypmod(node),
							exprCollation(node), 0);
}

void
wm_take_query_apart(WmVerification *check)
{
	Query *query = wm_rollup_query(check->rollup->live_view);
	List *targets = wm_ungrouped_targets(query);
	const WmPlan *plan = &check->rollup->plan;
	ListCell *cell;

	check->query = query;
	check->names = deparse_context_for("e", check->stream->relid);
	for (int i = 0; i < plan->layout.keys.count; i++)
		check->keys =
			lappend(check->keys, list_nth_node(TargetEntry, targets, plan->key_outputs[i])->expr);
	foreach(cell, targets)
		check->outputs =
			lappend(check->outputs,
					refer_to_expected_row((Node *) lfirst_node(TargetEntry, cell)->expr, check));
	if (wm_has_having(plan))
	{
		BooleanTest *holds = makeNode(BooleanTest);

		holds->arg = (Expr *) refer_to_expected_row(wm_having_of(query), check);
		holds->booltesttype = IS_TRUE;
		check->having = (Node *) holds;
	}
}

char *
wm_verify_sql(const WmVerification *check, const void *expression)
{
	WmSavedRole saved = wm_enter_role(GetUserId(), WM_SAFE_SEARCH_PATH);
	char *sql = deparse_expression(copyObjectImpl(expression), check->names, false, true);

	wm_leave_role(saved);
	return psprintf("(%s)", sql);
}

static ParamListInfo
time_parameters(const TimestampTz *times, int count)
{
	ParamListInfo parameters = makeParamList(count);

	for (int i = 0; i < count; i++)
		parameters->params[i] = (ParamExternData){TimestampTzGetDatum(times[i]), false,
												  PARAM_FLAG_CONST, TIMESTAMPTZOID};
	return parameters;
}

WmWindow
wm_read_results(const WmVerification *check, Oid relation, TimestampTz through, WmSortedRows *rows)
{
	const WmPlan *plan = &check->rollup->plan;
	TimestampTz times[] = {Max(check->range.start, check->expired), check->range.end, through};
	WmVerifyQuery query = {makeStringInfo(), time_parameters(times, lengthof(times))};
	StringInfo columns = makeStringInfo();
	const List *numbers = relation == check->rollup->relid ? plan->result_columns : NIL;
	StringInfo names = makeStringInfo();

	for (int i = 0; i < WM_WINDOW_COLUMNS + plan->output_count; i++)
		appendStringInfo(
			names, "%s%s", i == 0 ? "" : ", ",
			quote_identifier(get_attname(relation, wm_result_column(numbers, i), false)));
	for (int i = 0; i < plan->output_count; i++)
		appendStringInfo(columns, ", c%d", i);
	appendStringInfoString(query.sql, "SELECT window_start, window_end");
	for (int i = 0; i < plan->layout.keys.count; i++)
		appendStringInfo(query.sql, ", c%d", plan->key_outputs[i]);
	appendStringInfo(query.sql,
					 "%s FROM (SELECT %s FROM ONLY %s) v (window_start, window_end%s)"
					 " WHERE window_end > $1 AND window_start < $2 AND window_end <= $3",
					 columns->data, names->data, wm_qualified_name(relation), columns->data);

	*rows = wm_sorted_rows(check, check->outputs);
	return wm_add_query_rows(check, &query, rows);
}

static char *
time_sql(const WmVerification *check)
{
	const WmStream *stream = check->stream;
	const char *column =
		quote_identifier(NameStr(TupleDescAttr(stream->columns, stream->time_column)->attname));

	return stream->time.type == TIMESTAMPTZOID
			   ? pstrdup(column)
			   : psprintf("wm_catalog.verify_time('%u', %s)", check->rollup->relid, column);
}

/* Each with a comma before it. */
static char *
list_sql(const WmVerification *check, const List *expressions)
{
	StringInfo sql = makeStringInfo();
	ListCell *cell;

	foreach(cell, expressions)
		appendStringInfo(sql, ", %s", wm_verify_sql(check, lfirst(cell)));
	return sql->data;
}

/* Gives each row the time of the last one, itself included, that came after a whole gap. */
static char *
with_session_starts(const WmVerification *check, const char *rows, const char *time,
					const char *start, const char *gap)
{
	const char *previous = wm_unused_name(check, "previous");
	const char *window = check->keys == NIL ? psprintf("ORDER BY %s", time)
											: psprintf("PARTITION BY %s ORDER BY %s",
													   list_sql(check, check->keys) + 1, time);

	return psprintf("SELECT *, max(%s) FILTER (WHERE %s IS NULL OR %s + %s <= %s)"
					" OVER (%s ROWS UNBOUNDED PRECEDING) AS %s"
					" FROM (SELECT *, lag(%s) OVER (%s) AS %s FROM (%s) e) e",
					time, previous, previous, gap, time, window, start, time, window, previous,
					rows);
}

WmWindow
wm_read_expected(const WmVerification *check, WmWindow times, const List *measures,
				 WmSortedRows *rows)
{
	const WmRollup *rollup = check->rollup;
	const char *time = time_sql(check);
	const char *start = wm_unused_name(check, "window_start");
	const char *end = wm_unused_name(check, "window_end");
	WmVerifyQuery query = {makeStringInfo()};
	List *types = list_copy(check->aggregates);
	const char *source;
	const char *grouped_by = "1";
	WmWindow span;
	ListCell *cell;

	wm_select_counted_rows(check, times, time, &query);
	source = query.sql->data;
	if (rollup->window.kind == WM_TUMBLING)
	{
		source = psprintf("SELECT *, wm_catalog.verify_window_start('%u', %s) AS %s FROM (%s) e",
						  rollup->relid, time, start, source);
		end = "NULL::timestamptz";
	}
	else if (rollup->window.kind == WM_SESSION)
	{
		const char *gap = psprintf("interval '" INT64_FORMAT " microseconds'", rollup->window.gap);

		source = with_session_starts(check, source, time, start, gap);
		end = psprintf("max(%s) + %s", time, gap);
	}
	else
	{
		source = psprintf("SELECT *, wm_catalog.verify_bounds('%u', %s, false) AS %s,"
						  " wm_catalog.verify_bounds('%u', %s, true) AS %s FROM (%s) e",
						  rollup->relid, time, start, rollup->relid, time, end, source);
		grouped_by = "1, 2";
	}

	query.sql = makeStringInfo();
	appendStringInfo(query.sql, "SELECT %s, %s%s%s", start, end, list_sql(check, check->keys),
					 list_sql(check, wm_without_ties(check->aggregates)));
	foreach(cell, measures)
	{
		appendStringInfo(query.sql, ", (%s)::float8", (char *) lfirst(cell));
		types = lappend(types, makeNullConst(FLOAT8OID, -1, InvalidOid));
	}
	appendStringInfo(query.sql, " FROM (%s) e GROUP BY %s", source, grouped_by);
	for (int i = WM_WINDOW_COLUMNS; i < wm_leading_columns(check); i++)
		appendStringInfo(query.sql, ", %d", i + 1);

	*rows = wm_sorted_rows(check, types);
	span = wm_add_query_rows(check, &query, rows);
	wm_release_letters(&query);
	return span;
}
