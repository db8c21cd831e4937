/*
 * The load-time clamp. See clamp.h.
 *
 * A wrong clock or an UPDATE by hand can put any set of the times ahead, so none of them vouches
 * for another. Three times may rightly be ahead, and need no repair here:
 *
 * - the floor, while it is still at a start_at in the future;
 * - resume_at, when a poll was cut short among rows from the future. If it is wrong, the next scan
 *   finds nothing there and clears it;
 * - a retry's retry_at, by up to the longest backoff. wm_take_retries treats a later one as due.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "storage/triggers.h"
#include "time/rules.h"
#include "trigger/clamp.h"
#include "trigger/floor.h"

static bool
set_back(TimestampTz *time, TimestampTz clock)
{
	if (!wm_needs_clamp(*time, clock))
		return false;
	*time = clock;
	return true;
}

/* The newest time up to the clock at which a block of delivered rows ends, or WM_NO_TIME. */
static TimestampTz
newest_recorded(int32 trigger_id, TimestampTz clock)
{
	WmScan *scan = wm_scan_delivered(trigger_id, WM_TIME_MIN, clock, WM_NEVER);
	TimestampTz newest = WM_NO_TIME;
	WmDeliveredRow block;

	while (wm_scan_next(scan, &block))
		newest = Max(newest, block.last_time);
	wm_scan_end(scan);
	return newest;
}

/* The time at which the first block of delivered rows ends, or WM_NEVER. */
static TimestampTz
oldest_recorded(int32 trigger_id)
{
	WmDeliveredRow block;

	return wm_scan_first(wm_scan_delivered(trigger_id, WM_NO_TIME, WM_NEVER, WM_NEVER), &block)
			   ? block.last_time
			   : WM_NEVER;
}

/* Sets the floor to where polling should resume. Returns false if that is only a guess. */
static bool
repair_floor(const WmTriggerRow *trigger, WmProgressRow *progress, bool floor_is_ahead,
			 TimestampTz clock)
{
	int64 lookback = wm_interval_length(trigger->lookback, "lookback");
	TimestampTz restart = Max(trigger->start_at, wm_time_add(clock, -lookback));
	TimestampTz reached = progress->reached;
	TimestampTz floor = progress->floor.time;

	/* Windows are found through notes, and the floor only says which have been forgotten. */
	if (wm_fires_on_windows(trigger))
	{
		if (floor_is_ahead)
			floor = Max(Min(oldest_recorded(trigger->id), clock), trigger->start_at);
		progress->floor = wm_floor_at(floor);
		return true;
	}

	/*
	 * If the floor had really passed the clock, the record of all earlier rows would have been
	 * deleted. So a record that is still there tells how far polling had got.
	 */
	if (wm_needs_clamp(reached, clock) && floor_is_ahead)
	{
		reached = newest_recorded(trigger->id, clock);
		if (reached == WM_NO_TIME && progress->delivered_total > 0)
			reached = WM_NEVER;
	}
	if (wm_needs_clamp(reached, clock))
	{
		progress->floor = wm_floor_at(Min(floor, restart));
		return floor <= restart;
	}

	if (floor_is_ahead)
	{
		/* An open writer or a backlog may have held the true floor lower than the lookback. */
		floor = Min(wm_time_add(reached, -lookback), oldest_recorded(trigger->id));
		if (progress->resume_at != WM_NO_TIME)
			floor = Min(floor, progress->resume_at);
		floor = Max(floor, trigger->start_at);
	}
	progress->reached = reached;
	progress->floor = wm_floor_at(floor);
	return true;
}

static void
warn(const WmTriggerRow *trigger, const char *what, TimestampTz was, bool place_is_known)
{
	ereport(WARNING,
			errmsg("%s of trigger \"%s\" was ahead of the clock, and has been set back%s", what,
				   trigger->name, strcmp(what, "watermark") == 0 ? " to it" : ""),
			place_is_known
				? errdetail("It was %s. Polling resumes where it had really got to.",
							timestamptz_to_str(was))
				: errdetail("It was %s. The place that polling had reached is lost too, so it "
							"resumes at the clock less lookback, and rows may be delivered again.",
							timestamptz_to_str(was)));
}

bool
wm_clamp_trigger(const WmTriggerRow *trigger, WmProgressRow *progress, TimestampTz clock)
{
	TimestampTz watermark = Max(progress->watermark, progress->reached);
	TimestampTz floor = Max(progress->floor.time, progress->floor.next);
	bool floor_is_ahead =
		wm_needs_clamp(progress->floor.time, clock) && progress->floor.time > trigger->start_at;
	bool changed = false;
	bool place_is_known;

	/* These lose no row, but would keep "idle" and "behind" from showing. */
	changed |= set_back(&progress->last_event_at, clock);
	changed |= set_back(&progress->backlog_since, clock);

	if (!wm_needs_clamp(watermark, clock) && !floor_is_ahead &&
		!wm_needs_clamp(progress->floor.next, clock))
		return changed;

	place_is_known = repair_floor(trigger, progress, floor_is_ahead, clock);
	if (wm_needs_clamp(watermark, clock))
	{
		warn(trigger, "watermark", watermark, place_is_known);
		progress->watermark = clock;
	}
	else
		warn(trigger, "floor", floor, place_is_known);
	progress->reached = Min(progress->reached, clock);
	progress->reached_before = Min(progress->reached_before, progress->reached);
	if (progress->resume_at > clock)
		progress->resume_at = WM_NO_TIME;
	progress->clamped_total++;
	return true;
}
