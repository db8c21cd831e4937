/*
 * Scans of the tables in wm_catalog. See scan.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/installation.h"
#include "storage/merged_scan.h"
#include "storage/scan.h"
#include "storage/table.h"

#define MAX_BOUNDS 4

struct WmScan
{
	WmTable *table;
	Relation heap;
	Relation index;
	Snapshot snapshot;
	Snapshot latest;  /* the scan's own snapshot, if the caller gave none */
	bool checks_rows; /* the index scan returns every version, and "latest" is applied here */
	SysScanDesc rows;
	HeapTuple tuple;

	/* With further rows, "tuple" may have been read ahead of the one that was last returned. */
	WmFurtherRows *further;
	void *ahead; /* "tuple" as a row */
	bool is_ahead;
};

static void
make_scan_key(ScanKey key, const WmScan *scan, const WmBound *bound)
{
	Relation index = scan->index;
	AttrNumber number = (AttrNumber) attnameAttNum(scan->heap, bound->column, false);

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Oid type = index->rd_opcintype[i];

		if (index->rd_index->indkey.values[i] != number)
			continue;
		ScanKeyInit(key, number, bound->strategy,
					get_opcode(get_opfamily_member(index->rd_opfamily[i], type, type,
												   (int16) bound->strategy)),
					bound->value);
		return;
	}
	elog(ERROR, "index \"%s\" has no column \"%s\"", RelationGetRelationName(index), bound->column);
}

static WmScan *
open_scan(WmTable *table, const char *index)
{
	WmScan *scan = palloc0(sizeof(WmScan));

	scan->table = table;
	scan->heap = wm_open_table(table, AccessShareLock);
	scan->index = index_open(wm_catalog_relid(index), AccessShareLock);
	return scan;
}

static WmScan *
start_scan(WmScan *scan, const WmBound *where)
{
	ScanKeyData keys[MAX_BOUNDS];
	int count = 0;

	for (; where != NULL && where[count].column != NULL; count++)
		make_scan_key(&keys[count], scan, &where[count]);
	scan->rows = systable_beginscan_ordered(
		scan->heap, scan->index, scan->checks_rows ? SnapshotAny : scan->snapshot, count, keys);
	return scan;
}

WmScan *
wm_scan_table(WmTable *table, const char *index, Snapshot snapshot, const WmBound *where)
{
	WmScan *scan = open_scan(table, index);

	/* Unlike GetLatestSnapshot, this works in a parallel plan and fixes no isolation snapshot. */
	if (snapshot == NULL)
	{
		InvalidateCatalogSnapshot();
		snapshot = scan->latest =
			RegisterSnapshot(GetCatalogSnapshot(RelationGetRelid(scan->heap)));
	}
	scan->snapshot = snapshot;

	/*
	 * Under SERIALIZABLE, a scan with an MVCC snapshot takes predicate locks. Our bookkeeping is no
	 * part of what the transaction has read, and locks on it would make any two writers conflict.
	 */
	scan->checks_rows = scan->latest != NULL && IsolationIsSerializable();
	return start_scan(scan, where);
}

WmScan *
wm_scan_beside(const WmScan *other, WmTable *table, const char *index, const WmBound *where)
{
	WmScan *scan = open_scan(table, index);

	scan->snapshot = other->snapshot;
	scan->checks_rows = other->checks_rows;
	return start_scan(scan, where);
}

void
wm_scan_merge(WmScan *scan, WmFurtherRows *further)
{
	scan->further = further;
	scan->ahead = MemoryContextAllocZero(GetMemoryChunkContext(scan), scan->table->row_size);
}

static void
read_tuple(WmScan *scan, ScanDirection direction)
{
	do
	{
		CHECK_FOR_INTERRUPTS();
		scan->tuple = systable_getnext_ordered(scan->rows, direction);
	} while (scan->tuple != NULL && scan->checks_rows &&
			 !table_tuple_satisfies_snapshot(scan->heap, scan->rows->slot, scan->snapshot));
}

