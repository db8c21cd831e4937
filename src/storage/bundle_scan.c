/*
 * Scanning bundled rows beside the loose ones. See bundles.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/bytes.h"
#include "storage/bundles.h"
#include "storage/merged_scan.h"
#include "storage/packed_rows.h"
#include "storage/schema.h"

typedef struct Key
{
	const WmColumn *column;
	int64 least;
	int64 most;
} Key;

typedef struct BundledRows
{
	WmFurtherRows base;
	const WmBundleKind *kind;
	Key keys[WM_MAX_BUNDLE_KEYS];
	int key_count;

	WmScan *bundles; /* NULL once there are no more */
	MemoryContext context;
	List *rows; /* those of the present bundle that are within the bounds */
	int taken;
	const void *last;
} BundledRows;

static void
apply_bound(Key *key, const WmBound *bound)
{
	int64 value = DatumGetInt64(bound->value);

	if ((bound->strategy == BTLessStrategyNumber && value == PG_INT64_MIN) ||
		(bound->strategy == BTGreaterStrategyNumber && value == PG_INT64_MAX))
	{
		*key = (Key){key->column, PG_INT64_MAX, PG_INT64_MIN};
		return;
	}
	if (bound->strategy >= BTEqualStrategyNumber)
		key->least = Max(key->least, value + (bound->strategy == BTGreaterStrategyNumber));
	if (bound->strategy <= BTEqualStrategyNumber)
		key->most = Min(key->most, value - (bound->strategy == BTLessStrategyNumber));
}

static bool
is_within_bounds(const BundledRows *scan, const void *row)
{
	for (const Key *key = scan->keys; key < scan->keys + scan->key_count; key++)
	{
		int64 value = wm_field_value(key->column, row);

		if (value < key->least || value > key->most)
			return false;
	}
	return true;
}

static void
open_bundle(BundledRows *scan, const WmBlockRow *bundle)
{
	MemoryContext caller;
	ListCell *cell;

	if (scan->context == NULL)
		scan->context = AllocSetContextCreate(GetMemoryChunkContext(scan), "watermark bundle",
											  ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(scan->context);
	caller = MemoryContextSwitchTo(scan->context);
	scan->rows = NIL;
	scan->taken = 0;
	foreach(cell, wm_rows_of_bundle(scan->kind, bundle))
	{
		if (is_within_bounds(scan, lfirst(cell)))
			scan->rows = lappend(scan->rows, lfirst(cell));
	}
	MemoryContextSwitchTo(caller);
}

static void
end_bundles(BundledRows *scan)
{
	if (scan->bundles != NULL)
		wm_scan_end(scan->bundles);
	scan->bundles = NULL;
}

static bool
has_next(WmFurtherRows *rows, ScanDirection direction)
{
	BundledRows *scan = (BundledRows *) rows;
	bool is_forward = ScanDirectionIsForward(direction);
	WmBlockRow bundle;

	while (scan->taken == list_length(scan->rows) && scan->bundles != NULL)
	{
		bool found = (is_forward ? wm_scan_next : wm_scan_previous)(scan->bundles, &bundle);

		if (found && bundle.hash_from <= scan->keys[0].most)
			open_bundle(scan, &bundle);
		if (!found || (is_forward && bundle.id >= scan->keys[0].most))
			end_bundles(scan);
	}
	return scan->taken < list_length(scan->rows);
}

static bool
precedes(const BundledRows *scan, const void *a, const void *b)
{
	for (const Key *key = scan->keys; key < scan->keys + scan->key_count; key++)
	{
		if (wm_field_value(key->column, a) != wm_field_value(key->column, b))
			return wm_field_value(key->column, a) < wm_field_value(key->column, b);
	}
	wm_damaged("a row that is both loose and in a bundle");
}

static bool
take_before(WmFurtherRows *rows, const void *other, ScanDirection direction)
{
	BundledRows *scan = (BundledRows *) rows;
	bool is_forward = ScanDirectionIsForward(direction);
	const void *next =
		list_nth(scan->rows, is_forward ? scan->taken : list_length(scan->rows) - 1 - scan->taken);

	if (other != NULL && precedes(scan, next, other) != is_forward)
		return false;
	scan->last = next;
	scan->taken++;
	return true;
}

static void
read_last(const WmFurtherRows *rows, void *row, bool keep)
{
	const BundledRows *scan = (const BundledRows *) rows;

	wm_copy_row(scan->kind->table, scan->last, row, keep);
}

static void
remove_last(const WmFurtherRows *rows)
{
	const BundledRows *scan = (const BundledRows *) rows;

	wm_delete_bundled(scan->kind, scan->last);
}

static void
end_rows(WmFurtherRows *rows)
{
	BundledRows *scan = (BundledRows *) rows;

	end_bundles(scan);
	if (scan->context != NULL)
		MemoryContextDelete(scan->context);
	pfree(scan);
}

WmScan *
wm_scan_with_bundles(const WmBundleKind *kind, Snapshot snapshot, const WmBound *where)
{
	WmScan *loose = wm_scan_table(kind->table, kind->index, snapshot, where);
	BundledRows *scan = palloc(sizeof(BundledRows));

	*scan = (BundledRows){{has_next, take_before, read_last, remove_last, end_rows}, kind};
	for (int i = 0; i < WM_MAX_BUNDLE_KEYS && kind->keys[i] != NULL; i++)
	{
		scan->keys[scan->key_count++] =
			(Key){wm_column_named(kind->table, kind->keys[i]), PG_INT64_MIN, PG_INT64_MAX};
		for (const WmBound *bound = where + 1; bound->column != NULL; bound++)
		{
			if (strcmp(bound->column, kind->keys[i]) == 0)
				apply_bound(&scan->keys[i], bound);
		}
	}
	scan->bundles = wm_scan_beside(
		loose, &wm_block_table, "block_pkey",
		WM_WHERE(WM_BUNDLES_OF(kind, where[0].value), WM_GE("id", scan->keys[0].least)));
	wm_scan_merge(loose, &scan->base);
	return loose;
}
