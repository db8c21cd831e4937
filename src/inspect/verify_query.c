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

#include "catalog/joins.h"
#include "catalog/owner.h"
#include "compat.h"
#include "inspect/verify.h"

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
		column = wm_leading_columns(check) + wm_position_in(check->aggregates, node);
	}
	else if (list_member(check->keys, node))
		column = WM_WINDOW_COLUMNS + wm_position_in(check->keys, node);
	else
		return expression_tree_mutator(node, refer_to_expected_row, check);
	return (Node *) makeVar(1, (AttrNumber) (column + 1), exprType(node), exprTypmod(node),
							exprCollation(node), 0);
}

/* The queries read one relation, with the stream's columns and then those of the joined row. */
static Node *
refer_to_wide_row(Node *node, void *context)
{
	const WmVerification *check = context;
	const Var *column = (Var *) node;
	int number;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, refer_to_wide_row, context);
	number = column->varno == 1 ? column->varattno
								: check->stream->columns->natts + 1 +
									  wm_joined_position(check->rollup->plan.joins, column);
	return (Node *) makeVar(1, (AttrNumber) number, column->vartype, column->vartypmod,
							column->varcollid, 0);
}

static const char *
joined_name(const WmVerification *check, int position)
{
	return wm_unused_name(check, psprintf("joined%d", position));
}

static List *
names_of_wide_row(const WmVerification *check)
{
	const WmJoins *joins = check->rollup->plan.joins;
	TupleDesc columns = check->stream->columns;
	RangeTblEntry *row = makeNode(RangeTblEntry);
	PlannedStmt *statement = makeNode(PlannedStmt);
	List *names = NIL;

	for (int i = 0; i < columns->natts; i++)
		names = lappend(names, makeString(NameStr(TupleDescAttr(columns, i)->attname)));
	for (int i = 0; joins != NULL && i < list_length(joins->columns); i++)
		names = lappend(names, makeString(pstrdup(joined_name(check, i))));
	row->rtekind = RTE_VALUES;
	row->eref = makeAlias("e", names);
	statement->rtable = list_make1(row);
	return deparse_context_for_plan_tree(statement, list_make1("e"));
}

void
wm_take_query_apart(WmVerification *check)
{
	Query *query = wm_rollup_query(check->rollup->live_view);
	List *targets = (List *) refer_to_wide_row((Node *) wm_ungrouped_targets(query), check);
	const WmPlan *plan = &check->rollup->plan;
	ListCell *cell;

	check->expressions = refer_to_wide_row((Node *) wm_query_expressions(query), check);
	check->where = refer_to_wide_row(
		wm_has_joins(plan) ? plan->joins->own_where : query->jointree->quals, check);
	check->names = names_of_wide_row(check);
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

		holds->arg =
			(Expr *) refer_to_expected_row(refer_to_wide_row(wm_having_of(query), check), check);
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
	const char *column = quote_identifier(wm_column_name(stream, stream->time_column));

	return stream->time.type == TIMESTAMPTZOID
			   ? pstrdup(column)
			   : psprintf("wm_catalog.verify_time('%u', %s)", check->rollup->relid, column);
}

char *
wm_verify_list_sql(const WmVerification *check, const List *expressions)
{
	StringInfo sql = makeStringInfo();
	ListCell *cell;

	foreach(cell, expressions)
		appendStringInfo(sql, ", %s", wm_verify_sql(check, lfirst(cell)));
	return sql->data;
}

static char *
condition_sql(const WmVerification *check, Node *condition)
{
	return wm_verify_sql(check, refer_to_wide_row(condition, unconstify(WmVerification *, check)));
}

