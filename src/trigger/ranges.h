/*
 * A source's times: reading them, and the ranges of the column's values that hold them in order.
 *
 * Unlike wm_time_range_sql, the bounds are parameters for a cached plan, each unit has a range of
 * its own, and they take in finite values that lie beyond the valid times.
 */
#ifndef WM_TRIGGER_RANGES_H
#define WM_TRIGGER_RANGES_H

#include "time/units.h"

/* Seconds, and each smaller unit on both sides of zero. */
#define WM_MAX_RANGES 7

typedef struct WmRange
{
	Datum from; /* both inclusive, and of the type wm_bound_type */
	Datum to;
	bool without_from; /* a numeric has no next value, so wm_in_range must drop the bound itself */
	bool without_to;
} WmRange;

extern Oid wm_bound_type(const WmTimeReader *reader);

/* Disjoint ranges that hold at least every value that reads as "since" or later. */
extern int wm_ranges_since(const WmTimeReader *reader, TimestampTz since, WmRange *ranges);

extern bool wm_in_range(const WmRange *range, Datum value);

/* False for infinity and NaN. A finite value out of range reads as just beyond the valid times. */
extern bool wm_read_row_time(const WmTimeReader *reader, Datum value, TimestampTz *time);

/* The earliest time that a value can read as, when it sorts after one that reads as "time". */
extern TimestampTz wm_earliest_after(const WmTimeReader *reader, TimestampTz time);

#endif
