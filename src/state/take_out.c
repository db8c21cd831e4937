/*
 * Taking some groups out of a pane. See take_out.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "state/take_out.h"
#include "storage/panes.h"

typedef struct Sieve
{
	const WmStore *store;
	const WmGroups *keys;
	WmHashFilter filter;
	bool found;
	int64 events; /* of the groups found so far */
	WmGroups *kept;
} Sieve;

static int
by_value(const void *a, const void *b, void *unused)
{
	return (*(const uint32 *) a > *(const uint32 *) b) -
		   (*(const uint32 *) a < *(const uint32 *) b);
}

WmHashFilter
wm_filter_of_groups(const WmGroups *groups)
{
	uint32 *hashes = palloc_extended(groups->count * sizeof(uint32), MCXT_ALLOC_HUGE);

	for (int i = 0; i < groups->count; i++)
		hashes[i] = groups->all[i]->hash;
	qsort_interruptible(hashes, groups->count, sizeof(uint32), by_value, NULL);
	return (WmHashFilter){0, PG_UINT32_MAX, hashes, groups->count};
}

static void
note_if_wanted(const WmEntry *entry, void *arg)
{
	Sieve *sieve = arg;

	if (wm_groups_lookup(sieve->keys, entry->key) == NULL)
		return;
	sieve->found = true;
	sieve->events += entry->events;
}

static void
keep_if_other(const WmEntry *entry, void *arg)
{
	const Sieve *sieve = arg;
	WmGroups *kept = sieve->kept;

	if (wm_groups_lookup(sieve->keys, entry->key) == NULL)
		wm_group_merge(kept->layout, wm_groups_find(kept, entry->key), entry, kept->home);
}

/* False if the block holds none of the keys. Otherwise packs the rest of it. */
static bool
sift(Sieve *sieve, WmBlockRow *block, List **rest)
{
	MemoryContext home;

	sieve->found = false;
	wm_read_blocks(sieve->store, list_make1(block), sieve->filter, note_if_wanted, sieve);
	if (!sieve->found)
		return false;
	home = AllocSetContextCreate(CurrentMemoryContext, "watermark run", ALLOCSET_DEFAULT_SIZES);
	sieve->kept = wm_groups_create(&sieve->store->rollup->plan.layout, home, block->groups);
	wm_read_blocks(sieve->store, list_make1(block), WM_ALL_HASHES, keep_if_other, sieve);
	*rest = wm_pack_blocks(sieve->kept);
	MemoryContextDelete(home);
	return true;
}

List *
wm_blocks_without(const WmStore *store, const List *blocks, const WmGroups *keys)
{
	Sieve sieve = {store, keys, wm_filter_of_groups(keys)};
	List *left = NIL;
	ListCell *cell;

	foreach(cell, blocks)
	{
		List *rest;

		left = sift(&sieve, lfirst(cell), &rest) ? list_concat(left, rest)
												 : lappend(left, lfirst(cell));
	}
	return left;
}

void
wm_take_out_groups(const WmStore *store, WmPaneRow *pane, const WmGroups *keys)
{
	Sieve sieve = {store, keys, wm_filter_of_groups(keys)};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark block", ALLOCSET_DEFAULT_SIZES);
	bool any_left = false;
	ListCell *cell;

	foreach(cell, wm_pane_blocks(store, pane->start))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		List *rest = NIL;
		bool is_replaced = sift(&sieve, lfirst(cell), &rest);

		any_left |= !is_replaced || rest != NIL;
		if (is_replaced)
			wm_replace_block(store, pane, lfirst(cell), rest);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	pane->events -= sieve.events;
	if (any_left)
		wm_save_pane(pane);
	else
		wm_delete_pane(pane);
}

typedef struct Removal
{
	WmKeyTest test;
	void *arg;
	int64 removed;      /* groups */
	int64 kept_entries; /* this and the rest are of the groups that stay */
	int64 events;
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
	removal->kept_entries++;
	removal->events += entry->events;
	removal->unstored |= entry->unstored;
}

static void
keep_unless_removed(const WmEntry *entry, void *arg)
{
	const Removal *removal = arg;
	WmGroups *kept = removal->kept;

	if (!removal->test(entry->key, removal->arg))
		wm_group_merge(kept->layout, wm_groups_find(kept, entry->key), entry, kept->home);
}

static void
write_without(const WmStore *store, const WmPaneRow *pane, WmBlockRow *block, Removal *removal)
{
	MemoryContext home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(home);

	removal->kept = wm_groups_create(&store->rollup->plan.layout, home, block->groups);
	wm_read_blocks(store, list_make1(block), WM_ALL_HASHES, keep_unless_removed, removal);
	wm_replace_block(store, pane, block, wm_pack_blocks(removal->kept));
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
			write_without(store, pane, lfirst(cell), &removal);
	}
	if (removal.removed == 0)
		return;
	pane->events = removal.events;
	pane->unstored = removal.unstored;
	if (removal.kept_entries == 0)
		wm_drop_pane(store, pane);
	else
		wm_save_pane(pane);
}