/* OFFSET keeps each condition, which may fail, from the rows that do not get as far as it. */
static char *
with_join(const WmVerification *check, const char *rows, const WmJoin *join)
{
	const List *columns = check->rollup->plan.joins->columns;
	StringInfo sql = makeStringInfo();

	appendStringInfo(sql, "SELECT * FROM (%s OFFSET 0) e %s JOIN (", rows,
					 join->is_left ? "LEFT" : "INNER");
	for (int i = join->first_column; i < join->first_column + join->column_count; i++)
		appendStringInfo(sql, "%s%s AS %s", i == join->first_column ? "SELECT " : ", ",
						 quote_identifier(get_attname(
							 join->table, list_nth_node(Var, columns, i)->varattno, false)),
						 joined_name(check, i));
	appendStringInfo(sql, " FROM %s%s) j ON %s", join->has_only ? "ONLY " : "",
					 wm_qualified_name(join->table), condition_sql(check, join->on));
	if (join->where == NULL)
		return sql->data;
	return psprintf("SELECT * FROM (%s OFFSET 0) e WHERE %s", sql->data,
					condition_sql(check, join->where));
}

/* The rows of the live view beneath, under the names that its table has for their columns. */
static void
select_rows_beneath(const WmVerification *check, WmWindow times, const char *time,
					WmVerifyQuery *query)
{
	const WmRollup *beneath = check->beneath;
	StringInfo names = makeStringInfo();

	for (int i = 0; i < WM_WINDOW_COLUMNS + beneath->plan.output_count; i++)
		appendStringInfo(
			names, "%s%s", i == 0 ? "" : ", ",
			quote_identifier(get_attname(
				beneath->relid, wm_result_column(beneath->plan.result_columns, i), false)));
	query->parameters =
		time_parameters((TimestampTz[]){times.start, Min(times.end, WM_TIME_MAX + 1)}, 2);
	appendStringInfo(query->sql,
					 "SELECT * FROM (SELECT * FROM %s v (%s) WHERE %s >= $1 AND %s < $2 OFFSET 0) e"
					 " WHERE %s",
					 wm_qualified_name(beneath->live_view), names->data, time, time,
					 check->where == NULL ? "true" : wm_verify_sql(check, check->where));
}

WmWindow
wm_read_expected(const WmVerification *check, WmWindow times, const List *measures,
				 WmSortedRows *rows)
{
	const WmRollup *rollup = check->rollup;
	const char *time = time_sql(check);
	WmWindowSql sql = {.time = time,
					   .start = wm_unused_name(check, "window_start"),
					   .end = wm_unused_name(check, "window_end"),
					   .grouped_by = "1"};
	WmVerifyQuery query = {makeStringInfo()};
	List *types = list_copy(check->aggregates);
	WmWindow span;
	ListCell *cell;

	if (check->beneath != NULL)
		select_rows_beneath(check, times, time, &query);
	else
		wm_select_counted_rows(check, times, time, &query);
	sql.rows = query.sql->data;
	for (int i = 0; wm_has_joins(&rollup->plan) && i < rollup->plan.joins->count; i++)
		sql.rows = with_join(check, sql.rows, &rollup->plan.joins->all[i]);
	check->methods->add_windows(check, &sql);

	query.sql = makeStringInfo();
	appendStringInfo(query.sql, "SELECT %s, %s%s%s", sql.start, sql.end,
					 wm_verify_list_sql(check, check->keys),
					 wm_verify_list_sql(check, wm_without_ties(check->aggregates)));
	foreach(cell, measures)
	{
		appendStringInfo(query.sql, ", (%s)::float8", (char *) lfirst(cell));
		types = lappend(types, makeNullConst(FLOAT8OID, -1, InvalidOid));
	}
	appendStringInfo(query.sql, " FROM (%s) e GROUP BY %s", sql.rows, sql.grouped_by);
	for (int i = WM_WINDOW_COLUMNS; i < wm_leading_columns(check); i++)
		appendStringInfo(query.sql, ", %d", i + 1);

	*rows = wm_sorted_rows(check, types);
	span = wm_add_query_rows(check, &query, rows);
	if (check->beneath == NULL)
		wm_release_letters(&query);
	return span;
}
