/*
 * Comparing the values of one group. See verify.h.
 *
 * Values that are equal by their type agree. Where they are not, and the column's expression uses
 * aggregates that round, it is computed again with those at either end of their errors. The actual
 * value agrees if it lies between two of the results. That carries an error through any
 * expression, such as a difference of two sums or a round() that could go either way. Each
 * part of an array or a row must do so for itself.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/attempt.h"
#include "base/columns.h"
#include "inspect/verify.h"

#define MAX_TRIALS 4096

/* An aggregate that is not exact. */
typedef struct Rounded
{
	const Aggref *call;
	int column;
	bool is_real;
	int first_measure; /* a column */
	int measure_count;
	bool is_hitters; /* no number, and so never tried */

	/* What to try for it, in the present group. */
	double trials[5];
	int trial_count;
} Rounded;

typedef struct Output
{
	Expr *expression;
	ExprState *state;
	List *rounded; /* those that it uses */
} Output;

typedef struct Value
{
	Oid type;
	Oid collation;
	NullableDatum datum;
} Value;

struct WmComparer
{
	const WmVerification *check;
	Output *outputs; /* and then HAVING */
	MemoryContext home;
	ExprContext *context; /* its scan tuple is a copy of the expected row */

	Output *computing;
	NullableDatum computed;
};

static List *
rounded_aggregates(const WmVerification *check, List **measures)
{
	int first = wm_leading_columns(check);
	List *all = NIL;
	ListCell *cell;

	*measures = NIL;
	foreach(cell, check->aggregates)
	{
		const Aggref *call = lfirst(cell);
		Rounded *rounded;
		List *own;

		if (wm_is_exact(call))
			continue;
		own = wm_rounding_measures(check, call);
		rounded = palloc(sizeof(Rounded));
		*rounded = (Rounded){call,
							 first + foreach_current_index(cell),
							 getBaseType(call->aggtype) == FLOAT4OID,
							 first + list_length(check->aggregates) + list_length(*measures),
							 list_length(own),
							 call->aggtype == JSONBOID};
		*measures = list_concat(*measures, own);
		all = lappend(all, rounded);
	}
	return all;
}

WmComparer *
wm_comparer(const WmVerification *check, List **measures)
{
	WmComparer *comparer = palloc(sizeof(WmComparer));
	List *rounded = rounded_aggregates(check, measures);
	List *expressions =
		check->having == NULL ? check->outputs : lappend(list_copy(check->outputs), check->having);

	*comparer = (WmComparer){check, palloc0(list_length(expressions) * sizeof(Output)),
							 CurrentMemoryContext, CreateStandaloneExprContext()};
	for (int i = 0; i < list_length(expressions); i++)
	{
		Output *output = &comparer->outputs[i];
		Bitmapset *used = NULL;
		ListCell *cell;

		output->expression = expression_planner(list_nth(expressions, i));
		pull_varattnos((Node *) output->expression, 1, &used);
		foreach(cell, rounded)
		{
			if (bms_is_member(((Rounded *) lfirst(cell))->column + 1 -
								  FirstLowInvalidHeapAttributeNumber,
							  used))
				output->rounded = lappend(output->rounded, lfirst(cell));
		}
	}
	return comparer;
}

static void
evaluate(void *arg)
{
	WmComparer *comparer = arg;

	comparer->computed.value =
		ExecEvalExpr(comparer->computing->state, comparer->context, &comparer->computed.isnull);
}

/* False if the expression fails. Its state may then be unfit for use, and is made anew. */
static bool
compute(WmComparer *comparer, Output *output, NullableDatum *value)
{
	const TupleTableSlot *row = comparer->context->ecxt_scantuple;

	if (IsA(output->expression, Var))
	{
		int column = ((Var *) output->expression)->varattno - 1;

		*value = (NullableDatum){row->tts_values[column], row->tts_isnull[column]};
		return true;
	}
	if (output->state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(comparer->home, "watermark expression", ALLOCSET_SMALL_SIZES));

		output->state = ExecInitExpr(output->expression, NULL);
		MemoryContextSwitchTo(caller);
	}
	comparer->computing = output;
	if (wm_attempt(evaluate, comparer) != NULL)
	{
		MemoryContextDelete(GetMemoryChunkContext(output->state));
		output->state = NULL;
		return false;
	}
	*value = comparer->computed;
	return true;
}

