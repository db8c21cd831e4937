/*
 * The SQL aggregate wm_increase.
 *
 * A late sample can fall between any two others and turn a rise into a reset, so the state is every
 * sample. Adding and merging only append; the final function sorts.
 *
 * Serial form: the version, the kinds of the times and of the values, the number of samples, and
 * each sample's time and value.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"

#include "aggregate/ordinal.h"
#include "aggregate/support.h"

#define INCREASE_VERSION 1
#define FIRST_CAPACITY 4

typedef struct Sample
{
	WmOrdinal time;
	WmOrdinal value;
} Sample;

typedef struct Counter
{
	WmOrdinalKind time_kind;
	WmOrdinalKind value_kind;
	Size count; /* at least one, between calls */
	Size capacity;
	Sample *samples;
} Counter;

typedef struct ArgumentTypes
{
	Oid value;
	Oid time;
} ArgumentTypes;

PG_FUNCTION_INFO_V1(wm_increase_add);
PG_FUNCTION_INFO_V1(wm_increase_combine);
PG_FUNCTION_INFO_V1(wm_increase_serial);
PG_FUNCTION_INFO_V1(wm_increase_deserial);
PG_FUNCTION_INFO_V1(wm_increase_final_float);
PG_FUNCTION_INFO_V1(wm_increase_final_numeric);

static Counter *
new_counter(WmOrdinalKind time_kind, WmOrdinalKind value_kind, MemoryContext context)
{
	Counter *counter = MemoryContextAlloc(context, sizeof(Counter));

	*counter = (Counter){time_kind, value_kind, 0, FIRST_CAPACITY,
						 MemoryContextAlloc(context, FIRST_CAPACITY * sizeof(Sample))};
	return counter;
}

static void
append(Counter *counter, Sample sample)
{
	if (counter->count == counter->capacity)
	{
		counter->samples = repalloc_huge(counter->samples, counter->capacity * 2 * sizeof(Sample));
		counter->capacity *= 2;
	}
	counter->samples[counter->count++] = sample;
}

static void
append_copy(Counter *counter, Sample sample, MemoryContext context)
{
	sample.time = wm_ordinal_copy(counter->time_kind, sample.time, context);
	sample.value = wm_ordinal_copy(counter->value_kind, sample.value, context);
	append(counter, sample);
}

static const ArgumentTypes *
argument_types(FunctionCallInfo fcinfo)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		ArgumentTypes *types = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(ArgumentTypes));

		types->value = wm_argument_type(fcinfo, 1);
		types->time = wm_argument_type(fcinfo, 2);
		fcinfo->flinfo->fn_extra = types;
	}
	return fcinfo->flinfo->fn_extra;
}

Datum
wm_increase_add(PG_FUNCTION_ARGS)
{
	MemoryContext context = wm_support_context(fcinfo);
	Counter *counter = wm_support_state(fcinfo, 0);
	const ArgumentTypes *types = argument_types(fcinfo);
	Sample sample;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return wm_support_return(fcinfo, counter);
	if (counter == NULL)
		counter = new_counter(wm_ordinal_kind(types->time), wm_ordinal_kind(types->value), context);
	else if (counter->time_kind != wm_ordinal_kind(types->time) ||
			 counter->value_kind != wm_ordinal_kind(types->value))
		wm_damaged("a counter of another type");
	sample.value = wm_ordinal_of(types->value, PG_GETARG_DATUM(1));
	sample.time = wm_ordinal_of(types->time, PG_GETARG_DATUM(2));
	append_copy(counter, sample, context);
	PG_RETURN_POINTER(counter);
}

Datum
wm_increase_combine(PG_FUNCTION_ARGS)
{
	MemoryContext context = wm_support_context(fcinfo);
	Counter *counter = wm_support_state(fcinfo, 0);
	const Counter *other = wm_support_state(fcinfo, 1);

	if (other == NULL)
		return wm_support_return(fcinfo, counter);
	if (counter == NULL)
		counter = new_counter(other->time_kind, other->value_kind, context);
	else if (counter->time_kind != other->time_kind || counter->value_kind != other->value_kind)
		wm_damaged("a counter of another type");
	for (Size i = 0; i < other->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		append_copy(counter, other->samples[i], context);
	}
	PG_RETURN_POINTER(counter);
}

