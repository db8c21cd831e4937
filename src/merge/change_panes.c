/*
 * Following changes in a rollup of panes. See changes.h.
 *
 * A pane's halves are subtracted and added where its states allow that. Otherwise their groups are
 * "recounted" from the stored rows, and the pane is refused unless each of them has as many rows as
 * it has counted. A window is the merge of its panes, so no other pane is read.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/hash_table.h"
#include "catalog/parts.h"
#include "merge/changes.h"
#include "merge/survey.h"
#include "state/take_out.h"
#include "storage/caveats.h"
#include "storage/panes.h"

/* In "changed_by" of the expected groups: this one has a half. */
#define HAS_HALF 1

typedef struct Work
{
	WmFollower *follower;
	const WmRollup *rollup;
	bool is_whole; /* with a join, every group of a pane is recounted */
	WmChangedPane *recent;
	List *panes; /* of WmChangedPane */

	WmPaneSet set; /* what is to be added, or the expected groups with only their events */
	WmHashFilter filter;
} Work;

static WmWindow
window_of(const WmChangedPane *pane)
{
	return (WmWindow){pane->bounds.start, pane->bounds.end};
}

static inline WmChangedPane *
pane_at(Work *work, TimestampTz time)
{
	WmPaneBounds bounds;
	bool found;

	if (work->recent != NULL && time >= work->recent->bounds.start &&
		time < work->recent->bounds.end)
		return work->recent;
	bounds = wm_pane_of(&work->rollup->window, time);
	work->recent = hash_search(work->follower->panes, &bounds.start, HASH_ENTER, &found);
	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(work->follower->home);

		*work->recent = (WmChangedPane){bounds.start, bounds, .final_through = WM_NO_TIME};
		work->panes = lappend(work->panes, work->recent);
		MemoryContextSwitchTo(caller);
	}
	return work->recent;
}

static void
note_half(const WmHalf *half, void *arg)
{
	Work *work = arg;
	WmChangedPane *pane = pane_at(work, half->time);

	pane->halves++;
	pane->final_through =
		Max(pane->final_through, wm_final_through_of(work->follower, half, &pane->bounds));
	pane->gain += wm_gain_of(half);
	pane->unmatched += half->side == WM_OLD && !half->has_entry;
	pane->is_recounted |= work->is_whole || half->is_check || (half->flags & WM_CANNOT_SUBTRACT);
	if (pane->refusal == NULL)
		pane->refusal = wm_refusal_at(work->follower, half, &pane->bounds);
}

/* The pane's row, with a live read's own events added, and those events' blocks. */
static WmPane
counted_in(const WmFollower *follower, const WmChangedPane *pane)
{
	WmPane counted = {0};
	ListCell *cell;

	(void) wm_find_pane(follower->store->rollup->id, follower->store->snapshot, pane->start,
						&counted.row);
	foreach(cell, follower->unflushed)
	{
		const WmPane *unflushed = lfirst(cell);

		if (unflushed->row.start != pane->start)
			continue;
		counted.row.events += unflushed->row.events;
		counted.row.unstored |= unflushed->row.unstored;
		counted.blocks = list_concat(counted.blocks, unflushed->blocks);
	}
	return counted;
}

/* Where rows may never have been counted, only a recount can tell whether these were. */
static void
judge_pane(const WmFollower *follower, WmChangedPane *pane)
{
	WmPaneRow counted = counted_in(follower, pane).row;

	if (wm_has_caveat(follower, WM_UNCLEAN, window_of(pane)) || counted.events + pane->gain < 0)
	{
		pane->refusal = WM_NOT_CLEAN;
		return;
	}
	pane->is_recounted = pane->is_recounted ||
						 wm_spans_overlap(&follower->settlement->doubtful, window_of(pane)) ||
						 wm_has_caveat(follower, WM_UNCHECKED, window_of(pane));
	if (pane->is_recounted)
		pane->refusal = wm_refusal_to_recount(follower, window_of(pane), counted.unstored);
}

static void
empty_set(Work *work)
{
	MemoryContextReset(work->set.home);
	work->set = wm_pane_set(work->rollup, work->set.home);
}

static void
hand_over_set(Work *work)
{
	if (work->set.panes != NIL)
		work->follower->add(&work->set, work->follower->arg);
	empty_set(work);
}

static void
subtract_or_add(const WmHalf *half, void *arg)
{
	Work *work = arg;
	const WmChangedPane *pane = pane_at(work, half->time);
	const WmLayout *layout = &work->rollup->plan.layout;
	WmLocalPane *local;
	WmGroup *group;

	if (pane->refusal != NULL || pane->is_recounted)
		return;
	local = wm_pane_set_find(&work->set, half->time);
	local->final_through = pane->final_through;
	group = wm_pane_set_group(&work->set, local, half->entry.key, 0, 0);

	/* a - b is -(-a + b). */
	if (half->side == WM_OLD)
		(void) wm_group_negate(layout, group, work->set.home);
	wm_group_merge(layout, group, &half->entry, work->set.home);
	if (half->side == WM_OLD)
		(void) wm_group_negate(layout, group, work->set.home);

	if (half->change->number % 512 == 0 &&
		MemoryContextMemAllocated(work->set.home, true) > wm_memory_budget())
		hand_over_set(work);
}

