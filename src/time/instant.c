/*
 * Reading the settings that are lengths of time.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "time/instant.h"

#define USECS_PER_YEAR (USECS_PER_DAY * 1461 / 4)

/* Two such lengths and an event's time add up without overflow. */
#define MAX_SETTING_YEARS 100000

char *
wm_interval_text(const Interval *interval)
{
	return DatumGetCString(DirectFunctionCall1(interval_out, PointerGetDatum(interval)));
}

static bool
add_units(int64 *length, int64 count, int64 unit)
{
	int64 product;

	return !pg_mul_s64_overflow(count, unit, &product) &&
		   !pg_add_s64_overflow(*length, product, length);
}

int64
wm_interval_length(const Interval *interval, const char *setting)
{
	int64 length = interval->time;

	/* An infinite interval has every field at its limit, so it overflows. */
	if (!add_units(&length, interval->day, USECS_PER_DAY) ||
		!add_units(&length, interval->month % MONTHS_PER_YEAR, DAYS_PER_MONTH * USECS_PER_DAY) ||
		!add_units(&length, interval->month / MONTHS_PER_YEAR, USECS_PER_YEAR) ||
		length > MAX_SETTING_YEARS * USECS_PER_YEAR)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s \"%s\" is out of range", setting, wm_interval_text(interval)),
				errhint("Use an interval between zero and %d years.", MAX_SETTING_YEARS));
	if (length < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s \"%s\" is negative", setting, wm_interval_text(interval)),
				errhint("Use an interval of zero or more."));
	return length;
}
