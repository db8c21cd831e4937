/*
 * The panes and figures of wm_panes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "catalog/owner.h"
#include "compat.h"
#include "inspect/access.h"
#include "state/blocks.h"
#include "state/cache.h"
#include "storage/arrays.h"
#include "storage/panes.h"
#include "storage/streams.h"

static void
note_key(const WmEntry *entry, void *keys)
{
	(void) wm_groups_find(keys, entry->key);
}

/* A group may be in several runs, so unless there is just one their keys have to be merged. */
static int64
count_groups(const WmStore *store, const List *blocks)
{
	WmLayout keys_only = {.keys = store->rollup->plan.layout.keys};
	int passes = wm_pass_count(wm_blocks_footprint(store, blocks));
	int64 count = 0;
	ListCell *cell;

	if (((WmBlockRow *) linitial(blocks))->run == ((WmBlockRow *) llast(blocks))->run)
	{
		foreach(cell, blocks)
			count += ((WmBlockRow *) lfirst(cell))->groups;
		return count;
	}
	for (int pass = 0; pass < passes; pass++)
	{
		WmGroups *keys = wm_groups_create(
			&keys_only,
			AllocSetContextCreate(CurrentMemoryContext, "watermark keys", ALLOCSET_DEFAULT_SIZES),
			0);

		wm_read_blocks(store, blocks, wm_pass_filter(WM_ALL_HASHES, pass, passes), note_key, keys);
		count += keys->count;
		MemoryContextDelete(keys->home);
	}
	return count;
}

/* The rollup or its stream may have been dropped since the reader's snapshot. */
static bool
find_visible(Oid relid, WmRollupRow *rollup, WmStreamRow *stream)
{
	return wm_find_rollup_row(relid, rollup) &&
		   wm_find_stream_row_by_id(rollup->stream_id, stream) &&
		   (wm_may_see(rollup->relid) || wm_owns_relation(stream->relid));
}

/* "block" is the scan's next one, and is moved on to the first of a later pane. */
static void
add_pane(ReturnSetInfo *result, const WmPaneRow *pane, WmScan *blocks, WmBlockRow *block)
{
	StringInfo ids = makeStringInfo();
	int64 bytes = 0;
	ArrayType *array;

	while (block->pane_start <= pane->start && block->pane_start != WM_NEVER)
	{
		if (block->pane_start == pane->start)
		{
			wm_put_bytes(ids, &block->id, sizeof(int64));
			bytes += block->bytes;
		}
		if (!wm_scan_next(blocks, block))
			block->pane_start = WM_NEVER;
	}
	array = wm_make_array((int64 *) ids->data, ids->len / (int) sizeof(int64), INT8OID);
	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){TimestampTzGetDatum(pane->start), TimestampTzGetDatum(pane->end),
								   Int64GetDatum(pane->events), Int64GetDatum(bytes),
								   PointerGetDatum(array), TimestampTzGetDatum(pane->changed_at)},
						 (bool[6]){0});
}

PG_FUNCTION_INFO_V1(wm_sql_panes_of);
Datum
wm_sql_panes_of(PG_FUNCTION_ARGS)
{
	WmRollupRow rollup;
	WmStreamRow stream;
	WmScan *panes;
	WmScan *blocks;
	WmPaneRow pane;
	WmBlockRow block = {.pane_start = WM_NEVER};
	MemoryContext scratch;
	MemoryContext caller;

	InitMaterializedSRF(fcinfo, 0);
	if (!find_visible(PG_GETARG_OID(0), &rollup, &stream))
		PG_RETURN_VOID();
	panes = wm_scan_panes(rollup.id, GetActiveSnapshot(), WM_NO_TIME, WM_NEVER);
	blocks = wm_scan_blocks(rollup.id, GetActiveSnapshot(), WM_NO_TIME, WM_NEVER);
	(void) wm_scan_next(blocks, &block);

	scratch = AllocSetContextCreate(CurrentMemoryContext, "watermark pane", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	for (; wm_scan_next(panes, &pane); MemoryContextReset(scratch))
		add_pane((ReturnSetInfo *) fcinfo->resultinfo, &pane, blocks, &block);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(blocks);
	wm_scan_end(panes);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(wm_sql_pane_groups);
Datum
wm_sql_pane_groups(PG_FUNCTION_ARGS)
{
	WmStore store = {.snapshot = GetActiveSnapshot(), .closed = WM_NEVER};
	WmRollupRow rollup;
	WmStreamRow stream;
	int64 count = 0;

	if (!find_visible(PG_GETARG_OID(0), &rollup, &stream))
		PG_RETURN_NULL();

	store.stream = wm_open_rollup(stream.relid, &rollup);
	wm_wait_point("panes:compiled");
	if (store.stream != NULL)
	{
		/* Comparing keys may run their owner's code. */
		WmSavedRole saved =
			wm_enter_role(wm_relation_owner(rollup.relid), store.stream->rollups->search_path);

		store.rollup = store.stream->rollups;
		store.hashes_in_doubt = store.rollup->plan.layout.keys.hash_may_change;
		if (!wm_is_stacked(store.rollup))
			count = count_groups(&store, wm_pane_blocks(&store, PG_GETARG_TIMESTAMPTZ(1)));
		wm_leave_role(saved);
	}

	/* Locks that were gathered pane by pane could deadlock with a drop of several rollups. */
	wm_release_rollup(stream.relid, &rollup);
	if (store.stream == NULL)
		PG_RETURN_NULL();
	PG_RETURN_INT64(count);
}

PG_FUNCTION_INFO_V1(wm_sql_block_in_memory);
Datum
wm_sql_block_in_memory(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(
		wm_cache_has(&(WmCopyKey){wm_slot_key(PG_GETARG_INT32(0)), 0, PG_GETARG_INT64(1)}));
}
