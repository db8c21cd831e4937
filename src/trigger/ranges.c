/*
 * A source's times. See ranges.h.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/numeric.h"

#include "trigger/ranges.h"

#define E11 WM_AUTO_SECONDS_LIMIT
#define E14 (E11 * 1000)
#define E17 (E14 * 1000)

/* Longer than any change of a zone's offset. */
#define ZONE_MARGIN (26 * USECS_PER_HOUR)

/* The numbers that are read in one unit. An edge belongs to the band that is further from zero. */
typedef struct Band
{
	WmTimeUnit unit;
	int64 low; /* the ends of int64 stand for no edge */
	int64 high;
} Band;

static const Band auto_bands[WM_MAX_RANGES] = {
	{WM_UNIT_NS, PG_INT64_MIN, -E17}, {WM_UNIT_US, -E17, -E14}, {WM_UNIT_MS, -E14, -E11},
	{WM_UNIT_S, -E11, E11},           {WM_UNIT_MS, E11, E14},   {WM_UNIT_US, E14, E17},
	{WM_UNIT_NS, E17, PG_INT64_MAX}};

static const int64 nanoseconds_in[] = {
	[WM_UNIT_S] = 1000000000, [WM_UNIT_MS] = 1000000, [WM_UNIT_US] = 1000, [WM_UNIT_NS] = 1};

Oid
wm_bound_type(const WmTimeReader *reader)
{
	switch (reader->type)
	{
		case INT2OID:
		case INT4OID:
			return INT8OID;
		case FLOAT4OID:
			return FLOAT8OID;
		default:
			return reader->type;
	}
}

static int64
divide_up(int64 dividend, int64 divisor)
{
	return dividend / divisor + (dividend % divisor > 0);
}

static bool
excludes_low(const Band *band)
{
	return band->low < 0 && band->low != PG_INT64_MIN;
}

static bool
excludes_high(const Band *band)
{
	return band->high > 0 && band->high != PG_INT64_MAX;
}

static bool
integer_range(Oid type, const Band *band, TimestampTz since, WmRange *range)
{
	int64 from = band->low + excludes_low(band);
	int64 to = band->high - excludes_high(band);

	if (since != WM_NO_TIME)
	{
		int64 first = since - WM_UNIX_EPOCH;

		if (band->unit != WM_UNIT_NS)
			first = divide_up(first, nanoseconds_in[band->unit] / 1000);
		else if (pg_mul_s64_overflow(first, 1000, &first))
			first = since < 0 ? PG_INT64_MIN : PG_INT64_MAX;
		from = Max(from, first);
	}
	*range = (WmRange){Int64GetDatum(from), Int64GetDatum(to)};
	return from <= to && (type == INT8OID || (from <= PG_INT32_MAX && to >= PG_INT32_MIN));
}

static bool
float_range(Oid type, const Band *band, TimestampTz since, WmRange *range)
{
	double from = band->low == PG_INT64_MIN ? -DBL_MAX : (double) band->low;
	double to = band->high == PG_INT64_MAX ? DBL_MAX : (double) band->high;

	if (excludes_low(band))
		from = nextafter(from, 0);
	if (excludes_high(band))
		to = nextafter(to, 0);
	if (since != WM_NO_TIME)
	{
		double first =
			(double) (since - WM_UNIX_EPOCH - 1) * 1000 / (double) nanoseconds_in[band->unit];

		/* Leave room for rounding, here and in the reading of a value. */
		first -= fabs(first) * (type == FLOAT4OID ? FLT_EPSILON : 4 * DBL_EPSILON);
		from = Max(from, first);
	}
	*range = (WmRange){Float8GetDatum(from), Float8GetDatum(to)};
	return from <= to;
}

static Datum
numeric_edge(int64 edge)
{
	if (edge != PG_INT64_MIN && edge != PG_INT64_MAX)
		return NumericGetDatum(int64_to_numeric(edge));
	return DirectFunctionCall1(float8_numeric, Float8GetDatum(edge < 0 ? -HUGE_VAL : HUGE_VAL));
}

static int
compare_numerics(Datum a, Datum b)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, a, b));
}

static bool
numeric_range(const Band *band, TimestampTz since, WmRange *range)
{
	*range = (WmRange){numeric_edge(band->low), numeric_edge(band->high), excludes_low(band),
					   excludes_high(band)};
	if (since != WM_NO_TIME)
	{
		int decimals = band->unit == WM_UNIT_S ? 6 : band->unit == WM_UNIT_MS ? 3 : 0;
		Datum first = NumericGetDatum(int64_div_fast_to_numeric(since - WM_UNIX_EPOCH, decimals));

		if (band->unit == WM_UNIT_NS)
			first = DirectFunctionCall2(numeric_mul, first, numeric_edge(1000));
		if (compare_numerics(first, range->from) > 0)
		{
			range->from = first;
			range->without_from = false;
		}
	}
	return compare_numerics(range->from, range->to) <= 0;
}