static bool
awaits_recount(const WmChangedPane *pane)
{
	return pane->is_recounted && pane->refusal == NULL;
}

static bool
is_in_pass(const Work *work, WmKey key)
{
	return key.hash >= work->filter.from && key.hash <= work->filter.to;
}

static WmGroup *
expected_group(Work *work, TimestampTz time, WmKey key)
{
	return wm_pane_set_group(&work->set, wm_pane_set_find(&work->set, time), key, 0, 0);
}

static void
expect_half(const WmHalf *half, void *arg)
{
	Work *work = arg;
	WmGroup *group;

	if (!half->has_entry || !is_in_pass(work, half->entry.key) ||
		!awaits_recount(pane_at(work, half->time)))
		return;
	group = expected_group(work, half->time, half->entry.key);
	group->changed_by = HAS_HALF;
	group->events += wm_gain_of(half);
}

/* The entry is of work->recent. */
static void
expect_entry(const WmEntry *entry, void *arg)
{
	Work *work = arg;
	WmGroup *group = expected_group(work, Max(work->recent->start, WM_TIME_MIN), entry->key);

	group->events += entry->events;
	if (work->is_whole)
		group->changed_by = HAS_HALF;
}

static WmGroups *
groups_of(WmPaneSet *set, const WmChangedPane *pane)
{
	WmLocalPane *local = wm_pane_set_find(set, Max(pane->start, WM_TIME_MIN));

	if (local->groups == NULL)
		local->groups = wm_groups_create(&set->rollup->plan.layout, set->home, 0);
	return local->groups;
}

/* Adds what the pane has counted to its expected groups, and them to the search. */
static void
expect_counted(Work *work, WmChangedPane *pane, WmRowSearch *search)
{
	const WmStore *store = work->follower->store;
	const WmGroups *groups = groups_of(&work->set, pane);
	WmHashFilter filter = work->filter;
	WmPane counted;

	if (!work->is_whole && groups->count == 0)
		return;
	wm_spans_add(&search->times, window_of(pane), CurrentMemoryContext);
	for (int i = 0; !work->is_whole && i < groups->count; i++)
		search->groups = lappend(search->groups, groups->all[i]);
	if (!work->is_whole)
		filter = wm_filter_of_groups(groups);

	counted = counted_in(work->follower, pane);
	work->recent = pane;
	if (ItemPointerIsValid(&counted.row.tid))
		wm_read_blocks(store, wm_pane_blocks(store, pane->start), filter, expect_entry, work);
	wm_read_blocks(store, counted.blocks, filter, expect_entry, work);
}

static void
count_row(WmAccumulator *accumulator, WmKey key, TimestampTz time, void *arg)
{
	Work *work = arg;
	const WmGroups *expected = wm_pane_set_find(&work->set, time)->groups;
	const WmGroup *group = work->is_whole ? NULL : wm_groups_lookup(expected, key);

	if (work->is_whole ? is_in_pass(work, key) : group != NULL && group->changed_by == HAS_HALF)
		wm_accumulate(accumulator, wm_pane_set_find(&accumulator->panes, time), time, true);
}

static void
note_uncounted_row(bool is_excluded, TimestampTz time, void *work)
{
	WmChangedPane *pane = pane_at(work, time);

	pane->excluded += is_excluded;
	pane->has_stranded_row |= !is_excluded;
}

/* Also gives each expected group that has no row left an empty one among those found. */
static void
compare_groups(const Work *work, WmChangedPane *pane, const WmGroups *expected, WmGroups *found)
{
	for (int i = 0; i < found->count; i++)
		pane->surplus += found->all[i]->events;
	for (int i = 0; i < expected->count; i++)
	{
		const WmGroup *group = expected->all[i];
		int64 rows;

		if (group->changed_by != HAS_HALF)
			continue;
		rows = wm_groups_find(found, wm_group_key(expected->layout, group))->events;
		pane->surplus -= group->events;
		if (!work->is_whole && pane->refusal == NULL)
			pane->refusal = wm_refusal_of_count(rows, group->events);
	}
}

/*
 * The joined rows of today may let more rows through than were counted. Fewer are explained by old
 * rows that went with their joined row, as under ON DELETE CASCADE, and by stored rows that the
 * WHERE now leaves out. Those need not have been counted, so they are no excuse where a dropped
 * partition could be the cause, or a stored row that has lost its joined row.
 */
