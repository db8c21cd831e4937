/*
 * Planning a read of a live view, which is a call of wm_catalog.live(): see catalog/live_view.h.
 *
 * First the call's support function finds its caller: the role with whose privileges PostgreSQL
 * would read a table in that place. That is the owner of the view in which the call is written, or
 * InvalidOid for the current user. It is recorded in a call of wm_catalog.live_for(), as a value of
 * type internal, which SQL cannot forge.
 *
 * Then the paths of that call are replaced by those of our scan (scan.h): one for the reader's own
 * conditions, and one for each relation whose rows could be its parameters in a nested loop. Each
 * plans a query of the result table with those conditions, as a correlated subquery is planned.
 */
#include "postgres.h"

#include <float.h>

#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/subselect.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/settings.h"
#include "catalog/live_view.h"
#include "compat.h"
#include "flush/methods.h"
#include "live/narrow.h"
#include "live/plan.h"
#include "live/policies.h"
#include "live/rows.h"
#include "live/scan.h"
#include "live/unconverted.h"
#include "storage/installation.h"

#define PLANNED_FUNCTION "live_for"

/* The least that is assumed to be unpublished, since the planner does not read the journal. */
#define UNPUBLISHED_ROWS 1000
#define COST_OF_MERGING (10 * cpu_tuple_cost)
#define COST_OF_PROBING (500 * cpu_tuple_cost)

/* What the paths of one call share. */
typedef struct Read
{
	const WmStream *stream;
	const WmRollup *rollup;
	Oid caller;
	List *columns;  /* a Var for each */
	Var *whole_row; /* NULL unless the query uses it */
	List *used;     /* the numbers of the columns that the query uses */
	List *numbers;  /* for wm_result_column */
	Query *stored;
	List *policies;     /* over "columns" */
	double unpublished; /* 0 until it is estimated */
} Read;

typedef struct LivePath
{
	CustomPath base;
	const Read *read;
	PlannerInfo *stored_root;
	Path *stored_path;
	double stored_rows;
	List *parameters; /* PlannerParamItems: the columns of other relations that stored_path reads */
} LivePath;

static set_rel_pathlist_hook_type previous_hook;

/* Whose privileges the subquery, which is written where the call is, would read its table with. */
static Oid
caller_of(const FuncExpr *call)
{
	Query *query = wm_held_definition(lsecond(call->args));

	if (query == NULL || query->rtable == NIL ||
		linitial_node(RangeTblEntry, query->rtable)->rtekind != RTE_RELATION)
		return InvalidOid;
	return wm_first_table_rights(query)->checkAsUser;
}

/* This comes before views are pulled up, so no part of the call can have come from another. */
static FuncExpr *
record_caller(const FuncExpr *call)
{
	const Oid types[] = {REGCLASSOID, INTERNALOID};
	Oid function = GetSysCacheOid3(
		PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(PLANNED_FUNCTION),
		PointerGetDatum(buildoidvector(types, 2)), ObjectIdGetDatum(wm_catalog_namespace()));
	Const *caller = makeConst(INTERNALOID, -1, InvalidOid, sizeof(Datum),
							  ObjectIdGetDatum(caller_of(call)), false, true);
	FuncExpr *planned = makeFuncExpr(function, RECORDOID, list_make2(linitial(call->args), caller),
									 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	planned->funcretset = true;
	return planned;
}

/* InvalidOid unless the argument is a constant. */
static Oid
constant_oid(const FuncExpr *call, int position)
{
	const Const *value = list_nth(call->args, position);

	return IsA(value, Const) && !value->constisnull ? DatumGetObjectId(value->constvalue)
													: InvalidOid;
}

static double
estimate_rows(Oid result)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(result));
	double rows = UNPUBLISHED_ROWS;

	if (HeapTupleIsValid(tuple))
	{
		rows += Max(((Form_pg_class) GETSTRUCT(tuple))->reltuples, 0);
		ReleaseSysCache(tuple);
	}
	return rows;
}

PG_FUNCTION_INFO_V1(wm_sql_plan_live);
Datum
wm_sql_plan_live(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
	{
		const FuncExpr *call = ((SupportRequestSimplify *) request)->fcall;

		if (list_length(call->args) == 2 && exprType(lsecond(call->args)) == BOOLOID)
			PG_RETURN_POINTER(record_caller(call));
	}
	else if (IsA(request, SupportRequestRows))
	{
		SupportRequestRows *rows = (SupportRequestRows *) request;

		if (rows->node == NULL || !IsA(rows->node, FuncExpr))
			PG_RETURN_POINTER(NULL);
		rows->rows = estimate_rows(constant_oid((FuncExpr *) rows->node, 0));
		PG_RETURN_POINTER(rows);
	}
	PG_RETURN_POINTER(NULL);
}

