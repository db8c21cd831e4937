/*
 * The pane store. See blocks.h. A block's data is the layout's signature, and then entries.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "state/blocks.h"
#include "state/checks.h"
#include "state/envelope.h"
#include "state/marks.h"
#include "storage/panes.h"

#define BLOCK_BYTES (128 * 1024) /* a block ends with the group that passes this */
#define RUNS_TO_MERGE 4
#define SMALL_PANE_BYTES 4096 /* cheaper to write again than to keep in runs */

Size
wm_memory_budget(void)
{
	return (Size) maintenance_work_mem * 1024;
}

int64
wm_blocks_footprint(const WmStore *store, const List *blocks)
{
	int64 per_group = (int64) wm_group_footprint(&store->rollup->plan.layout);
	int64 total = 0;
	ListCell *cell;

	foreach(cell, blocks)
	{
		const WmBlockRow *block = lfirst(cell);

		total += block->groups * per_group + block->bytes;
	}
	return total;
}

int
wm_pass_count(int64 footprint)
{
	return (int) Min(1 + (uint64) footprint / wm_memory_budget(), 65536);
}

WmHashFilter
wm_pass_filter(WmHashFilter filter, int pass, int passes)
{
	filter.from = (uint32) (((uint64) pass << 32) / passes);
	filter.to = (uint32) ((((uint64) pass + 1) << 32) / passes - 1);
	return filter;
}

List *
wm_blocks_between(const WmStore *store, TimestampTz first, TimestampTz last)
{
	WmScan *scan = wm_scan_blocks(store->rollup->id, store->snapshot, first, last);
	List *blocks = NIL;
	WmBlockRow row = {0};

	while (wm_scan_next(scan, &row))
	{
		row.data = NULL;
		blocks = lappend(blocks, memcpy(palloc(sizeof(row)), &row, sizeof(row)));
	}
	wm_scan_end(scan);
	return blocks;
}

List *
wm_take_pane_blocks(const List *all, int *next, TimestampTz pane_start)
{
	List *blocks = NIL;

	for (; *next < list_length(all); ++*next)
	{
		WmBlockRow *block = list_nth(all, *next);

		if (block->pane_start > pane_start)
			break;
		if (block->groups < 1 || block->groups > BLOCK_BYTES || block->bytes < 0)
			wm_damaged("a block of an impossible size");
		if (block->pane_start == pane_start)
			blocks = lappend(blocks, block);
	}
	if (blocks == NIL)
		wm_damaged("a pane without its blocks");
	return blocks;
}

List *
wm_pane_blocks(const WmStore *store, TimestampTz pane_start)
{
	return wm_take_pane_blocks(wm_blocks_between(store, pane_start, pane_start), &(int){0},
							   pane_start);
}

List *
wm_pack_blocks(const WmGroups *groups)
{
	WmGroup **sorted = wm_in_hash_order(groups);
	List *blocks = NIL;
	StringInfoData out;

	initStringInfo(&out);
	for (int next = 0; next < groups->count;)
	{
		WmBlockRow *block = palloc0(sizeof(WmBlockRow));
		WmIndexed *index = block->index = palloc(sizeof(WmIndexed));

		CHECK_FOR_INTERRUPTS();
		wm_envelope_begin(&out);
		wm_put_uint(&out, groups->layout->signature);
		*index =
			wm_pack_entries(groups->layout, sorted + next, groups->count - next, BLOCK_BYTES, &out);
		block->hash_from = PG_UINT32_MAX;
		for (; block->groups < index->count; block->groups++)
		{
			const WmGroup *group = sorted[next++];

			block->hash_from = Min(block->hash_from, group->hash);
			block->hash_to = Max(block->hash_to, group->hash);
			block->changed_by = Max(block->changed_by, group->changed_by);
		}
		block->bytes = out.len;
		block->data = memcpy(palloc(out.len), wm_envelope_close(&out), out.len);
		index->entries = (char *) block->data + (index->entries - out.data);
		blocks = lappend(blocks, block);
	}
	pfree(out.data);
	pfree(sorted);
	return blocks;
}

static void
free_data(WmBlockRow *block)
{
	pfree(block->data);
	pfree(block->index->places);
	pfree(block->index);
	block->data = NULL;
	block->index = NULL;
}

void
wm_free_blocks(List *blocks)
{
	ListCell *cell;

	foreach(cell, blocks)
		free_data(lfirst(cell));
	list_free_deep(blocks);
}

