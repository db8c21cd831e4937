/*
 * The support functions that wm_increase and wm_time_avg share. See samples.h.
 *
 * Serial form: the version, the kinds of the times and of the values, the number of samples, and
 * each sample's time and value.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgrprotos.h"

#include "aggregate/samples.h"
#include "aggregate/support.h"

#define SAMPLES_VERSION 1
#define FIRST_CAPACITY 4

typedef struct ArgumentTypes
{
	Oid value;
	Oid time;
} ArgumentTypes;

PG_FUNCTION_INFO_V1(wm_increase_add);
PG_FUNCTION_INFO_V1(wm_increase_combine);
PG_FUNCTION_INFO_V1(wm_increase_serial);
PG_FUNCTION_INFO_V1(wm_increase_deserial);

static WmSamples *
new_series(WmOrdinalKind time_kind, WmOrdinalKind value_kind, MemoryContext context)
{
	WmSamples *series = MemoryContextAlloc(context, sizeof(WmSamples));

	*series = (WmSamples){time_kind, value_kind, 0, FIRST_CAPACITY,
						  MemoryContextAlloc(context, FIRST_CAPACITY * sizeof(WmSample))};
	return series;
}

static void
append(WmSamples *series, WmSample sample)
{
	if (series->count == series->capacity)
	{
		series->samples = repalloc_huge(series->samples, series->capacity * 2 * sizeof(WmSample));
		series->capacity *= 2;
	}
	series->samples[series->count++] = sample;
}

static void
append_copy(WmSamples *series, WmSample sample, MemoryContext context)
{
	sample.time = wm_ordinal_copy(series->time_kind, sample.time, context);
	sample.value = wm_ordinal_copy(series->value_kind, sample.value, context);
	append(series, sample);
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

Oid
wm_sample_time_type(FunctionCallInfo fcinfo)
{
	return argument_types(fcinfo)->time;
}

Datum
wm_increase_add(PG_FUNCTION_ARGS)
{
	MemoryContext context = wm_support_context(fcinfo);
	WmSamples *series = wm_support_state(fcinfo, 0);
	const ArgumentTypes *types = argument_types(fcinfo);
	WmSample sample;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return wm_support_return(fcinfo, series);
	if (series == NULL)
		series = new_series(wm_ordinal_kind(types->time), wm_ordinal_kind(types->value), context);
	else if (series->time_kind != wm_ordinal_kind(types->time) ||
			 series->value_kind != wm_ordinal_kind(types->value))
		wm_damaged("a counter of another type");
	sample.value = wm_ordinal_of(types->value, PG_GETARG_DATUM(1));
	sample.time = wm_ordinal_of(types->time, PG_GETARG_DATUM(2));
	append_copy(series, sample, context);
	PG_RETURN_POINTER(series);
}

Datum
wm_increase_combine(PG_FUNCTION_ARGS)
{
	MemoryContext context = wm_support_context(fcinfo);
	WmSamples *series = wm_support_state(fcinfo, 0);
	const WmSamples *other = wm_support_state(fcinfo, 1);

	if (other == NULL)
		return wm_support_return(fcinfo, series);
	if (series == NULL)
		series = new_series(other->time_kind, other->value_kind, context);
	else if (series->time_kind != other->time_kind || series->value_kind != other->value_kind)
		wm_damaged("a counter of another type");
	for (Size i = 0; i < other->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		append_copy(series, other->samples[i], context);
	}
	PG_RETURN_POINTER(series);
}

Datum
wm_increase_serial(PG_FUNCTION_ARGS)
{
	const WmSamples *series = wm_support_state(fcinfo, 0);
	WmSample previous = {0};
	StringInfoData out;

	wm_serial_begin(&out, SAMPLES_VERSION);
	wm_put_uint(&out, series->time_kind);
	wm_put_uint(&out, series->value_kind);
	wm_put_uint(&out, series->count);
	for (Size i = 0; i < series->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		wm_ordinal_save(series->time_kind, series->samples[i].time, previous.time, &out);
		wm_ordinal_save(series->value_kind, series->samples[i].value, previous.value, &out);
		previous = series->samples[i];
	}
	return wm_serial_end(&out);
}

Datum
wm_increase_deserial(PG_FUNCTION_ARGS)
{
	WmReader in = wm_deserial_begin(PG_GETARG_DATUM(0), SAMPLES_VERSION);
	WmOrdinalKind time_kind = wm_ordinal_load_kind(&in);
	WmOrdinalKind value_kind = wm_ordinal_load_kind(&in);
	uint64 count = wm_get_uint(&in);
	WmSamples *series = new_series(time_kind, value_kind, CurrentMemoryContext);
	WmSample sample = {0};

	if (count == 0)
		wm_damaged("a counter with no sample");
	for (; count > 0; count--)
	{
		CHECK_FOR_INTERRUPTS();
		sample.time = wm_ordinal_load(time_kind, sample.time, &in);
		sample.value = wm_ordinal_load(value_kind, sample.value, &in);
		append(series, sample);
	}
	wm_deserial_end(&in);
	PG_RETURN_POINTER(series);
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
	const WmSamples *series = arg;
	const WmSample *a = left;
	const WmSample *b = right;
	int order = wm_ordinal_compare(series->time_kind, a->time, b->time);

	if (order == 0)
		order = wm_ordinal_compare(series->value_kind, a->value, b->value);

	/* 1.0 equals 1.00, but which of them is used shows in the result. */
	if (order == 0 && series->value_kind == WM_ORDINAL_NUMERIC)
		order = scale_of(a->value.numeric) - scale_of(b->value.numeric);
	return order;
}

void
wm_sort_samples(WmSamples *series)
{
	qsort_interruptible(series->samples, series->count, sizeof(WmSample), compare_samples, series);
}
