/*
 * Conditions on the window and the keys. See narrow.h.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/columns.h"
#include "live/narrow.h"

/* A column of the view, compared by its type's own order with what no row changes. */
typedef struct Comparison
{
	int column; /* from 0 */
	int strategy;
	Oid collation;
	Expr *value;    /* NULL for IS NULL */
	bool is_list;   /* "value" is an array, of which any element will do */
	Oid value_type; /* of those elements */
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
as_null_test(const NullTest *test, int varno)
{
	const Var *column = as_column((Node *) test->arg, varno);
	Comparison *found;

	if (column == NULL || test->nulltesttype != IS_NULL || test->argisrow)
		return NULL;
	found = palloc(sizeof(Comparison));
	*found = (Comparison){.column = column->varattno - 1};
	return found;
}

static Comparison *
as_operation(Oid operator, Oid collation, const List *arguments, bool is_list, int varno)
{
	Comparison *found;
	const Var *column;
	Node *value;
	bool is_reversed;
	int strategy;

	if (list_length(arguments) != 2)
		return NULL;
	is_reversed = as_column(linitial(arguments), varno) == NULL;
	column = as_column(list_nth(arguments, is_reversed), varno);
	value = list_nth(arguments, !is_reversed);
	if (column == NULL || reads_row(value, &varno) || !op_strict(operator))
		return NULL;
	strategy = get_op_opfamily_strategy(operator, lookup_type_cache(getBaseType(column->vartype),
																	TYPECACHE_BTREE_OPFAMILY)
													  ->btree_opf);
	if (strategy == InvalidStrategy ||
		(is_list && (is_reversed || strategy != BTEqualStrategyNumber)))
		return NULL;

	found = palloc(sizeof(Comparison));
	*found = (Comparison){.column = column->varattno - 1,
						  .strategy = is_reversed ? BTMaxStrategyNumber + 1 - strategy : strategy,
						  .collation = collation,
						  .value = (Expr *) value,
						  .is_list = is_list,
						  .value_type = getBaseType(is_list ? get_base_element_type(exprType(value))
															: exprType(value))};
	return found;
}

static Comparison *
as_comparison(const Node *condition, int varno)
{
	const OpExpr *plain = (const OpExpr *) condition;
	const ScalarArrayOpExpr *list = (const ScalarArrayOpExpr *) condition;

	if (IsA(condition, OpExpr))
		return as_operation(plain->opno, plain->inputcollid, plain->args, false, varno);
	if (IsA(condition, ScalarArrayOpExpr) && list->useOr)
		return as_operation(list->opno, list->inputcollid, list->args, true, varno);
	return IsA(condition, NullTest) ? as_null_test((const NullTest *) condition, varno) : NULL;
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

	if (comparison->value == NULL)
		return true;
	return comparison->strategy == BTEqualStrategyNumber &&
		   (comparison->collation == key->collation || is_deterministic(comparison->collation)) &&
		   (comparison->value_type == type ||
			(comparison->value_type == TEXTOID && type == VARCHAROID) ||
			(wm_is_integer_type(comparison->value_type) && wm_is_integer_type(type)));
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
			others = comparison->is_list ? lappend(others, comparison) : lcons(comparison, others);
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

/* The values that a row can match, which are never NULL. */
static WmKeyValues
evaluate(const Comparison *comparison, ExprContext *context)
{
	WmKeyValues found = {palloc(sizeof(Datum))};
	bool is_null;
	Datum value = ExecEvalExpr(comparison->prepared, context, &is_null);

	if (!is_null && comparison->is_list)
	{
		ArrayType *array = DatumGetArrayTypeP(value);
		int16 length;
		bool by_value;
		char alignment;
		bool *nulls;
		int count;

		get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
		deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &found.values,
						  &nulls, &count);
		for (int i = 0; i < count; i++)
		{
			if (!nulls[i])
				found.values[found.count++] = found.values[i];
		}
	}
	else if (!is_null)
		found.values[found.count++] = value;
	return found;
}

static bool
narrow_windows(const Comparison *comparison, ExprContext *context, WmWindowBounds *bounds)
{
	WmTimeBounds *column = comparison->column == 0 ? &bounds->start : &bounds->end;
	WmKeyValues times = evaluate(comparison, context);
	WmTimeBounds span = {WM_NEVER, WM_NO_TIME};

	for (int i = 0; i < times.count; i++)
	{
		span.least = Min(span.least, DatumGetTimestampTz(times.values[i]));
		span.most = Max(span.most, DatumGetTimestampTz(times.values[i]));
	}
	if (comparison->is_list)
	{
		tighten(column, BTGreaterEqualStrategyNumber, span.least);
		tighten(column, BTLessEqualStrategyNumber, span.most);
	}
	else
		tighten(column, comparison->strategy, span.least);
	return times.count > 0;
}

static bool
narrow_key(const Comparison *comparison, ExprContext *context, WmKeyValues *key)
{
	if (comparison->value == NULL)
	{
		*key = (WmKeyValues){0};
		return true;
	}
	*key = evaluate(comparison, context);

	/* An integer too large for the key is cut short, and the condition rejects what it finds. */
	for (int i = 0; wm_is_integer_type(comparison->value_type) && i < key->count; i++)
		key->values[i] =
			Int64GetDatum(wm_word_of(key->values[i], get_typlen(comparison->value_type)));
	return key->count > 0;
}

bool
wm_evaluate_narrowing(const WmNarrowing *narrowing, ExprContext *context, WmWindowBounds *bounds,
					  WmKeyValues *keys)
{
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	bool may_match = true;
	ListCell *cell;

	*bounds = WM_ALL_WINDOWS;
	foreach(cell, narrowing->on_window)
		may_match = may_match && narrow_windows(lfirst(cell), context, bounds);
	foreach(cell, narrowing->on_key)
		may_match =
			may_match && narrow_key(lfirst(cell), context, &keys[foreach_current_index(cell)]);
	MemoryContextSwitchTo(caller);
	return may_match;
}

static Const *
time_constant(TimestampTz time)
{
	return makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(time), TimestampTzGetDatum(time), false,
					 true);
}

