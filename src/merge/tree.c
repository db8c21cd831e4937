/*
 * Partial merges. See tree.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/proc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "merge/tree.h"

/* Smaller nodes cost more to pack than they save. */
#define FEWEST_PANES 4

/* A node of this many panes may take the memory that is kept back from blocks. */
#define VALUABLE_PANES 16

#define LARGEST_SHARED ((int64) 64 * 1024 * 1024)

/* What has to be read to merge some panes. */
typedef struct Extent
{
	int64 groups;
	int64 bytes;
	int64 largest; /* the bytes of the largest part: the merge is about that size at least */
} Extent;

typedef struct Partial
{
	bool is_prepared;
	bool is_shared;
	bool is_futile; /* it is hardly smaller than its parts, as when no key comes twice */
	Extent extent;
	List *blocks;              /* its merge under this pass's filter, or NIL */
	bool has_blocks;           /* which may be none */
	struct Partial *next_here; /* the next one with blocks that begins at the same pane */
} Partial;

/* One for each pane, and one after the last. */
typedef struct Position
{
	uint64 ids_before; /* the sum of the earlier panes' blocks' ids, which are random */
	int unflushed_before;
	Partial *partial;    /* of the node whose second half begins here */
	Partial *first_here; /* see next_here */
} Position;

struct WmPaneTree
{
	const WmStore *store;
	const WmPane *panes;
	int count;
	Position *at;
	MemoryContext home;
	bool shares;
	int expected_groups;

	WmHashFilter filter;
	MemoryContext pass; /* NULL unless this pass keeps merges of its own */
	int passed;         /* no further window has the panes before this one */
};

/* The panes [from, to) of a window. */
typedef struct Branch
{
	int from;
	int to;
	int middle;       /* 0 for a leaf: panes that are merged one by one */
	uint64 split;     /* the place in time between its halves, which no other node has */
	Partial *partial; /* NULL unless the window holds all of the node's time */
} Branch;

static LocalTransactionId functions_changed_in = InvalidLocalTransactionId;

static void
note_function_change(Datum arg, int cache_id, uint32 hash)
{
	if (MyProc != NULL)
		functions_changed_in = WM_LOCAL_TRANSACTION_ID;
}

void
wm_register_tree_callback(void)
{
	CacheRegisterSyscacheCallback(PROCOID, note_function_change, 0);
}

/*
 * A shared merge outlives the transaction that made it. If it runs an aggregate's own code, it must
 * therefore owe nothing to a reader's settings, or to a function that may yet be rolled back.
 */
static bool
may_share(const WmStore *store)
{
	const WmLayout *layout = &store->rollup->plan.layout;

	if (store->snapshot == SnapshotSelf && functions_changed_in != WM_LOCAL_TRANSACTION_ID)
		return true;
	for (int i = 0; i < layout->state_count; i++)
	{
		if (layout->states[i].kind == &wm_generic_kind)
			return false;
	}
	return true;
}