static void
judge_surplus(const WmFollower *follower, WmChangedPane *pane)
{
	int64 explained = pane->unmatched + (pane->has_stranded_row ? 0 : pane->excluded);

	if (pane->surplus < 0 && pane->surplus + explained >= 0 &&
		!wm_may_have_lost_parts(follower->settlement->stream->relid, follower->store->rollup->id,
								follower->store->snapshot))
		pane->gain += pane->surplus;
	else if (pane->surplus < 0 ||
			 (pane->surplus > 0 && wm_has_caveat(follower, WM_UNCHECKED, window_of(pane))))
		pane->refusal = wm_refusal_of_count(pane->surplus, 0);
}

/* Recounts the groups of one range of hashes. */
static void
recount_pass(Work *work, bool is_last, bool applies)
{
	WmFollower *follower = work->follower;
	MemoryContext caller = MemoryContextSwitchTo(work->set.home);
	WmPaneSet found = wm_pane_set(work->rollup, work->set.home);
	WmRowSearch search = {0};
	const char *failure;
	ListCell *cell;

	wm_visit_halves(follower, expect_half, work);
	foreach(cell, work->panes)
	{
		if (awaits_recount(lfirst(cell)))
			expect_counted(work, lfirst(cell), &search);
	}
	failure =
		wm_recount(follower, search, &found, count_row, is_last ? note_uncounted_row : NULL, work);

	foreach(cell, work->panes)
	{
		WmChangedPane *pane = lfirst(cell);

		if (awaits_recount(pane))
			pane->refusal = failure;
		if (awaits_recount(pane))
			compare_groups(work, pane, groups_of(&work->set, pane), groups_of(&found, pane));
		if (awaits_recount(pane) && is_last)
			judge_surplus(follower, pane);
		if (awaits_recount(pane) && applies && groups_of(&found, pane)->count > 0)
		{
			WmLocalPane *local = wm_pane_set_find(&found, Max(pane->start, WM_TIME_MIN));

			local->final_through = pane->final_through;
			follower->replace_groups(local, follower->arg);
		}
	}
	MemoryContextSwitchTo(caller);
	empty_set(work);
}

/*
 * A pane is applied whole or not at all. So work that takes several passes is first only checked.
 */
static void
recount_panes(Work *work, int64 groups)
{
	int passes = wm_pass_count(2 * groups * (int64) wm_group_footprint(&work->rollup->plan.layout));

	for (int round = passes > 1 ? 0 : 1; round <= 1; round++)
	{
		for (int pass = 0; pass < passes; pass++)
		{
			work->filter = wm_pass_filter(WM_ALL_HASHES, pass, passes);
			recount_pass(work, pass == passes - 1 && (round == 0 || passes == 1), round == 1);
		}
	}
}

static const char *
refusal_of(const WmChangedPane *pane)
{
	return pane->refusal == NULL && pane->final_through != WM_NO_TIME ? wm_partly_applied
																	  : pane->refusal;
}

/* A check changes no window, and so leaves out no final one. */
static const char *
refusal_of_half(const WmFollower *follower, const WmHalf *half)
{
	TimestampTz start = wm_pane_of(&follower->store->rollup->window, half->time).start;
	const WmChangedPane *pane = hash_search(follower->panes, &start, HASH_FIND, NULL);

	return half->is_check ? pane->refusal : refusal_of(pane);
}

void
wm_follow_panes(WmFollower *follower)
{
	const WmRollup *rollup = follower->store->rollup;
	Work work = {follower, rollup, wm_has_joins(&rollup->plan)};
	bool any_subtracted = false;
	int64 recounted = 0; /* no fewer than the groups to recount */
	ListCell *cell;

	follower->refusal_of = refusal_of_half;
	follower->panes = wm_hash_table("watermark changed panes", sizeof(TimestampTz),
									sizeof(WmChangedPane), follower->home);
	wm_visit_halves(follower, note_half, &work);
	foreach(cell, work.panes)
	{
		WmChangedPane *pane = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (pane->refusal == NULL)
			judge_pane(follower, pane);
		any_subtracted |= pane->refusal == NULL && !pane->is_recounted;
		if (awaits_recount(pane))
			recounted += pane->halves + (work.is_whole ? counted_in(follower, pane).row.events : 0);
	}

	work.set = wm_pane_set(rollup, AllocSetContextCreate(CurrentMemoryContext, "watermark panes",
														 ALLOCSET_DEFAULT_SIZES));
	if (recounted > 0)
		recount_panes(&work, recounted);
	if (any_subtracted)
	{
		wm_visit_halves(follower, subtract_or_add, &work);
		hand_over_set(&work);
	}
	MemoryContextDelete(work.set.home);
	foreach(cell, work.panes)
		follower->any_refused |= refusal_of(lfirst(cell)) != NULL;
}