PG_FUNCTION_INFO_V1(wm_sql_live);
Datum
wm_sql_live(PG_FUNCTION_ARGS)
{
	wm_require_preload();
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("wm_catalog.live() can be called only as a live view calls it"),
			errhint("Read the rollup's live view."));
}

/* Whether the condition has what only this level of the query can compute. */
static bool
is_tied_to_scan(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno == 0;
	return IsA(node, PlaceHolderVar) || IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) ||
		   expression_tree_walker(node, is_tied_to_scan, context);
}

static bool
can_push_down(const RestrictInfo *condition)
{
	return !condition->pseudoconstant && !is_tied_to_scan((Node *) condition->clause, NULL) &&
		   !contain_volatile_functions((Node *) condition->clause);
}

static List *
pushed_conditions(const List *restrictions)
{
	List *pushed = NIL;
	ListCell *cell;

	foreach(cell, restrictions)
	{
		if (can_push_down(lfirst(cell)))
			pushed = lappend(pushed, lfirst_node(RestrictInfo, cell)->clause);
	}
	return pushed;
}

typedef struct Move
{
	const RelOptInfo *rel;
	const Read *read;
} Move;

/* The view's columns become the table's, and those of other relations an outer query's. */
static Node *
move_into_subquery(Node *node, void *arg)
{
	const Move *move = arg;
	const Var *column = (Var *) node;
	Var *moved;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, move_into_subquery, arg);
	if (column->varno == (int) move->rel->relid)
		return (Node *) makeVar(1, wm_result_column(move->read->numbers, column->varattno - 1),
								column->vartype, column->vartypmod, column->varcollid, 0);
	moved = copyObject((Var *) node);
	moved->varlevelsup = 1;
	return (Node *) moved;
}

static List *
append_target(List *targets, void *value, char *name, bool is_junk)
{
	return lappend(targets,
				   makeTargetEntry(value, (AttrNumber) (list_length(targets) + 1), name, is_junk));
}

static void
plan_stored_rows(PlannerInfo *root, RelOptInfo *rel, LivePath *path, List *conditions)
{
	Query *query = copyObject(path->read->stored);
	Move move = {rel, path->read};
	WmNarrowing narrowing = wm_find_narrowing(path->read->rollup, conditions, (int) rel->relid);
	List *implied = wm_implied_conditions(&narrowing, (int) rel->relid);
	ListCell *cell;

	foreach(cell, path->read->columns)
	{
		Var *column = lfirst(cell);
		Node *value =
			list_member_int(path->read->used, column->varattno)
				? move_into_subquery((Node *) column, &move)
				: (Node *) makeNullConst(column->vartype, column->vartypmod, column->varcollid);

		query->targetList = append_target(query->targetList, value, NULL, false);
	}
	query->targetList = append_target(
		query->targetList, makeVar(1, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0),
		NULL, false);
	if (conditions != NIL)
		query->jointree->quals = (Node *) make_ands_explicit(
			(List *) move_into_subquery((Node *) list_concat_copy(conditions, implied), &move));

	path->stored_root = wm_plan_subquery(root, query);
	path->stored_path =
		fetch_upper_rel(path->stored_root, UPPERREL_FINAL, NULL)->cheapest_total_path;
	path->stored_rows = path->stored_path->rows;

	/* The planner takes an implied condition to rule out further rows, which it does not. */
	if (implied != NIL)
	{
		RelOptInfo *table = find_base_rel(path->stored_root, 1);
		Selectivity share = clauselist_selectivity(
			path->stored_root,
			list_copy_tail(table->baserestrictinfo,
						   Max(list_length(table->baserestrictinfo) - list_length(implied), 0)),
			1, JOIN_INNER, NULL);

		path->stored_rows = Min(table->tuples * share, path->stored_rows / Max(share, DBL_EPSILON));
	}
	path->parameters = root->plan_params;
	root->plan_params = NIL;
}

static SubPlan *
stored_subplan(PlannerInfo *root, const LivePath *path)
{
	SubPlan *subplan = makeNode(SubPlan);
	ListCell *cell;

	foreach(cell, path->parameters)
	{
		const PlannerParamItem *parameter = lfirst(cell);

		subplan->parParam = lappend_int(subplan->parParam, parameter->paramId);
		subplan->args = lappend(subplan->args, parameter->item);
	}
	root->glob->subplans =
		lappend(root->glob->subplans, create_plan(path->stored_root, path->stored_path));
	root->glob->subroots = lappend(root->glob->subroots, path->stored_root);
	wm_note_subplan_path(root->glob, path->stored_path);
	subplan->subLinkType = EXISTS_SUBLINK;
	subplan->plan_id = list_length(root->glob->subplans);
	subplan->plan_name = pstrdup("Stored Rows");
	return subplan;
}

