/*
 * The floor. See floor.h.
 *
 * A row must be delivered if it was within the lookback when it was written, however late its
 * transaction commits. So the floor cannot simply follow the watermark less the lookback: a
 * transaction that is still open may have written a row below that, which no poll can see yet.
 *
 * Such a transaction holds a lock on the table. The floor therefore rises in two steps. A poll
 * notes the goal ("next") and the transactions that hold such a lock ("writers"). Once they have
 * all ended, a later scan sees their rows, and the floor may rise to the goal.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "catalog/writers.h"
#include "storage/arrays.h"
#include "time/rules.h"
#include "trigger/floor.h"

WmFloor
wm_floor_at(TimestampTz time)
{
	return (WmFloor){time, WM_NO_TIME, wm_make_array(NULL, 0, INT8OID)};
}

TimestampTz
wm_floor_limit(const WmPolled *polled, WmProgressRow *progress, TimestampTz clock)
{
	int64 lookback = wm_interval_length(polled->trigger->lookback, "lookback");
	WmFloor *floor = &progress->floor;
	TimestampTz goal = wm_time_add(wm_credible_time(progress->reached_before, clock), -lookback);
	TimestampTz limit = floor->time;
	ArrayType *open;

	if (goal <= floor->time)
		return limit;

	open = wm_open_writers(wm_lock_relations_read(RelationGetRelid(polled->relation), NULL));
	if (ARR_NDIM(open) == 0)
	{
		*floor = wm_floor_at(floor->time);
		return goal;
	}
	if (floor->next != WM_NO_TIME && !wm_none_is_open(floor->writers, open))
		return limit;
	limit = Max(limit, Min(floor->next, goal));
	floor->next = goal;
	floor->writers = open;
	return limit;
}
