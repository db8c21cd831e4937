/*
 * Finding the windows of changed panes. See survey.h.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "merge/survey.h"
#include "storage/panes.h"
#include "storage/windows.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int
by_pane_start(const ListCell *a, const ListCell *b)
{
	return COMPARE(((WmPaneRow *) lfirst(a))->start, ((WmPaneRow *) lfirst(b))->start);
}

static int
by_bounds(const ListCell *a, const ListCell *b)
{
	const WmWindow *x = lfirst(a);
	const WmWindow *y = lfirst(b);

	return x->start != y->start ? COMPARE(x->start, y->start) : COMPARE(x->end, y->end);
}

static void
collect_window(WmWindow bounds, void *windows)
{
	WmSurveyedWindow *window = palloc0(sizeof(WmSurveyedWindow));

	CHECK_FOR_INTERRUPTS();
	window->bounds = bounds;
	*(List **) windows = lappend(*(List **) windows, window);
}

static List *
windows_of(const WmWindowSpec *spec, List *due, TimestampTz horizon)
{
	const WmPaneRow *previous = NULL;
	List *windows = NIL;
	List *distinct = NIL;
	ListCell *cell;

	list_sort(due, by_pane_start);
	foreach(cell, due)
	{
		const WmPaneRow *pane = lfirst(cell);

		/* Its windows that also hold the previous pane are usually listed already. */
		bool shares = previous != NULL && previous->next_end <= pane->next_end;

		wm_visit_windows(spec, Max(pane->start, WM_TIME_MIN), shares ? previous->start : WM_NO_TIME,
						 pane->next_end, horizon, collect_window, &windows);
		previous = pane;
	}

	list_sort(windows, by_bounds);
	foreach(cell, windows)
	{
		if (distinct == NIL || by_bounds(list_last_cell(distinct), cell) != 0)
			distinct = lappend(distinct, lfirst(cell));
	}
	return distinct;
}

/* The stored panes of these windows, read a stretch of overlapping windows at a time. */
static List *
stored_panes(const WmStore *store, const List *windows)
{
	List *rows = NIL;

	for (int next = 0; next < list_length(windows);)
	{
		WmWindow stretch = *(WmWindow *) list_nth(windows, next);

		for (; next < list_length(windows); next++)
		{
			const WmWindow *window = list_nth(windows, next);

			if (window->start > stretch.end)
				break;
			stretch.end = Max(stretch.end, window->end);
		}
		rows = list_concat(rows, wm_scan_all(wm_scan_panes(store->rollup->id, store->snapshot,
														   stretch.start, stretch.end)));
	}
	return rows;
}

static void
sum_up(const WmStore *store, WmSurveyedWindow *window, WmPane *first, const WmPane *end)
{
	window->panes = first;
	window->changed_at = WM_NO_TIME;
	for (const WmPane *pane = first; pane < end && pane->row.start < window->bounds.end; pane++)
	{
		window->pane_count++;
		window->events += pane->row.events;
		window->unstored |= pane->row.unstored;
		window->changed_by = Max(window->changed_by, pane->row.changed_by);
		window->changed_at = Max(window->changed_at, pane->row.changed_at);
	}
	(void) wm_find_window(store->rollup->id, store->snapshot, window->bounds, &window->published);
	window->since = window->published.published_by;
}

static List *
survey(const WmStore *store, List *windows, const List *unflushed)
{
	List *rows = list_concat(stored_panes(store, windows), unflushed);
	WmPane *panes = palloc_extended(list_length(rows) * sizeof(WmPane), MCXT_ALLOC_HUGE);
	WmPane *end = panes;
	ListCell *cell;

	list_sort(rows, by_pane_start);
	foreach(cell, rows)
	{
		const WmPaneRow *row = lfirst(cell);

		*end++ = ItemPointerIsValid(&row->tid) ? (WmPane){*row, NIL} : *(const WmPane *) row;
	}

	foreach(cell, windows)
	{
		WmSurveyedWindow *window = lfirst(cell);

		while (panes < end && panes->row.start < window->bounds.start)
			panes++;
		sum_up(store, window, panes, end);
	}
	return windows;
}

List *
wm_survey_windows(const WmStore *store, List *due, const List *unflushed, TimestampTz horizon)
{
	return survey(store, windows_of(&store->rollup->window, due, horizon), unflushed);
}

static bool
is_within(TimestampTz time, WmTimeBounds bounds)
{
	return time >= bounds.least && time <= bounds.most;
}

List *
wm_survey_within(const WmStore *store, List *due, const List *unflushed, WmWindowBounds bounds)
{
	List *panes = NIL;
	List *windows = NIL;
	ListCell *cell;

	foreach(cell, due)
	{
		if (is_within(((WmPaneRow *) lfirst(cell))->start,
					  (WmTimeBounds){bounds.start.least, bounds.end.most}))
			panes = lappend(panes, lfirst(cell));
	}
	foreach(cell, windows_of(&store->rollup->window, panes, WM_NEVER))
	{
		const WmWindow *window = lfirst(cell);

		if (is_within(window->start, bounds.start) && is_within(window->end, bounds.end))
			windows = lappend(windows, lfirst(cell));
	}
	return survey(store, windows, unflushed);
}