Datum
wm_increase_serial(PG_FUNCTION_ARGS)
{
	const Counter *counter = wm_support_state(fcinfo, 0);
	Sample previous = {0};
	StringInfoData out;

	wm_serial_begin(&out, INCREASE_VERSION);
	wm_put_uint(&out, counter->time_kind);
	wm_put_uint(&out, counter->value_kind);
	wm_put_uint(&out, counter->count);
	for (Size i = 0; i < counter->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		wm_ordinal_save(counter->time_kind, counter->samples[i].time, previous.time, &out);
		wm_ordinal_save(counter->value_kind, counter->samples[i].value, previous.value, &out);
		previous = counter->samples[i];
	}
	return wm_serial_end(&out);
}

Datum
wm_increase_deserial(PG_FUNCTION_ARGS)
{
	WmReader in = wm_deserial_begin(PG_GETARG_DATUM(0), INCREASE_VERSION);
	WmOrdinalKind time_kind = wm_ordinal_load_kind(&in);
	WmOrdinalKind value_kind = wm_ordinal_load_kind(&in);
	uint64 count = wm_get_uint(&in);
	Counter *counter = new_counter(time_kind, value_kind, CurrentMemoryContext);
	Sample sample = {0};

	if (count == 0)
		wm_damaged("a counter with no sample");
	for (; count > 0; count--)
	{
		CHECK_FOR_INTERRUPTS();
		sample.time = wm_ordinal_load(time_kind, sample.time, &in);
		sample.value = wm_ordinal_load(value_kind, sample.value, &in);
		append(counter, sample);
	}
	wm_deserial_end(&in);
	PG_RETURN_POINTER(counter);
}

static int
scale_of(Numeric value)
{
	if (numeric_is_nan(value) || numeric_is_inf(value))
		return 0;
	return DatumGetInt32(DirectFunctionCall1(numeric_scale, NumericGetDatum(value)));
}

static int
compare_samples(const void *left, const void *right, void *arg)
{
	const Counter *counter = arg;
	const Sample *a = left;
	const Sample *b = right;
	int order = wm_ordinal_compare(counter->time_kind, a->time, b->time);

	if (order == 0)
		order = wm_ordinal_compare(counter->value_kind, a->value, b->value);

	/* 1.0 equals 1.00, but which of them is used shows in the result. */
	if (order == 0 && counter->value_kind == WM_ORDINAL_NUMERIC)
		order = scale_of(a->value.numeric) - scale_of(b->value.numeric);
	return order;
}

/* A state's samples are in no particular order, so sorting them does not spoil it. */
static void
sort_samples(Counter *counter)
{
	qsort_interruptible(counter->samples, counter->count, sizeof(Sample), compare_samples, counter);
}

/*
 * The last sample before the next reset. The rises up to it add up to its value, less the first
 * sample's if no reset came before. Summing whole rises keeps rounding out of a float's result.
 */
static Size
end_of_rise(const Counter *counter, Size at)
{
	const Sample *samples = counter->samples;

	CHECK_FOR_INTERRUPTS();
	while (at + 1 < counter->count &&
		   wm_ordinal_compare(counter->value_kind, samples[at + 1].value, samples[at].value) >= 0)
		at++;
	return at;
}

Datum
wm_increase_final_float(PG_FUNCTION_ARGS)
{
	Counter *counter = wm_support_state(fcinfo, 0);
	double total = 0;
	Size at;

	if (counter->value_kind != WM_ORDINAL_FLOAT)
		wm_damaged("a counter of another type");
	sort_samples(counter);
	at = end_of_rise(counter, 0);
	if (at > 0)
		total += float8_mi(counter->samples[at].value.real, counter->samples[0].value.real);
	while (at + 1 < counter->count)
	{
		at = end_of_rise(counter, at + 1);
		total = float8_pl(total, counter->samples[at].value.real);
	}
	PG_RETURN_FLOAT8(total);
}

static Datum
numeric_at(const Counter *counter, Size at)
{
	WmOrdinal value = counter->samples[at].value;

	return NumericGetDatum(counter->value_kind == WM_ORDINAL_NUMERIC
							   ? value.numeric
							   : int64_to_numeric(value.integer));
}

Datum
wm_increase_final_numeric(PG_FUNCTION_ARGS)
{
	Counter *counter = wm_support_state(fcinfo, 0);
	Datum total = NumericGetDatum(int64_to_numeric(0));
	Size at;

	if (counter->value_kind == WM_ORDINAL_FLOAT)
		wm_damaged("a counter of another type");
	sort_samples(counter);
	at = end_of_rise(counter, 0);
	if (at > 0)
		total = DirectFunctionCall2(numeric_sub, numeric_at(counter, at), numeric_at(counter, 0));
	while (at + 1 < counter->count)
	{
		at = end_of_rise(counter, at + 1);
		total = DirectFunctionCall2(numeric_add, total, numeric_at(counter, at));
	}
	return total;
}
