/*
 * Publishing the windows of changed panes. See pane.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "flush/publish.h"
#include "flush/stack.h"
#include "pane/pane.h"
#include "pane/stack.h"
#include "storage/backfills.h"
#include "storage/panes.h"
#include "storage/windows.h"

/* Due panes are taken about this many at a time, so that memory does not follow their number. */
#define PANES_AT_A_TIME 1024

static void
put_group(const WmSurveyedWindow *window, WmGroup *group, MemoryContext home, void *results)
{
	(void) wm_put_result(results, window->bounds, group, home, window->published.published_by == 0);
}

static void
write_windows(WmFlush *flush, const WmStore *store, WmResults *results, const List *windows)
{
	ListCell *cell;

	if (!wm_is_stacked(store->rollup))
		wm_merge_windows(store, windows, WM_ALL_HASHES, put_group, results);
	foreach(cell, windows)
	{
		const WmSurveyedWindow *window = lfirst(cell);
		WmWindowRow row = {window->published.tid, store->rollup->id, window->bounds.end,
						   window->bounds.start,  flush->flush_id,   window->events,
						   window->unstored};

		if (wm_is_stacked(store->rollup) && !wm_publish_stacked(results, window))
			continue;
		wm_save_window(&row);
		flush->changed = true;
	}
	CommandCounterIncrement();
}

/* The next due panes after "*after", with all that share the last one's next_end. */
static List *
next_due_panes(const WmRollup *rollup, TimestampTz *after, TimestampTz horizon)
{
	WmScan *scan = wm_scan_due_panes(rollup->id, SnapshotSelf, *after, horizon);
	List *panes = NIL;
	WmPaneRow pane;

	while (wm_scan_next(scan, &pane) &&
		   (list_length(panes) < PANES_AT_A_TIME || pane.next_end == *after))
	{
		panes = lappend(panes, memcpy(palloc(sizeof(pane)), &pane, sizeof(pane)));
		*after = pane.next_end;
	}
	wm_scan_end(scan);
	return panes;
}

static int
by_end(const ListCell *a, const ListCell *b)
{
	TimestampTz x = ((const WmWindow *) lfirst(a))->end;
	TimestampTz y = ((const WmWindow *) lfirst(b))->end;

	return (x > y) - (x < y);
}

/* The end of the pane's first window that awaits publishing. "held" is in order of ends. */
static TimestampTz
first_awaited(const WmRollup *rollup, const WmPaneRow *pane, const List *held, TimestampTz horizon)
{
	int first = 0;

	for (int end = list_length(held); first < end;)
	{
		int middle = first + (end - first) / 2;

		if (((WmWindow *) list_nth(held, middle))->end < pane->next_end)
			first = middle + 1;
		else
			end = middle;
	}
	for (; first < list_length(held); first++)
	{
		const WmWindow *window = list_nth(held, first);

		if (window->end > pane->last_end)
			break;
		if (window->start <= pane->start)
			return window->end;
	}
	return wm_first_end_after(&rollup->window, Max(pane->start, WM_TIME_MIN), horizon);
}

/*
 * Moves the due panes, which are in order, on to their first window that was held back or is yet
 * to come. One that a later pane stands for waits for its last window: see storage/panes.h.
 */
static void
move_panes_on(WmFlush *flush, const WmRollup *rollup, const List *due, List *held,
			  TimestampTz horizon)
{
	TimestampTz later_next = WM_NEVER;

	list_sort(held, by_end);
	for (int i = list_length(due) - 1; i >= 0; i--)
	{
		WmPaneRow *pane = list_nth(due, i);
		TimestampTz next = first_awaited(rollup, pane, held, horizon);

		if (next < later_next)
			later_next = next;
		else
			next = Max(next, pane->last_end);
		if (next == pane->next_end)
			continue;
		pane->next_end = next;
		wm_save_pane(pane);
		flush->changed = true;
	}
	CommandCounterIncrement();
}