static Plan *
create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *best, List *targets, List *restrictions,
			List *children)
{
	const LivePath *path = (LivePath *) best;
	const Read *read = path->read;
	const List *names = planner_rt_fetch(rel->relid, root)->eref->colnames;
	CustomScan *scan = makeNode(CustomScan);
	List *pushed = pushed_conditions(restrictions);
	List *row = NIL;
	ListCell *cell;

	foreach(cell, read->columns)
		row = append_target(row, lfirst(cell), strVal(list_nth(names, list_length(row))), false);
	if (read->whole_row != NULL)
		row = append_target(row, read->whole_row, NULL, true);

	scan->methods = &wm_live_scan_methods;
	scan->scan.plan.targetlist = targets;
	scan->scan.plan.qual = list_difference_ptr(extract_actual_clauses(restrictions, false), pushed);
	scan->custom_scan_tlist = copyObject(row);
	scan->custom_exprs = list_make3(stored_subplan(root, path), read->policies, pushed);
	scan->custom_private =
		list_make2(list_make2_oid(read->rollup->relid, read->caller), read->used);
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {"Live View", create_scan};

static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, Read *read, Relids outer)
{
	LivePath *live = palloc0(sizeof(LivePath));
	Path *path = &live->base.path;
	List *restrictions = rel->baserestrictinfo;
	List *pushed;
	List *others = NIL;
	bool is_keyed;
	double unpublished = UNPUBLISHED_ROWS;
	QualCost tests;
	ListCell *cell;

	NodeSetTag(live, T_CustomPath);
	live->base.methods = &path_methods;
	live->read = read;
	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->param_info = get_baserel_parampathinfo(root, rel, outer);
	if (path->param_info != NULL)
		restrictions = list_concat_copy(restrictions, path->param_info->ppi_clauses);
	pushed = pushed_conditions(restrictions);
	plan_stored_rows(root, rel, live, pushed);

	foreach(cell, restrictions)
	{
		if (!can_push_down(lfirst(cell)))
			others = lappend(others, lfirst(cell));
	}

	/* A key's rows do not grow with the number of keys, so reading one needs no estimate. */
	is_keyed = wm_find_narrowing(read->rollup, pushed, (int) rel->relid).on_key != NIL;
	if (!is_keyed)
	{
		if (read->unpublished == 0)
			read->unpublished = wm_methods(read->stream->rollups)
									->read->estimate(read->stream, read->stream->rollups);
		unpublished = Max(unpublished, read->unpublished);
	}
	path->rows =
		live->stored_rows +
		unpublished * clauselist_selectivity(root, pushed, (int) rel->relid, JOIN_INNER, NULL);
	cost_qual_eval(&tests, others, root);
	path->startup_cost = live->stored_path->startup_cost + tests.startup +
						 (is_keyed ? COST_OF_PROBING : unpublished * COST_OF_MERGING);
	path->total_cost = path->startup_cost + live->stored_path->total_cost -
					   live->stored_path->startup_cost +
					   path->rows * (cpu_tuple_cost + tests.per_tuple);
	path->rows = clamp_row_est(
		path->rows * clauselist_selectivity(root, others, (int) rel->relid, JOIN_INNER, NULL));
	return path;
}

static bool
is_that_column(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *equals,
			   EquivalenceMember *member, void *column)
{
	const Expr *value = member->em_expr;

	while (IsA(value, RelabelType))
		value = ((const RelabelType *) value)->arg;
	return IsA(value, Var) && ((const Var *) value)->varno == ((Var *) column)->varno &&
		   ((const Var *) value)->varattno == ((Var *) column)->varattno;
}

/* The sets of relations that could give the scan parameters: each alone, and all together. */
static List *
parameter_sources(PlannerInfo *root, RelOptInfo *rel, const Read *read)
{
	List *joins = NIL;
	List *sources = NIL;
	Relids all = NULL;
	ListCell *cell;
	ListCell *known;

	foreach(cell, rel->joininfo)
	{
		if (join_clause_is_movable_to(lfirst(cell), rel))
			joins = lappend(joins, lfirst(cell));
	}
	foreach(cell, rel->has_eclass_joins ? read->columns : NIL)
		joins = list_concat(
			joins, generate_implied_equalities_for_column(root, rel, is_that_column, lfirst(cell),
														  rel->lateral_referencers));
	foreach(cell, joins)
	{
		const RestrictInfo *join = lfirst(cell);
		Relids outer =
			bms_difference(bms_union(join->clause_relids, rel->lateral_relids), rel->relids);
		bool is_new = can_push_down(join) && !bms_is_empty(outer);

		foreach(known, sources)
			is_new &= !bms_equal(lfirst(known), outer);
		if (!is_new)
			continue;
		sources = lappend(sources, outer);
		all = bms_union(all, outer);
	}
	return list_length(sources) > 1 ? lappend(sources, all) : sources;
}

