/*
 * The refresh of a rollup of panes. See pane.h.
 *
 * A refresh replaces panes. A window outside the range that shares one of them is computed again
 * too while it has the rest of its panes, and otherwise is left as it was published.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "catalog/results.h"
#include "flush/changes.h"
#include "flush/statements.h"
#include "pane/pane.h"
#include "state/cuts.h"
#include "storage/caveats.h"
#include "storage/letters.h"
#include "storage/panes.h"
#include "storage/windows.h"

typedef struct Refresh
{
	WmRescan *rescan;
	WmWindow range;
	WmWindow span;  /* the windows that overlap the range */
	WmWindow reach; /* and those that overlap them */
} Refresh;

static bool
is_forgotten(const Refresh *refresh, WmWindow window)
{
	return wm_has_forgotten(&refresh->rescan->flush->state, refresh->rescan->rollup, window.end);
}

static bool
is_target(const Refresh *refresh, WmWindow window)
{
	return wm_overlap(window, is_forgotten(refresh, window) ? refresh->range : refresh->span);
}

static WmScan *
scan_panes(const WmRollup *rollup, WmWindow range)
{
	CommandCounterIncrement();
	return wm_scan_panes(rollup->id, NULL, range.start, range.end);
}

/* Returns those that await publishing, and so have events of which no window has a record. */
static List *
drop_panes(const WmRescan *rescan, WmWindow span)
{
	WmStore store = wm_flush_store(rescan->flush, rescan->rollup);
	WmScan *scan = scan_panes(rescan->rollup, span);
	List *unpublished = NIL;
	WmPaneRow pane;

	while (wm_scan_next(scan, &pane))
	{
		wm_require_stored(rescan, (WmWindow){pane.start, pane.end}, pane.unstored);
		if (pane.next_end != WM_NEVER)
			unpublished = lappend(unpublished, memcpy(palloc(sizeof(pane)), &pane, sizeof(pane)));
		wm_drop_pane(&store, &pane);
	}
	wm_scan_end(scan);
	CommandCounterIncrement();
	return unpublished;
}

static void
compare_panes(const WmRescan *rescan, const List *old)
{
	ListCell *cell;

	foreach(cell, old)
	{
		const WmPaneRow *before = lfirst(cell);
		WmPaneRow after = {0};

		(void) wm_find_pane(before->rollup_id, SnapshotSelf, before->start, &after);
		wm_require_no_fewer(rescan, (WmWindow){before->start, before->end}, WM_ALL_GROUPS,
							before->events, after.events);
	}
}

/* Makes panes due, so that a window is found even when all that it had in the span is gone. */
static void
touch_panes(const WmRescan *rescan, WmWindow range)
{
	WmScan *scan = scan_panes(rescan->rollup, range);
	WmPaneRow pane;

	while (wm_scan_next(scan, &pane))
	{
		pane.next_end = wm_pane_of(&rescan->rollup->window, Max(pane.start, WM_TIME_MIN)).first_end;
		pane.changed_by = rescan->flush->flush_id;
		wm_save_pane(&pane);
	}
	wm_scan_end(scan);
}

static bool
choose_window(WmSurveyedWindow *window, void *arg)
{
	const Refresh *refresh = arg;
	const WmWindowRow *record = &window->published;

	if (is_target(refresh, window->bounds))
	{
		wm_require_stored(refresh->rescan, window->bounds,
						  record->unstored && wm_overlap(window->bounds, refresh->range));
		wm_require_no_fewer(refresh->rescan, window->bounds, WM_ALL_GROUPS, record->events,
							window->events);
		if (record->published_by == 0 &&
			window->bounds.end <= refresh->rescan->rollup->imported_before)
		{
			WmResultIndex results = wm_open_result_index(refresh->rescan->rollup, RowExclusiveLock);

			wm_require_no_import(refresh->rescan, window->bounds,
								 wm_window_has_results(&results, window->bounds));
			wm_close_result_index(&results, NoLock);
		}
		window->since = 0;
		return record->published_by != 0 ||
			   window->bounds.end <= wm_ended_by(refresh->rescan->flush);
	}
	if (!is_forgotten(refresh, window->bounds))
		return false;

	/* It counts as published, with no row written. */
	window->since = PG_INT64_MAX;
	window->events = record->events;
	window->unstored = record->unstored;
	return true;
}