void
wm_recall_panes(const WmRollup *rollup)
{
	TimestampTz later_next = WM_NEVER;
	WmScan *scan;
	WmPaneRow pane;

	if (rollup->window.kind == WM_TUMBLING)
		return;
	CommandCounterIncrement();
	scan = wm_scan_panes(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	while (wm_scan_previous(scan, &pane))
	{
		TimestampTz next = pane.next_end;

		if (later_next < next && next != WM_NEVER)
			next =
				wm_first_end_after(&rollup->window, Max(pane.start, WM_TIME_MIN), later_next - 1);
		later_next = Min(later_next, pane.next_end);
		if (next >= pane.next_end)
			continue;
		pane.next_end = next;
		wm_save_pane(&pane);
	}
	wm_scan_end(scan);
	CommandCounterIncrement();
}

/* Returns whether any pane was due. */
static bool
publish_panes(WmFlush *flush, const WmStore *store, WmResults *results, TimestampTz horizon,
			  WmChooser choose, void *arg)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark survey", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TimestampTz after = WM_NO_TIME;
	List *due;

	while ((due = next_due_panes(store->rollup, &after, horizon)) != NIL)
	{
		List *ready = NIL;
		List *held = NIL;
		ListCell *cell;

		foreach(cell, wm_survey_windows(store, due, NIL, horizon))
		{
			WmSurveyedWindow *window = lfirst(cell);

			if (!wm_awaits_publishing(window))
				continue;
			if (choose(window, arg))
				ready = lappend(ready, window);
			else
				held = lappend(held, window);
		}
		write_windows(flush, store, results, ready);
		move_panes_on(flush, store->rollup, due, held, horizon);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return after != WM_NO_TIME;
}

static bool
choose_all(WmSurveyedWindow *window, void *flush)
{
	return true;
}

static bool
choose_ready(WmSurveyedWindow *window, void *flush)
{
	return wm_is_ready(flush, window->bounds.end, window->changed_at, false);
}

/* A stacked window is quiet once all of those beneath it have been published. */
static bool
choose_ready_above(WmSurveyedWindow *window, void *results)
{
	const WmFlush *flush = wm_results_flush(results);

	return wm_is_closed(window->bounds.end, flush->state.watermark) ||
		   (wm_is_ready(flush, window->bounds.end, WM_NO_TIME, false) &&
			!wm_awaits_beneath(flush, wm_results_rollup(results), window->bounds));
}

void
wm_publish_chosen(WmFlush *flush, const WmRollup *rollup, WmChooser choose, void *arg)
{
	WmStore store = wm_flush_store(flush, rollup);
	WmResults *results = wm_results_open(flush, rollup);

	CommandCounterIncrement();
	(void) publish_panes(flush, &store, results,
						 Min(END_TIMESTAMP, wm_whole_through(&flush->state, rollup->id)), choose,
						 arg);
	wm_results_close(results);
}

void
wm_publish_panes(WmFlush *flush, const WmStore *store, WmResults *results, TimestampTz horizon,
				 bool force)
{
	if (wm_is_stacked(store->rollup))
		(void) publish_panes(flush, store, results, horizon,
							 force ? choose_all : choose_ready_above, results);
	else if (publish_panes(flush, store, results, horizon, force ? choose_all : choose_ready,
						   flush) &&
			 flush->changed)
		wm_bundle_settled(flush, store->rollup);
}

void
wm_retry_window(const WmStore *store, WmResults *results, const WmLetterRow *letter)
{
	WmWindow bounds = {letter->event_time, letter->window_end};
	uint32 hash = (uint32) letter->group_hash;
	WmPaneRow pane;
	ListCell *cell;

	if (wm_is_stacked(store->rollup))
	{
		wm_retry_stacked(results, letter);
		return;
	}
	if (!wm_scan_first(wm_scan_panes(store->rollup->id, SnapshotSelf, bounds.start, bounds.end),
					   &pane))
		return;
	pane.next_end = bounds.end;
	foreach(cell, wm_survey_windows(store, list_make1(&pane), NIL, bounds.end))
	{
		WmSurveyedWindow *window = lfirst(cell);

		window->since = 0;

		/* 0.1.0 forgot the panes of a withheld window, and some may remain for its neighbours. */
		if (window->bounds.start == bounds.start && window->events >= window->published.events)
			wm_merge_windows(store, list_make1(window), (WmHashFilter){0, PG_UINT32_MAX, &hash, 1},
							 put_group, results);
	}
}
