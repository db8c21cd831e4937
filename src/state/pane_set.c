/*
 * A rollup's events added up in local memory. See pane_set.h.
 */
#include "postgres.h"

#include "state/pane_set.h"

typedef struct Bucket
{
	TimestampTz start;
	WmLocalPane *pane;
	char status;
} Bucket;

#define SH_PREFIX panes
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE TimestampTz
#define SH_KEY start
#define SH_HASH_KEY(table, key) ((uint32) wm_hash_step(wm_hash_step(0, key), 0))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Holds no instant, so that a set need not test for having no recent pane. */
static WmLocalPane no_pane;

WmPaneSet
wm_pane_set(const WmRollup *rollup, MemoryContext home)
{
	return (WmPaneSet){
		.rollup = rollup, .gap = rollup->window.gap, .home = home, .recent = {&no_pane, &no_pane}};
}

/* A queue finds a group by its key alone. Sessions and a concurrent backfill have several. */
void
wm_pane_set_start_queue(WmPaneSet *set)
{
	const WmPlan *plan = &set->rollup->plan;
	bool is_computed =
		wm_has_joins(plan) || plan->event_expressions != NIL || plan->where.column >= 0;

	if (set->gap == 0 && set->grain == 0)
		set->queue = wm_queue_create(&plan->layout, is_computed ? NULL : plan->keys, set->home);
}

static WmLocalPane *
look_up_pane(WmPaneSet *set, TimestampTz time)
{
	WmPaneBounds bounds = wm_pane_of(&set->rollup->window, time);
	MemoryContext caller = MemoryContextSwitchTo(set->home);
	Bucket *bucket;
	bool found;

	if (set->split_by != NULL)
	{
		WmPaneBounds other = wm_pane_of(set->split_by, time);

		bounds.start = Max(bounds.start, other.start);
		bounds.end = Min(bounds.end, other.end);
	}
	if (set->grain > 0)
	{
		TimestampTz start = wm_floor_div(time, set->grain) * set->grain;

		bounds.start = Max(bounds.start, start);
		bounds.end = Min(bounds.end, start + set->grain);
	}
	if (set->index == NULL)
		set->index = panes_create(set->home, 2, NULL);
	bucket = panes_insert(set->index, bounds.start, &found);
	if (!found)
	{
		bucket->pane = palloc(sizeof(WmLocalPane));
		*bucket->pane = (WmLocalPane){bounds, .final_through = WM_NO_TIME};
		set->panes = lappend(set->panes, bucket->pane);
	}
	MemoryContextSwitchTo(caller);
	return bucket->pane;
}

WmLocalPane *
wm_pane_set_seek(WmPaneSet *set, TimestampTz time)
{
	WmLocalPane *pane = set->recent[1];

	if (time < pane->bounds.start || time >= pane->bounds.end)
		pane = look_up_pane(set, time);
	set->recent[1] = set->recent[0];
	set->recent[0] = pane;
	return pane;
}

WmGroup *
wm_pane_set_any_group(WmPaneSet *set, WmLocalPane *pane, WmKey key, TimestampTz first,
					  TimestampTz last)
{
	WmGroup *group;

	if (unlikely(pane->groups == NULL))
		pane->groups = wm_groups_create(&set->rollup->plan.layout, set->home, 0);
	group = wm_groups_find(pane->groups, key);

	if (set->gap > 0 && wm_span_of(group)->is_set &&
		!wm_sessions_join(wm_span_of(group)->first, wm_span_of(group)->last + set->gap, first,
						  last + set->gap))
		group = wm_groups_renew(pane->groups, key);
	return group;
}

void
wm_pane_set_merge(WmPaneSet *set, WmLocalPane *pane, const WmEntry *entry)
{
	WmSpan span = {0};

	if (set->gap > 0)
	{
		WmReader states = entry->states;

		wm_span_kind.merge(NULL, &span, &states, NULL);
	}
	wm_group_merge(&set->rollup->plan.layout,
				   wm_pane_set_group(set, pane, entry->key, span.first, span.last), entry,
				   set->home);
}

void
wm_pane_set_add_span(WmPaneSet *set, WmKey key, WmWindow bounds)
{
	WmLocalPane *pane = wm_pane_set_find(set, WM_TIME_MIN);

	if (pane->groups == NULL)
		pane->groups = wm_groups_create(&set->rollup->plan.layout, set->home, 0);
	*(WmSpan *) wm_groups_renew(pane->groups, key)->data =
		(WmSpan){bounds.start, bounds.end - set->gap, true};
}
