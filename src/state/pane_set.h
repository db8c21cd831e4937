/*
 * One rollup's events added up by pane and group, in a backend's own memory.
 *
 * A rollup of sessions has a single pane. Its groups are pieces of sessions: a key has as many as
 * it needs, and they may overlap until a flush joins them.
 */
#ifndef WM_PANE_SET_H
#define WM_PANE_SET_H

#include "aggregate/queue.h"
#include "catalog/stream.h"

typedef struct WmLocalPane
{
	WmPaneBounds bounds;
	WmGroups *groups;   /* NULL until an event is counted */
	bool imports_known; /* for writers: whether the next has been looked up */
	bool has_import;
	TimestampTz final_through; /* see wm_pane_takes; usually WM_NO_TIME */

	/* For writers with a plain queue: its events' verdict under that reading of the marks, from 1.
	 */
	WmVerdict verdict;
	uint64 judged_under;
} WmLocalPane;

typedef struct WmPaneSet
{
	const WmRollup *rollup;
	int64 gap;                    /* of its sessions; else 0 */
	const WmWindowSpec *split_by; /* panes are also cut at these boundaries; usually NULL */
	int64 grain;                  /* and at each multiple of this length, unless it is 0 */
	MemoryContext home;
	List *panes; /* of WmLocalPane */
	struct panes_hash *index;
	WmLocalPane *recent[2];
	WmQueue *queue; /* events that the groups have yet to take; usually NULL */
	int64 unqueued; /* how many events wm_accumulate_soon has added directly */
} WmPaneSet;

/* An empty set whose contents will live in "home". */
extern WmPaneSet wm_pane_set(const WmRollup *rollup, MemoryContext home);

/*
 * Call this before adding events that count only in the windows that end after "final_through".
 *
 * Such partly late events join their pane like any others, but make only those windows due. So a
 * final window, which nothing makes due, is never merged again and keeps its rows. One that an
 * older writer can still add to is not yet final, and has them too if that writer does.
 */
static inline void
wm_pane_takes(WmLocalPane *pane, TimestampTz final_through)
{
	if (pane->groups == NULL || final_through < pane->final_through)
		pane->final_through = final_through;
}

/* The end of the first window that the pane's events count in. */
static inline TimestampTz
wm_first_due_end(const WmRollup *rollup, const WmLocalPane *pane)
{
	return pane->final_through < pane->bounds.first_end
			   ? pane->bounds.first_end
			   : wm_first_end_after(&rollup->window, Max(pane->bounds.start, WM_TIME_MIN),
									pane->final_through);
}

/* Gives the set a queue, if it can have one. */
extern void wm_pane_set_start_queue(WmPaneSet *set);

/* After wm_accumulate_soon, this comes before any reading of the groups. */
static inline void
wm_pane_set_settle(const WmPaneSet *set)
{
	if (set->queue != NULL)
		wm_queue_empty(set->queue);
}

extern WmLocalPane *wm_pane_set_seek(WmPaneSet *set, TimestampTz time);

static inline WmLocalPane *
wm_pane_set_find(WmPaneSet *set, TimestampTz time)
{
	WmLocalPane *pane = set->recent[0];

	return likely(time >= pane->bounds.start && time < pane->bounds.end)
			   ? pane
			   : wm_pane_set_seek(set, time);
}

extern WmGroup *wm_pane_set_any_group(WmPaneSet *set, WmLocalPane *pane, WmKey key,
									  TimestampTz first, TimestampTz last);

/* The group for events with this key. Only sessions need their "first" and "last" time. */
static inline WmGroup *
wm_pane_set_group(WmPaneSet *set, WmLocalPane *pane, WmKey key, TimestampTz first, TimestampTz last)
{
	return likely(pane->groups != NULL && set->gap == 0)
			   ? wm_groups_find(pane->groups, key)
			   : wm_pane_set_any_group(set, pane, key, first, last);
}

extern void wm_pane_set_merge(WmPaneSet *set, WmLocalPane *pane, const WmEntry *entry);

static inline const WmSpan *
wm_span_of(const WmGroup *group)
{
	return (const WmSpan *) group->data;
}

/* Adds a piece of a session that has these bounds and no event. */
extern void wm_pane_set_add_span(WmPaneSet *set, WmKey key, WmWindow bounds);

#endif
