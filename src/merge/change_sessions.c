/*
 * Following changes in a rollup of sessions. See changes.h.
 *
 * Each half is taken as an empty piece of a session, which joins what it overlaps into an island.
 * No other session of the key can be affected. The island's stored rows are then counted again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "merge/changes.h"
#include "merge/join.h"
#include "merge/survey.h"
#include "state/take_out.h"
#include "storage/caveats.h"

/* In "changed_by" of a piece, and so of the session that it joins. */
#define HAS_HALF 1

typedef struct Work
{
	WmFollower *follower;
	const WmRollup *rollup;
	WmPaneSet pieces;
	List *islands;
} Work;

static WmWindow
piece_at(const WmRollup *rollup, TimestampTz time)
{
	return (WmWindow){time, time + rollup->window.gap};
}

/* Without an entry, the key under which the old row was counted is not known. */
static const char *
own_refusal(const WmFollower *follower, const WmHalf *half)
{
	const char *refusal = wm_refusal_at(follower, half, NULL);

	if (refusal == NULL && !half->has_entry && half->side == WM_OLD)
		return "Its row does not pass the rollup's joins and WHERE now, and may have when it was counted.";
	return refusal;
}

static void
add_half(const WmHalf *half, void *arg)
{
	Work *work = arg;
	bool is_refused = own_refusal(work->follower, half) != NULL;
	WmGroups *pieces;
	WmGroup *piece;

	work->follower->any_refused |= is_refused;
	if (is_refused || !half->has_entry)
		return;
	wm_pane_set_add_span(&work->pieces, half->entry.key, piece_at(work->rollup, half->time));
	pieces = wm_pane_set_find(&work->pieces, WM_TIME_MIN)->groups;
	piece = pieces->all[pieces->count - 1];
	piece->events = wm_gain_of(half);
	piece->changed_by = HAS_HALF;
}

static void
add_unflushed(const WmEntry *entry, void *arg)
{
	Work *work = arg;
	WmEntry unmarked = *entry;

	unmarked.changed_by = 0;
	wm_pane_set_merge(&work->pieces, wm_pane_set_find(&work->pieces, WM_TIME_MIN), &unmarked);
}

static List **
islands_of(const WmGroup *key)
{
	return (List **) key->data;
}

static WmSessionRow *
copy_without_state(const WmSessionRow *row)
{
	WmSessionRow *copy = memcpy(palloc(sizeof(WmSessionRow)), row, sizeof(WmSessionRow));

	copy->key = DatumGetByteaPCopy(PointerGetDatum(row->key));
	copy->published =
		row->published == NULL ? NULL : DatumGetArrayTypePCopy(PointerGetDatum(row->published));
	copy->data = NULL;
	return copy;
}

/* A key's sessions come in order. */
static void
note_island(const WmSession *session, void *arg)
{
	Work *work = arg;
	WmFollower *follower = work->follower;
	const char *refusal;
	MemoryContext caller;
	WmIsland *island;
	WmGroup *key;
	ListCell *cell;

	if (session->group->changed_by != HAS_HALF)
		return;
	refusal = wm_has_caveat(follower, WM_UNCLEAN, session->bounds)
				  ? WM_NOT_CLEAN
				  : wm_refusal_to_recount(follower, session->bounds, session->group->unstored);

	caller = MemoryContextSwitchTo(follower->home);
	key = wm_groups_find(follower->island_keys,
						 wm_group_key(&work->rollup->plan.layout, session->group));
	island = palloc(sizeof(WmIsland));
	*island = (WmIsland){.key = wm_group_key(follower->island_keys->layout, key),
						 .bounds = session->bounds,
						 .expected = session->group->events,
						 .pieces.bounds = wm_pane_of(&work->rollup->window, session->bounds.start),
						 .refusal = refusal};
	foreach(cell, session->stored)
		island->stored = lappend(island->stored, copy_without_state(lfirst(cell)));
	*islands_of(key) = lappend(*islands_of(key), island);
	work->islands = lappend(work->islands, island);
	MemoryContextSwitchTo(caller);
}

