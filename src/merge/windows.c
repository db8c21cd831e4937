/*
 * Merging windows from their panes. See survey.h.
 *
 * Overlapping windows are taken as a chain, and share the partial merges of tree.h. A chain too
 * large for memory is done a range of hashes at a time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "merge/survey.h"
#include "merge/tree.h"

/* The most changed groups to pick out one by one. */
#define MAX_PICKED (1024 * 1024)

typedef struct Chain
{
	const WmStore *store;
	const List *windows;
	int first_window;
	int end_window;

	WmPane *panes;
	int pane_count;
	WmPaneTree *tree;
	uint32 *lacks; /* for each pane, the first generation that any of its groups lacks */
	WmHashFilter filter;
	int expected_groups;
	MemoryContext context;
} Chain;

typedef struct Picker
{
	int64 since;
	uint32 *hashes;
	int count;
	int capacity;
} Picker;

static const WmSurveyedWindow *
window_at(const Chain *chain, int position)
{
	return list_nth(chain->windows, position);
}

static WmGroups *
new_groups(const Chain *chain)
{
	return wm_groups_create(
		&chain->store->rollup->plan.layout,
		AllocSetContextCreate(chain->context, "watermark window", ALLOCSET_DEFAULT_SIZES),
		chain->expected_groups);
}

/* In the order of the result's index, which then grows at its end and fills its pages. */
static void
visit_changed(const WmSurveyedWindow *window, WmGroups *groups, WmGroupVisitor visit, void *arg)
{
	int changed = 0;

	for (int i = 0; i < groups->count; i++)
	{
		if (groups->all[i]->changed_by > window->since)
			groups->all[changed++] = groups->all[i];
	}
	wm_sort_groups(groups->layout, groups->all, changed);
	for (int i = 0; i < changed; i++)
	{
		CHECK_FOR_INTERRUPTS();
		visit(window, groups->all[i], groups->home, arg);
	}
}

/* What one group lacks, its whole window does, so that no total over a window is a partial one. */
static void
spread_lacks(const Chain *chain, int from, int to, WmGroups *groups)
{
	uint32 lacks = 0;

	for (int i = from; i < to; i++)
		lacks = wm_earlier_lack(lacks, chain->lacks[i]);
	for (int i = 0; lacks != 0 && i < groups->count; i++)
		wm_group_add_lack(groups->layout, groups->all[i], lacks);
}

static void
merge_pass(Chain *chain, WmGroupVisitor visit, void *arg)
{
	wm_tree_begin_pass(chain->tree, chain->filter, chain->end_window - chain->first_window);
	for (int i = chain->first_window; i < chain->end_window; i++)
	{
		const WmSurveyedWindow *window = window_at(chain, i);
		int from = (int) (window->panes - chain->panes);
		WmGroups *groups = new_groups(chain);

		wm_tree_merge(chain->tree, window, groups);
		if (chain->lacks != NULL)
			spread_lacks(chain, from, from + window->pane_count, groups);

		MemoryContextSwitchTo(groups->home);
		visit_changed(window, groups, visit, arg);
		chain->expected_groups = groups->count;
		MemoryContextSwitchTo(chain->context);
		MemoryContextDelete(groups->home);
	}
}

static void
pick_if_changed(const WmEntry *entry, void *arg)
{
	Picker *picker = arg;

	if (entry->changed_by <= picker->since)
		return;
	if (picker->count == picker->capacity)
		wm_damaged("a block with more groups than it declares");
	picker->hashes[picker->count++] = entry->key.hash;
}

/* When few of the groups have changed, has the filter pick those: a late event reads a block. */
static void
pick_changed_groups(Chain *chain)
{
	Picker picker = {.since = PG_INT64_MAX};
	List *changed = NIL;
	int64 changed_groups = 0;
	int64 all_groups = 0;
	ListCell *cell;

	for (int i = chain->first_window; i < chain->end_window; i++)
		picker.since = Min(picker.since, window_at(chain, i)->since);
	if (picker.since == 0)
		return;
	for (int i = 0; i < chain->pane_count; i++)
	{
		foreach(cell, chain->panes[i].blocks)
		{
			const WmBlockRow *block = lfirst(cell);

			all_groups += block->groups;
			if (block->changed_by <= picker.since)
				continue;
			changed_groups += block->groups;
			changed = lappend(changed, lfirst(cell));
		}
	}
	if (changed_groups > Min(all_groups / 4, MAX_PICKED))
		return;

	picker.capacity = (int) changed_groups;
	picker.hashes = palloc(picker.capacity * sizeof(uint32));
	wm_read_blocks(chain->store, changed, WM_ALL_HASHES, pick_if_changed, &picker);
	wm_sort_hashes(picker.hashes, picker.count);
	chain->filter.only = picker.hashes;
	chain->filter.only_count = picker.count;
}

