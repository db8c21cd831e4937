/*
 * Turning a rollup's query into keys, states and outputs. See query.h.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/basis.h"
#include "catalog/joins.h"
#include "catalog/owner.h"
#include "catalog/query.h"
#include "catalog/watch.h"
#include "compat.h"
#include "storage/streams.h"

#define ROW_HINT                                                                                   \
	"Cast the row to a composite type, as in ROW(a, b)::my_type, or give each field a column of its own."

typedef struct Planner
{
	WmPlan *plan;
	List *keys;                   /* their expressions */
	List *calls;                  /* the distinct Aggrefs */
	const WmStoredLayout *stored; /* the layout that the plan must have; else NULL */
	bool as_first_release;        /* choose the kinds of state that 0.1.0 did */
	const WmPlan *replaced;       /* whose aggregates keep their kinds of state; else NULL */
} Planner;

static bool
is_mutable_function(Oid function, void *found)
{
	*(Oid *) found = function;
	return func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool
find_mutable_function(Node *node, void *found)
{
	return node != NULL && (expression_tree_walker(node, find_mutable_function, found) ||
							check_functions_in_node(node, is_mutable_function, found));
}

/* "function" is InvalidOid for an expression such as CURRENT_DATE. */
static const char *
hint_for_mutable(Oid function)
{
	Oid *arguments = NULL;
	int count = 0;
	Oid result =
		OidIsValid(function) ? get_func_signature(function, &arguments, &count) : InvalidOid;

	if (OidIsValid(function) && get_func_namespace(function) != PG_CATALOG_NAMESPACE)
		return "If its result depends only on its arguments, declare it IMMUTABLE. Otherwise apply "
			   "it when reading the results.";
	if (count > 0 && (result == CSTRINGOID || strcmp(get_func_name(function), "to_char") == 0))
		return "Its text depends on the session's settings. Keep the value itself, or a part of it "
			   "from extract() or date_trunc(), and format that when reading the results.";
	for (int i = 0; i < count; i++)
	{
		if (arguments[i] == TIMESTAMPTZOID)
			return "A rollup needs no time bucket, since it adds window_start. For other uses of a "
				   "timestamptz, apply AT TIME ZONE first.";
	}
	return "Use only the event's columns and immutable functions, or apply it when reading the "
		   "results.";
}

static void
require_immutable(Node *expression)
{
	Oid function = InvalidOid;

	if (!contain_mutable_functions(expression))
		return;
	if (!find_mutable_function(expression, &function))
		function = InvalidOid;
	ereport(
		ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
		OidIsValid(function)
			? errmsg("function %s cannot be used in a rollup", get_func_name(function))
			: errmsg("an expression that reads the time or a setting cannot be used in a rollup"),
		errdetail("It is not immutable, so one event could give different results."),
		errhint("%s", hint_for_mutable(function)));
}

static bool
refuse_special_columns(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varattno <= 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a whole row or a system column cannot be used in a rollup"),
				errhint("Name the stream's own columns."));
	return expression_tree_walker(node, refuse_special_columns, context);
}

int
wm_position_in(const List *list, const Node *node)
{
	for (int i = 0; i < list_length(list); i++)
	{
		if (equal(list_nth(list, i), node))
			return i;
	}
	return -1;
}

/* Plain columns are read without the expression executor. */
static WmInput
make_input(List **expressions, Node *source)
{
	Node *expression;
	Node *bare;

	if (source == NULL)
		return WM_NO_INPUT;
	(void) refuse_special_columns(source, NULL);
	expression = (Node *) expression_planner((Expr *) source);
	require_immutable(expression);
	wm_check_own_functions(expression);

	bare = expression;
	while (IsA(bare, RelabelType))
		bare = (Node *) ((RelabelType *) bare)->arg;
	if (IsA(bare, Var) && ((Var *) bare)->varno != INNER_VAR)
		return (WmInput){(int16) (((Var *) bare)->varattno - 1), -1};

	*expressions = list_append_unique(*expressions, expression);
	return (WmInput){-1, (int16) wm_position_in(*expressions, expression)};
}

static WmInput
event_input(Planner *planner, void *source)
{
	return make_input(&planner->plan->event_expressions,
					  wm_refer_to_joined_row(planner->plan->joins, source));
}

static void
plan_joins(Planner *planner, WmJoins *joins)
{
	ListCell *cell;

	planner->plan->where = event_input(planner, joins->own_where);
	for (WmJoin *join = joins->all; join < joins->all + joins->count; join++)
	{
		foreach(cell, join->probes)
		{
			WmProbe *probe = lfirst(cell);

			require_immutable((Node *) expression_planner((Expr *) probe->equality));
			probe->input = event_input(planner, probe->value);
		}
		join->rest_of_on_input = event_input(planner, join->rest_of_on);
		join->where_input = event_input(planner, join->where);
	}
}

