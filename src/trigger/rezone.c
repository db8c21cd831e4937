/*
 * Keeping a trigger's stored zone rules in step with tzdata. See rezone.h.
 *
 * A timestamp or date is a reading of the local clock, and a row's identity holds the instant that
 * it stands for. Under other rules the same row would have another identity and be delivered again,
 * or fall below the floor and be missed. So polls go by the stored rules, and new ones are taken up
 * in one step that moves every stored instant to where its reading now lies.
 *
 * The source is not read for this: a digest covers the column's own value, and so stays the same.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/locks.h"
#include "compat.h"
#include "state/checks.h"
#include "storage/installation.h"
#include "storage/triggers.h"
#include "time/clock.h"
#include "time/zone_rules.h"
#include "trigger/delivered.h"
#include "trigger/floor.h"
#include "trigger/memo.h"
#include "trigger/rezone.h"

typedef struct Rezone
{
	const WmZoneRules *old;
	const WmZoneRules *new;
	TimestampTz from; /* no earlier instant moves */
} Rezone;

static bool
reads_local_clock(const WmTriggerRow *trigger)
{
	Oid source = wm_resolve_relation(&trigger->source);
	Oid type = get_atttype(source, get_attnum(source, trigger->time_column));

	type = OidIsValid(type) ? getBaseType(type) : InvalidOid;
	return type == TIMESTAMPOID || type == DATEOID;
}

void
wm_choose_zone_rules(WmTriggerRow *trigger)
{
	trigger->zone_rules = NULL;
	if (!wm_is_updated() || !reads_local_clock(trigger))
		return;
	trigger->zone_rules = wm_save_zone_rules(wm_time_zone(trigger->time_zone));
	wm_note_tzdata_taken(trigger->id);
}

static bool
may_move(const Rezone *rezone, TimestampTz time)
{
	return time >= rezone->from && time < WM_STORED_RULES_UNTIL + 2 * WM_MAX_ZONE_OFFSET;
}

static TimestampTz
moved(const Rezone *rezone, TimestampTz time)
{
	if (!may_move(rezone, time))
		return time;
	return wm_zone_instant(rezone->new, time + wm_zone_era(rezone->old, time).offset);
}

/*
 * A WmTimeMover. Just after the clock is set forward, an instant stands for two readings: the one
 * shown, and one that was skipped. The record cannot tell which a row had, so it gets an entry for
 * each. The wrong one matches no row, because its digest is that of the other reading.
 */
static int
move_recorded(TimestampTz time, TimestampTz *times, void *arg)
{
	const Rezone *rezone = arg;
	Timestamp skipped;

	times[0] = moved(rezone, time);
	if (!may_move(rezone, time))
		return 1;
	skipped = wm_zone_readings_from(rezone->old, time);
	if (wm_zone_instant(rezone->old, skipped) != time)
		return 1;
	times[1] = wm_zone_instant(rezone->new, skipped);
	return times[1] == times[0] ? 1 : 2;
}

/* Whether the readings from this one on, and no others, stand for "time" or later. */
static bool
divides_at(const WmZoneRules *rules, TimestampTz time, Timestamp reading)
{
	return wm_zone_readings_from(rules, time) == reading &&
		   wm_zone_readings_until(rules, time) == reading;
}

/*
 * The floor must have the same rows below it afterwards. Among skipped readings there may be no
 * such place; this then returns false, and the old rules stay until the floor has risen past them.
 */
static bool
move_floor(const Rezone *rezone, const WmTriggerRow *trigger, WmProgressRow *progress)
{
	TimestampTz floor = progress->floor.time;

	/* At start_at, nothing has been forgotten yet. */
	if (floor > trigger->start_at && may_move(rezone, floor))
	{
		Timestamp reading = wm_zone_readings_from(rezone->old, floor);
		TimestampTz instant = wm_zone_instant(rezone->new, reading);

		if (!divides_at(rezone->old, floor, reading) || !divides_at(rezone->new, instant, reading))
			return false;
		floor = Max(instant, trigger->start_at);
	}
	progress->floor = wm_floor_at(floor);
	return true;
}

