/*
 * A zone's rules, as installed and as stored. See zone_rules.h.
 *
 * Stored form: the version; "settled"; the number of changes; and for each, its distance from the
 * one before and its offset in seconds.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/bytes.h"
#include "time/zone_rules.h"

#define RULES_VERSION 1

static WmZoneRules *
new_rules(const pg_tz *installed, int capacity)
{
	WmZoneRules *rules = palloc(sizeof(WmZoneRules));

	*rules =
		(WmZoneRules){installed, 0, palloc(capacity * sizeof(WmZoneChange)), WM_STORED_RULES_FROM};
	return rules;
}

/* Only a POSIX-style name can fail this, and such a zone has no more than two offsets. */
static bool
has_usual_offsets(const pg_tz *zone)
{
	WmZoneEra era = wm_zone_era(&(WmZoneRules){zone}, 0);

	return era.offset > -WM_MAX_ZONE_OFFSET && era.offset < WM_MAX_ZONE_OFFSET &&
		   era.next_offset > -WM_MAX_ZONE_OFFSET && era.next_offset < WM_MAX_ZONE_OFFSET;
}

/* Abbreviations are left out: what they mean depends on the client's timezone_abbreviations. */
const WmZoneRules *
wm_time_zone(const char *name)
{
	pg_tz *zone = name[0] != '\0' ? pg_tzset(name) : NULL;

	if (zone == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time zone \"%s\" not recognized", name),
				errhint("Use a name from pg_timezone_names, such as \"Europe/Paris\"."));
	if (!has_usual_offsets(zone) || !pg_tz_acceptable(zone))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time zone \"%s\" is not supported", name),
				errdetail("It uses leap seconds, or is a day or more away from UTC."),
				errhint("Use a name from pg_timezone_names, such as \"Europe/Paris\"."));
	return new_rules(zone, 0);
}

static void
append_change(WmZoneRules *rules, TimestampTz at, int64 offset)
{
	if (rules->count > 0 && rules->changes[rules->count - 1].offset == offset)
		return;
	rules->changes = repalloc(rules->changes, (rules->count + 1) * sizeof(WmZoneChange));
	rules->changes[rules->count++] = (WmZoneChange){at, offset};
}

/* Appends the offsets that "from" has in [start, end). */
static void
append_changes(WmZoneRules *rules, const WmZoneRules *from, TimestampTz start, TimestampTz end)
{
	while (start < end)
	{
		WmZoneEra era = wm_zone_era(from, start);

		append_change(rules, start, era.offset);
		start = era.end;
	}
}

static TimestampTz
storable(TimestampTz time)
{
	return Min(Max(time, WM_STORED_RULES_FROM), WM_STORED_RULES_UNTIL);
}

const WmZoneRules *
wm_follow_tzdata(const WmZoneRules *old, TimestampTz from)
{
	WmZoneRules *rules = new_rules(old->installed, 0);

	rules->settled = Max(storable(from), old->settled);
	append_changes(rules, old, WM_STORED_RULES_FROM, rules->settled);
	append_changes(rules, &(WmZoneRules){old->installed}, rules->settled, WM_STORED_RULES_UNTIL);
	return rules;
}

const WmZoneRules *
wm_override_offset(const WmZoneRules *old, TimestampTz from, TimestampTz to, int64 offset)
{
	WmZoneRules *rules = new_rules(old->installed, 0);

	from = storable(from);
	to = storable(to);
	rules->settled = Max(to, old->settled);
	append_changes(rules, old, WM_STORED_RULES_FROM, from);
	if (from < to)
		append_change(rules, from, offset);
	append_changes(rules, old, to, WM_STORED_RULES_UNTIL);
	return rules;
}

TimestampTz
wm_tzdata_differs_at(const WmZoneRules *rules)
{
	for (TimestampTz time = rules->settled; time < WM_STORED_RULES_UNTIL;)
	{
		WmZoneEra stored = wm_zone_era(rules, time);
		WmZoneEra installed = wm_zone_era(&(WmZoneRules){rules->installed}, time);

		if (stored.offset != installed.offset)
			return time;
		time = Min(stored.end, installed.end);
	}
	return WM_NEVER;
}

bytea *
wm_save_zone_rules(const WmZoneRules *rules)
{
	TimestampTz previous = WM_STORED_RULES_FROM;
	StringInfoData out;

	if (rules->count == 0)
		rules = wm_follow_tzdata(rules, WM_NO_TIME);
	initStringInfo(&out);
	wm_put_uint(&out, RULES_VERSION);
	wm_put_int(&out, rules->settled);
	wm_put_uint(&out, rules->count);
	for (int i = 0; i < rules->count; i++)
	{
		wm_put_uint(&out, rules->changes[i].at - previous);
		wm_put_int(&out, rules->changes[i].offset / USECS_PER_SEC);
		previous = rules->changes[i].at;
	}
	return cstring_to_text_with_len(out.data, out.len);
}

const WmZoneRules *
wm_load_zone_rules(const char *name, const bytea *stored)
{
	const WmZoneRules *installed = wm_time_zone(name);
	TimestampTz at = WM_STORED_RULES_FROM;
	WmZoneRules *rules;
	WmReader in;

	if (stored == NULL)
		return installed;
	in = wm_reader(VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
	if (wm_get_uint(&in) != RULES_VERSION)
		wm_damaged("zone rules of an unknown version");
	rules = new_rules(installed->installed, (int) wm_remaining(&in) / 2);
	rules->settled = storable(wm_get_int(&in));
	for (uint64 left = wm_get_uint(&in); left > 0; left--)
	{
		uint64 distance = wm_get_uint(&in);
		int64 seconds = wm_get_int(&in);

		if ((distance == 0) != (rules->count == 0) ||
			distance >= (uint64) (WM_STORED_RULES_UNTIL - at) || seconds <= -SECS_PER_DAY ||
			seconds >= SECS_PER_DAY)
			wm_damaged("an impossible change of a zone's clock");
		at += (int64) distance;
		rules->changes[rules->count++] = (WmZoneChange){at, seconds * USECS_PER_SEC};
	}
	if (rules->count == 0 || wm_remaining(&in) != 0)
		wm_damaged("zone rules of the wrong length");
	return rules;
}
