/*
 * The pane store. See blocks.h. A block's data is the layout's signature, and then entries.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "state/blocks.h"
#include "state/cache.h"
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

static List *
list_blocks(const WmStore *store, TimestampTz pane_start)
{
	WmScan *scan = wm_scan_blocks(store->rollup->id, store->snapshot, pane_start);
	List *blocks = NIL;
	WmBlockRow row;

	while (wm_scan_next(scan, &row))
	{
		row.data = NULL;
		blocks = lappend(blocks, memcpy(palloc(sizeof(row)), &row, sizeof(row)));
	}
	wm_scan_end(scan);
	return blocks;
}

List *
wm_pane_blocks(const WmStore *store, TimestampTz pane_start)
{
	List *blocks = list_blocks(store, pane_start);
	ListCell *cell;

	if (blocks == NIL)
		wm_damaged("a pane without its blocks");
	foreach(cell, blocks)
	{
		const WmBlockRow *block = lfirst(cell);

		if (block->groups < 1 || block->groups > BLOCK_BYTES || block->bytes < 0)
			wm_damaged("a block of an impossible size");
	}
	return blocks;
}

/* A counting sort on the hash's leading bits, which is order enough for narrow blocks. */
static WmGroup **
in_hash_order(const WmGroups *groups)
{
	int bits = pg_leftmost_one_pos32(groups->count | 64) - 6;
	int *next = palloc0(((1 << bits) + 1) * sizeof(int));
	WmGroup **sorted = palloc_extended(groups->count * sizeof(WmGroup *), MCXT_ALLOC_HUGE);

#define BUCKET(group) (((uint64) (group)->hash << bits) >> 32)
	for (int i = 0; i < groups->count; i++)
		next[BUCKET(groups->all[i]) + 1]++;
	for (int i = 1; i < 1 << bits; i++)
		next[i] += next[i - 1];
	for (int i = 0; i < groups->count; i++)
		sorted[next[BUCKET(groups->all[i])]++] = groups->all[i];
	pfree(next);
	return sorted;
}

List *
wm_pack_blocks(const WmGroups *groups)
{
	WmGroup **sorted = in_hash_order(groups);
	List *blocks = NIL;
	StringInfoData out;

	initStringInfo(&out);
	for (int next = 0; next < groups->count;)
	{
		WmBlockRow *block = palloc0(sizeof(WmBlockRow));

		CHECK_FOR_INTERRUPTS();
		block->hash_from = PG_UINT32_MAX;
		wm_envelope_begin(&out);
		wm_put_uint(&out, groups->layout->signature);
		for (; next < groups->count && out.len < BLOCK_BYTES; block->groups++)
		{
			const WmGroup *group = sorted[next++];

			wm_group_save(groups->layout, group, &out);
			block->hash_from = Min(block->hash_from, group->hash);
			block->hash_to = Max(block->hash_to, group->hash);
			block->changed_by = Max(block->changed_by, group->changed_by);
		}
		block->bytes = out.len;
		block->data = memcpy(palloc(out.len), wm_envelope_close(&out), out.len);
		blocks = lappend(blocks, block);
	}
	pfree(out.data);
	pfree(sorted);
	return blocks;
}

/* A parked block's "run" and "id" are its place in the file. */
void
wm_park_blocks(WmStore *store, const List *blocks)
{
	ListCell *cell;

	if (store->parked == NULL)
		store->parked = BufFileCreateTemp(false);
	foreach(cell, blocks)
	{
		WmBlockRow *block = lfirst(cell);
		int file;
		off_t offset;

		BufFileTell(store->parked, &file, &offset);
		BufFileWrite(store->parked, block->data, block->bytes);
		pfree(block->data);
		block->data = NULL;
		block->run = file;
		block->id = offset;
	}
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
	row.data = wm_cache_get(wm_stream_key(store->stream), row.id);
	if (row.data == NULL)
		wm_fetch_block(&row);
	return row.data;
}

static bool
picks_any(const WmHashFilter *filter, int64 from, int64 to)
{
	int low = 0;

	from = Max(from, filter->from);
	to = Min(to, filter->to);
	if (from > to || filter->only == NULL)
		return from <= to;

	for (int high = filter->only_count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (filter->only[middle] < from)
			low = middle + 1;
		else
			high = middle;
	}
	return low < filter->only_count && filter->only[low] <= to;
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
	wm_damaged("a group outside its block's range of hashes");
}

