/*
 * The figures of wm_panes that its tables do not hold.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "catalog/owner.h"
#include "inspect/access.h"
#include "state/blocks.h"
#include "state/cache.h"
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

PG_FUNCTION_INFO_V1(wm_sql_pane_groups);
Datum
wm_sql_pane_groups(PG_FUNCTION_ARGS)
{
	WmStore store = {.snapshot = GetActiveSnapshot(), .closed = WM_NEVER};
	WmRollupRow rollup;
	WmStreamRow stream;
	int64 count = 0;

	/* Either may have been dropped since the reader's snapshot. */
	if (!wm_find_rollup_row(PG_GETARG_OID(0), &rollup) ||
		!wm_find_stream_row_by_id(rollup.stream_id, &stream) ||
		(!wm_may_see(rollup.relid) && !wm_owns_relation(stream.relid)))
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