/* One that is ahead of the clock already is left for the clamp to report. */
static void
move_watermark(const Rezone *rezone, TimestampTz *time, TimestampTz clock)
{
	if (*time <= clock)
		*time = Min(moved(rezone, *time), clock);
}

static void
move_retries(const Rezone *rezone, int32 trigger_id)
{
	WmScan *scan = wm_scan_retries(trigger_id, WM_NO_TIME, WM_NEVER);
	MemoryContext row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark retry", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(row_memory);
	WmRetryRow retry;

	for (; wm_scan_next_kept(scan, &retry); MemoryContextReset(row_memory))
	{
		retry.event_time = moved(rezone, retry.event_time);
		wm_save_retry(&retry);
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(scan);
	MemoryContextDelete(row_memory);
}

/* Returns false, having written nothing, if the step must wait. */
static bool
move_progress(const WmTriggerRow *trigger)
{
	const WmZoneRules *old = wm_load_zone_rules(trigger->time_zone, trigger->zone_rules);
	Rezone rezone = {old, wm_time_zone(trigger->time_zone),
					 wm_time_add(wm_tzdata_differs_at(old), -2 * WM_MAX_ZONE_OFFSET)};
	WmProgressRow *progress = wm_load_progress(trigger);
	TimestampTz old_floor = progress->floor.time;
	TimestampTz clock = wm_clock();

	if (!move_floor(&rezone, trigger, progress))
		return false;

	/* A floor that goes ahead of the clock would be clamped, and rows below it come again. */
	if (progress->floor.time > Max(old_floor, clock))
		return false;
	move_watermark(&rezone, &progress->watermark, clock);
	move_watermark(&rezone, &progress->reached, clock);
	move_watermark(&rezone, &progress->reached_before, clock);
	if (progress->resume_at != WM_NO_TIME)
		progress->resume_at = progress->floor.time;
	progress->resume_ties = 0;
	wm_move_delivered(trigger, progress, rezone.from, move_recorded, &rezone);
	move_retries(&rezone, trigger->id);
	wm_save_progress(progress);
	return true;
}

/* A process reads tzdata once, so it need compare the same stored rules only once. */
static bool
agrees_with_tzdata(const WmTriggerRow *trigger)
{
	WmMemo *memo = wm_memo(trigger);
	uint64 hash = hash_bytes_extended(
		(const unsigned char *) VARDATA_ANY(trigger->zone_rules),
		(int) VARSIZE_ANY_EXHDR(trigger->zone_rules),
		hash_bytes((const unsigned char *) trigger->time_zone, (int) strlen(trigger->time_zone)));

	if (memo->zone_checked != hash && wm_tzdata_differs_at(wm_load_zone_rules(
										  trigger->time_zone, trigger->zone_rules)) == WM_NEVER)
		memo->zone_checked = hash;
	return memo->zone_checked == hash;
}

const WmTriggerRow *
wm_rezone_trigger(const WmTriggerRow *trigger)
{
	WmTriggerRow *locked;

	if (!reads_local_clock(trigger) || !wm_is_updated() ||
		(trigger->zone_rules != NULL &&
		 (wm_tzdata_may_be_stale(trigger->id) || agrees_with_tzdata(trigger))))
		return trigger;

	/* DDL that is being followed holds this lock. A later poll will get it. */
	if (!wm_try_trigger_definition(trigger->id) || (locked = wm_trigger_by_id(trigger->id)) == NULL)
		return trigger;

	/* A trigger from 0.1.0 has gone by the installed rules so far. */
	if (locked->zone_rules != NULL)
	{
		if (!move_progress(locked))
			return locked;
		ereport(LOG, errmsg("trigger \"%s\" has taken up new rules for time zone \"%s\"",
							locked->name, locked->time_zone));
	}
	wm_choose_zone_rules(locked);
	wm_save_trigger(locked);
	return locked;
}