static Value
value_of(const Output *output, NullableDatum datum)
{
	return (Value){exprType((Node *) output->expression),
				   exprCollation((Node *) output->expression), datum};
}

/* A type that has no order is compared by its text. */
static int
compare_values(Value a, Datum b)
{
	TypeCacheEntry *type = lookup_type_cache(a.type, TYPECACHE_CMP_PROC_FINFO);

	if (OidIsValid(type->cmp_proc))
		return DatumGetInt32(
			FunctionCall2Coll(&type->cmp_proc_finfo, a.collation, a.datum.value, b));
	return strcmp(wm_output_value(a.type, a.datum.value), wm_output_value(a.type, b));
}

/* Appends the elements of an array and the fields of a row, at any depth, or else the value. */
static List *
append_parts(List *parts, Value whole)
{
	Oid type = getBaseType(whole.type);
	Value part = whole;

	check_stack_depth();
	if (!whole.datum.isnull && type_is_array(type) &&
		ARR_NDIM(DatumGetArrayTypeP(whole.datum.value)) > 0)
	{
		ArrayIterator elements =
			array_create_iterator(DatumGetArrayTypeP(whole.datum.value), 0, NULL);

		part.type = get_element_type(type);
		while (array_iterate(elements, &part.datum.value, &part.datum.isnull))
			parts = append_parts(parts, part);
		return parts;
	}
	if (!whole.datum.isnull && OidIsValid(get_typ_typrelid(type)))
	{
		HeapTupleHeader row = DatumGetHeapTupleHeader(whole.datum.value);
		ListCell *cell;

		foreach(cell, wm_columns_of(get_typ_typrelid(type)))
		{
			Form_pg_attribute field = lfirst(cell);

			part = (Value){field->atttypid, field->attcollation};
			part.datum.value = GetAttributeByNum(row, field->attnum, &part.datum.isnull);
			parts = append_parts(parts, part);
		}
		return parts;
	}
	return lappend(parts, memcpy(palloc(sizeof(Value)), &whole, sizeof(Value)));
}

/* Adds the numbers of the actual value's parts that the tried one is at most, and at least. */
static void
compare_parts(Value tried, const List *actual, Bitmapset **below, Bitmapset **above)
{
	const List *parts = append_parts(NIL, tried);

	for (int i = 0; list_length(parts) == list_length(actual) && i < list_length(parts); i++)
	{
		const Value *a = list_nth(parts, i);
		const Value *b = list_nth(actual, i);
		int order;

		if (a->type != b->type || a->datum.isnull != b->datum.isnull)
			continue;
		order = a->datum.isnull ? 0 : compare_values(*a, b->datum.value);
		if (order <= 0)
			*below = bms_add_member(*below, i);
		if (order >= 0)
			*above = bms_add_member(*above, i);
	}
}

static void
read_measures(const Rounded *rounded, const TupleTableSlot *expected, double *measures)
{
	for (int i = 0; i < rounded->measure_count; i++)
	{
		if (!expected->tts_isnull[rounded->first_measure + i])
			measures[i] = DatumGetFloat8(expected->tts_values[rounded->first_measure + i]);
	}
}

/* False when rounding may decide the aggregate altogether. */
static bool
choose_trials(Rounded *rounded, const TupleTableSlot *expected)
{
	Datum datum = expected->tts_values[rounded->column];
	double measures[WM_MAX_MEASURES] = {0};
	double value = 0;
	double error;

	read_measures(rounded, expected, measures);
	if (rounded->is_hitters)
		return wm_hitters_are_exact(measures);
	if (!expected->tts_isnull[rounded->column])
		value = rounded->is_real ? DatumGetFloat4(datum) : DatumGetFloat8(datum);
	error = wm_rounding_error(rounded->call, value, measures);

	rounded->trials[0] = value - error;
	rounded->trials[1] = value + error;
	rounded->trial_count = error > 0 ? 2 : 1;

	/* An expression may divide by it, or take its root, and then has its extremes near zero. */
	if (error > 0 && fabs(value) <= error)
	{
		rounded->trials[2] = 0;
		rounded->trials[3] = ldexp(error, -60);
		rounded->trials[4] = -ldexp(error, -60);
		rounded->trial_count = 5;
	}
	return !isinf(error);
}

