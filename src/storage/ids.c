/*
 * The stored ids of counted events. See ids.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "storage/ids.h"
#include "storage/installation.h"
#include "storage/schema.h"
#include "time/instant.h"

#define BY_ID "counted_id_pkey"
#define BY_TIME "counted_id_time"

/*
 * "inserter" is set to the transaction that has yet to commit the row, if there is one. A row that
 * an open flush has deleted is still found, so that no writer waits for a flush.
 */
static bool
find_id(Relation heap, Relation index, const WmIdRow *row, TransactionId *inserter)
{
	const int16 *columns = index->rd_index->indkey.values;
	SnapshotData dirty;
	ScanKeyData keys[2];
	SysScanDesc scan;
	bool found;

	InitDirtySnapshot(dirty);
	ScanKeyInit(&keys[0], columns[0], BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(row->stream_id));
	ScanKeyInit(&keys[1], columns[1], BTEqualStrategyNumber, F_BYTEAEQ, PointerGetDatum(row->id));
	scan = systable_beginscan_ordered(heap, index, &dirty, 2, keys);
	found = systable_getnext_ordered(scan, ForwardScanDirection) != NULL;
	*inserter = found ? dirty.xmin : InvalidTransactionId;
	systable_endscan_ordered(scan);
	return found;
}

/* Whether nobody has added a column, trigger, check or index to the table. */
static bool
is_as_created(Relation heap)
{
	const TupleDescData *columns = RelationGetDescr(heap);

	return columns->natts == 3 && !wm_id_table.binding.has_other_triggers &&
		   (columns->constr == NULL || columns->constr->num_check == 0) &&
		   list_length(RelationGetIndexList(heap)) == 2;
}

static void
add_to_index(Relation heap, Relation index, const Datum *values, ItemPointer tid)
{
	const int16 *columns = index->rd_index->indkey.values;
	Datum keys[] = {values[columns[0] - 1], values[columns[1] - 1]};
	bool nulls[] = {false, false};

	(void) index_insert(index, keys, nulls, tid, heap,
						index->rd_index->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false,
						NULL);
}

/* Starting an executor for each event would cost more than all the rest of its ingest. */
static void
insert_directly(Relation heap, Relation by_id, WmIdRow *row)
{
	Relation by_time = index_open(wm_catalog_relid(BY_TIME), RowExclusiveLock);
	Datum values[3];
	bool nulls[3];
	HeapTuple tuple;

	wm_row_to_values(&wm_id_table, heap, row, values, nulls);
	tuple = heap_form_tuple(RelationGetDescr(heap), values, nulls);
	simple_heap_insert(heap, tuple);
	row->tid = tuple->t_self;
	add_to_index(heap, by_id, values, &row->tid);
	add_to_index(heap, by_time, values, &row->tid);
	index_close(by_time, NoLock);
}

bool
wm_insert_id(WmIdRow *row, const LOCKTAG *turn)
{
	Relation heap = wm_open_table(&wm_id_table, RowExclusiveLock);
	Relation by_id = index_open(wm_catalog_relid(BY_ID), RowExclusiveLock);
	TransactionId inserter;
	bool found;

	do
	{
		CHECK_FOR_INTERRUPTS();
		(void) LockAcquire(turn, ExclusiveLock, false, false);
		found = find_id(heap, by_id, row, &inserter);
		if (!found && is_as_created(heap))
			insert_directly(heap, by_id, row);
		else if (!found)
			wm_insert_row(&wm_id_table, row);
		(void) LockRelease(turn, ExclusiveLock, false);

		if (TransactionIdIsValid(inserter))
			XactLockTableWait(inserter, NULL, NULL, XLTW_None);
	} while (TransactionIdIsValid(inserter));

	index_close(by_id, NoLock);
	table_close(heap, NoLock);
	return !found;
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
	return wm_scan_first(wm_scan_table(&wm_id_table, BY_ID, NULL, WM_WHERE(WM_EQ("stream_id", 0))),
						 NULL);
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
