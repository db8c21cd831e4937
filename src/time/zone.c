/*
 * The local clock of a time zone. See zone.h.
 *
 * The server can only find the next clock change, so each function starts from an instant that is
 * surely early enough, and walks forward through the few eras that can matter.
 */
#include "postgres.h"

#include "time/zone.h"

WmZone
wm_zone(const WmZoneRules *rules)
{
	long seconds;

	if (pg_get_timezone_offset(rules->installed, &seconds) &&
		(rules->count == 0 ||
		 (rules->count == 1 && rules->changes[0].offset == seconds * USECS_PER_SEC)))
		return (WmZone){.offset = seconds * USECS_PER_SEC};
	return (WmZone){.rules = rules};
}

static WmZoneEra
look_up_era(const pg_tz *rules, pg_time_t second)
{
	long before;
	long after;
	int is_dst;
	pg_time_t change;
	int found = pg_next_dst_boundary(&second, &before, &is_dst, &change, &after, &is_dst, rules);
	WmZoneEra era = {.end = WM_NEVER};

	if (found < 0)
		elog(ERROR, "could not find the offset of a time zone at " INT64_FORMAT, (int64) second);
	era.offset = era.next_offset = before * USECS_PER_SEC;
	if (found > 0)
	{
		era.end = change * USECS_PER_SEC + WM_UNIX_EPOCH;
		era.next_offset = after * USECS_PER_SEC;
	}
	return era;
}

static WmZoneEra
installed_era(const pg_tz *rules, TimestampTz time)
{
	pg_time_t second = wm_floor_div(time - WM_UNIX_EPOCH, USECS_PER_SEC);
	WmZoneEra era = look_up_era(rules, second);

	/* In the very second of its table's last change, the server overlooks that the rules recur. */
	return era.end == WM_NEVER ? look_up_era(rules, second + 1) : era;
}

static WmZoneEra
stored_era(const WmZoneRules *rules, TimestampTz time)
{
	const WmZoneChange *changes = rules->changes;
	int next = 1;

	for (int high = rules->count; next < high;)
	{
		int middle = next + (high - next) / 2;

		if (changes[middle].at <= time)
			next = middle + 1;
		else
			high = middle;
	}
	if (next < rules->count)
		return (WmZoneEra){.end = changes[next].at,
						   .offset = changes[next - 1].offset,
						   .next_offset = changes[next].offset};
	return (WmZoneEra){.end = WM_STORED_RULES_UNTIL,
					   .offset = changes[next - 1].offset,
					   .next_offset =
						   installed_era(rules->installed, WM_STORED_RULES_UNTIL).offset};
}

WmZoneEra
wm_zone_era(const WmZoneRules *rules, TimestampTz time)
{
	bool is_stored =
		rules->count > 0 && time >= WM_STORED_RULES_FROM && time < WM_STORED_RULES_UNTIL;
	WmZoneEra era = is_stored ? stored_era(rules, time) : installed_era(rules->installed, time);

	if (rules->count > 0 && time < WM_STORED_RULES_FROM && era.end >= WM_STORED_RULES_FROM)
	{
		era.end = WM_STORED_RULES_FROM;
		era.next_offset = rules->changes[0].offset;
	}
	era.start = time;
	era.first_reading = time + era.offset;
	return era;
}

WmZoneEra
wm_zone_next_era(const WmZoneRules *rules, const WmZoneEra *era)
{
	WmZoneEra next = wm_zone_era(rules, era->end);

	next.first_reading = next.start + Min(era->offset, next.offset);
	return next;
}

Timestamp
wm_zone_peak(const WmZone *zone, TimestampTz from, TimestampTz to)
{
	Timestamp peak = WM_NO_TIME;
	WmZoneEra era;

	if (zone->rules == NULL)
		return to + zone->offset;

	era = wm_zone_era(zone->rules, Max(from, to - 2 * WM_MAX_ZONE_OFFSET));
	for (; era.end <= to; era = wm_zone_next_era(zone->rules, &era))
		peak = Max(peak, era.end - 1 + era.offset);
	return Max(peak, to + era.offset);
}

TimestampTz
wm_zone_reaches(const WmZone *zone, TimestampTz from, Timestamp reading)
{
	WmZoneEra era;

	if (zone->rules == NULL)
		return Max(from, reading - zone->offset);

	era = wm_zone_era(zone->rules, Max(from, reading - WM_MAX_ZONE_OFFSET));
	while (reading - era.offset >= era.end)
		era = wm_zone_next_era(zone->rules, &era);
	return Max(era.start, reading - era.offset);
}

TimestampTz
wm_zone_instant(const WmZoneRules *rules, Timestamp reading)
{
	WmZoneEra era = wm_zone_era(rules, reading - WM_MAX_ZONE_OFFSET);

	while (reading - era.next_offset >= era.end)
		era = wm_zone_next_era(rules, &era);
	return reading - era.offset;
}

Timestamp
wm_zone_readings_from(const WmZoneRules *rules, TimestampTz time)
{
	WmZoneEra era = wm_zone_era(rules, time - 2 * WM_MAX_ZONE_OFFSET);

	while (Max(time, era.start) + era.offset - era.next_offset >= era.end)
		era = wm_zone_next_era(rules, &era);
	return Max(time, era.start) + era.offset;
}

Timestamp
wm_zone_readings_until(const WmZoneRules *rules, TimestampTz time)
{
	WmZoneEra era = wm_zone_era(rules, time - 2 * WM_MAX_ZONE_OFFSET);

	while (era.end < time)
		era = wm_zone_next_era(rules, &era);

	/* Readings that the next era repeats are taken to be its own. */
	if (era.end != WM_NEVER)
		return Min(time + era.offset, era.end + era.next_offset);
	return time + era.offset;
}
