/*
 * Reading a time column's value as an instant. See units.h.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "time/units.h"
#include "time/zone.h"
#include "time/zone_rules.h"

static const char *const unit_names[] = {[WM_UNIT_AUTO] = "auto",
										 [WM_UNIT_S] = "s",
										 [WM_UNIT_MS] = "ms",
										 [WM_UNIT_US] = "us",
										 [WM_UNIT_NS] = "ns"};

static WmTimeUnit
unit_named(const char *name)
{
	for (size_t i = 0; i < lengthof(unit_names); i++)
		if (pg_strcasecmp(name, unit_names[i]) == 0)
			return (WmTimeUnit) i;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("time_unit \"%s\" not recognized", name),
			errhint("Use 'auto', 's', 'ms', 'us' or 'ns'."));
}

int64
wm_time_reading(const WmTimeReader *reader)
{
	uint64 digest = hash_bytes_uint32_extended(reader->unit, reader->type);

	if (reader->type == TIMESTAMPOID || reader->type == DATEOID)
	{
		const bytea *rules = wm_save_zone_rules(reader->zone);

		digest = hash_bytes_extended((const unsigned char *) rules, (int) VARSIZE(rules), digest);
	}
	return reader->type == TIMESTAMPTZOID ? 0 : (int64) (digest | 1);
}

void
wm_time_reader(WmTimeReader *reader, const char *column, Oid type, const char *unit,
			   const char *time_zone)
{
	reader->type = getBaseType(type);
	reader->unit = unit_named(unit);
	reader->zone = wm_time_zone(time_zone);

	switch (reader->type)
	{
		case TIMESTAMPTZOID:
		case TIMESTAMPOID:
		case DATEOID:
			if (reader->unit != WM_UNIT_AUTO)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("time_unit \"%s\" does not apply to column \"%s\" of type %s", unit,
							   column, format_type_be(type)),
						errhint("Leave time_unit at 'auto' unless the column is a number."));
			break;
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			break;
		default:
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" of type %s cannot be a time column", column,
						   format_type_be(type)),
					errhint("Use a timestamptz, timestamp or date column, or a number since the "
							"Unix epoch."));
	}
}

/* Takes the whole part of a number, or anything beyond 1e17 for one that does not fit. */
static WmTimeUnit
unit_of(const WmTimeReader *reader, int64 whole)
{
	int64 limit = WM_AUTO_SECONDS_LIMIT;
	WmTimeUnit unit = WM_UNIT_S;

	if (reader->unit != WM_UNIT_AUTO)
		return reader->unit;
	for (; unit < WM_UNIT_NS && (whole >= limit || whole <= -limit); unit++)
		limit *= 1000;
	return unit;
}

static bool
from_unix_time(int64 microseconds, TimestampTz *time)
{
	return !pg_add_s64_overflow(microseconds, WM_UNIX_EPOCH, time);
}

static bool
from_integer(const WmTimeReader *reader, int64 value, TimestampTz *time)
{
	WmTimeUnit unit = unit_of(reader, value);

	if (unit == WM_UNIT_NS)
		return from_unix_time(wm_floor_div(value, 1000), time);
	return !pg_mul_s64_overflow(value, wm_unit_length(unit), &value) && from_unix_time(value, time);
}

/*
 * The double nearest to 0.3 is a little less than 0.3, yet whoever wrote it meant 300 ms. So round
 * to the nearest microsecond, and step back only if that one has a greater double of its own.
 */
static bool
from_float(const WmTimeReader *reader, double value, TimestampTz *time)
{
	WmTimeUnit unit;
	double length;
	double part;
	int64 result;

	if (isnan(value) || fabs(value) >= 1e21)
		return false;
	unit = unit_of(reader, (int64) Min(fabs(value), 1e18));
	if (unit == WM_UNIT_NS)
	{
		double nearest = rint(value / 1000);

		return from_unix_time((int64) nearest - (nearest * 1000 > value), time);
	}

	length = (double) wm_unit_length(unit);
	if (fabs(value) * length >= 1e18)
		return false;
	part = (value - trunc(value)) * length;
	result = (int64) value * wm_unit_length(unit) + (int64) rint(part);
	if (rint(part) > part && (double) result / length > value)
		result--;
	return from_unix_time(result, time);
}

/* Works on the digits, which is exact at any precision and cannot raise an error. */
static bool
from_digits(const WmTimeReader *reader, const char *text, TimestampTz *time)
{
	bool negative = text[0] == '-';
	const char *at = text + negative;
	int whole_digits = (int) strspn(at, "0123456789");
	int64 magnitude = 1;
	int64 result = 0;
	int wanted;

	if (whole_digits == 0) /* NaN or Infinity */
		return false;
	for (int i = 1; i < Min(whole_digits, 18); i++)
		magnitude *= 10;
	wanted = whole_digits + wm_unit_exponent(unit_of(reader, magnitude));
	if (wanted > 18)
		return false;

	for (int i = 0; i < wanted; i++)
	{
		if (*at == '.')
			at++;
		result = result * 10 + (*at != '\0' ? *at++ - '0' : 0);
	}
	if (negative)
		result = -result - (at[strspn(at, "0.")] != '\0');
	return from_unix_time(result, time);
}

static bool
from_reading(const WmTimeReader *reader, Timestamp reading, TimestampTz *time)
{
	if (reading < WM_TIME_MIN - WM_MAX_ZONE_OFFSET || reading > WM_TIME_MAX + WM_MAX_ZONE_OFFSET)
		return false;
	*time = wm_zone_instant(reader->zone, reading);
	return true;
}

static bool
convert(const WmTimeReader *reader, Datum value, TimestampTz *time)
{
	Timestamp midnight;

	switch (reader->type)
	{
		case TIMESTAMPTZOID:
			*time = DatumGetTimestampTz(value);
			return true;
		case TIMESTAMPOID:
			return from_reading(reader, DatumGetTimestamp(value), time);
		case DATEOID:
			return !pg_mul_s64_overflow(DatumGetDateADT(value), USECS_PER_DAY, &midnight) &&
				   from_reading(reader, midnight, time);
		case INT2OID:
			return from_integer(reader, DatumGetInt16(value), time);
		case INT4OID:
			return from_integer(reader, DatumGetInt32(value), time);
		case INT8OID:
			return from_integer(reader, DatumGetInt64(value), time);
		case FLOAT4OID:
			return from_float(reader, DatumGetFloat4(value), time);
		case FLOAT8OID:
			return from_float(reader, DatumGetFloat8(value), time);
		case NUMERICOID:
			return from_digits(reader, DatumGetCString(DirectFunctionCall1(numeric_out, value)),
							   time);
		default:
			elog(ERROR, "unexpected type %u of a time column", reader->type);
	}
}

bool
wm_convert_time(const WmTimeReader *reader, Datum value, TimestampTz *time)
{
	return convert(reader, value, time) && *time >= WM_TIME_MIN && *time <= WM_TIME_MAX;
}
