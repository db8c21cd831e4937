/*
 * The SQL aggregate wm_top.
 *
 * Candidates are appended until there are 2n, and then sorted and cut to n. A later candidate is
 * kept only if it beats the last of those, so most rows cost one comparison.
 *
 * Serial form: the version, n, the number of candidates, and each one's "by" and value. Only the
 * combine function knows their types, so the deserial function leaves the decoding to it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "aggregate/ranking.h"
#include "aggregate/support.h"
#include "aggregate/value.h"

#define TOP_VERSION 1

/* Kept from call to call. */
typedef struct Types
{
	Oid element; /* the value's type as declared, which may be a domain */
	WmValueType value;
	WmValueType by;
	FmgrInfo compare_by;
	Oid collation;
} Types;

typedef struct Candidate
{
	Datum by;
	Datum value;
} Candidate;

typedef struct Top
{
	Types *types;
	MemoryContext context;
	int n;
	bool has_bar; /* the first n candidates are in order */
	int count;
	int capacity;
	Candidate *candidates;
} Top;

PG_FUNCTION_INFO_V1(wm_top_add);
PG_FUNCTION_INFO_V1(wm_top_combine);
PG_FUNCTION_INFO_V1(wm_top_serial);
PG_FUNCTION_INFO_V1(wm_top_final);
PG_FUNCTION_INFO_V1(wm_pass_serial_form);

static Types *
types_of(FunctionCallInfo fcinfo)
{
	FmgrInfo *function = fcinfo->flinfo;

	if (function->fn_extra == NULL)
	{
		Oid value = wm_support_argument_type(fcinfo, 0);
		Oid by = wm_support_argument_type(fcinfo, 1);
		Types *types;

		wm_check_top_types(value, by);
		types = MemoryContextAlloc(function->fn_mcxt, sizeof(Types));
		*types = (Types){value, wm_value_type(value), wm_value_type(by),
						 .collation = PG_GET_COLLATION()};
		fmgr_info_cxt(lookup_type_cache(types->by.type, TYPECACHE_CMP_PROC)->cmp_proc,
					  &types->compare_by, function->fn_mcxt);
		function->fn_extra = types;
	}
	return function->fn_extra;
}

static Top *
state_for(FunctionCallInfo fcinfo, int n)
{
	Top *top = wm_support_state(fcinfo, 0);

	if (top == NULL || top->n != n)
		wm_check_n("wm_top", n, top == NULL ? 0 : top->n, WM_MAX_TOP);
	if (top == NULL)
	{
		MemoryContext context = wm_support_context(fcinfo);

		top = MemoryContextAlloc(context, sizeof(Top));
		*top = (Top){types_of(fcinfo), context, n, .capacity = 2,
					 .candidates = MemoryContextAlloc(context, 2 * sizeof(Candidate))};
	}
	return top;
}

/* The better one comes first. */
static int
compare_candidates(const void *left, const void *right, void *arg)
{
	Types *types = arg;
	const Candidate *a = left;
	const Candidate *b = right;
	int order =
		DatumGetInt32(FunctionCall2Coll(&types->compare_by, types->collation, b->by, a->by));

	return order != 0 ? order
					  : wm_value_compare(&types->value, a->value, b->value, types->collation);
}

/* Changes the form of the state, but not what it stands for. */
static void
settle(Top *top)
{
	qsort_interruptible(top->candidates, top->count, sizeof(Candidate), compare_candidates,
						top->types);
	while (top->count > top->n)
	{
		const Candidate *loser = &top->candidates[--top->count];

		if (!top->types->by.by_value)
			pfree(DatumGetPointer(loser->by));
		if (!top->types->value.by_value)
			pfree(DatumGetPointer(loser->value));
	}
	top->has_bar = top->count == top->n;
}

static void
offer(Top *top, Candidate candidate)
{
	if (top->has_bar &&
		compare_candidates(&candidate, &top->candidates[top->n - 1], top->types) >= 0)
		return;
	if (top->count == top->capacity)
	{
		top->capacity = Min(2 * top->capacity, 2 * top->n);
		top->candidates = repalloc(top->candidates, top->capacity * sizeof(Candidate));
	}
	candidate.by = wm_value_copy(&top->types->by, candidate.by, top->context);
	candidate.value = wm_value_copy(&top->types->value, candidate.value, top->context);
	top->candidates[top->count++] = candidate;
	if (top->count == 2 * top->n)
		settle(top);
}

Datum
wm_top_add(PG_FUNCTION_ARGS)
{
	Top *top = wm_support_state(fcinfo, 0);

	if (!PG_ARGISNULL(1) && !PG_ARGISNULL(2) && !PG_ARGISNULL(3))
	{
		top = state_for(fcinfo, PG_GETARG_INT32(3));
		offer(top, (Candidate){PG_GETARG_DATUM(2), PG_GETARG_DATUM(1)});
	}
	return wm_support_return(fcinfo, top);
}

Datum
wm_top_serial(PG_FUNCTION_ARGS)
{
	Top *top = wm_support_state(fcinfo, 0);
	StringInfoData out;

	settle(top);
	wm_serial_begin(&out, TOP_VERSION);
	wm_put_uint(&out, top->n);
	wm_put_uint(&out, top->count);
	for (int i = 0; i < top->count; i++)
	{
		wm_value_save(&top->types->by, top->candidates[i].by, &out);
		wm_value_save(&top->types->value, top->candidates[i].value, &out);
	}
	return wm_serial_end(&out);
}

/* The deserial function of wm_heavy_hitters too. Its result goes only to the combine function. */
Datum
wm_pass_serial_form(PG_FUNCTION_ARGS)
{
	return PG_GETARG_DATUM(0);
}

Datum
wm_top_combine(PG_FUNCTION_ARGS)
{
	WmReader in;
	uint64 n;
	uint64 count;
	Top *top;

	if (PG_ARGISNULL(1))
		return wm_support_return(fcinfo, wm_support_state(fcinfo, 0));
	in = wm_deserial_begin(PG_GETARG_DATUM(1), TOP_VERSION);
	n = wm_get_uint(&in);
	count = wm_get_uint(&in);
	if (n > WM_MAX_TOP || count == 0 || count > n)
		wm_damaged("an impossible number of top values");
	for (top = state_for(fcinfo, (int) n); count > 0; count--)
	{
		Datum by = wm_value_load(&top->types->by, &in);

		CHECK_FOR_INTERRUPTS();
		offer(top, (Candidate){by, wm_value_load(&top->types->value, &in)});
	}
	wm_deserial_end(&in);
	PG_RETURN_POINTER(top);
}

Datum
wm_top_final(PG_FUNCTION_ARGS)
{
	Top *top = wm_support_state(fcinfo, 0);
	ArrayBuildState *values = NULL;

	if (top == NULL)
		PG_RETURN_NULL();
	settle(top);
	for (int i = 0; i < top->count; i++)
		values = accumArrayResult(values, top->candidates[i].value, false, top->types->element,
								  CurrentMemoryContext);
	return makeArrayResult(values, CurrentMemoryContext);
}
