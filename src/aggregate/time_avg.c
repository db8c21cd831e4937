/*
 * The transition and final functions of wm_time_avg. Its state is in samples.h.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"

#include "aggregate/samples.h"
#include "aggregate/support.h"
#include "aggregate/value.h"

PG_FUNCTION_INFO_V1(wm_time_avg_add);
PG_FUNCTION_INFO_V1(wm_time_avg_final);

static bool
is_finite(Oid type, Datum time)
{
	switch (type)
	{
		case DATEOID:
			return !DATE_NOT_FINITE(DatumGetDateADT(time));
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return !TIMESTAMP_NOT_FINITE(DatumGetTimestamp(time));
		case FLOAT8OID:
			return isfinite(DatumGetFloat8(time));
		case NUMERICOID:
			return !numeric_is_nan(DatumGetNumeric(time)) && !numeric_is_inf(DatumGetNumeric(time));
		default:
			return true;
	}
}

/* No mean is defined over an endless time. */
Datum
wm_time_avg_add(PG_FUNCTION_ARGS)
{
	Oid type = wm_sample_time_type(fcinfo);

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2) || is_finite(type, PG_GETARG_DATUM(2)))
		return wm_increase_add(fcinfo);
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("wm_time_avg cannot take a sample at %s", wm_output_value(type, PG_GETARG_DATUM(2))),
		errhint("Leave such rows out, with FILTER or WHERE."));
}

/*
 * Exact times are subtracted before they are rounded: nanoseconds since 1970 do not fit a double.
 */
static double
time_between(const WmSamples *series, Size first, Size last)
{
	WmOrdinal from = series->samples[first].time;
	WmOrdinal to = series->samples[last].time;
	Datum difference;
	double length;

	if (wm_ordinal_compare(series->time_kind, from, to) == 0)
		return 0;
	if (series->time_kind == WM_ORDINAL_INTEGER)
		return (double) ((uint64) to.integer - (uint64) from.integer);
	if (series->time_kind == WM_ORDINAL_FLOAT)
		return to.real - from.real;
	difference = DirectFunctionCall2(numeric_sub, NumericGetDatum(to.numeric),
									 NumericGetDatum(from.numeric));
	length = DatumGetFloat8(DirectFunctionCall1(numeric_float8, difference));
	pfree(DatumGetPointer(difference));
	return length;
}

/* Time is counted in "unit". Rounding never takes the mean beyond the values that it is of. */
static double
weighted_mean(const WmSamples *series, double span, double unit)
{
	double sum = 0;
	double least = get_float8_infinity();
	double greatest = -least;
	double mean;

	for (Size i = 0; i + 1 < series->count; i++)
	{
		double value = series->samples[i].value.real;
		double held = time_between(series, i, i + 1);

		CHECK_FOR_INTERRUPTS();
		if (held == 0)
			continue;
		sum += value * (held / unit);
		least = Min(least, value);
		greatest = Max(greatest, value);
	}
	mean = sum / (span / unit);
	return isfinite(mean) ? Min(Max(mean, least), greatest) : mean;
}

Datum
wm_time_avg_final(PG_FUNCTION_ARGS)
{
	WmSamples *series = wm_support_state(fcinfo, 0);
	double span;
	double mean;

	if (series->value_kind != WM_ORDINAL_FLOAT)
		wm_damaged("samples of another type");
	wm_sort_samples(series);
	span = time_between(series, 0, series->count - 1);
	if (span == 0)
		PG_RETURN_FLOAT8(series->samples[series->count - 1].value.real);

	/* Whole numbers add up exactly. Shares of the span do not, but they cannot overflow. */
	mean = weighted_mean(series, span, 1);
	PG_RETURN_FLOAT8(isfinite(mean) ? mean : weighted_mean(series, span, span));
}
