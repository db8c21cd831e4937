/*
 * The reverse of units.c: an SQL condition on a time column for a range of instants.
 *
 * It compares the bare column with constants of a built-in type in the column's operator family, so
 * an index can serve it and postgres_fdw sends it on. No constant depends on a client's settings.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/datetime.h"

#include "time/units.h"
#include "time/zone.h"

typedef struct Condition
{
	StringInfoData sql;
	int ranges;
	const char *column;
	Oid type;
} Condition;

/* A NULL bound is left out. */
static void
add_range(Condition *condition, const char *type_name, const char *from, const char *below)
{
	StringInfo sql = &condition->sql;

	appendStringInfo(sql, "%s%s >= '%s'::pg_catalog.%s", condition->ranges++ > 0 ? " OR " : "",
					 condition->column, from, type_name);
	if (below != NULL)
		appendStringInfo(sql, " AND %s < '%s'::pg_catalog.%s", condition->column, below, type_name);
}

static int64
ceil_div(int64 dividend, int64 divisor)
{
	return -wm_floor_div(-dividend, divisor);
}

static char *
timestamp_text(Timestamp value, bool in_utc)
{
	char text[MAXDATELEN + 1];
	struct pg_tm tm;
	fsec_t fraction;

	if (timestamp2tm(value, NULL, &tm, &fraction, NULL, NULL) != 0)
		elog(ERROR, "bound of a time range is out of range");
	tm.tm_isdst = 0;
	EncodeDateTime(&tm, fraction, in_utc, 0, NULL, USE_ISO_DATES, text);
	return pstrdup(text);
}

/* The first day whose midnight is at or after the reading. */
static char *
date_text(Timestamp reading)
{
	char text[MAXDATELEN + 1];
	struct pg_tm tm = {0};

	j2date((int) ceil_div(reading, USECS_PER_DAY) + POSTGRES_EPOCH_JDATE, &tm.tm_year, &tm.tm_mon,
		   &tm.tm_mday);
	EncodeDateOnly(&tm, USE_ISO_DATES, text);
	return pstrdup(text);
}

static void
add_readings(Condition *condition, const WmZoneRules *zone, TimestampTz since, TimestampTz until)
{
	Timestamp from = wm_zone_readings_from(zone, since);
	Timestamp below = wm_zone_readings_until(zone, until);

	if (condition->type == DATEOID)
		add_range(condition, "date", date_text(from), date_text(below));
	else
		add_range(condition, "timestamp", timestamp_text(from, false),
				  timestamp_text(below, false));
}

/* The least count of the unit that reaches a Unix time. False, and saturated, if it overflows. */
static bool
integer_bound(int64 microseconds, WmTimeUnit unit, int64 *bound)
{
	if (unit != WM_UNIT_NS)
		*bound = ceil_div(microseconds, wm_unit_length(unit));
	else if (pg_mul_s64_overflow(microseconds, 1000, bound))
	{
		*bound = microseconds < 0 ? PG_INT64_MIN : PG_INT64_MAX;
		return false;
	}
	return true;
}

static void
add_integers(Condition *condition, WmTimeUnit unit, int64 since, int64 until)
{
	int64 greatest = condition->type == INT8OID ? PG_INT64_MAX : PG_INT32_MAX;
	int64 from;
	int64 below;
	bool from_fits = integer_bound(since, unit, &from);
	bool below_fits = integer_bound(until, unit, &below);

	if ((!from_fits && from > 0) || from >= below || from > greatest || below < -greatest)
		return;
	add_range(condition, "int8", psprintf(INT64_FORMAT, from),
			  below_fits ? psprintf(INT64_FORMAT, below) : NULL);
}

/* Moved outwards by more than the rounding here and in reading a value can add up to. */
static char *
float_text(int64 microseconds, WmTimeUnit unit, int outwards)
{
	double value = unit == WM_UNIT_NS ? (double) microseconds * 1000
									  : (double) microseconds / (double) wm_unit_length(unit);

	return psprintf("%.17g", value + outwards * 4 * DBL_EPSILON * fabs(value));
}

static char *
numeric_text(int64 microseconds, WmTimeUnit unit)
{
	return psprintf(INT64_FORMAT "e%d", microseconds, -wm_unit_exponent(unit));
}

/* The bounds are microseconds since the Unix epoch. */
static void
add_numbers(Condition *condition, WmTimeUnit unit, int64 since, int64 until)
{
	if (since >= until)
		return;
	if (condition->type == NUMERICOID)
		add_range(condition, "numeric", numeric_text(since, unit), numeric_text(until, unit));
	else if (condition->type == FLOAT4OID || condition->type == FLOAT8OID)
		add_range(condition, "float8", float_text(since, unit, -1), float_text(until, unit, 1));
	else
		add_integers(condition, unit, since, until);
}

/*
 * Under "auto" a unit expresses only some instants. Every unit but seconds starts at the same
 * distance from the epoch, on either side, and every unit but nanoseconds stops at the same.
 */
static void
add_every_unit(Condition *condition, int64 since, int64 until)
{
	const int64 inner = WM_AUTO_SECONDS_LIMIT * 1000;
	const int64 outer = WM_AUTO_SECONDS_LIMIT * USECS_PER_SEC;

	add_numbers(condition, WM_UNIT_S, since, Min(until, outer));
	for (WmTimeUnit unit = WM_UNIT_MS; unit <= WM_UNIT_NS; unit++)
	{
		add_numbers(condition, unit, since, Min(until, 1 - inner));
		add_numbers(condition, unit, Max(since, inner),
					unit == WM_UNIT_NS ? until : Min(until, outer));
	}
}

char *
wm_time_range_sql(const WmTimeReader *reader, const char *column, TimestampTz since,
				  TimestampTz until)
{
	Condition condition = {.column = column, .type = reader->type};

	since = Max(since, WM_TIME_MIN);
	until = Min(until, WM_TIME_MAX + 1);
	if (since >= until)
		return pstrdup("false");

	initStringInfo(&condition.sql);
	if (reader->type == TIMESTAMPTZOID)
		add_range(&condition, "timestamptz", timestamp_text(since, true),
				  timestamp_text(until, true));
	else if (reader->type == TIMESTAMPOID || reader->type == DATEOID)
		add_readings(&condition, reader->zone, since, until);
	else if (reader->unit == WM_UNIT_AUTO)
		add_every_unit(&condition, since - WM_UNIX_EPOCH, until - WM_UNIX_EPOCH);
	else
		add_numbers(&condition, reader->unit, since - WM_UNIX_EPOCH, until - WM_UNIX_EPOCH);
	return condition.ranges > 0 ? psprintf("(%s)", condition.sql.data) : pstrdup("false");
}
