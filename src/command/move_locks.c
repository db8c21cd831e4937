/*
 * Locking all that a move changes. See move.h.
 *
 * No order is safe against every transaction. A reader locks a live view and then the stream's
 * table, and a writer that goes on to read locks them the other way round. A row reaches the target
 * from the old table by a user's trigger, and the old table from the target if it is a partition.
 *
 * So the move waits without limit for one relation only, and for the others with a short timeout.
 * If that expires, it releases them all, and starts again with the one that it could not get.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"

#include "base/attempt.h"
#include "base/role.h"
#include "catalog/locks.h"
#include "command/move.h"
#include "storage/streams.h"

/* That timeout grows fourfold each time, and stays well below the usual deadlock_timeout. */
#define LONGEST_MOMENT_MS 256

typedef struct Wanted
{
	List *exclusive; /* these lose their SQL triggers, or get a new definition */
	List *all;
	int moment_ms;
	Oid latest; /* the last that was asked for */
} Wanted;

static LOCKMODE
mode_for(const Wanted *wanted, Oid relid)
{
	return list_member_oid(wanted->exclusive, relid) ? AccessExclusiveLock : WM_DEFINE_LOCK;
}

/* Read without a lock, so it may be out of date by the time that it has been locked. */
static void
list_relations(Wanted *wanted, const WmStreamRow *stream, Oid target)
{
	ListCell *cell;

	wanted->exclusive = find_all_inheritors(stream->relid, NoLock, NULL);
	foreach(cell, wm_rollup_rows(stream->id))
		wanted->exclusive =
			lappend_oid(wanted->exclusive, ((WmRollupRow *) lfirst(cell))->live_view);
	wanted->all = list_concat_copy(wanted->exclusive, find_all_inheritors(target, NoLock, NULL));
}

static void
lock_all(Wanted *wanted)
{
	ListCell *cell;

	foreach(cell, wanted->all)
	{
		CHECK_FOR_INTERRUPTS();
		wanted->latest = lfirst_oid(cell);
		LockRelationOid(wanted->latest, mode_for(wanted, wanted->latest));
	}
}

static void
lock_all_soon(void *arg)
{
	Wanted *wanted = arg;
	int level = NewGUCNestLevel();

	wm_set_for_now("lock_timeout", psprintf("%d", wanted->moment_ms));
	lock_all(wanted);
	AtEOXact_GUC(true, level);
}

static bool
is_lock_timeout(int code)
{
	return code == ERRCODE_LOCK_NOT_AVAILABLE;
}

void
wm_lock_for_move(const WmStreamRow *stream, Oid target)
{
	Wanted wanted = {.latest = stream->relid};

	list_relations(&wanted, stream, target);
	for (wanted.moment_ms = 1; wanted.moment_ms <= LONGEST_MOMENT_MS; wanted.moment_ms *= 4)
	{
		Oid first = wanted.latest;

		LockRelationOid(first, mode_for(&wanted, first));
		if (wm_attempt_catching(lock_all_soon, &wanted, is_lock_timeout) == NULL)
			break;
		UnlockRelationOid(first, mode_for(&wanted, first));
	}

	/*
	 * Takes what is new since the list was made. After too many tries, it waits for each in turn.
	 */
	list_relations(&wanted, stream, target);
	lock_all(&wanted);
	wm_lock_stream(stream->relid, WM_DEFINE_LOCK);
	wm_lock_stream(target, WM_DEFINE_LOCK);
}