/* A parked block's "run" and "id" are its place in the file. */
void
wm_park_blocks(WmStore *store, const List *blocks)
{
	ListCell *cell;

	if (store->parked == NULL)
		store->parked = BufFileCreateTemp(false);
	else if (BufFileSeek(store->parked, store->parked_file, store->parked_offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in a temporary file"));
	foreach(cell, blocks)
	{
		WmBlockRow *block = lfirst(cell);
		int file;
		off_t offset;

		BufFileTell(store->parked, &file, &offset);
		BufFileWrite(store->parked, block->data, block->bytes);
		free_data(block);
		block->run = file;
		block->id = offset;
	}
	BufFileTell(store->parked, &store->parked_file, &store->parked_offset);
}

static const bytea *
data_of(const WmStore *store, const WmBlockRow *block)
{
	WmBlockRow row = *block;

	if (row.data != NULL)
		return row.data;
	if (!ItemPointerIsValid(&row.tid))
	{
		row.data = palloc(row.bytes);
		if (BufFileSeek(store->parked, (int) row.run, row.id, SEEK_SET) != 0 ||
			BufFileRead(store->parked, row.data, row.bytes) != (size_t) row.bytes)
			ereport(ERROR, errcode_for_file_access(), errmsg("could not read a temporary file"));
		return row.data;
	}
	wm_fetch_block(&row);
	return row.data;
}

static bool
covers(const WmBlockRow *block, const WmEntry *entry)
{
	return entry->key.hash >= block->hash_from && entry->key.hash <= block->hash_to;
}

/* If the cause is a hash function that changed unnoticed, the next flush mends it. */
static void
misplaced(const WmStore *store)
{
	wm_doubt_hashes(store->rollup);
	wm_cache_forget(wm_stream_key(store->stream));
	wm_damaged("a group outside its block's range of hashes");
}

/* An index holds the hashes of one layout, and a partial merge its states. */
WmCopyName
wm_copy_name(const WmStore *store, int32 merged_for, int64 id, uint64 digest)
{
	const WmLayout *layout = &store->rollup->plan.layout;

	digest = wm_hash_step(wm_hash_step(digest, layout->signature), layout->generation);
	return (WmCopyName){{wm_stream_key(store->stream), merged_for, id},
						wm_hash_step(digest, layout->keys.hash_version)};
}

static WmCopyName
name_of(const WmStore *store, const WmBlockRow *block)
{
	return wm_copy_name(store, 0, block->id, 0);
}

typedef struct Reading
{
	const WmStore *store;
	WmHashFilter filter;
	WmEntryVisitor visit;
	void *arg;
} Reading;

/*
 * "block" is NULL for a partial merge. If "places" is given, it has room for the block's groups,
 * and is filled. Returns the number of entries.
 */
static int
read_entries(const Reading *reading, const WmBlockRow *block, uint64 signature, WmReader in,
			 WmEntryPlace *places)
{
	const WmLayout *layout = &reading->store->rollup->plan.layout;
	const WmStoredLayout *written_in = wm_layout_of(layout, signature);
	const WmHashFilter *filter = &reading->filter;
	bool checks_range = block != NULL && !reading->store->hashes_in_doubt;
	const char *start = in.at;
	int count = 0;
	WmEntry entry;

	for (; wm_remaining(&in) > 0; count++)
	{
		wm_entry_read(layout, written_in, &in, &entry);
		if (checks_range && !covers(block, &entry))
			misplaced(reading->store);
		if (places != NULL && count < block->groups)
			places[count] = (WmEntryPlace){entry.key.hash, (uint32) (in.at - start)};
		if (filter->only == NULL ? entry.key.hash >= filter->from && entry.key.hash <= filter->to
								 : wm_picks_any(filter, entry.key.hash, entry.key.hash))
			reading->visit(&entry, reading->arg);
	}
	return count;
}

/*
 * A flush looks at every entry of a copy if the keys' hash function is one that can be replaced
 * unnoticed: by the index it would miss a group, and publish the rest as the whole.
 */
static bool
read_copy(const Reading *reading, const WmBlockRow *block, const WmCopyName *name)
{
	const WmStore *store = reading->store;
	bool uses_index =
		store->snapshot != SnapshotSelf || !store->rollup->plan.layout.keys.hash_may_change;
	uint64 signature;
	WmReader in;

	if (!wm_cache_read(name, store->closed, uses_index ? &reading->filter : &WM_ALL_HASHES,
					   &signature, &in))
		return false;
	(void) read_entries(reading, block, signature, in, NULL);
	return true;
}

/*
 * The end of the last window of a stored block's pane if it should be copied, or else WM_NO_TIME.
 */
static TimestampTz
copy_until(const WmStore *store, const WmBlockRow *block)
{
	TimestampTz last_end;

	if (store->closed == WM_NEVER)
		return WM_NO_TIME;
	last_end = wm_pane_of(&store->rollup->window, Max(block->pane_start, WM_TIME_MIN)).last_end;
	return !wm_is_closed(last_end, store->closed) &&
				   wm_cache_has_room(block->bytes + block->groups * sizeof(WmEntryPlace), false)
			   ? last_end
			   : WM_NO_TIME;
}

/* Reads a block's own data, and leaves a copy in shared memory unless "until" is WM_NO_TIME. */
static void
read_data(const Reading *reading, const WmBlockRow *block, TimestampTz until)
{
	WmReader in = wm_envelope_open(data_of(reading->store, block));
	uint64 signature = wm_get_uint(&in);
	WmEntryPlace *places =
		until == WM_NO_TIME ? NULL : palloc(block->groups * sizeof(WmEntryPlace));
	int count = read_entries(reading, block, signature, in, places);

	if (places != NULL && count == block->groups)
	{
		WmCopyName name = name_of(reading->store, block);
		WmIndexed index = wm_indexed(signature, in.at, places, count);

		(void) wm_cache_put(&name, until, &index, false);
	}
}

static void
read_block(const Reading *reading, const WmBlockRow *block)
{
	const WmIndexed *index = block->index;

	if (index != NULL)
		(void) read_entries(reading, block, index->signature,
							reading->filter.only != NULL
								? wm_pick_entries(index, &reading->filter)
								: wm_reader(index->entries, wm_indexed_bytes(index)),
							NULL);
	else if (!ItemPointerIsValid(&block->tid) || block->data != NULL)
		read_data(reading, block, WM_NO_TIME);
	else
	{
		WmCopyName name = name_of(reading->store, block);

		if (!read_copy(reading, block, &name))
			read_data(reading, block, copy_until(reading->store, block));
	}
}

static MemoryContext
enter_scratch(void)
{
	return MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "watermark block", ALLOCSET_DEFAULT_SIZES));
}

