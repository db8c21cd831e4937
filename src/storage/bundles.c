/*
 * Making bundles, and taking them apart. See bundles.h.
 *
 * In a bundle's own row, pane_start is infinity, "run" is its kind, and hash_from and "id" are the
 * times of its first and last row.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/bytes.h"
#include "storage/bundles.h"
#include "storage/packed_rows.h"
#include "storage/schema.h"

/* In a tid's offset. No page has that many rows. */
#define BUNDLED 0x4000
StaticAssertDecl(MaxOffsetNumber < BUNDLED, "the mark of a bundled row is a valid offset");

/* In one call, so that no flush is held up for long. */
#define MOST_ROWS 8192

static bool
is_bundled(const void *row)
{
	return (((const ItemPointerData *) row)->ip_posid & BUNDLED) != 0;
}

static int64
key_of(const WmBundleKind *kind, int key, const void *row)
{
	return wm_field_value(wm_column_named(kind->table, kind->keys[key]), row);
}

static int32
rollup_of(const WmBundleKind *kind, const void *row)
{
	return (int32) wm_field_value(wm_column_named(kind->table, "rollup_id"), row);
}

List *
wm_rows_of_bundle(const WmBundleKind *kind, const WmBlockRow *bundle)
{
	List *rows = wm_unpack_rows(kind->table, bundle->data);
	ListCell *cell;

	if (rows == NIL || rollup_of(kind, linitial(rows)) != bundle->rollup_id ||
		key_of(kind, 0, linitial(rows)) != bundle->hash_from ||
		key_of(kind, 0, llast(rows)) != bundle->id)
		wm_damaged("a bundle with other rows than it declares");
	foreach(cell, rows)
	{
		*(ItemPointer) lfirst(cell) = bundle->tid;
		((ItemPointer) lfirst(cell))->ip_posid |= BUNDLED;
	}
	return rows;
}

static MemoryContext
enter_scratch(void)
{
	return MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "watermark bundle", ALLOCSET_DEFAULT_SIZES));
}

static bool
has_same_keys(const WmBundleKind *kind, const void *a, const void *b)
{
	for (int i = 0; i < WM_MAX_BUNDLE_KEYS && kind->keys[i] != NULL; i++)
	{
		if (key_of(kind, i, a) != key_of(kind, i, b))
			return false;
	}
	return true;
}

static void
vanished(const WmBundleKind *kind)
{
	elog(ERROR, "a bundled row of wm_catalog.%s has vanished", kind->table->name);
}

void
wm_fetch_bundled(const WmBundleKind *kind, void *row)
{
	WmBlockRow bundle = {.tid = *(ItemPointer) row};
	MemoryContext caller;
	MemoryContext scratch;
	const void *found = NULL;
	ListCell *cell;

	if (!is_bundled(row))
	{
		wm_fetch_row(kind->table, row);
		return;
	}
	caller = enter_scratch();
	bundle.tid.ip_posid &= ~BUNDLED;
	wm_fetch_row(&wm_block_table, &bundle);
	foreach(cell, wm_rows_of_bundle(kind, &bundle))
		found = found == NULL && has_same_keys(kind, lfirst(cell), row) ? lfirst(cell) : found;
	if (found == NULL)
		vanished(kind);
	scratch = MemoryContextSwitchTo(caller);
	wm_copy_row(kind->table, found, row, true);
	MemoryContextDelete(scratch);
}

static bool
find_loose(const WmBundleKind *kind, const void *row, void *loose)
{
	WmBound where[WM_MAX_BUNDLE_KEYS + 2] = {WM_EQ("rollup_id", rollup_of(kind, row))};

	for (int i = 0; i < WM_MAX_BUNDLE_KEYS && kind->keys[i] != NULL; i++)
		where[i + 1] = (WmBound) WM_EQ(kind->keys[i], key_of(kind, i, row));
	return wm_scan_first(wm_scan_table(kind->table, kind->index, SnapshotSelf, where), loose);
}

static void
take_apart(const WmBundleKind *kind, const void *row)
{
	WmBlockRow bundle;
	ListCell *cell;

	if (!wm_scan_first(wm_scan_table(&wm_block_table, "block_pkey", SnapshotSelf,
									 WM_WHERE(WM_BUNDLES_OF(kind, rollup_of(kind, row)),
											  WM_GE("id", key_of(kind, 0, row)))),
					   &bundle))
		vanished(kind);
	foreach(cell, wm_rows_of_bundle(kind, &bundle))
		wm_insert_row(kind->table, lfirst(cell));
	wm_delete_row(&wm_block_table, &bundle);
	CommandCounterIncrement();
}