static void
plan_keys(Planner *planner, const List *clauses, List *targets)
{
	WmPlan *plan = planner->plan;
	ListCell *cell;

	if (list_length(clauses) > WM_MAX_KEYS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("a rollup cannot have %d keys", list_length(clauses)),
				errhint("Group by at most %d.", WM_MAX_KEYS));

	plan->layout.keys = wm_key_layout(list_length(clauses));
	plan->keys = palloc(list_length(clauses) * sizeof(WmInput));
	plan->key_outputs = palloc(list_length(clauses) * sizeof(int));
	foreach(cell, clauses)
	{
		const TargetEntry *target = get_sortgroupclause_tle(lfirst(cell), targets);
		Node *key = (Node *) target->expr;
		int position = foreach_current_index(cell);

		if (target->resjunk)
			ereport(ERROR, errcode(ERRCODE_GROUPING_ERROR),
					errmsg("key %d of GROUP BY is not selected", position + 1),
					errdetail("The result rows of its groups could not be told apart."),
					errhint("Add it to the select list."));
		if (!wm_key_add_column(&plan->layout.keys, exprType(key), exprCollation(key)))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("key \"%s\" is of type %s, which cannot be sorted or kept",
						   target->resname, format_type_be(exprType(key))),
					errhint("Cast it to text."));
		plan->keys[position] = event_input(planner, key);
		plan->key_outputs[position] = target->resno - 1;
		planner->keys = lappend(planner->keys, key);
	}
}

/* Goes by the calls as written. A stored layout must not follow from what the planner inlines. */
static bool
same_state(const WmAggState *a, const Aggref *a_call, const WmAggState *b, const Aggref *b_call)
{
	bool same = a != NULL && a->kind == b->kind && a->type == b->type &&
				(a->config == b->config || wm_keeps_input(b_call)) &&
				a->argument_count == b->argument_count &&
				equal(a_call->aggfilter, b_call->aggfilter);

	for (int i = 0; same && i < b->argument_count; i++)
		same = equal(list_nth(wm_state_inputs(a_call), i), list_nth(wm_state_inputs(b_call), i));
	return same;
}

/* A state that was stored as generic stays so, although this release may have a native one. */
static bool
is_stored_as_generic(const Planner *planner, const WmAggregate *aggregate)
{
	const WmStoredLayout *stored = planner->stored;
	int at = (int) (aggregate - planner->plan->aggregates);

	if (planner->replaced != NULL)
	{
		at = wm_position_in(planner->replaced->calls, list_nth(planner->calls, at));
		return at >= 0 && planner->replaced->aggregates[at].state->kind == &wm_generic_kind;
	}
	return stored != NULL && at < stored->aggregate_count && stored->aggregates[at] >= 0 &&
		   stored->states[stored->aggregates[at]].tag == wm_generic_kind.tag;
}

static void
plan_aggregate(Planner *planner, const Aggref *call, WmAggregate *aggregate)
{
	WmLayout *layout = &planner->plan->layout;
	WmAggState state = {.argument_count = list_length(call->aggargtypes)};
	bool plain = call->aggdistinct == NIL && call->aggorder == NIL;

	if (call->aggfnoid == F_COUNT_ && call->aggfilter == NULL)
		return;
	if (get_typtype(call->aggtype) == TYPTYPE_PSEUDO)
		wm_refuse_aggregate(
			call, psprintf("A value of type %s cannot be stored.", format_type_be(call->aggtype)),
			ROW_HINT);
	if (is_stored_as_generic(planner, aggregate) ||
		(!wm_choose_kept(call, &state, aggregate) && !wm_choose_distinct(call, &state, aggregate) &&
		 !(plain && wm_choose_native(call, planner->as_first_release, &state, aggregate)) &&
		 !(plain && wm_choose_sketch(call, &state, aggregate))))
		wm_choose_generic(call, &state, aggregate);
	if (!wm_keeps_input(call) && func_volatile(call->aggfnoid) != PROVOLATILE_IMMUTABLE)
		wm_refuse_aggregate(call, "It is not immutable.", "Use another aggregate.");

	state.filter = event_input(planner, call->aggfilter);
	state.arguments = palloc(state.argument_count * sizeof(WmInput));
	for (int i = 0; i < state.argument_count; i++)
		state.arguments[i] = event_input(planner, list_nth(wm_state_inputs(call), i));

	for (int i = 0; i < aggregate - planner->plan->aggregates && aggregate->state == NULL; i++)
	{
		const WmAggState *earlier = planner->plan->aggregates[i].state;

		if (same_state(earlier, list_nth(planner->calls, i), &state, call))
			aggregate->state = earlier;
	}
	if (aggregate->state == NULL)
		aggregate->state = wm_layout_add_state(layout, &state);
	planner->plan->may_raise |= aggregate->may_raise;
}