/* Puts one combination of the aggregates' trials in the row. False after the last. */
static bool
set_trial(const Output *output, TupleTableSlot *row, int number)
{
	ListCell *cell;

	foreach(cell, output->rounded)
	{
		const Rounded *rounded = lfirst(cell);
		double value;

		if (rounded->is_hitters)
			continue;
		value = rounded->trials[number % rounded->trial_count];
		row->tts_values[rounded->column] =
			rounded->is_real ? Float4GetDatum((float4) value) : Float8GetDatum(value);
		number /= rounded->trial_count;
	}
	return number == 0;
}

static bool
is_within_error(WmComparer *comparer, Output *output, const TupleTableSlot *expected,
				NullableDatum value, NullableDatum actual)
{
	TupleTableSlot *row = comparer->context->ecxt_scantuple;
	const List *parts = append_parts(NIL, value_of(output, actual));
	Bitmapset *below = NULL;
	Bitmapset *above = NULL;
	const Rounded *first = linitial(output->rounded);
	ListCell *cell;

	if (first->is_hitters && IsA(output->expression, Var))
	{
		double measures[WM_MAX_MEASURES] = {0};

		read_measures(first, expected, measures);
		return !value.isnull && !actual.isnull &&
			   wm_hitters_agree(first->call, value.value, actual.value, measures);
	}
	foreach(cell, output->rounded)
	{
		if (!choose_trials(lfirst(cell), expected))
			return true;
	}
	for (int trial = 0;; trial++)
	{
		compare_parts(value_of(output, value), parts, &below, &above);
		if (bms_num_members(below) == list_length(parts) && bms_equal(below, above))
			return true;
		if (trial == MAX_TRIALS || !set_trial(output, row, trial))
			return false;
		CHECK_FOR_INTERRUPTS();
		(void) compute(comparer, output, &value);
	}
}

/* Equal keys may be spelled differently, so expressions over keys get those of the actual row. */
static void
load_row(WmComparer *comparer, const TupleTableSlot *expected, const TupleTableSlot *actual)
{
	TupleTableSlot *row = comparer->context->ecxt_scantuple;
	int width = expected->tts_tupleDescriptor->natts;

	if (row == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(comparer->home);

		row = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(
			CreateTupleDescCopy(expected->tts_tupleDescriptor), &TTSOpsVirtual));
		comparer->context->ecxt_scantuple = row;
		MemoryContextSwitchTo(caller);
	}
	memcpy(row->tts_values, expected->tts_values, width * sizeof(Datum));
	memcpy(row->tts_isnull, expected->tts_isnull, width);
	if (actual != NULL)
		memcpy(row->tts_values, actual->tts_values,
			   wm_leading_columns(comparer->check) * sizeof(Datum));
}

bool
wm_having_agrees(WmComparer *comparer, const TupleTableSlot *expected, const TupleTableSlot *actual)
{
	Output *having = &comparer->outputs[list_length(comparer->check->outputs)];
	NullableDatum has_row = {BoolGetDatum(actual != NULL), false};
	NullableDatum holds;

	if (comparer->check->having == NULL)
		return actual != NULL;
	ResetExprContext(comparer->context);
	load_row(comparer, expected, actual);
	return compute(comparer, having, &holds) &&
		   (DatumGetBool(holds.value) == (actual != NULL) ||
			(having->rounded != NIL &&
			 is_within_error(comparer, having, expected, holds, has_row)));
}

bool
wm_values_agree(WmComparer *comparer, const TupleTableSlot *expected, const TupleTableSlot *actual,
				Datum *values, bool *nulls, bool *failed)
{
	int first = wm_leading_columns(comparer->check);
	bool agree = actual != NULL;

	ResetExprContext(comparer->context);
	load_row(comparer, expected, actual);
	for (int i = 0; i < list_length(comparer->check->outputs); i++)
	{
		Output *output = &comparer->outputs[i];
		NullableDatum value = {0, true};
		NullableDatum shown;

		failed[i] = !compute(comparer, output, &value);
		values[i] = value.value;
		nulls[i] = value.isnull;
		agree = agree && !failed[i];
		if (!agree)
			continue;

		shown = (NullableDatum){actual->tts_values[first + i], actual->tts_isnull[first + i]};
		if (value.isnull || shown.isnull
				? value.isnull == shown.isnull
				: compare_values(value_of(output, value), shown.value) == 0)
			continue;
		agree = output->rounded != NIL && is_within_error(comparer, output, expected, value, shown);
		load_row(comparer, expected, actual);
	}
	return agree;
}
