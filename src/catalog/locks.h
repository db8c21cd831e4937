/*
 * The heavyweight locks of streams and triggers. A stream's are always taken in this order:
 *
 * 1. Its table. Writers and flushes take RowExclusiveLock. Whatever changes the set of rollups or
 *    the capture of rows takes ShareRowExclusiveLock, and so waits for all of them.
 * 2. The flush lock, exclusively, by whatever writes the stream's state or definition.
 *
 * Writers also share one of two writer locks, for which nobody waits (see flush/expire.c). All but
 * the table's show in pg_locks as advisory locks, with the table's OID as "objid".
 */
#ifndef WM_LOCKS_H
#define WM_LOCKS_H

#include "storage/lock.h"

#define WM_WRITE_LOCK RowExclusiveLock
#define WM_DEFINE_LOCK ShareRowExclusiveLock

typedef enum WmLockKind
{
	WM_FLUSH_LOCK,                    /* ExclusiveLock; the object is the stream's table */
	WM_WRITER_LOCK,                   /* and the next: one for even epochs, one for odd */
	WM_POLL_LOCK = WM_WRITER_LOCK + 2 /* ExclusiveLock; the object is the trigger's id */
} WmLockKind;

extern LOCKTAG wm_lock_tag(WmLockKind kind, uint32 object);

/* Takes a lock until the transaction ends, if that needs no waiting. */
extern bool wm_try_lock(const LOCKTAG *tag, LOCKMODE mode);

/* Takes the table's lock in "mode" and then the flush lock, until the transaction ends. */
extern void wm_lock_stream(Oid relid, LOCKMODE mode);

/*
 * Takes AccessShareLock on two relations, and never waits for one while it holds the other: DROP
 * TABLE locks a stream's table before its live views, and wm_drop_stream after them.
 */
extern void wm_lock_both(Oid one, Oid other);

extern void wm_join_writers(Oid relid, int64 epoch);

/* Whether no other transaction, prepared ones included, is a writer of that epoch. */
extern bool wm_writers_have_ended(Oid relid, int64 epoch);

/*
 * A trigger's two locks last until the transaction ends, and are taken in this order. Following a
 * rename takes only the second, so that it never waits for a poll.
 */
extern void wm_lock_polls(int32 id);
extern void wm_lock_trigger_definition(int32 id);
extern bool wm_try_trigger_definition(int32 id);

/* Makes two creations of one name take turns. */
extern void wm_lock_trigger_name(const char *name);

#endif