/* Rewrites an output to read its keys and aggregates from the columns of a group's row. */
static Node *
refer_to_group(Node *node, void *context)
{
	Planner *planner = context;
	int position;

	if (node == NULL)
		return NULL;
	position = wm_position_in(planner->keys, node);
	if (IsA(node, Aggref))
	{
		planner->calls = list_append_unique(planner->calls, node);
		position = list_length(planner->keys) + wm_position_in(planner->calls, node);
	}
	if (position >= 0)
		return (Node *) makeVar(1, (AttrNumber) (position + 1), exprType(node), exprTypmod(node),
								exprCollation(node), 0);

	if (IsA(node, Var))
		ereport(ERROR, errcode(ERRCODE_GROUPING_ERROR),
				errmsg("column \"%s\" is neither a key nor inside an aggregate",
					   get_rte_attribute_name(
						   rt_fetch(((Var *) node)->varno, planner->plan->query->rtable),
						   ((Var *) node)->varattno)),
				errhint("Add it to GROUP BY."));
	if (IsA(node, GroupingFunc))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("GROUPING cannot be used in a rollup"),
				errhint("Create one rollup for each grouping."));
	return expression_tree_mutator(node, refer_to_group, planner);
}

static void
note_output_types(WmPlan *plan, const List *targets)
{
	plan->output_types = palloc(plan->output_count * sizeof(Oid));
	for (int i = 0; i < plan->output_count; i++)
	{
		const TargetEntry *target = list_nth(targets, i);
		Oid type = plan->output_types[i] = exprType((Node *) target->expr);

		if (get_typtype(type) == TYPTYPE_PSEUDO)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("column \"%s\" is of type %s, which a result table cannot hold",
						   target->resname, format_type_be(type)),
					errhint("%s", type == VOIDOID ? "Leave it out." : ROW_HINT));
	}
}

static void
plan_query(Planner planner, const Query *query, const WmRollupRow *row)
{
	WmPlan *plan = planner.plan;
	List *targets = wm_ungrouped_targets(unconstify(Query *, query));
	ListCell *cell;

	*plan = (WmPlan){.query = query, .output_count = list_length(targets)};
	plan->joins = wm_find_joins(query);
	if (wm_has_joins(plan))
		plan_joins(&planner, plan->joins);
	else
		plan->where = event_input(&planner, query->jointree->quals);
	plan_keys(&planner, query->groupClause, targets);

	plan->outputs = palloc(plan->output_count * sizeof(WmInput));
	foreach(cell, targets)
	{
		Node *output = refer_to_group((Node *) lfirst_node(TargetEntry, cell)->expr, &planner);

		plan->outputs[foreach_current_index(cell)] = make_input(&plan->output_expressions, output);
	}
	plan->having =
		make_input(&plan->output_expressions, refer_to_group(wm_having_of(query), &planner));
	plan->may_raise = plan->output_expressions != NIL;

	plan->calls = planner.calls;
	plan->aggregate_count = list_length(planner.calls);
	plan->aggregates = palloc0(plan->aggregate_count * sizeof(WmAggregate));
	plan->layout.states = palloc((plan->aggregate_count + 1) * sizeof(WmAggState));
	if (row->gap != NULL)
		(void) wm_layout_add_state(&plan->layout,
								   &(WmAggState){.kind = &wm_span_kind, .filter = WM_NO_INPUT});
	foreach(cell, planner.calls)
		plan_aggregate(&planner, lfirst(cell), &plan->aggregates[foreach_current_index(cell)]);
	note_output_types(plan, targets);
	plan->group_columns = ExecTypeFromExprList(list_concat_copy(planner.keys, planner.calls));
	wm_layout_sign(&plan->layout);
}

void
wm_plan_query(WmPlan *plan, const Query *query, const WmRollupRow *row)
{
	plan_query((Planner){plan}, query, row);
	if (wm_has_joins(plan))
		wm_check_joins(plan->joins, linitial_node(RangeTblEntry, query->rtable)->relid,
					   OidIsValid(row->relid) ? wm_relation_owner(row->relid) : GetUserId());
}

void
wm_plan_changed_query(WmPlan *plan, const Query *query, const WmRollupRow *row, const WmPlan *old)
{
	plan_query((Planner){plan, .replaced = old}, query, row);
}

