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
 *
 * Writers are known by virtual transaction id, which they have before their first write and keep
 * when prepared. A restart makes the stored ids meaningless, but it also ends every writer except
 * the prepared ones. Those come back with ids of a special form, and the floor waits for all of
 * them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/timestamp.h"

#include "storage/arrays.h"
#include "time/rules.h"
#include "trigger/floor.h"

#define RECOVERED_WRITER (-1)

typedef struct Writers
{
	int64 *ids;
	int count;
} Writers;

WmFloor
wm_floor_at(TimestampTz time)
{
	return (WmFloor){time, WM_NO_TIME, wm_make_array(NULL, 0, INT8OID)};
}

static bool
is_among(const Writers *writers, int64 id)
{
	for (int i = 0; i < writers->count; i++)
	{
		if (writers->ids[i] == id)
			return true;
	}
	return false;
}

static void
add_writers_of(Writers *writers, Oid relid)
{
	VirtualTransactionId *holders;
	LOCKTAG tag;
	int count;

	StaticAssertStmt(sizeof(VirtualTransactionId) == sizeof(int64), "a writer is one bigint");
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	holders = GetLockConflicts(&tag, ShareLock, &count);
	writers->ids = repalloc(writers->ids, (writers->count + count + 1) * sizeof(int64));
	for (int i = 0; i < count; i++)
	{
		int64 id = RECOVERED_WRITER;

		if (!VirtualTransactionIdIsRecoveredPreparedXact(holders[i]))
			memcpy(&id, &holders[i], sizeof(id));
		if (!is_among(writers, id))
			writers->ids[writers->count++] = id;
	}
	pfree(holders);
}

static Writers
open_writers(const WmPolled *polled)
{
	List *relations = wm_lock_relations_read(RelationGetRelid(polled->relation), NULL);
	Writers writers = {palloc(sizeof(int64)), 0};
	ListCell *cell;

	foreach(cell, relations)
		add_writers_of(&writers, lfirst_oid(cell));
	return writers;
}

static bool
have_ended(ArrayType *awaited, const Writers *open)
{
	int count;
	const int64 *ids = wm_array_values(awaited, &count);

	for (int i = 0; i < count; i++)
	{
		if (is_among(open, ids[i]))
			return false;
	}
	return !is_among(open, RECOVERED_WRITER);
}

TimestampTz
wm_floor_limit(const WmPolled *polled, WmProgressRow *progress, TimestampTz clock)
{
	int64 lookback = wm_interval_length(polled->trigger->lookback, "lookback");
	WmFloor *floor = &progress->floor;
	TimestampTz goal = wm_time_add(wm_credible_time(progress->reached_before, clock), -lookback);
	TimestampTz limit = floor->time;
	Writers open;

	if (goal <= floor->time)
		return limit;

	open = open_writers(polled);
	if (open.count == 0)
	{
		*floor = wm_floor_at(floor->time);
		return goal;
	}
	if (floor->next != WM_NO_TIME && !have_ended(floor->writers, &open))
		return limit;
	limit = Max(limit, Min(floor->next, goal));
	floor->next = goal;
	floor->writers = wm_make_array(open.ids, open.count, INT8OID);
	return limit;
}