/* Whether a further row comes before "tuple", and has been taken. */
static bool
takes_further(WmScan *scan, ScanDirection direction)
{
	if (scan->further == NULL || !scan->further->has_next(scan->further, direction))
		return false;
	if (scan->tuple != NULL && !scan->is_ahead)
		wm_tuple_to_row(scan->table, scan->heap, scan->tuple, scan->ahead, false);
	return scan->further->take_before(scan->further, scan->tuple == NULL ? NULL : scan->ahead,
									  direction);
}

static void
read_row(WmScan *scan, void *row, bool keep)
{
	if (scan->is_ahead)
		scan->further->read(scan->further, row, keep);
	else
		wm_tuple_to_row(scan->table, scan->heap, scan->tuple, row, keep);
}

static bool
step(WmScan *scan, ScanDirection direction, void *row, bool keep)
{
	/* An index scan allocates as it goes, and the caller's context may be reset for each row. */
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
	bool found;

	if (!scan->is_ahead)
		read_tuple(scan, direction);
	scan->is_ahead = takes_further(scan, direction);
	MemoryContextSwitchTo(caller);

	found = scan->is_ahead || scan->tuple != NULL;
	if (found && row != NULL)
		read_row(scan, row, keep);
	return found;
}

bool
wm_scan_next(WmScan *scan, void *row)
{
	return step(scan, ForwardScanDirection, row, false);
}

bool
wm_scan_previous(WmScan *scan, void *row)
{
	return step(scan, BackwardScanDirection, row, false);
}

bool
wm_scan_next_kept(WmScan *scan, void *row)
{
	return step(scan, ForwardScanDirection, row, true);
}

void
wm_scan_keep(WmScan *scan, void *row)
{
	read_row(scan, row, true);
}

void
wm_scan_delete(WmScan *scan)
{
	if (scan->is_ahead)
		scan->further->remove(scan->further);
	else
		wm_delete_row(scan->table, &scan->tuple->t_self);
}

bool
wm_scan_row_is_ours(WmScan *scan)
{
	return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(scan->tuple->t_data));
}

bool
wm_scan_row_in_doubt(WmScan *scan)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) scan->rows->slot)->buffer;
	HeapTupleHeader header = scan->tuple->t_data;
	TransactionId updater = InvalidTransactionId;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	if (!(header->t_infomask & HEAP_XMAX_INVALID) && !HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask))
		updater = HeapTupleHeaderGetUpdateXid(header);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	return TransactionIdIsValid(updater) &&
		   (TransactionIdIsInProgress(updater) || TransactionIdDidCommit(updater));
}

void
wm_scan_end(WmScan *scan)
{
	if (scan->further != NULL)
	{
		scan->further->end(scan->further);
		pfree(scan->ahead);
	}
	systable_endscan_ordered(scan->rows);
	if (scan->latest != NULL)
		UnregisterSnapshot(scan->latest);
	index_close(scan->index, NoLock);
	table_close(scan->heap, NoLock);
	pfree(scan);
}

bool
wm_scan_first(WmScan *scan, void *row)
{
	bool found = wm_scan_next_kept(scan, row);

	wm_scan_end(scan);
	return found;
}

List *
wm_scan_all(WmScan *scan)
{
	List *rows = NIL;

	while (wm_scan_next(scan, NULL))
	{
		rows = lappend(rows, palloc0(scan->table->row_size));
		wm_scan_keep(scan, llast(rows));
	}
	wm_scan_end(scan);
	return rows;
}

int64
wm_scan_delete_all(WmScan *scan)
{
	int64 count = 0;

	for (; wm_scan_next(scan, NULL); count++)
		wm_scan_delete(scan);
	wm_scan_end(scan);
	CommandCounterIncrement();
	return count;
}

void
wm_fetch_row(WmTable *table, void *row)
{
	Relation heap = wm_open_table(table, AccessShareLock);
	HeapTupleData tuple = {.t_self = *(ItemPointer) row};
	Buffer buffer;

	if (!heap_fetch(heap, SnapshotAny, &tuple, &buffer, false))
		elog(ERROR, "a row of wm_catalog.%s has vanished", table->name);
	wm_tuple_to_row(table, heap, &tuple, row, true);
	ReleaseBuffer(buffer);
	table_close(heap, NoLock);
}
