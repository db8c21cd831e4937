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
windows_of(const WmWindowSpec *spec, List *due, TimestampTz start_after, WmTimeBounds end)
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

		wm_visit_windows(spec, Max(pane->start, WM_TIME_MIN),
						 shares ? Max(previous->start, start_after) : start_after,
						 Max(pane->next_end, end.least), end.most, collect_window, &windows);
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

static WmSurveyedWindow *
window_at(const List *windows, int position)
{
	return list_nth(windows, position);
}

/* Some windows that overlap or touch. */
typedef struct Stretch
{
	int first;
	int end;
	WmWindow time;
	TimestampTz first_end;
} Stretch;

static bool
next_stretch(const List *windows, Stretch *stretch)
{
	stretch->first = stretch->end;
	if (stretch->first == list_length(windows))
		return false;
	stretch->time = window_at(windows, stretch->first)->bounds;
	stretch->first_end = stretch->time.end;
	for (; stretch->end < list_length(windows); stretch->end++)
	{
		WmWindow window = window_at(windows, stretch->end)->bounds;

		if (window.start > stretch->time.end)
			break;
		stretch->time.end = Max(stretch->time.end, window.end);
		stretch->first_end = Min(stretch->first_end, window.end);
	}
	return true;
}

typedef struct PaneArray
{
	WmPane *all;
	Size count;
	Size capacity;
} PaneArray;

static void
append_pane(PaneArray *panes, const WmPane *pane)
{
	if (panes->count == panes->capacity)
	{
		panes->capacity *= 4;
		panes->all = repalloc_huge(panes->all, panes->capacity * sizeof(WmPane));
	}
	panes->all[panes->count++] = *pane;
}

static bool
is_hidden(const List *unflushed, int first, TimestampTz start)
{
	for (int i = first; i < list_length(unflushed); i++)
	{
		const WmPane *pane = list_nth(unflushed, i);

		if (pane->row.start != start || pane->hides_stored)
			return pane->row.start == start;
	}
	return false;
}

/* The stored panes of these windows, and among them the unflushed ones. */
static PaneArray
read_panes(const WmStore *store, const List *windows, const List *unflushed)
{
	PaneArray panes = {palloc(8 * sizeof(WmPane)), 0, 8};
	List *others = list_copy(unflushed);
	int next = 0;

	list_sort(others, by_pane_start);
	for (Stretch stretch = {0}; next_stretch(windows, &stretch);)
	{
		WmScan *scan =
			wm_scan_panes(store->rollup->id, store->snapshot, stretch.time.start, stretch.time.end);
		WmPane pane = {0};

		while (wm_scan_next(scan, &pane.row))
		{
			while (next < list_length(others) &&
				   ((WmPane *) list_nth(others, next))->row.start < pane.row.start)
				append_pane(&panes, list_nth(others, next++));
			if (!is_hidden(others, next, pane.row.start))
				append_pane(&panes, &pane);
		}
		wm_scan_end(scan);
	}
	while (next < list_length(others))
		append_pane(&panes, list_nth(others, next++));
	return panes;
}

static int
cells_by_bounds(const void *a, const void *b)
{
	return by_bounds(a, b);
}

static void
read_records(const WmStore *store, const List *windows)
{
	for (Stretch stretch = {0}; next_stretch(windows, &stretch);)
	{
		WmScan *scan = wm_scan_windows(store->rollup->id, store->snapshot, stretch.first_end - 1,
									   stretch.time.end);
		WmWindowRow record;

		while (wm_scan_next(scan, &record))
		{
			const ListCell *cell = bsearch(
				&(ListCell){.ptr_value = &(WmWindow){record.start, record.end}}, list_head(windows),
				list_length(windows), sizeof(ListCell), cells_by_bounds);

			if (cell == NULL)
				continue;
			((WmSurveyedWindow *) lfirst(cell))->published = record;
			((WmSurveyedWindow *) lfirst(cell))->since = record.published_by;
		}
		wm_scan_end(scan);
	}
}

typedef struct Sum
{
	int64 events;
	bool unstored;
	int64 changed_by;
	TimestampTz changed_at;
} Sum;

#define NO_PANES ((Sum){.changed_at = WM_NO_TIME})