/*
 * Compares one of the window's columns with where it would be, in a window of that length whose
 * other column is "other". That is first brought within the years 1 to 9999, on the side where the
 * sum could overflow.
 */
static Expr *
compare_with_other(int column, int strategy, Expr *other, int64 length, int varno)
{
	bool is_start = column == 0;
	Interval *interval = palloc0(sizeof(Interval));
	MinMaxExpr *valid = makeNode(MinMaxExpr);
	Const *distance = makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
								IntervalPGetDatum(interval), false, false);
	Oid family = lookup_type_cache(TIMESTAMPTZOID, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	interval->time = length;
	valid->minmaxtype = TIMESTAMPTZOID;
	valid->op = is_start ? IS_GREATEST : IS_LEAST;
	valid->args =
		list_make2(copyObject(other), time_constant(is_start ? WM_TIME_MIN : WM_TIME_MAX));
	valid->location = -1;
	return make_opclause(
		get_opfamily_member(family, TIMESTAMPTZOID, TIMESTAMPTZOID, (int16) strategy), BOOLOID,
		false,
		(Expr *) makeVar(varno, (AttrNumber) (column + 1), TIMESTAMPTZOID, -1, InvalidOid, 0),
		(Expr *) makeFuncExpr(is_start ? F_TIMESTAMPTZ_MI_INTERVAL : F_TIMESTAMPTZ_PL_INTERVAL,
							  TIMESTAMPTZOID, list_make2(valid, distance), InvalidOid, InvalidOid,
							  COERCE_EXPLICIT_CALL),
		InvalidOid, InvalidOid);
}

/* NULL unless just one of the window's columns has to equal a value. */
static const Comparison *
only_pinned(const List *on_window)
{
	const Comparison *pinned[WM_WINDOW_COLUMNS] = {0};
	ListCell *cell;

	foreach(cell, on_window)
	{
		const Comparison *comparison = lfirst(cell);

		if (comparison->strategy == BTEqualStrategyNumber && !comparison->is_list)
			pinned[comparison->column] = comparison;
	}
	return pinned[0] == NULL ? pinned[1] : pinned[1] == NULL ? pinned[0] : NULL;
}

List *
wm_implied_conditions(const WmNarrowing *narrowing, int varno)
{
	const WmRollup *rollup = narrowing->rollup;
	const Comparison *pinned = only_pinned(narrowing->on_window);
	int64 length = rollup->longest_window;
	List *implied = NIL;
	ListCell *cell;

	if (length == 0 || !rollup->is_described || rollup->imported_before != WM_NO_TIME)
		return NIL;
	if (pinned != NULL && narrowing->on_key != NIL && wm_common_length(&rollup->window) == length)
		return list_make1(compare_with_other(1 - pinned->column, BTEqualStrategyNumber,
											 pinned->value, length, varno));
	foreach(cell, narrowing->on_window)
	{
		const Comparison *comparison = lfirst(cell);

		if (comparison->strategy < BTEqualStrategyNumber || comparison->is_list)
			continue;
		if (comparison->column == 0)
			return NIL;
		implied = lappend(implied, compare_with_other(0, BTGreaterEqualStrategyNumber,
													  comparison->value, length, varno));
	}
	return implied;
}