/* Returns the number of passes that the largest window needs. */
static int
prepare_windows(Chain *chain)
{
	int passes = 1;

	chain->tree = wm_pane_tree(chain->store, chain->panes, chain->pane_count);
	for (int i = chain->first_window; i < chain->end_window; i++)
	{
		int needed =
			wm_pass_count(wm_tree_prepare(chain->tree, window_at(chain, i), chain->filter));

		passes = Max(passes, needed);
	}
	return chain->filter.only == NULL ? passes : Min(passes, chain->filter.only_count);
}

typedef struct LackFinder
{
	const WmLayout *layout;
	uint32 lacks;
} LackFinder;

static void
note_lack(const WmEntry *entry, void *arg)
{
	LackFinder *finder = arg;
	WmGroup *group = wm_group_create(finder->layout, entry->key, CurrentMemoryContext);

	wm_group_merge(finder->layout, group, entry, CurrentMemoryContext);
	finder->lacks = wm_earlier_lack(finder->lacks, wm_group_lacks(finder->layout, group));
}

/* NULL when no pane can lack anything. */
static uint32 *
find_lacks(const Chain *chain)
{
	const WmLayout *layout = &chain->store->rollup->plan.layout;
	TimestampTz before = layout->generation == 0
							 ? WM_NO_TIME
							 : ((WmStoredLayout *) llast(layout->stored))->lacking_before;
	uint32 *lacks = NULL;

	for (int i = 0; i < chain->pane_count && chain->panes[i].row.start < before; i++)
	{
		LackFinder finder = {layout};

		if (lacks == NULL)
			lacks = palloc0(chain->pane_count * sizeof(uint32));
		wm_read_blocks(chain->store, chain->panes[i].blocks, WM_ALL_HASHES, note_lack, &finder);
		lacks[i] = finder.lacks;
	}
	return lacks;
}

/* Takes windows while they overlap, and are all new or all published before. */
static void
extend_chain(Chain *chain)
{
	const WmSurveyedWindow *first = window_at(chain, chain->first_window);

	chain->panes = first->panes;
	chain->pane_count = first->pane_count;
	for (chain->end_window = chain->first_window + 1;
		 chain->end_window < list_length(chain->windows); chain->end_window++)
	{
		const WmSurveyedWindow *window = window_at(chain, chain->end_window);
		int from = (int) (window->panes - chain->panes);

		if (from >= chain->pane_count || (window->since == 0) != (first->since == 0))
			break;
		chain->pane_count = Max(chain->pane_count, from + window->pane_count);
	}
}

void
wm_merge_windows(const WmStore *store, const List *windows, WmHashFilter filter,
				 WmGroupVisitor visit, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "watermark chain", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = CurrentMemoryContext;
	Chain chain = {.store = store, .windows = windows};

	wm_list_blocks(store, windows);
	MemoryContextSwitchTo(context);
	for (; chain.first_window < list_length(windows); chain.first_window = chain.end_window)
	{
		int passes;

		extend_chain(&chain);
		chain.lacks = find_lacks(&chain);
		chain.filter = filter;
		if (filter.only == NULL)
			pick_changed_groups(&chain);
		passes = prepare_windows(&chain);

		chain.context = AllocSetContextCreate(context, "watermark pass", ALLOCSET_DEFAULT_SIZES);
		MemoryContextSwitchTo(chain.context);
		for (int pass = 0; pass < passes; pass++)
		{
			chain.filter = wm_pass_filter(chain.filter, pass, passes);
			merge_pass(&chain, visit, arg);
			MemoryContextReset(chain.context);
		}
		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