static Sum
add_sums(Sum a, Sum b)
{
	return (Sum){a.events + b.events, a.unstored || b.unstored, Max(a.changed_by, b.changed_by),
				 Max(a.changed_at, b.changed_at)};
}

static Sum
sum_of(const WmPane *pane)
{
	return (Sum){pane->row.events, pane->row.unstored, pane->row.changed_by, pane->row.changed_at};
}

/*
 * A window is its panes before a pivot, whose sums from each one on are kept, and those since,
 * which are added as they come. So a pane is visited twice, however many windows hold it.
 */
static void
sum_up(const List *windows, PaneArray panes)
{
	Sum *to_pivot = palloc_extended((panes.count + 1) * sizeof(Sum), MCXT_ALLOC_HUGE);
	Sum since_pivot = NO_PANES;
	Size from = 0;
	Size pivot = 0;
	Size to = 0;
	ListCell *cell;

	foreach(cell, windows)
	{
		WmSurveyedWindow *window = lfirst(cell);
		bool starts_afresh;
		Sum sum;

		while (from < panes.count && panes.all[from].row.start < window->bounds.start)
			from++;

		/* Where the clock is set back, a window can end before the one that began before it. */
		starts_afresh = from >= pivot || panes.all[to - 1].row.start >= window->bounds.end;
		if (starts_afresh)
			to = from;
		for (; to < panes.count && panes.all[to].row.start < window->bounds.end; to++)
			since_pivot =
				starts_afresh ? since_pivot : add_sums(since_pivot, sum_of(&panes.all[to]));
		if (starts_afresh)
		{
			pivot = to;
			to_pivot[pivot] = since_pivot = NO_PANES;
			for (Size i = pivot; i > from; i--)
				to_pivot[i - 1] = add_sums(to_pivot[i], sum_of(&panes.all[i - 1]));
		}

		sum = add_sums(to_pivot[from], since_pivot);
		window->panes = &panes.all[from];
		window->pane_count = (int) (to - from);
		window->events = sum.events;
		window->unstored = sum.unstored;
		window->changed_by = sum.changed_by;
		window->changed_at = sum.changed_at;
	}
	pfree(to_pivot);
}

static List *
survey(const WmStore *store, List *windows, const List *unflushed)
{
	sum_up(windows, read_panes(store, windows, unflushed));
	read_records(store, windows);
	return windows;
}

void
wm_list_blocks(const WmStore *store, const List *windows)
{
	for (Stretch stretch = {0}; next_stretch(windows, &stretch);)
	{
		WmPane *pane = window_at(windows, stretch.first)->panes;
		const WmPane *end = pane;
		List *all = NIL;
		int next = 0;

		for (int i = stretch.first; i < stretch.end; i++)
			end = Max(end, window_at(windows, i)->panes + window_at(windows, i)->pane_count);
		for (; pane < end; pane++)
		{
			if (pane->blocks != NIL || !ItemPointerIsValid(&pane->row.tid))
				continue;
			if (all == NIL)
				all = wm_blocks_between(store, pane->row.start, end[-1].row.start);
			pane->blocks = wm_take_pane_blocks(all, &next, pane->row.start);
		}
	}
}

List *
wm_survey_windows(const WmStore *store, List *due, const List *unflushed, TimestampTz horizon)
{
	return survey(
		store,
		windows_of(&store->rollup->window, due, WM_NO_TIME, (WmTimeBounds){WM_NO_TIME, horizon}),
		unflushed);
}

List *
wm_survey_within(const WmStore *store, List *due, const List *unflushed, WmWindowBounds bounds)
{
	List *panes = NIL;
	List *windows = NIL;
	ListCell *cell;

	foreach(cell, due)
	{
		const WmPaneRow *pane = lfirst(cell);

		if (wm_pane_may_serve(pane->start, pane->next_end, pane->last_end, bounds))
			panes = lappend(panes, lfirst(cell));
	}
	foreach(cell, windows_of(&store->rollup->window, panes,
							 Max(bounds.start.least, WM_NO_TIME + 1) - 1, bounds.end))
	{
		if (wm_is_within(*(WmWindow *) lfirst(cell), bounds))
			windows = lappend(windows, lfirst(cell));
	}
	return survey(store, windows, unflushed);
}
