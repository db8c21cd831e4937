/*
 * The heavyweight locks of streams and triggers. See locks.h.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"

#include "catalog/locks.h"

/* pg_advisory_lock puts 1 or 2 in this field, so no user's lock can collide with ours. */
#define OUR_ADVISORY_LOCKS 0x776D

LOCKTAG
wm_lock_tag(WmLockKind kind, uint32 object)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, kind, object, OUR_ADVISORY_LOCKS);
	return tag;
}

bool
wm_try_lock(const LOCKTAG *tag, LOCKMODE mode)
{
	if (LockAcquire(tag, mode, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

void
wm_lock_stream(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag = wm_lock_tag(WM_FLUSH_LOCK, relid);

	LockRelationOid(relid, mode);
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	AcceptInvalidationMessages();
}

void
wm_lock_both(Oid one, Oid other)
{
	const Oid relids[] = {one, other};

	for (int first = 0;; first = 1 - first)
	{
		LockRelationOid(relids[first], AccessShareLock);
		if (ConditionalLockRelationOid(relids[1 - first], AccessShareLock))
			return;
		UnlockRelationOid(relids[first], AccessShareLock);
		CHECK_FOR_INTERRUPTS();
	}
}

static LOCKTAG
writer_tag(Oid relid, int64 epoch)
{
	return wm_lock_tag(WM_WRITER_LOCK + (epoch & 1), relid);
}

void
wm_join_writers(Oid relid, int64 epoch)
{
	LOCKTAG tag = writer_tag(relid, epoch);

	(void) LockAcquire(&tag, ShareLock, false, false);
}

bool
wm_writers_have_ended(Oid relid, int64 epoch)
{
	LOCKTAG tag = writer_tag(relid, epoch);

	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	LockRelease(&tag, ExclusiveLock, false);
	return true;
}

static void
take_poll_lock(uint32 object)
{
	LOCKTAG tag = wm_lock_tag(WM_POLL_LOCK, object);

	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	AcceptInvalidationMessages();
}

void
wm_lock_polls(int32 id)
{
	take_poll_lock((uint32) id);
}

void
wm_lock_trigger_definition(int32 id)
{
	/* Ids are positive, so this is no trigger's poll lock. */
	take_poll_lock((uint32) -id);
}

bool
wm_try_trigger_definition(int32 id)
{
	LOCKTAG tag = wm_lock_tag(WM_POLL_LOCK, (uint32) -id);

	return wm_try_lock(&tag, ExclusiveLock);
}

void
wm_lock_trigger_name(const char *name)
{
	/*
	 * These numbers are far from any id and from its negation, so in practice they collide with
	 * neither.
	 */
	take_poll_lock(0x80000000 |
				   (hash_bytes((const unsigned char *) name, (int) strlen(name)) >> 2));
}
