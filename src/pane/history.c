/*
 * Changing the query of a rollup of panes. See repair/history.h.
 *
 * The stored rows are first counted under the old query, into draft panes. A window that has its
 * state is complete when each of its panes agrees with its draft. A final one has only a record of
 * its events, which is compared with the sum of its drafts.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "catalog/results.h"
#include "flush/expired.h"
#include "flush/methods.h"
#include "flush/statements.h"
#include "pane/pane.h"
#include "repair/history.h"
#include "state/cuts.h"
#include "storage/caveats.h"
#include "storage/panes.h"
#include "storage/windows.h"

typedef struct Judge
{
	WmChange *change;
	const WmFlush *flush;
	const WmRollup *rollup;
	WmSpans spoiled;
	List *expired;

	/* The draft panes, in order, and the events before each that were no dead letters. */
	List *drafts;
	int64 *counted_before;
	List *final_windows; /* of WmWindow */
} Judge;

static bool
is_forgotten(const WmFlush *flush, const WmRollup *rollup, TimestampTz end)
{
	return wm_has_forgotten(&flush->state, rollup, end);
}

static List *
all_panes(int32 rollup_id)
{
	CommandCounterIncrement();
	return wm_scan_all(wm_scan_panes(rollup_id, NULL, WM_NO_TIME, WM_NEVER));
}

static WmWindow
bounds_of(const WmPaneRow *pane)
{
	return (WmWindow){pane->start, pane->end};
}

/* The position of the first draft that ends after that time. */
static int
draft_after(const Judge *judge, TimestampTz time)
{
	int first = 0;

	for (int count = list_length(judge->drafts); count > 0;)
	{
		int half = count / 2;
		bool is_before = ((WmPaneRow *) list_nth(judge->drafts, first + half))->end <= time;

		first += is_before ? half + 1 : 0;
		count = is_before ? count - half - 1 : half;
	}
	return first;
}

/* A letter whose row is gone is in a spoiled stretch, or leaves the count too low. */
static void
leave_out_letter(TimestampTz time, void *arg)
{
	Judge *judge = arg;
	int at = draft_after(judge, time);

	if (at < list_length(judge->drafts) &&
		((WmPaneRow *) list_nth(judge->drafts, at))->start <= time)
		judge->counted_before[at + 1]--;
}

static void
count_stored_rows(Judge *judge, WmRescan *rescan)
{
	WmRollup *draft = wm_draft_of(judge->rollup);
	WmStore store = wm_flush_store(judge->flush, draft);

	wm_rescan_range(rescan, draft, WM_ALL_TIME);
	judge->drafts = all_panes(draft->id);
	judge->counted_before = palloc0((list_length(judge->drafts) + 1) * sizeof(int64));
	wm_visit_letter_times(rescan, leave_out_letter, judge);
	for (int i = 0; i < list_length(judge->drafts); i++)
	{
		const WmPaneRow *pane = list_nth(judge->drafts, i);

		judge->counted_before[i + 1] += judge->counted_before[i] + pane->events;
		wm_drop_pane(&store, pane);
	}
}

static bool
agrees(const Judge *judge, WmWindow bounds, int64 events, bool unstored)
{
	return !unstored && !wm_spans_overlap(&judge->spoiled, bounds) &&
		   events == judge->counted_before[draft_after(judge, bounds.end)] -
						 judge->counted_before[draft_after(judge, bounds.start)];
}

static bool
is_expired(const Judge *judge, WmWindow window)
{
	return wm_was_expired(judge->expired, window) || window.end <= judge->change->expired_through;
}

static bool
is_imported(const Judge *judge, WmWindow window)
{
	WmResultIndex results;
	bool found;

	if (window.end > judge->rollup->imported_before ||
		wm_find_window(judge->rollup->id, SnapshotSelf, window, NULL))
		return false;
	results = wm_open_result_index(judge->rollup, AccessShareLock);
	found = wm_window_has_results(&results, window);
	wm_close_result_index(&results, NoLock);
	return found;
}

static void
keep_incomplete(Judge *judge, WmWindow pane)
{
	WmChange *change = judge->change;

	wm_keep_incomplete(change, judge->rollup, pane);
	wm_spans_add(&change->incomplete, pane, change->home);
}

static void
visit_window(WmWindow window, void *arg)
{
	Judge *judge = arg;

	CHECK_FOR_INTERRUPTS();

	/* Every stored row of an import is a dead letter, and must not replace it. */
	if (is_imported(judge, window))
		wm_spans_add(&judge->spoiled, window, CurrentMemoryContext);
	if (is_forgotten(judge->flush, judge->rollup, window.end))
		judge->final_windows =
			lappend(judge->final_windows, memcpy(palloc(sizeof(window)), &window, sizeof(window)));
}