static void
note_used_columns(Read *read, const RelOptInfo *rel)
{
	List *used = pull_var_clause(
		(Node *) list_concat_copy(rel->reltarget->exprs,
								  extract_actual_clauses(rel->baserestrictinfo, false)),
		PVC_RECURSE_PLACEHOLDERS);
	ListCell *cell;

	foreach(cell, used)
	{
		Var *column = lfirst(cell);

		if (column->varno == (int) rel->relid && column->varattno == 0)
			read->whole_row = column;
		else if (column->varno == (int) rel->relid)
			read->used = list_append_unique_int(read->used, column->varattno);
	}
	foreach(cell, read->whole_row == NULL ? NIL : read->columns)
		read->used = list_append_unique_int(read->used, lfirst_node(Var, cell)->varattno);
}

static Read *
describe_read(PlannerInfo *root, RelOptInfo *rel, const RangeTblFunction *function)
{
	const FuncExpr *call = (FuncExpr *) function->funcexpr;
	TupleDesc columns = BuildDescFromLists(function->funccolnames, function->funccoltypes,
										   function->funccoltypmods, function->funccolcollations);
	Read *read = palloc0(sizeof(Read));
	Node *policies;

	read->stream = wm_open_live_rollup(constant_oid(call, 0));
	read->rollup = read->stream->rollups;
	read->caller = constant_oid(call, 1);
	wm_check_live_columns(read->rollup, columns, 0);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		read->columns =
			lappend(read->columns, makeVar((int) rel->relid, column->attnum, column->atttypid,
										   column->atttypmod, column->attcollation, 0));
	}
	note_used_columns(read, rel);

	read->numbers = list_copy(read->rollup->plan.result_columns);
	read->stored =
		wm_stored_rows_query(read->rollup->relid, read->numbers, columns->natts, read->caller);
	root->glob->dependsOnRole |= read->stored->hasRowSecurity;
	policies = eval_const_expressions(
		root, (Node *) wm_policies_over(read->stored, read->numbers, read->columns));
	read->policies = (List *) SS_process_sublinks(root, policies, false);
	return read;
}

static void
set_live_paths(PlannerInfo *root, RelOptInfo *rel, const RangeTblFunction *function)
{
	Read *read = describe_read(root, rel, function);
	Path *plain = make_path(root, rel, read, rel->lateral_relids);
	ListCell *cell;

	rel->rows = plain->rows;
	rel->tuples = Max(rel->tuples, rel->rows);
	rel->pathlist = NIL;
	add_path(rel, plain);
	foreach(cell, parameter_sources(root, rel, read))
	{
		Path *probing = make_path(root, rel, read, lfirst(cell));

		probing->rows = Min(probing->rows, rel->rows);
		add_path(rel, probing);
	}
}

static bool
is_call_of(const FuncExpr *call, const char *name)
{
	return IsA(call, FuncExpr) && call->funcresulttype == RECORDOID && call->args != NIL &&
		   exprType(linitial(call->args)) == REGCLASSOID && OidIsValid(constant_oid(call, 0)) &&
		   strcmp(get_func_name(call->funcid), name) == 0 &&
		   get_func_namespace(call->funcid) == get_namespace_oid("wm_catalog", true);
}

static void
set_paths(PlannerInfo *root, RelOptInfo *rel, Index position, RangeTblEntry *entry)
{
	const RangeTblFunction *function;
	const FuncExpr *call;

	if (previous_hook != NULL)
		previous_hook(root, rel, position, entry);
	if (entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1 ||
		entry->funcordinality || IS_DUMMY_REL(rel))
		return;
	function = linitial(entry->functions);
	call = (FuncExpr *) function->funcexpr;
	if (is_call_of(call, PLANNED_FUNCTION))
		set_live_paths(root, rel, function);
	else if (is_call_of(call, WM_UNCONVERTED_FUNCTION))
	{
		/* By the time the function ran, a reader's conditions would have seen the stored rows. */
		wm_refuse_unconverted_row_security(constant_oid(call, 0));
		root->glob->dependsOnRole = true;
	}
}

void
wm_register_live_scan(void)
{
	RegisterCustomScanMethods(&wm_live_scan_methods);
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_paths;
}
