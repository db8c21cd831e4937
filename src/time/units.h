/*
 * Reading a time column's value as an instant: timestamptz, timestamp and date in a zone, or a
 * number (smallint, integer, bigint, real, double precision, numeric) since the Unix epoch.
 * Domains over these count as their base type. Nothing here depends on the client's settings.
 */
#ifndef WM_UNITS_H
#define WM_UNITS_H

#include "catalog/pg_type_d.h"
#include "utils/timestamp.h"

#include "time/instant.h"
#include "time/zone.h"

typedef enum WmTimeUnit
{
	WM_UNIT_AUTO,
	WM_UNIT_S,
	WM_UNIT_MS,
	WM_UNIT_US,
	WM_UNIT_NS
} WmTimeUnit;

/* "auto" reads a magnitude under this as seconds, and takes a finer unit for each factor 1,000. */
#define WM_AUTO_SECONDS_LIMIT INT64CONST(100000000000)

/* The unit is ten to this power of microseconds. Not for WM_UNIT_AUTO. */
static inline int
wm_unit_exponent(WmTimeUnit unit)
{
	return 3 * ((int) WM_UNIT_US - (int) unit);
}

/* The microseconds in a second, a millisecond or a microsecond. */
static inline int64
wm_unit_length(WmTimeUnit unit)
{
	return unit == WM_UNIT_S ? USECS_PER_SEC : unit == WM_UNIT_MS ? 1000 : 1;
}

/* It may be copied, and lasts as long as the memory context in which it was set up. */
typedef struct WmTimeReader
{
	Oid type; /* the base type */
	WmTimeUnit unit;
	const WmZoneRules *zone;
} WmTimeReader;

/* Checks the type, the unit and the zone, with errors for the user that name the column. */
extern void wm_time_reader(WmTimeReader *reader, const char *column, Oid type, const char *unit,
						   const char *time_zone);

/* A digest of all that decides a value's instant. It is 0 only for timestamptz. */
extern int64 wm_time_reading(const WmTimeReader *reader);

extern bool wm_convert_time(const WmTimeReader *reader, Datum value, TimestampTz *time);

/*
 * False when the value is infinite, NaN or outside [WM_TIME_MIN, WM_TIME_MAX]. Raises no error.
 * Parts of a microsecond are rounded down. May allocate in the current memory context.
 */
static inline bool
wm_read_time(const WmTimeReader *reader, Datum value, TimestampTz *time)
{
	if (reader->type != TIMESTAMPTZOID)
		return wm_convert_time(reader, value, time);
	*time = DatumGetTimestampTz(value);
	return *time >= WM_TIME_MIN && *time <= WM_TIME_MAX;
}

/*
 * An SQL condition, for pg_catalog's search_path, that holds for at least every row whose
 * "column" (already quoted) reads as an instant in [since, until), and that an index on the column
 * can serve. Either bound may be infinite. It never holds for a NULL or infinite value.
 */
extern char *wm_time_range_sql(const WmTimeReader *reader, const char *column, TimestampTz since,
							   TimestampTz until);

#endif
