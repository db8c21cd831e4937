/*
 * The local clock of a time zone.
 *
 * A "reading" is what that clock shows, as a Timestamp. Readings rise with instants, except where
 * the clock is changed: set forward it skips some, and set back it repeats some.
 */
#ifndef WM_ZONE_H
#define WM_ZONE_H

#include "time/instant.h"

/* Every reading is less than this far from its instant. wm_time_zone sees to it. */
#define WM_MAX_ZONE_OFFSET USECS_PER_DAY

/*
 * The time over which a zone's rules can be stored: the years 1970 to 2099. Outside it, those of
 * the installed tzdata apply.
 */
#define WM_STORED_RULES_FROM WM_UNIX_EPOCH
#define WM_STORED_RULES_UNTIL (INT64CONST(36525) * USECS_PER_DAY)

typedef struct WmZoneChange
{
	TimestampTz at;
	int64 offset; /* from then on */
} WmZoneChange;

/* A zone's offsets through time. See zone_rules.h. */
typedef struct WmZoneRules
{
	const pg_tz *installed;
	int count;             /* 0: only the installed rules apply */
	WmZoneChange *changes; /* in order, the first at WM_STORED_RULES_FROM */
	TimestampTz settled;   /* what tzdata says of earlier times is no longer followed */
} WmZoneRules;

typedef struct WmZone
{
	const WmZoneRules *rules; /* NULL when the offset never changes */
	int64 offset;             /* and then, the reading less the instant */
} WmZone;

/* A stretch of time in which the clock is not changed. */
typedef struct WmZoneEra
{
	TimestampTz start;
	TimestampTz end; /* may be WM_NEVER */
	int64 offset;
	int64 next_offset;       /* from "end" on */
	Timestamp first_reading; /* counting those that were skipped at "start" */
} WmZoneEra;

extern WmZone wm_zone(const WmZoneRules *rules);

/* What is left of the era that holds "time". */
extern WmZoneEra wm_zone_era(const WmZoneRules *rules, TimestampTz time);
extern WmZoneEra wm_zone_next_era(const WmZoneRules *rules, const WmZoneEra *era);

/* The highest reading from "from", which may be WM_NO_TIME, up to and including "to". */
extern Timestamp wm_zone_peak(const WmZone *zone, TimestampTz from, TimestampTz to);

/* The first instant at or after "from", which may be WM_NO_TIME, that reads "reading" or more. */
extern TimestampTz wm_zone_reaches(const WmZone *zone, TimestampTz from, Timestamp reading);

/*
 * The instant that AT TIME ZONE gives: the second pass of a repeated reading, and a skipped reading
 * as if the clock had not been changed yet.
 */
extern TimestampTz wm_zone_instant(const WmZoneRules *rules, Timestamp reading);

/* The least reading for which wm_zone_instant gives "time" or later. */
extern Timestamp wm_zone_readings_from(const WmZoneRules *rules, TimestampTz time);

/* The least reading from which on wm_zone_instant gives nothing before "time". */
extern Timestamp wm_zone_readings_until(const WmZoneRules *rules, TimestampTz time);

#endif