/* The change of a neighbour may have taken the row's bundle apart since the row was read. */
static ItemPointerData
loose_tid(const WmBundleKind *kind, const void *row)
{
	MemoryContext caller;
	ItemPointerData tid;
	void *loose;

	if (!is_bundled(row))
		return *(const ItemPointerData *) row;
	caller = enter_scratch();
	loose = palloc(kind->table->row_size);
	if (!find_loose(kind, row, loose))
	{
		take_apart(kind, row);
		if (!find_loose(kind, row, loose))
			vanished(kind);
	}
	tid = *(ItemPointer) loose;
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return tid;
}

void
wm_save_bundled(const WmBundleKind *kind, void *row)
{
	*(ItemPointer) row = loose_tid(kind, row);
	wm_save_row(kind->table, row);
}

void
wm_delete_bundled(const WmBundleKind *kind, const void *row)
{
	ItemPointerData tid = loose_tid(kind, row);

	wm_delete_row(kind->table, &tid);
}

void
wm_delete_with_bundles(const WmBundleKind *kind, int32 rollup_id)
{
	CommandCounterIncrement();
	(void) wm_scan_delete_all(
		wm_scan_table(kind->table, kind->index, NULL,
					  WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_LT(kind->keys[0], WM_NEVER))));
	(void) wm_scan_delete_all(wm_scan_table(&wm_block_table, "block_pkey", NULL,
											WM_WHERE(WM_BUNDLES_OF(kind, rollup_id))));
}

static TimestampTz
after_last_bundle(const WmBundleKind *kind, int32 rollup_id)
{
	WmScan *scan = wm_scan_table(&wm_block_table, "block_pkey", SnapshotSelf,
								 WM_WHERE(WM_BUNDLES_OF(kind, rollup_id)));
	WmBlockRow last;
	bool found = wm_scan_previous(scan, &last);

	wm_scan_end(scan);
	return found ? Min(last.id, WM_NEVER - 1) + 1 : WM_NO_TIME;
}

static void
make_bundle(const WmBundleKind *kind, const List *rows, WmWindow *covered)
{
	WmBlockRow bundle = {.rollup_id = rollup_of(kind, linitial(rows)),
						 .pane_start = WM_NEVER,
						 .run = kind->tag,
						 .id = key_of(kind, 0, llast(rows)),
						 .hash_from = key_of(kind, 0, linitial(rows)),
						 .groups = list_length(rows),
						 .data = wm_pack_rows(kind->table, rows)};
	ListCell *cell;

	bundle.bytes = (int32) VARSIZE(bundle.data);
	foreach(cell, rows)
		wm_delete_row(kind->table, lfirst(cell));
	wm_insert_row(&wm_block_table, &bundle);
	*covered = (WmWindow){Min(covered->start, bundle.hash_from), bundle.id + 1};
}

WmWindow
wm_bundle_rows(const WmBundleKind *kind, int32 rollup_id, WmWindow times, int size, int fewest)
{
	WmWindow covered = {WM_NEVER, WM_NO_TIME};
	MemoryContext caller;
	List *rows = NIL;
	WmScan *scan;
	void *row;

	if (times.start >= times.end)
		return covered;
	CommandCounterIncrement();
	scan = wm_scan_table(
		kind->table, kind->index, NULL,
		WM_WHERE(WM_EQ("rollup_id", rollup_id),
				 WM_GE(kind->keys[0], Max(times.start, after_last_bundle(kind, rollup_id))),
				 WM_LT(kind->keys[0], times.end)));
	row = palloc0(kind->table->row_size);
	caller = enter_scratch();
	for (int taken = 0; taken < MOST_ROWS && wm_scan_next(scan, row);)
	{
		/* A row with the time of the last bundle's last one stays loose. */
		if (key_of(kind, 0, row) < covered.end || (kind->accepts != NULL && !kind->accepts(row)))
			continue;
		rows = lappend(rows, palloc0(kind->table->row_size));
		wm_scan_keep(scan, llast(rows));
		if (list_length(rows) < size)
			continue;
		make_bundle(kind, rows, &covered);
		MemoryContextReset(CurrentMemoryContext);
		rows = NIL;
		taken += size;
	}
	if (list_length(rows) >= fewest)
		make_bundle(kind, rows, &covered);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	pfree(row);
	wm_scan_end(scan);
	CommandCounterIncrement();
	return covered;
}