void
wm_read_blocks(const WmStore *store, const List *blocks, WmHashFilter filter, WmEntryVisitor visit,
			   void *arg)
{
	const WmLayout *layout = &store->rollup->plan.layout;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark block", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	foreach(cell, blocks)
	{
		const WmBlockRow *block = lfirst(cell);
		const WmStoredLayout *written_in;
		WmReader in;
		WmEntry entry;

		CHECK_FOR_INTERRUPTS();
		if (!store->hashes_in_doubt && !picks_any(&filter, block->hash_from, block->hash_to))
			continue;
		in = wm_envelope_open(data_of(store, block));
		written_in = wm_layout_of(layout, wm_get_uint(&in));
		while (wm_remaining(&in) > 0)
		{
			wm_entry_read(layout, written_in, &in, &entry);
			if (!store->hashes_in_doubt && !covers(block, &entry))
				misplaced(store);
			if (picks_any(&filter, entry.key.hash, entry.key.hash))
				visit(&entry, arg);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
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

static void
drop_blocks(const WmStore *store, const List *blocks)
{
	ListCell *cell;

	CommandCounterIncrement();
	foreach(cell, blocks)
	{
		const WmBlockRow *block = lfirst(cell);

		wm_cache_remove(wm_stream_key(store->stream), block->id);
		wm_delete_block(block);
	}
}

void
wm_drop_pane(const WmStore *store, const WmPaneRow *pane)
{
	List *blocks = list_blocks(store, pane->start);

	drop_blocks(store, blocks);
	list_free_deep(blocks);
	wm_delete_pane(pane);
}

static bool
share_block(const WmStore *store, const WmPaneBounds *pane, const WmBlockRow *block)
{
	WmSlotKey key = wm_stream_key(store->stream);

	return !wm_is_closed(pane->last_end, store->closed) &&
		   (wm_cache_has(key, block->id) ||
			wm_cache_put(key, block->id, pane->last_end, data_of(store, block)));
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
		(void) share_block(store, pane, block);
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

	for (int pass = 0; pass < passes; pass++)
	{
		WmGroups *groups = wm_groups_create(&store->rollup->plan.layout, home,
											((WmBlockRow *) linitial(blocks))->groups);

		wm_merge_blocks(store, blocks, wm_pass_filter(WM_ALL_HASHES, pass, passes), groups);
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
	ListCell *cell;

	if (replaced == NIL)
		write_blocks(store, &pane->bounds, run, fresh);
	else
	{
		write_merged(store, &pane->bounds, run, list_concat_copy(replaced, fresh));
		drop_blocks(store, replaced);
	}

	/* The rest of the pane comes back after a restart, or once there is room again. */
	foreach(cell, list_truncate(blocks, first))
	{
		if (!share_block(store, &pane->bounds, lfirst(cell)))
			break;
	}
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

typedef struct Removal
{
	WmKeyTest test;
	void *arg;
	int64 removed; /* groups */
	int64 events;  /* this and the rest are of the groups that stay */
	bool unstored;
	WmGroups *kept;
} Removal;

static void
count_entry(const WmEntry *entry, void *arg)
{
	Removal *removal = arg;

	if (removal->test(entry->key, removal->arg))
	{
		removal->removed++;
		return;
	}
	removal->events += entry->events;
	removal->unstored |= entry->unstored;
}

static void
keep_entry(const WmEntry *entry, void *arg)
{
	const Removal *removal = arg;

	if (!removal->test(entry->key, removal->arg))
		merge_entry(entry, removal->kept);
}

/* The new block takes the old one's run, so that a pane's states are merged in the same order. */
static void
replace_block(const WmStore *store, const WmPaneRow *pane, WmBlockRow *block, Removal *removal)
{
	MemoryContext home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(home);

	removal->kept = wm_groups_create(&store->rollup->plan.layout, home, block->groups);
	wm_read_blocks(store, list_make1(block), WM_ALL_HASHES, keep_entry, removal);
	write_blocks(store, &(WmPaneBounds){.start = pane->start, .last_end = pane->last_end},
				 block->run, wm_pack_blocks(removal->kept));
	drop_blocks(store, list_make1(block));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(home);
}

void
wm_remove_groups(const WmStore *store, WmPaneRow *pane, WmKeyTest test, void *arg)
{
	Removal removal = {test, arg};
	ListCell *cell;

	foreach(cell, wm_pane_blocks(store, pane->start))
	{
		int64 before = removal.removed;

		wm_read_blocks(store, list_make1(lfirst(cell)), WM_ALL_HASHES, count_entry, &removal);
		if (removal.removed > before)
			replace_block(store, pane, lfirst(cell), &removal);
	}
	if (removal.removed == 0)
		return;
	pane->events = removal.events;
	pane->unstored = removal.unstored;
	if (pane->events == 0)
		wm_drop_pane(store, pane);
	else
		wm_save_pane(pane);
}
