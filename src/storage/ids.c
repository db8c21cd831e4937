/*
 * The stored ids of counted events. See ids.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "storage/ids.h"
#include "storage/installation.h"
#include "storage/schema.h"
#include "time/instant.h"

#define BY_ID "counted_id_pkey"
#define BY_TIME "counted_id_time"

/* Any will do, since no writer waits for a token's lock. */
#define SPECULATIVE_TOKEN 1

/*
 * Whether the id is there, once any transaction that has inserted it has ended. A row that an open
 * flush has deleted is still found, so that no writer waits for a flush. "turn", if any, is held,
 * and is let go while waiting.
 */
static bool
find_id(Relation heap, Relation index, const WmIdRow *row, const LOCKTAG *turn)
{
	const int16 *columns = index->rd_index->indkey.values;

	for (;;)
	{
		SnapshotData dirty;
		ScanKeyData keys[2];
		SysScanDesc scan;
		bool found;

		CHECK_FOR_INTERRUPTS();
		InitDirtySnapshot(dirty);
		ScanKeyInit(&keys[0], columns[0], BTEqualStrategyNumber, F_BYTEAEQ,
					PointerGetDatum(row->id));
		ScanKeyInit(&keys[1], columns[1], BTEqualStrategyNumber, F_INT4EQ,
					Int32GetDatum(row->stream_id));
		scan = systable_beginscan_ordered(heap, index, &dirty, 2, keys);
		found = systable_getnext_ordered(scan, ForwardScanDirection) != NULL;
		systable_endscan_ordered(scan);
		if (!found || !TransactionIdIsValid(dirty.xmin))
			return found;

		if (turn != NULL)
			(void) LockRelease(turn, ExclusiveLock, false);
		/* A speculative row is confirmed or withdrawn in a moment. */
		if (dirty.speculativeToken != 0)
			pg_usleep(100);
		else
			XactLockTableWait(dirty.xmin, NULL, NULL, XLTW_None);
		if (turn != NULL)
			(void) LockAcquire(turn, ExclusiveLock, false, false);
	}
}

/* False if the index is unique, and may have the key already. */
static bool
add_to_index(Relation heap, Relation index, const Datum *values, ItemPointer tid)
{
	const int16 *columns = index->rd_index->indkey.values;
	Datum keys[] = {values[columns[0] - 1], values[columns[1] - 1]};
	bool nulls[] = {false, false};

	return index_insert(index, keys, nulls, tid, heap,
						index->rd_index->indisunique ? UNIQUE_CHECK_PARTIAL : UNIQUE_CHECK_NO,
						false, NULL);
}

/* Inserts as ON CONFLICT does: a row whose id may be taken is withdrawn, and is dead at once. */
static bool
try_insert(Relation heap, Relation by_id, Relation by_time, WmIdRow *row)
{
	Datum values[3];
	bool nulls[3];
	HeapTuple tuple;

	wm_row_to_values(&wm_id_table, heap, row, values, nulls);
	tuple = heap_form_tuple(RelationGetDescr(heap), values, nulls);
	HeapTupleHeaderSetSpeculativeToken(tuple->t_data, SPECULATIVE_TOKEN);
	heap_insert(heap, tuple, GetCurrentCommandId(true), HEAP_INSERT_SPECULATIVE, NULL);
	row->tid = tuple->t_self;
	if (!add_to_index(heap, by_id, values, &row->tid))
	{
		heap_abort_speculative(heap, &row->tid);
		return false;
	}
	heap_finish_speculative(heap, &row->tid);
	(void) add_to_index(heap, by_time, values, &row->tid);
	return true;
}

/*
 * Starting an executor for each event would cost more than all the rest of its ingest. So would
 * searching for an id that is new: but retries come in runs, and each failed insert leaves a dead
 * row, so after a duplicate the search comes first.
 */
static bool
insert_directly(Relation heap, Relation by_id, Relation by_time, WmIdRow *row)
{
	static bool was_duplicate = false;

	while (!was_duplicate || !find_id(heap, by_id, row, NULL))
	{
		was_duplicate = !try_insert(heap, by_id, by_time, row);
		if (!was_duplicate)
			return true;
	}
	return false;
}

