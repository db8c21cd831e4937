/*
 * The launcher's list of databases. See databases.h.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "storage/lock.h"
#include "utils/memutils.h"

#include "base/hash_table.h"
#include "worker/databases.h"

#define LIST_INTERVAL USECS_PER_SEC
#define RESTART_PAUSE USECS_PER_SEC

/* Finds rows that were written with triggers disabled, and frees what dropped objects held. */
#define RECHECK_INTERVAL USECS_PER_MINUTE

/* So that a busy database without automatic streams does not start a process for each wake. */
#define MIN_PROBE_PAUSE (USECS_PER_SEC / 50)
#define MAX_PROBE_PAUSE USECS_PER_SEC

/* The datconnlimit of a database whose DROP was interrupted. Older minor versions lack the name. */
#define INVALID_DATABASE (-2)

static HTAB *databases;
static int64 list_again_at;

WmDatabase *
wm_find_database(Oid oid)
{
	return hash_search(databases, &oid, HASH_FIND, NULL);
}

static void
want_worker(WmDatabase *database, int64 now)
{
	if (!database->wants_worker)
		database->wants_since = Max(now, database->probed_at + database->probe_pause);
	database->wants_worker = true;
}

static void
note_database(HeapTuple tuple, int64 now)
{
	Form_pg_database row = (Form_pg_database) GETSTRUCT(tuple);
	TransactionId version = HeapTupleHeaderGetRawXmin(tuple->t_data);
	bool known;
	WmDatabase *database = hash_search(databases, &row->oid, HASH_ENTER, &known);

	if (!known)
		*database = (WmDatabase){.oid = row->oid, .seat = WM_NO_SEAT};
	database->listed = true;
	database->allows_connections = row->datallowconn && row->datconnlimit != INVALID_DATABASE;
	if (database->allows_connections && (!known || database->version != version))
		want_worker(database, now);
	database->version = version;
}

static bool
is_of_database(WmSlotKey key, void *oid)
{
	return key.database == *(Oid *) oid;
}

static void
list_databases(int64 now)
{
	MemoryContext caller = CurrentMemoryContext;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;
	HASH_SEQ_STATUS all;
	WmDatabase *database;

	StartTransactionCommand();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
		note_database(tuple, now);
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		if (database->listed)
			database->listed = false;
		else
		{
			wm_slots_forget(is_of_database, &database->oid);
			(void) hash_search(databases, &database->oid, HASH_REMOVE, NULL);
		}
	}
	list_again_at = now + LIST_INTERVAL;
}

static void
wake_all(int64 now)
{
	HASH_SEQ_STATUS all;
	WmDatabase *database;

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		if (database->allows_connections)
			want_worker(database, now);
	}
}

void
wm_update_databases(int64 now)
{
	bool all;
	List *woken = wm_take_woken_databases(&all);
	ListCell *cell;

	if (databases == NULL)
		databases =
			wm_hash_table("watermark databases", sizeof(Oid), sizeof(WmDatabase), TopMemoryContext);
	if (now >= list_again_at)
		list_databases(now);
	if (all)
		wake_all(now);

	foreach(cell, woken)
	{
		Oid oid = lfirst_oid(cell);

		if (wm_find_database(oid) == NULL)
			list_databases(now);
		if (wm_find_database(oid) != NULL)
			want_worker(wm_find_database(oid), now);
		else
			wm_slots_forget(is_of_database, &oid);
	}
}

static int
compare_waits(const ListCell *a, const ListCell *b)
{
	int64 first = ((const WmDatabase *) lfirst(a))->wants_since;
	int64 second = ((const WmDatabase *) lfirst(b))->wants_since;

	return (first > second) - (first < second);
}

List *
wm_waiting_databases(int64 now)
{
	List *waiting = NIL;
	HASH_SEQ_STATUS all;
	WmDatabase *database;

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		if (database->wants_worker && database->seat == WM_NO_SEAT && database->wants_since <= now)
			waiting = lappend(waiting, database);
	}
	list_sort(waiting, compare_waits);
	return waiting;
}

WmDatabase *
wm_database_to_recheck(int64 now)
{
	HASH_SEQ_STATUS all;
	WmDatabase *database;
	WmDatabase *first = NULL;

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		if (database->recheck_at != 0 && database->recheck_at <= now &&
			database->seat == WM_NO_SEAT && database->allows_connections &&
			(first == NULL || database->recheck_at < first->recheck_at))
			first = database;
	}
	return first;
}

void
wm_database_unseated(WmDatabase *database, WmParting parting, int64 now)
{
	database->seat = WM_NO_SEAT;
	database->recheck_at = parting == WM_NO_WORK ? now + RECHECK_INTERVAL : 0;
	if (parting == WM_DIED || parting == WM_GAVE_WAY)
	{
		database->wants_worker = true;
		database->wants_since = parting == WM_DIED ? now + RESTART_PAUSE : now;
		return;
	}

	/* wants_worker stays as it is: the worker may have missed a wake that came after it started. */
	if (now - database->probed_at > 2 * MAX_PROBE_PAUSE)
		database->probe_pause = MIN_PROBE_PAUSE;
	else
		database->probe_pause = Min(2 * database->probe_pause, MAX_PROBE_PAUSE);
	database->probed_at = now;
	database->wants_since = now + database->probe_pause;
}

/* DROP, RENAME, SET TABLESPACE and use as a template all hold a lock that conflicts with this. */
bool
wm_database_is_claimed(Oid oid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, oid, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, true);
	return false;
}