List *
wm_aggregates_in(const WmPlan *plan, Node *expression)
{
	List *positions = NIL;
	ListCell *cell;

	foreach(cell, pull_var_clause(expression, PVC_INCLUDE_AGGREGATES))
	{
		if (IsA(lfirst(cell), Aggref))
			positions = lappend_int(positions, wm_position_in(plan->calls, lfirst(cell)));
	}
	return positions;
}

List *
wm_output_aggregates(const WmPlan *plan, int output)
{
	Query *query = unconstify(Query *, plan->query);

	return wm_aggregates_in(plan, wm_over_tables(query, list_nth(query->targetList, output)));
}

static void
note_generations(WmPlan *plan, const WmStoredLayout *stored)
{
	ListCell *cell;

	plan->output_generations = palloc0(plan->output_count * sizeof(int));
	for (int i = 0; plan->layout.generation > 0 && i < plan->output_count; i++)
	{
		foreach(cell, wm_output_aggregates(plan, i))
			plan->output_generations[i] =
				Max(plan->output_generations[i], stored->added_in[lfirst_int(cell)]);
	}
}

static void __attribute__((noreturn))
refuse_change(Oid result, const char *what, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("rollup \"%s\" no longer fits its %s", get_rel_name(result), what),
		errdetail("%s", detail),
		errhint(
			"Undo the change. Or drop the rollup with wm_drop_rollup(), which keeps its table."));
}

static int
result_width(const WmPlan *plan)
{
	return WM_WINDOW_COLUMNS + plan->output_count + 2;
}

/* "type" is InvalidOid for a column that is missing. An aggregate's column drops its domain. */
static void
check_result_column(const WmPlan *plan, Oid result, int position, Oid type)
{
	int output = position - WM_WINDOW_COLUMNS;
	Oid wanted = output < 0                    ? TIMESTAMPTZOID
				 : output < plan->output_count ? plan->output_types[output]
											   : INT8OID;

	if (type != wanted && type != getBaseType(wanted))
		refuse_change(result, "result table",
					  psprintf("Column %d must be of type %s.",
							   wm_result_column(plan->result_columns, position),
							   format_type_be(wanted)));
}

void
wm_check_result_table(const WmPlan *plan, Relation result)
{
	TupleDesc columns = RelationGetDescr(result);

	if (result->rd_rel->relkind != RELKIND_RELATION)
		refuse_change(RelationGetRelid(result), "result table", "It is not a plain table.");
	for (int i = 0; i < result_width(plan); i++)
	{
		AttrNumber number = wm_result_column(plan->result_columns, i);

		check_result_column(plan, RelationGetRelid(result), i,
							number <= columns->natts ? TupleDescAttr(columns, number - 1)->atttypid
													 : InvalidOid);
	}
}

static void
watch_surroundings(const Query *query, const WmRollupRow *row)
{
	WmStreamRow stream;
	ListCell *cell;

	if (!wm_find_stream_row_by_id(row->stream_id, &stream))
		return;
	wm_watch_relation(row->relid, stream.relid);
	wm_watch_relation(row->live_view, stream.relid);
	foreach(cell, wm_kept_types(query))
		wm_watch_type(lfirst_oid(cell), stream.relid);
}

void
wm_plan_stored_query(WmPlan *plan, const Query *query, const WmRollupRow *row)
{
	List *layouts = row->layouts == NULL ? NIL : wm_load_layouts(row->layouts);
	const WmStoredLayout *stored = layouts == NIL ? NULL : llast(layouts);
	const char *change;

	watch_surroundings(query, row);
	if (stored != NULL && (change = wm_basis_change(stored->basis, query, false)) != NULL)
		refuse_change(row->relid, "stored state", change);

	plan_query((Planner){plan, .stored = stored, .as_first_release = stored == NULL}, query, row);
	if (stored != NULL &&
		!wm_adopt_layouts(&plan->layout, plan->aggregates, plan->aggregate_count, layouts))
		refuse_change(row->relid, "stored state",
					  "A key, an aggregate or the type of an aggregate's state has changed.");

	note_generations(plan, stored);
	if (wm_has_joins(plan))
		wm_bind_joins(plan->joins, query, row);
	plan->result_columns = wm_result_columns(row->live_view);

	/* Writers do not lock the result table. Whoever opens it checks again. */
	for (int i = 0; i < result_width(plan); i++)
		check_result_column(plan, row->relid, i,
							get_atttype(row->relid, wm_result_column(plan->result_columns, i)));
}

bytea *
wm_describe_plan(const WmPlan *plan)
{
	return wm_save_layout(&plan->layout, plan->aggregates, plan->aggregate_count,
						  wm_save_basis(plan->query));
}