WmIsland *
wm_find_island(const WmFollower *follower, WmKey key, WmWindow window)
{
	const WmGroup *found = wm_groups_lookup(follower->island_keys, key);
	const List *islands = found == NULL ? NIL : *islands_of(found);
	int low = 0;

	for (int high = list_length(islands); low < high;)
	{
		int middle = low + (high - low) / 2;

		if (((WmIsland *) list_nth(islands, middle))->bounds.end <= window.start)
			low = middle + 1;
		else
			high = middle;
	}
	return low < list_length(islands) &&
				   wm_overlap(((WmIsland *) list_nth(islands, low))->bounds, window)
			   ? list_nth(islands, low)
			   : NULL;
}

static void
find_islands(Work *work)
{
	WmFollower *follower = work->follower;
	const WmGroups *pieces;
	WmHashFilter filter;
	ListCell *cell;

	wm_visit_halves(follower, add_half, work);
	pieces = wm_pane_set_find(&work->pieces, WM_TIME_MIN)->groups;
	if (pieces == NULL)
		return;
	filter = wm_filter_of_groups(pieces);
	foreach(cell, follower->unflushed)
		wm_read_blocks(follower->store, ((WmPane *) lfirst(cell))->blocks, filter, add_unflushed,
					   work);
	wm_join_sessions(follower->store, pieces, note_island, work);
}

static void
count_row(WmAccumulator *accumulator, WmKey key, TimestampTz time, void *follower)
{
	WmIsland *island = wm_find_island(follower, key, (WmWindow){time, time + 1});

	if (island == NULL || island->refusal != NULL)
		return;
	island->rows++;
	wm_accumulate(accumulator, &island->pieces, time, true);
}

static void
recount_islands(const Work *work)
{
	WmFollower *follower = work->follower;
	WmPaneSet found = wm_pane_set(work->rollup, follower->home);
	WmRowSearch search = {.in_order = true};
	const char *failure;
	ListCell *cell;

	foreach(cell, work->islands)
	{
		const WmIsland *island = lfirst(cell);

		if (island->refusal != NULL)
			continue;
		wm_spans_add(&search.times, island->bounds, CurrentMemoryContext);
		search.groups = lappend(search.groups, wm_group_create(&work->rollup->plan.layout,
															   island->key, CurrentMemoryContext));
	}
	failure = wm_recount(follower, search, &found, count_row, NULL, follower);
	foreach(cell, work->islands)
	{
		WmIsland *island = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (island->refusal == NULL)
			island->refusal =
				failure != NULL ? failure : wm_refusal_of_count(island->rows, island->expected);
		if (island->refusal == NULL)
			follower->replace_sessions(island, follower->arg);
		else
			follower->any_refused = true;
	}
}

static const char *
refusal_of_half(const WmFollower *follower, const WmHalf *half)
{
	const char *refusal = own_refusal(follower, half);

	if (refusal != NULL || !half->has_entry)
		return refusal;
	return wm_find_island(follower, half->entry.key, piece_at(follower->store->rollup, half->time))
		->refusal;
}

void
wm_follow_sessions(WmFollower *follower)
{
	const WmRollup *rollup = follower->store->rollup;
	WmLayout *layout = palloc(sizeof(WmLayout));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark pieces", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = CurrentMemoryContext;
	Work work = {follower, rollup, wm_pane_set(rollup, scratch)};

	follower->refusal_of = refusal_of_half;
	*layout = (WmLayout){.keys = rollup->plan.layout.keys, .states_size = sizeof(List *)};
	follower->island_keys = wm_groups_create(layout, follower->home, 0);

	MemoryContextSwitchTo(scratch);
	find_islands(&work);
	MemoryContextReset(scratch);
	recount_islands(&work);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
