/*
 * A worker's housekeeping. See tidy.h.
 *
 * Most tables of wm_catalog are queues. Autovacuum comes by once a minute at best, and every flush
 * until then has to step over what the earlier ones deleted, so the worker vacuums them itself.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/pquery.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "state/shared.h"
#include "storage/installation.h"
#include "worker/process.h"
#include "worker/tidy.h"

#define MIN_DEAD_ROWS 500

#define MAX_QUEUES 32

/* By wm_queue_table: the dead rows that an old snapshot kept from the last vacuum. */
static int64 left_over[MAX_QUEUES];

static int64
count_rows(PGFunction statistic, Oid relid)
{
	return DatumGetInt64(DirectFunctionCall1(statistic, ObjectIdGetDatum(relid)));
}

/*
 * A vacuum must read the rows that stay, live or not yet removable. The more of those there are,
 * the more dead rows it takes to make one worthwhile.
 */
static bool
needs_vacuum(int queue)
{
	Oid relid = wm_catalog_relid(wm_queue_table(queue));
	int64 dead = count_rows(pg_stat_get_dead_tuples, relid);
	int64 live = count_rows(pg_stat_get_live_tuples, relid);

	left_over[queue] = Min(left_over[queue], dead);
	return dead >= MIN_DEAD_ROWS + live / 5 + left_over[queue] * 3 / 2;
}

/* VACUUM commits as it goes, and keeps what must last in PortalContext. */
static void
vacuum_table(const char *name)
{
	VacuumStmt *statement;

	if (PortalContext == NULL)
		PortalContext =
			AllocSetContextCreate(TopMemoryContext, "watermark vacuum", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(PortalContext);
	MemoryContextSwitchTo(PortalContext);

	statement = makeNode(VacuumStmt);
	statement->is_vacuumcmd = true;
	statement->options = list_make3(makeDefElem("skip_locked", NULL, -1),
									makeDefElem("truncate", (Node *) makeInteger(0), -1),
									makeDefElem("parallel", (Node *) makeInteger(0), -1));
	statement->rels = list_make1(
		makeVacuumRelation(makeRangeVar("wm_catalog", pstrdup(name), -1), InvalidOid, NIL));
	PushActiveSnapshot(GetTransactionSnapshot());
	ExecVacuum(make_parsestate(NULL), statement, true);
	if (ActiveSnapshotSet())
		PopActiveSnapshot();
}

void
wm_vacuum_queues(void *unused)
{
	bool held = wm_hold_extension() == WM_PRESENT;

	for (int queue = 0; held && queue < MAX_QUEUES && wm_queue_table(queue) != NULL; queue++)
	{

		if (!needs_vacuum(queue))
			continue;
		vacuum_table(wm_queue_table(queue));
		held = wm_hold_extension() == WM_PRESENT;
		if (held)
			left_over[queue] =
				count_rows(pg_stat_get_dead_tuples, wm_catalog_relid(wm_queue_table(queue)));
	}
}

/* Whether the row exists, or a transaction that is still open has made it. */
static bool
may_exist(Oid relid, Oid index, RegProcedure equality, Datum key_value)
{
	Relation table = table_open(relid, AccessShareLock);
	SnapshotData dirty;
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	InitDirtySnapshot(dirty);
	ScanKeyInit(&key, 1, BTEqualStrategyNumber, equality, key_value);
	scan = systable_beginscan(table, index, true, &dirty, 1, &key);
	found = systable_getnext(scan) != NULL;
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return found;
}

static bool
may_be_in(const char *table, const char *index, WmSlotKey key)
{
	return may_exist(get_relname_relid(table, key.installation),
					 get_relname_relid(index, key.installation), F_INT4EQ, Int32GetDatum(key.id));
}

static bool
is_dropped(WmSlotKey key, Oid installation)
{
	if (key.installation != installation)
		return !may_exist(NamespaceRelationId, NamespaceOidIndexId, F_OIDEQ,
						  ObjectIdGetDatum(key.installation));
	return key.id != 0 && !may_be_in("stream", "stream_pkey", key) &&
		   !may_be_in("rollup", "rollup_pkey", key) && !may_be_in("trigger", "trigger_pkey", key);
}

/*
 * A callback for wm_slots_forget that only lists the keys, and forgets nothing. Whether an object
 * was dropped is looked up afterwards, since no table may be read under a slot's lock.
 */
static bool
collect_key(WmSlotKey key, void *keys)
{
	if (key.database == MyDatabaseId && OidIsValid(key.installation))
		*(List **) keys = lappend(*(List **) keys, memcpy(palloc(sizeof(key)), &key, sizeof(key)));
	return false;
}

void
wm_forget_dropped(void *unused)
{
	WmPresence presence = wm_hold_extension();
	Oid installation = presence == WM_PRESENT ? wm_catalog_namespace() : InvalidOid;
	List *keys = NIL;
	ListCell *cell;

	/* Fixes an xmin, without which the scans could not tell what is dead. */
	PushActiveSnapshot(GetTransactionSnapshot());
	wm_slots_forget(collect_key, &keys);
	foreach(cell, keys)
	{
		if (is_dropped(*(WmSlotKey *) lfirst(cell), installation))
			wm_slot_forget(*(WmSlotKey *) lfirst(cell));
	}
	PopActiveSnapshot();
}