/* The executor raises an error for a taken id, so writers of one id take turns. */
static bool
insert_in_turn(Relation heap, Relation by_id, WmIdRow *row, const LOCKTAG *turn)
{
	bool found;

	(void) LockAcquire(turn, ExclusiveLock, false, false);
	found = find_id(heap, by_id, row, turn);
	if (!found)
		wm_insert_row(&wm_id_table, row);
	(void) LockRelease(turn, ExclusiveLock, false);
	return !found;
}

/* The table as this subtransaction has locked it. Finding it by name is too slow for each event. */
static struct
{
	LocalTransactionId transaction;
	SubTransactionId subtransaction;
	uint64 binding;
	Oid by_id;
	Oid by_time;
	bool is_as_created; /* nobody has added a column, trigger, check or index */
} locked;

static void
lock_table(void)
{
	Relation heap = wm_open_table(&wm_id_table, RowExclusiveLock);
	const TupleDescData *columns = RelationGetDescr(heap);

	locked.transaction = InvalidLocalTransactionId;
	locked.binding = wm_id_table.binding.serial;
	locked.by_id = wm_catalog_relid(BY_ID);
	locked.by_time = wm_catalog_relid(BY_TIME);
	LockRelationOid(locked.by_id, RowExclusiveLock);
	LockRelationOid(locked.by_time, RowExclusiveLock);
	locked.is_as_created = columns->natts == 3 && !wm_id_table.binding.has_other_triggers &&
						   (columns->constr == NULL || columns->constr->num_check == 0) &&
						   list_length(RelationGetIndexList(heap)) == 2;
	locked.transaction = WM_LOCAL_TRANSACTION_ID;
	locked.subtransaction = GetCurrentSubTransactionId();
	table_close(heap, NoLock);
}

bool
wm_insert_id(WmIdRow *row, const LOCKTAG *turn)
{
	Relation heap;
	Relation by_id;
	Relation by_time;
	bool inserted;

	if (locked.transaction != WM_LOCAL_TRANSACTION_ID ||
		locked.subtransaction != GetCurrentSubTransactionId() || !wm_id_table.binding.valid ||
		locked.binding != wm_id_table.binding.serial)
		lock_table();
	heap = table_open(wm_id_table.binding.relid, NoLock);
	by_id = index_open(locked.by_id, NoLock);
	by_time = index_open(locked.by_time, NoLock);
	inserted = locked.is_as_created ? insert_directly(heap, by_id, by_time, row)
									: insert_in_turn(heap, by_id, row, turn);
	index_close(by_time, NoLock);
	index_close(by_id, NoLock);
	table_close(heap, NoLock);
	return inserted;
}

void
wm_take_back_id(const WmIdRow *row)
{
	CommandCounterIncrement();
	wm_delete_row(&wm_id_table, row);
}

WmScan *
wm_scan_ids(int32 stream_id, TimestampTz before)
{
	CommandCounterIncrement();
	return wm_scan_table(&wm_id_table, BY_TIME, NULL,
						 WM_WHERE(WM_EQ("stream_id", stream_id), WM_LT("event_time", before)));
}

int64
wm_delete_ids(int32 stream_id)
{
	return wm_scan_delete_all(wm_scan_ids(stream_id, WM_NEVER));
}

bool
wm_id_marker_present(void)
{
	return wm_scan_first(
		wm_scan_table(&wm_id_table, BY_TIME, NULL, WM_WHERE(WM_EQ("stream_id", 0))), NULL);
}

void
wm_write_id_marker(void)
{
	if (wm_id_marker_present())
		return;

	/* Two first writers would collide on its key. */
	table_close(wm_open_table(&wm_stream_table, ShareUpdateExclusiveLock), NoLock);
	if (!wm_id_marker_present())
		wm_insert_row(&wm_id_table, &(WmIdRow){.id = cstring_to_text("")});
	CommandCounterIncrement();
}