void
wm_read_blocks(const WmStore *store, const List *blocks, WmHashFilter filter, WmEntryVisitor visit,
			   void *arg)
{
	Reading reading = {store, filter, visit, arg};
	MemoryContext caller = enter_scratch();
	ListCell *cell;

	foreach(cell, blocks)
	{
		const WmBlockRow *block = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!store->hashes_in_doubt && !wm_picks_any(&filter, block->hash_from, block->hash_to))
			continue;
		read_block(&reading, block);
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static void
merge_entry(const WmEntry *entry, void *arg)
{
	WmGroups *groups = arg;

	wm_group_merge(groups->layout, wm_groups_find(groups, entry->key), entry, groups->home);
}

void
wm_merge_blocks(const WmStore *store, const List *blocks, WmHashFilter filter, WmGroups *into)
{
	wm_read_blocks(store, blocks, filter, merge_entry, into);
}

bool
wm_merge_copy(const WmStore *store, const WmCopyName *name, WmHashFilter filter, WmGroups *into)
{
	MemoryContext caller = enter_scratch();
	bool found = read_copy(&(Reading){store, filter, merge_entry, into}, NULL, name);

	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return found;
}

static void
drop_blocks(const WmStore *store, const List *blocks)
{
	ListCell *cell;

	CommandCounterIncrement();
	foreach(cell, blocks)
	{
		const WmBlockRow *block = lfirst(cell);

		wm_cache_remove(&(WmCopyKey){wm_stream_key(store->stream), 0, block->id});
		wm_delete_block(block);
	}
}

void
wm_drop_pane(const WmStore *store, const WmPaneRow *pane)
{
	List *blocks = wm_blocks_between(store, pane->start, pane->start);

	drop_blocks(store, blocks);
	list_free_deep(blocks);
	wm_delete_pane(pane);
}

static void
skip_entry(const WmEntry *entry, void *arg)
{
}

/* Brings stored blocks back into shared memory after a restart, or once there is room again. */
static void
copy_blocks(const WmStore *store, const List *blocks)
{
	MemoryContext caller = enter_scratch();
	ListCell *cell;

	foreach(cell, blocks)
	{
		const WmBlockRow *block = lfirst(cell);
		TimestampTz until;

		if (wm_cache_has(&(WmCopyKey){wm_stream_key(store->stream), 0, block->id}))
			continue;
		until = copy_until(store, block);
		if (until == WM_NO_TIME)
			break;
		read_data(&(Reading){store, WM_ALL_HASHES, skip_entry}, block, until);
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static void
write_blocks(const WmStore *store, const WmPaneBounds *pane, int64 run, const List *blocks)
{
	ListCell *cell;

	foreach(cell, blocks)
	{
		WmBlockRow *block = lfirst(cell);

		block->rollup_id = store->rollup->id;
		block->pane_start = pane->start;
		block->run = run;
		block->id = pg_prng_int64(&pg_global_prng_state);
		wm_insert_block(block);
		if (!wm_is_closed(pane->last_end, store->closed))
		{
			WmCopyName name = name_of(store, block);

			(void) wm_cache_put(&name, pane->last_end, block->index, false);
		}
	}
}

/* From which of a pane's blocks on to merge them with a new run: whole runs, the latest ones. */
static int
first_to_merge(const List *blocks, const List *fresh)
{
	int first = list_length(blocks);
	int64 merged = 0;
	int runs = 1;
	ListCell *cell;

	foreach(cell, fresh)
		merged += ((WmBlockRow *) lfirst(cell))->bytes;
	while (first > 0)
	{
		int64 run = ((WmBlockRow *) list_nth(blocks, first - 1))->run;
		int64 bytes = 0;
		int start = first;

		for (; start > 0 && ((WmBlockRow *) list_nth(blocks, start - 1))->run == run; start--)
			bytes += ((WmBlockRow *) list_nth(blocks, start - 1))->bytes;
		if (bytes > Max(2 * merged, SMALL_PANE_BYTES))
			break;
		merged += bytes;
		first = start;
		runs++;
	}
	return runs >= RUNS_TO_MERGE || merged <= SMALL_PANE_BYTES ? first : list_length(blocks);
}

static void
write_merged(const WmStore *store, const WmPaneBounds *pane, int64 run, const List *blocks)
{
	int passes = wm_pass_count(wm_blocks_footprint(store, blocks));
	MemoryContext home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(home);
	WmStore doomed = *store;

	/* These blocks are about to go, so they get no copies. */
	doomed.closed = WM_NEVER;
	for (int pass = 0; pass < passes; pass++)
	{
		WmGroups *groups = wm_groups_create(&store->rollup->plan.layout, home,
											((WmBlockRow *) linitial(blocks))->groups);

		wm_merge_blocks(&doomed, blocks, wm_pass_filter(WM_ALL_HASHES, pass, passes), groups);
		write_blocks(store, pane, run, wm_pack_blocks(groups));
		MemoryContextReset(home);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(home);
}

void
wm_add_run(const WmStore *store, const WmLocalPane *pane, bool is_new)
{
	List *fresh = wm_pack_blocks(pane->groups);
	List *blocks = is_new ? NIL : wm_pane_blocks(store, pane->bounds.start);
	int64 run = blocks == NIL ? 1 : ((WmBlockRow *) llast(blocks))->run + 1;
	int first = first_to_merge(blocks, fresh);
	List *replaced = list_copy_tail(blocks, first);

	if (replaced == NIL)
		write_blocks(store, &pane->bounds, run, fresh);
	else
	{
		write_merged(store, &pane->bounds, run, list_concat_copy(replaced, fresh));
		drop_blocks(store, replaced);
	}
	copy_blocks(store, list_truncate(blocks, first));
}

typedef struct Placement
{
	const WmBlockRow *block;
	bool is_right;
} Placement;

static void
check_placement(const WmEntry *entry, void *arg)
{
	Placement *placement = arg;

	placement->is_right &= covers(placement->block, entry);
}

bool
wm_rehash_pane(const WmStore *store, const WmPaneRow *pane)
{
	List *blocks = wm_pane_blocks(store, pane->start);
	Placement placement = {.is_right = true};

	for (int i = 0; placement.is_right && i < list_length(blocks); i++)
	{
		placement.block = list_nth(blocks, i);
		wm_read_blocks(store, list_make1(list_nth(blocks, i)), WM_ALL_HASHES, check_placement,
					   &placement);
	}
	if (placement.is_right)
		return false;
	write_merged(store, &(WmPaneBounds){.start = pane->start, .last_end = pane->last_end},
				 ((WmBlockRow *) llast(blocks))->run + 1, blocks);
	drop_blocks(store, blocks);
	return true;
}

void
wm_replace_block(const WmStore *store, const WmPaneRow *pane, WmBlockRow *block, const List *others)
{
	write_blocks(store, &(WmPaneBounds){.start = pane->start, .last_end = pane->last_end},
				 block->run, others);
	drop_blocks(store, list_make1(block));
}
