/*
 * The final functions of wm_increase. Its state is in samples.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"

#include "aggregate/samples.h"
#include "aggregate/support.h"

PG_FUNCTION_INFO_V1(wm_increase_final_float);
PG_FUNCTION_INFO_V1(wm_increase_final_numeric);

/*
 * The last sample before the next reset. The rises up to it add up to its value, less the first
 * sample's if no reset came before. Summing whole rises keeps rounding out of a float's result.
 */
static Size
end_of_rise(const WmSamples *counter, Size at)
{
	const WmSample *samples = counter->samples;

	CHECK_FOR_INTERRUPTS();
	while (at + 1 < counter->count &&
		   wm_ordinal_compare(counter->value_kind, samples[at + 1].value, samples[at].value) >= 0)
		at++;
	return at;
}

Datum
wm_increase_final_float(PG_FUNCTION_ARGS)
{
	WmSamples *counter = wm_support_state(fcinfo, 0);
	double total = 0;
	Size at;

	if (counter->value_kind != WM_ORDINAL_FLOAT)
		wm_damaged("a counter of another type");
	wm_sort_samples(counter);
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
numeric_at(const WmSamples *counter, Size at)
{
	WmOrdinal value = counter->samples[at].value;

	return NumericGetDatum(counter->value_kind == WM_ORDINAL_NUMERIC
							   ? value.numeric
							   : int64_to_numeric(value.integer));
}

Datum
wm_increase_final_numeric(PG_FUNCTION_ARGS)
{
	WmSamples *counter = wm_support_state(fcinfo, 0);
	Datum total = NumericGetDatum(int64_to_numeric(0));
	Size at;

	if (counter->value_kind == WM_ORDINAL_FLOAT)
		wm_damaged("a counter of another type");
	wm_sort_samples(counter);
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