static bool
number_range(Oid type, const Band *band, TimestampTz since, WmRange *range)
{
	if (type == NUMERICOID)
		return numeric_range(band, since, range);
	if (type == FLOAT4OID || type == FLOAT8OID)
		return float_range(type, band, since, range);
	return integer_range(type, band, since, range);
}

/* The least and the greatest of the zone's offsets from UTC around that time. */
static void
offsets_around(const WmZoneRules *zone, TimestampTz time, int64 *least, int64 *greatest)
{
	*least = PG_INT64_MAX;
	*greatest = PG_INT64_MIN;
	for (int side = -1; side <= 1; side++)
	{
		int64 offset = wm_zone_era(zone, time + side * ZONE_MARGIN).offset;

		*least = Min(*least, offset);
		*greatest = Max(*greatest, offset);
	}
}

static WmRange
calendar_range(const WmTimeReader *reader, TimestampTz since)
{
	int64 from = since == WM_NO_TIME ? MIN_TIMESTAMP : since;

	if (since != WM_NO_TIME && reader->type != TIMESTAMPTZOID)
	{
		int64 least;
		int64 greatest;

		offsets_around(reader->zone, since, &least, &greatest);
		from += least;
	}
	if (reader->type == DATEOID)
		return (WmRange){DateADTGetDatum((DateADT) divide_up(from, USECS_PER_DAY)),
						 DateADTGetDatum(DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1)};

	return (WmRange){Int64GetDatum(from), Int64GetDatum(END_TIMESTAMP - 1)};
}

int
wm_ranges_since(const WmTimeReader *reader, TimestampTz since, WmRange *ranges)
{
	int count = 0;

	since = since < WM_TIME_MIN ? WM_NO_TIME : Min(since, WM_TIME_MAX);
	if (reader->type == TIMESTAMPTZOID || reader->type == TIMESTAMPOID || reader->type == DATEOID)
	{
		ranges[0] = calendar_range(reader, since);
		return 1;
	}
	if (reader->unit != WM_UNIT_AUTO)
		return number_range(reader->type, &(Band){reader->unit, PG_INT64_MIN, PG_INT64_MAX}, since,
							ranges);
	for (int i = 0; i < WM_MAX_RANGES; i++)
	{
		WmRange range;

		if (number_range(reader->type, &auto_bands[i], since, &range))
			ranges[count++] = range;
	}
	return count;
}

bool
wm_in_range(const WmRange *range, Datum value)
{
	return !(range->without_from && compare_numerics(value, range->from) == 0) &&
		   !(range->without_to && compare_numerics(value, range->to) == 0);
}

/* A number that has the value's sign, and is finite if the value is. */
static double
rough_value(Oid type, Datum value)
{
	switch (type)
	{
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case INT8OID:
			return (double) DatumGetInt64(value);
		case FLOAT4OID:
			return DatumGetFloat4(value);
		case FLOAT8OID:
			return DatumGetFloat8(value);
		case DATEOID:
			return DATE_NOT_FINITE(DatumGetDateADT(value)) ? HUGE_VAL : DatumGetDateADT(value);
		case NUMERICOID:
			if (numeric_is_nan(DatumGetNumeric(value)) || numeric_is_inf(DatumGetNumeric(value)))
				return HUGE_VAL;
			return compare_numerics(value, numeric_edge(0));
		default:
			return TIMESTAMP_NOT_FINITE(DatumGetInt64(value)) ? HUGE_VAL
															  : (double) DatumGetInt64(value);
	}
}

bool
wm_read_row_time(const WmTimeReader *reader, Datum value, TimestampTz *time)
{
	double rough;

	if (likely(wm_read_time(reader, value, time)))
		return true;
	rough = rough_value(reader->type, value);
	*time = rough > 0 ? WM_TIME_MAX + 1 : WM_TIME_MIN - 1;
	return isfinite(rough);
}

TimestampTz
wm_earliest_after(const WmTimeReader *reader, TimestampTz time)
{
	int64 least;
	int64 greatest;

	if (reader->type != TIMESTAMPOID && reader->type != DATEOID)
		return time;

	/* A reading that the zone skips may count as later than the readings that follow it. */
	offsets_around(reader->zone, time, &least, &greatest);
	return time - (greatest - least);
}
