/*
 * The floor. See floor.h.
 *
 * A row written from now on is owed delivery only if it is within the lookback of the watermark
 * that is committed now. A row below that, if it is owed, has been written already, and its writer
 * has either ended or still holds a lock on the table. So the floor may rise to there once all who
 * hold such a lock now have ended, and a later scan has covered the time in between.
 *
 * Writers are known by virtual transaction id, which they have before their first write and keep
 * when prepared. A stored id means nothing after a restart, and need not: all of its writers have
 * ended by then, but for prepared ones, which are easy to tell.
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
open_writers(const WmPolled *source)
{
	List *relations = wm_lock_relations_read(RelationGetRelid(source->relation), NULL);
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
wm_floor_limit(const WmPolled *source, WmProgressRow *progress, TimestampTz clock)
{
	int64 lookback = wm_interval_length(source->trigger->lookback, "lookback");
	WmFloor *floor = &progress->floor;
	TimestampTz goal = wm_time_add(wm_credible_time(progress->reached_before, clock), -lookback);
	TimestampTz limit = floor->time;
	Writers open;

	if (goal <= floor->time)
		return limit;

	open = open_writers(source);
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