/* A group that is still there, and still fails, gets a new letter when its window is published. */
static void
release_withheld(const Refresh *refresh)
{
	WmScan *scan = wm_scan_withheld(refresh->rescan->rollup->id, NULL, refresh->span.start,
									refresh->reach.end);
	WmLetterRow letter;

	while (wm_scan_next(scan, &letter))
	{
		if (is_target(refresh, (WmWindow){letter.event_time, letter.window_end}))
			wm_scan_delete(scan);
	}
	wm_scan_end(scan);
}

/* Deletes the rows of groups and windows that no longer have an event. */
static void
delete_leftovers(const Refresh *refresh)
{
	const WmRescan *rescan = refresh->rescan;
	WmScan *scan =
		wm_scan_windows(rescan->rollup->id, NULL, refresh->span.start, refresh->reach.end);
	WmWindowRow record;

	while (wm_scan_next(scan, &record))
	{
		WmWindow window = {record.start, record.end};

		if (!is_target(refresh, window))
			continue;
		if (record.published_by != rescan->flush->flush_id)
		{
			wm_require_stored(rescan, window, record.unstored);
			wm_require_no_fewer(rescan, window, WM_ALL_GROUPS, record.events, 0);
			wm_scan_delete(scan);
		}
		wm_delete_results_before(rescan->rollup, window, rescan->flush->flush_id);
	}
	wm_scan_end(scan);
}

/* The times all of whose windows have been computed again. */
static WmWindow
wholly_computed(const Refresh *refresh)
{
	const WmWindowSpec *spec = &refresh->rescan->rollup->window;
	WmPaneBounds first = wm_pane_of(spec, Max(refresh->range.start, WM_TIME_MIN));
	WmPaneBounds last = wm_pane_of(spec, Min(refresh->range.end - 1, WM_TIME_MAX));

	/* A window that ends before the range is left alone once it has lost its state. */
	if (!is_forgotten(
			refresh, (WmWindow){WM_NO_TIME,
								wm_pane_of(spec, Max(refresh->span.start, WM_TIME_MIN)).first_end}))
		first.start = refresh->span.start;
	if (!is_forgotten(refresh, (WmWindow){WM_NO_TIME, last.first_end}))
		last.end = refresh->span.end;
	return (WmWindow){first.start, last.end};
}

void
wm_discard_panes(WmRescan *rescan, WmWindow range)
{
	(void) drop_panes(rescan, wm_windows_over(&rescan->rollup->window, range));
}

void
wm_refresh_panes(WmRescan *rescan, WmWindow range)
{
	WmWindow span = wm_windows_over(&rescan->rollup->window, range);
	Refresh *refresh =
		&(Refresh){rescan, range, span, wm_windows_over(&rescan->rollup->window, span)};
	List *unpublished = drop_panes(rescan, refresh->span);

	wm_rescan_range(rescan, rescan->rollup, refresh->span);
	wm_find_newcomers(rescan, span);
	compare_panes(rescan, unpublished);
	(void) wm_remove_caveats(rescan->rollup->id, span);
	wm_note_recounted(rescan, NULL);
	touch_panes(rescan, (WmWindow){refresh->reach.start, refresh->span.start});
	touch_panes(rescan, (WmWindow){refresh->span.end, refresh->reach.end});
	release_withheld(refresh);
	wm_publish_chosen(rescan->flush, rescan->rollup, choose_window, refresh);
	delete_leftovers(refresh);
	wm_release_unapplied(rescan->flush, rescan->rollup->id, wholly_computed(refresh));
}