WmPaneTree *
wm_pane_tree(const WmStore *store, const WmPane *panes, int count)
{
	WmPaneTree *tree = palloc(sizeof(WmPaneTree));
	Position *at =
		palloc_extended((count + 1) * sizeof(Position), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	ListCell *cell;

	*tree = (WmPaneTree){store, panes, count, at, CurrentMemoryContext, may_share(store)};
	for (int i = 0; i < count; i++)
	{
		at[i + 1].ids_before = at[i].ids_before;
		at[i + 1].unflushed_before =
			at[i].unflushed_before + !ItemPointerIsValid(&panes[i].row.tid);
		foreach(cell, panes[i].blocks)
			at[i + 1].ids_before += (uint64) ((WmBlockRow *) lfirst(cell))->id;
	}
	return tree;
}

/* Times as unsigned numbers, in the same order. */
static inline uint64
place_of(TimestampTz time)
{
	return (uint64) time ^ UINT64CONST(1) << 63;
}

static Branch
branch_of(WmPaneTree *tree, int from, int to, WmWindow window)
{
	Branch branch = {from, to};
	uint64 half;

	if (to - from < FEWEST_PANES || tree->panes[from].row.start == tree->panes[to - 1].row.start)
		return branch;
	half = UINT64CONST(1) << pg_leftmost_one_pos64(place_of(tree->panes[from].row.start) ^
												   place_of(tree->panes[to - 1].row.start));
	branch.split = place_of(tree->panes[to - 1].row.start) & ~(half - 1);
	while (from < to)
	{
		int middle = from + (to - from) / 2;

		if (place_of(tree->panes[middle].row.start) < branch.split)
			from = middle + 1;
		else
			to = middle;
	}
	branch.middle = from;

	if (branch.split - half < place_of(window.start) ||
		branch.split + (half - 1) >= place_of(window.end))
		return branch;
	if (tree->at[from].partial == NULL)
		tree->at[from].partial = MemoryContextAllocZero(tree->home, sizeof(Partial));
	branch.partial = tree->at[from].partial;
	return branch;
}

static WmCopyName
name_of(const WmPaneTree *tree, const Branch *branch)
{
	return wm_copy_name(tree->store, tree->store->rollup->id, (int64) branch->split,
						tree->at[branch->to].ids_before - tree->at[branch->from].ids_before);
}

static void merge_panes(WmPaneTree *tree, int from, int to, WmWindow window, WmGroups *into);

/* The caller deletes their home. */
static WmGroups *
merge_halves(WmPaneTree *tree, const Branch *branch, WmWindow window)
{
	WmGroups *groups = wm_groups_create(
		&tree->store->rollup->plan.layout,
		AllocSetContextCreate(CurrentMemoryContext, "watermark node", ALLOCSET_DEFAULT_SIZES),
		tree->expected_groups);

	merge_panes(tree, branch->from, branch->middle, window, groups);
	merge_panes(tree, branch->middle, branch->to, window, groups);
	tree->expected_groups = groups->count;
	return groups;
}

static void
keep_for_pass(WmPaneTree *tree, const Branch *branch, WmWindow window)
{
	MemoryContext caller = MemoryContextSwitchTo(tree->pass);
	WmGroups *groups = merge_halves(tree, branch, window);
	Partial *partial = branch->partial;

	partial->blocks = wm_pack_blocks(groups);
	partial->has_blocks = true;
	partial->next_here = tree->at[branch->from].first_here;
	tree->at[branch->from].first_here = partial;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(groups->home);
}

/* False if the node has no merge to take. */
static bool
merge_node(WmPaneTree *tree, const Branch *branch, WmWindow window, WmGroups *into)
{
	Partial *partial = branch->partial;

	if (partial->is_shared)
	{
		WmCopyName name = name_of(tree, branch);

		if (wm_merge_copy(tree->store, &name, tree->filter, into))
			return true;
		partial->is_shared = false;
	}
	if (tree->pass == NULL || partial->is_futile)
		return false;
	if (!partial->has_blocks)
		keep_for_pass(tree, branch, window);
	wm_merge_blocks(tree->store, partial->blocks, WM_ALL_HASHES, into);
	return true;
}

static void
merge_panes(WmPaneTree *tree, int from, int to, WmWindow window, WmGroups *into)
{
	Branch branch = branch_of(tree, from, to, window);

	CHECK_FOR_INTERRUPTS();
	if (branch.middle == 0)
	{
		for (int i = from; i < to; i++)
			wm_merge_blocks(tree->store, tree->panes[i].blocks, tree->filter, into);
	}
	else if (branch.partial == NULL || !merge_node(tree, &branch, window, into))
	{
		merge_panes(tree, from, branch.middle, window, into);
		merge_panes(tree, branch.middle, to, window, into);
	}
}

static int64
footprint_of(const WmPaneTree *tree, Extent extent)
{
	return extent.groups * (int64) wm_group_footprint(&tree->store->rollup->plan.layout) +
		   extent.bytes;
}

static Extent
add_extents(Extent a, Extent b)
{
	return (Extent){a.groups + b.groups, a.bytes + b.bytes, Max(a.largest, b.largest)};
}

static Extent
extent_of_pane(const WmPane *pane)
{
	Extent extent = {0};
	ListCell *cell;

	foreach(cell, pane->blocks)
	{
		extent.groups += ((WmBlockRow *) lfirst(cell))->groups;
		extent.bytes += ((WmBlockRow *) lfirst(cell))->bytes;
	}
	extent.largest = extent.bytes;
	return extent;
}

/* A futile node is shared as one without groups, so that nobody merges it again. */
static void
find_shared(const WmPaneTree *tree, const Branch *branch)
{
	WmCopyName name = name_of(tree, branch);
	Partial *partial = branch->partial;

	if (!wm_cache_measure(&name, &partial->extent.groups, &partial->extent.bytes))
		return;
	partial->extent.largest = partial->extent.bytes;
	partial->is_shared = partial->extent.groups > 0;
	partial->is_futile = !partial->is_shared;
}

static bool
is_worth_sharing(const WmPaneTree *tree, const Branch *branch, const WmHashFilter *wanted)
{
	Extent parts = branch->partial->extent;
	int64 panes = branch->to - branch->from;

	return tree->shares && !branch->partial->is_futile &&
		   !wm_is_closed(tree->panes[branch->from].row.last_end, tree->store->closed) &&
		   (wanted->only == NULL || parts.groups <= wanted->only_count * panes) &&
		   parts.bytes <= LARGEST_SHARED && wm_pass_count(footprint_of(tree, parts)) == 1 &&
		   wm_cache_has_room(parts.largest, panes >= VALUABLE_PANES);
}

static void
share(WmPaneTree *tree, const Branch *branch, WmWindow window)
{
	WmGroups *groups = merge_halves(tree, branch, window);
	MemoryContext caller = MemoryContextSwitchTo(groups->home);
	WmCopyName name = name_of(tree, branch);
	Partial *partial = branch->partial;
	WmIndexed merged = wm_pack_entries(groups->layout, wm_in_hash_order(groups), groups->count,
									   PG_INT32_MAX, makeStringInfo());
	int64 bytes = (int64) wm_indexed_bytes(&merged);

	partial->is_futile = bytes > partial->extent.bytes - partial->extent.bytes / 8;
	if (partial->is_futile)
		merged.count = 0;
	partial->is_shared = wm_cache_put(&name, tree->panes[branch->from].row.last_end, &merged,
									  branch->to - branch->from >= VALUABLE_PANES) &&
						 !partial->is_futile;
	if (partial->is_shared)
		partial->extent = (Extent){merged.count, bytes, bytes};
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(groups->home);
}

/* From the leaves up, so that each merge is of a few small parts. */
static Extent
prepare_panes(WmPaneTree *tree, int from, int to, WmWindow window, const WmHashFilter *wanted)
{
	Branch branch = branch_of(tree, from, to, window);
	Partial *partial = branch.partial;
	bool is_stored = tree->at[from].unflushed_before == tree->at[to].unflushed_before;
	Extent extent = {0};

	CHECK_FOR_INTERRUPTS();
	if (branch.middle == 0)
	{
		for (int i = from; i < to; i++)
			extent = add_extents(extent, extent_of_pane(&tree->panes[i]));
		return extent;
	}
	if (partial != NULL)
	{
		bool was_prepared = partial->is_prepared;

		partial->is_prepared = true;
		if (!was_prepared && is_stored)
			find_shared(tree, &branch);
		if (was_prepared || partial->is_shared)
			return partial->extent;
	}

	extent = prepare_panes(tree, from, branch.middle, window, wanted);
	extent = add_extents(extent, prepare_panes(tree, branch.middle, to, window, wanted));
	if (partial == NULL)
		return extent;
	partial->extent = extent;
	if (is_stored && is_worth_sharing(tree, &branch, wanted))
		share(tree, &branch, window);
	return partial->extent;
}

int64
wm_tree_prepare(WmPaneTree *tree, const WmSurveyedWindow *window, WmHashFilter filter)
{
	int from = (int) (window->panes - tree->panes);

	tree->filter = WM_ALL_HASHES;
	tree->pass = NULL;
	return footprint_of(
		tree, prepare_panes(tree, from, from + window->pane_count, window->bounds, &filter));
}

void
wm_tree_begin_pass(WmPaneTree *tree, WmHashFilter filter, int windows)
{
	/* The earlier pass's blocks went with its memory context. */
	for (int i = tree->passed; i < tree->count; i++)
	{
		for (Partial *partial = tree->at[i].first_here; partial; partial = partial->next_here)
			partial->has_blocks = false;
		tree->at[i].first_here = NULL;
	}
	tree->filter = filter;
	tree->pass = windows > 2 ? CurrentMemoryContext : NULL;
	tree->passed = 0;
	tree->expected_groups = 0;
}

void
wm_tree_merge(WmPaneTree *tree, const WmSurveyedWindow *window, WmGroups *into)
{
	int from = (int) (window->panes - tree->panes);

	for (; tree->passed < from; tree->passed++)
	{
		Position *at = &tree->at[tree->passed];

		for (; at->first_here != NULL; at->first_here = at->first_here->next_here)
		{
			wm_free_blocks(at->first_here->blocks);
			at->first_here->has_blocks = false;
		}
	}
	merge_panes(tree, from, from + window->pane_count, window->bounds, into);
}
