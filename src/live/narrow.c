/*
 * Conditions on the window and the keys. See narrow.h.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "live/narrow.h"

/* A column of the view, compared by its type's own order with what no row changes. */
typedef struct Comparison
{
	int column; /* from 0 */
	int strategy;
	Oid collation;
	Expr *value;
	Oid value_type;
	ExprState *prepared;
} Comparison;

static bool
reads_row(Node *node, void *varno)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varno == *(int *) varno;
	return expression_tree_walker(node, reads_row, varno);
}

static Var *
as_column(Node *node, int varno)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) && ((Var *) node)->varno == varno ? (Var *) node : NULL;
}

static Comparison *
as_comparison(const OpExpr *condition, int varno)
{
	Comparison *found;
	const Var *column;
	Node *value;
	bool is_reversed;
	int strategy;

	if (!IsA(condition, OpExpr) || list_length(condition->args) != 2)
		return NULL;
	is_reversed = as_column(linitial(condition->args), varno) == NULL;
	column = as_column(list_nth(condition->args, is_reversed), varno);
	value = list_nth(condition->args, !is_reversed);
	if (column == NULL || reads_row(value, &varno) || !op_strict(condition->opno))
		return NULL;
	strategy = get_op_opfamily_strategy(
		condition->opno,
		lookup_type_cache(getBaseType(column->vartype), TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	if (strategy == InvalidStrategy)
		return NULL;

	found = palloc(sizeof(Comparison));
	*found = (Comparison){.column = column->varattno - 1,
						  .strategy = is_reversed ? BTMaxStrategyNumber + 1 - strategy : strategy,
						  .collation = condition->inputcollid,
						  .value = (Expr *) value,
						  .value_type = getBaseType(exprType(value))};
	return found;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/* Whether every key that passes the comparison has the hash of its value. */
static bool
pins_key(const Comparison *comparison, const WmKeyColumn *key)
{
	Oid type = key->type.type;

	return comparison->strategy == BTEqualStrategyNumber &&
		   (comparison->collation == key->collation || is_deterministic(comparison->collation)) &&
		   (comparison->value_type == type ||
			(comparison->value_type == TEXTOID && type == VARCHAROID) ||
			(is_integer(comparison->value_type) && is_integer(type)));
}

static List *
key_comparisons(const WmPlan *plan, const List *comparisons)
{
	List *found = NIL;
	ListCell *cell;

	for (int i = 0; i < plan->layout.keys.count; i++)
	{
		foreach(cell, comparisons)
		{
			Comparison *comparison = lfirst(cell);

			if (comparison->column == WM_WINDOW_COLUMNS + plan->key_outputs[i] &&
				pins_key(comparison, &plan->layout.keys.columns[i]))
			{
				found = lappend(found, comparison);
				break;
			}
		}
		if (list_length(found) == i)
			return NIL;
	}
	return found;
}

WmNarrowing
wm_find_narrowing(const WmRollup *rollup, const List *conditions, int varno)
{
	WmNarrowing narrowing = {rollup};
	List *others = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Comparison *comparison = as_comparison(lfirst(cell), varno);

		if (comparison == NULL)
			continue;
		if (comparison->column >= WM_WINDOW_COLUMNS)
			others = lappend(others, comparison);
		else if (comparison->value_type == TIMESTAMPTZOID)
			narrowing.on_window = lappend(narrowing.on_window, comparison);
	}
	narrowing.on_key = key_comparisons(&rollup->plan, others);
	return narrowing;
}

void
wm_prepare_narrowing(const WmNarrowing *narrowing, PlanState *scan)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(narrowing->on_window, narrowing->on_key))
	{
		Comparison *comparison = lfirst(cell);

		comparison->prepared = ExecInitExpr(comparison->value, scan);
	}
}

static void
tighten(WmTimeBounds *bounds, int strategy, TimestampTz time)
{
	/* No window has an infinite bound, so only a finite time needs to be left out. */
	int step = TIMESTAMP_NOT_FINITE(time) ? 0 : 1;

	if (strategy >= BTEqualStrategyNumber)
		bounds->least =
			Max(bounds->least, strategy == BTGreaterStrategyNumber ? time + step : time);
	if (strategy <= BTEqualStrategyNumber)
		bounds->most = Min(bounds->most, strategy == BTLessStrategyNumber ? time - step : time);
}

bool
wm_evaluate_narrowing(const WmNarrowing *narrowing, ExprContext *context, WmWindowBounds *bounds,
					  Datum *key)
{
	ListCell *cell;
	bool is_null;

	*bounds = WM_ALL_WINDOWS;
	foreach(cell, narrowing->on_window)
	{
		const Comparison *comparison = lfirst(cell);
		Datum time = ExecEvalExprSwitchContext(comparison->prepared, context, &is_null);

		if (is_null)
			return false;
		tighten(comparison->column == 0 ? &bounds->start : &bounds->end, comparison->strategy,
				DatumGetTimestampTz(time));
	}
	foreach(cell, narrowing->on_key)
	{
		const Comparison *comparison = lfirst(cell);
		Datum value = ExecEvalExprSwitchContext(comparison->prepared, context, &is_null);

		if (is_null)
			return false;

		/* An integer too large for the key is cut short, and the condition rejects what it finds.
		 */
		if (is_integer(comparison->value_type))
			value = Int64GetDatum(wm_word_of(value, get_typlen(comparison->value_type)));
		key[foreach_current_index(cell)] = value;
	}
	return true;
}

static Const *
time_constant(TimestampTz time)
{
	return makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(time), TimestampTzGetDatum(time), false,
					 true);
}

/* window_start >= greatest(end, year 1) - length, which cannot overflow. */
static Expr *
starts_in_time_for(Expr *end, int64 length, int varno)
{
	Interval *interval = palloc0(sizeof(Interval));
	MinMaxExpr *valid = makeNode(MinMaxExpr);
	Const *back = makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
							IntervalPGetDatum(interval), false, false);
	Oid family = lookup_type_cache(TIMESTAMPTZOID, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	interval->time = length;
	valid->minmaxtype = TIMESTAMPTZOID;
	valid->op = IS_GREATEST;
	valid->args = list_make2(copyObject(end), time_constant(WM_TIME_MIN));
	valid->location = -1;
	return make_opclause(
		get_opfamily_member(family, TIMESTAMPTZOID, TIMESTAMPTZOID, BTGreaterEqualStrategyNumber),
		BOOLOID, false, (Expr *) makeVar(varno, 1, TIMESTAMPTZOID, -1, InvalidOid, 0),
		(Expr *) makeFuncExpr(F_TIMESTAMPTZ_MI_INTERVAL, TIMESTAMPTZOID, list_make2(valid, back),
							  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
		InvalidOid, InvalidOid);
}

List *
wm_implied_conditions(const WmNarrowing *narrowing, int varno)
{
	const WmRollup *rollup = narrowing->rollup;
	List *implied = NIL;
	ListCell *cell;

	if (rollup->longest_window == 0 || !rollup->is_described ||
		rollup->imported_before != WM_NO_TIME)
		return NIL;
	foreach(cell, narrowing->on_window)
	{
		const Comparison *comparison = lfirst(cell);

		if (comparison->strategy < BTEqualStrategyNumber)
			continue;
		if (comparison->column == 0)
			return NIL;
		implied =
			lappend(implied, starts_in_time_for(comparison->value, rollup->longest_window, varno));
	}
	return implied;
}