static int
by_end_and_start(const void *a, const void *b)
{
	const WmWindow *x = lfirst((const ListCell *) a);
	const WmWindow *y = lfirst((const ListCell *) b);

	return x->end != y->end ? (x->end > y->end) - (x->end < y->end)
							: (x->start > y->start) - (x->start < y->start);
}

/* Lists the final windows that have a record or a stored row, some of them twice. */
static void
list_final_windows(Judge *judge)
{
	WmScan *scan = wm_scan_windows(judge->rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	TimestampTz previous = WM_NO_TIME;
	WmWindowRow record;
	ListCell *cell;

	while (wm_scan_next(scan, &record))
		visit_window((WmWindow){record.start, record.end}, judge);
	wm_scan_end(scan);
	foreach(cell, judge->drafts)
	{
		const WmPaneRow *pane = lfirst(cell);

		wm_visit_windows(&judge->rollup->window, Max(pane->start, WM_TIME_MIN), previous,
						 WM_NO_TIME, WM_NEVER, visit_window, judge);
		previous = pane->start;
	}
	wm_spans_tidy(&judge->spoiled);
	if (judge->final_windows != NIL)
		qsort(list_head(judge->final_windows), list_length(judge->final_windows), sizeof(ListCell),
			  by_end_and_start);
}

static bool
is_in_use(const Judge *judge, const WmPaneRow *draft)
{
	return !is_forgotten(judge->flush, judge->rollup, draft->last_end) ||
		   wm_find_pane(judge->rollup->id, SnapshotSelf, draft->start, NULL);
}

static void
judge_state(Judge *judge)
{
	ListCell *cell;

	foreach(cell, all_panes(judge->rollup->id))
	{
		const WmPaneRow *pane = lfirst(cell);

		if (!agrees(judge, bounds_of(pane), pane->events, pane->unstored))
			keep_incomplete(judge, bounds_of(pane));
	}
	foreach(cell, judge->drafts)
	{
		const WmPaneRow *draft = lfirst(cell);

		if (is_in_use(judge, draft) &&
			!wm_find_pane(judge->rollup->id, SnapshotSelf, draft->start, NULL) &&
			!agrees(judge, bounds_of(draft), 0, false))
			keep_incomplete(judge, bounds_of(draft));
	}
	wm_spans_tidy(&judge->change->incomplete);
}

/* Returns the time that the complete ones cover. */
static WmSpans
judge_final_windows(Judge *judge)
{
	WmChange *change = judge->change;
	WmSpans covered = {0};
	ListCell *cell;

	foreach(cell, judge->final_windows)
	{
		WmWindow window = *(WmWindow *) lfirst(cell);
		WmWindowRow record = {0};
		MemoryContext caller;

		if (!wm_find_window(judge->rollup->id, SnapshotSelf, window, &record) &&
			is_expired(judge, window))
			continue;
		if (!agrees(judge, window, record.events, record.unstored) ||
			wm_spans_overlap(&change->incomplete, window))
		{
			wm_keep_incomplete(change, judge->rollup, window);
			continue;
		}
		wm_spans_add(&covered, window, CurrentMemoryContext);
		caller = MemoryContextSwitchTo(change->home);
		change->complete_final = lappend(change->complete_final,
										 memcpy(palloc(sizeof(window)), &window, sizeof(window)));
		MemoryContextSwitchTo(caller);
	}
	wm_spans_tidy(&covered);
	return covered;
}

void
wm_judge_panes(WmChange *change, WmRescan *rescan)
{
	const WmRollup *rollup = rescan->rollup;
	const WmStreamStateRow *state = &rescan->flush->state;
	Judge judge = {change, rescan->flush, rollup, wm_spoiled_spans(rollup),
				   wm_expired_spans(state, rollup)};
	WmSpans covered;
	ListCell *cell;

	count_stored_rows(&judge, rescan);
	list_final_windows(&judge);
	judge_state(&judge);
	covered = judge_final_windows(&judge);

	for (int i = 0; i < change->incomplete.count; i++)
		wm_spans_add(&change->kept, change->incomplete.all[i], change->home);
	foreach(cell, judge.drafts)
	{
		const WmPaneRow *draft = lfirst(cell);

		if (wm_spans_overlap(&change->incomplete, bounds_of(draft)))
			continue;
		if (is_in_use(&judge, draft) || wm_spans_overlap(&covered, bounds_of(draft)))
			change->events += draft->events;
		else
			wm_spans_add(&change->kept, bounds_of(draft), change->home);
	}
	wm_spans_tidy(&change->kept);
}

/* Replaces every pane that is not kept with a count of its stored rows. */
static void
count_again(const WmChange *change, WmRescan *rescan)
{
	const WmRollup *rollup = rescan->rollup;
	WmStore store = wm_flush_store(rescan->flush, rollup);
	const WmSpans *kept = &change->kept;
	int64 events = 0;
	ListCell *cell;

	foreach(cell, all_panes(rollup->id))
	{
		if (!wm_spans_overlap(kept, bounds_of(lfirst(cell))))
			wm_drop_pane(&store, lfirst(cell));
	}
	CommandCounterIncrement();
	if (change->adds_key)
	{
		WmStore moved = store;

		moved.hashes_in_doubt = true;
		wm_methods(rollup)->rehash(rescan->flush, &moved);
		for (int i = 0; i < change->incomplete.count; i++)
			wm_add_caveat(rollup->id, WM_UNCLEAN, change->incomplete.all[i]);
	}

	for (int i = 0; i <= kept->count; i++)
	{
		rescan->defers_warnings = i < kept->count;
		wm_rescan_range(rescan, rollup,
						(WmWindow){i == 0 ? WM_NO_TIME : kept->all[i - 1].end,
								   i == kept->count ? WM_NEVER : kept->all[i].start});
	}
	wm_note_recounted(rescan, NULL);
	foreach(cell, all_panes(rollup->id))
	{
		if (!wm_spans_overlap(kept, bounds_of(lfirst(cell))))
			events += ((WmPaneRow *) lfirst(cell))->events;
	}
	wm_require_same_events(change, rescan, events);
}

typedef struct Publisher
{
	const WmChange *change;
	const WmFlush *flush;
	const WmRollup *rollup;
} Publisher;

/* Whether the window's rows are replaced. "record" is all zero if it was never published. */
static bool
is_rewritten(const Publisher *publisher, WmWindow window, const WmWindowRow *record)
{
	const WmChange *change = publisher->change;
	const List *complete = change->complete_final;

	if (record->events == WM_TRUNCATED)
		return false;
	if (!is_forgotten(publisher->flush, publisher->rollup, window.end))
		return true;

	/* A wider WHERE can find rows for a window that had none. */
	if (change->reach == WM_REACH_ALL && window.end > change->expired_through &&
		!wm_spans_overlap(&change->kept, window))
		return true;
	return complete != NIL &&
		   bsearch(&(ListCell){.ptr_value = &window}, list_head(complete), list_length(complete),
				   sizeof(ListCell), by_end_and_start) != NULL;
}

static bool
choose_window(WmSurveyedWindow *window, void *arg)
{
	const Publisher *publisher = arg;
	const WmWindowRow *record = &window->published;

	if (is_rewritten(publisher, window->bounds, record))
	{
		window->since = 0;
		return record->published_by != 0 ||
			   wm_is_closed(window->bounds.end, publisher->flush->state.watermark) ||
			   is_forgotten(publisher->flush, publisher->rollup, window->bounds.end);
	}

	/* Its rows stay as they are, and no later flush may find it waiting. */
	window->events = record->events;
	window->unstored = record->unstored;
	window->since = PG_INT64_MAX;
	return true;
}

/* Deletes the rows of groups and windows that the stored rows do not give under the new query. */
static void
delete_old_rows(const Publisher *publisher)
{
	WmScan *scan = wm_scan_windows(publisher->rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	int64 flush_id = publisher->flush->flush_id;
	WmWindowRow record;

	while (wm_scan_next(scan, &record))
	{
		WmWindow window = {record.start, record.end};

		if (!is_rewritten(publisher, window, &record))
			continue;
		wm_delete_results_before(publisher->rollup, window, flush_id);
		if (record.published_by != flush_id)
			wm_scan_delete(scan);
	}
	wm_scan_end(scan);
}

void
wm_change_panes(WmChange *change, WmRescan *rescan)
{
	Publisher publisher = {change, rescan->flush, rescan->rollup};
	ListCell *cell;

	if (change->reach >= WM_REACH_COMPLETE)
		count_again(change, rescan);
	foreach(cell, all_panes(rescan->rollup->id))
	{
		WmPaneRow *pane = lfirst(cell);

		pane->changed_by = rescan->flush->flush_id;
		pane->next_end =
			wm_pane_of(&rescan->rollup->window, Max(pane->start, WM_TIME_MIN)).first_end;
		wm_save_pane(pane);
	}
	wm_publish_chosen(rescan->flush, rescan->rollup, choose_window, &publisher);

	/*
	 * Even under the same keys a group may be gone: a joined row has changed, or a followed change
	 * emptied the group, and its row was waiting for the window to be published again.
	 */
	if (change->reach >= WM_REACH_COMPLETE)
		delete_old_rows(&publisher);
}
