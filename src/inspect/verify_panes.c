/*
 * wm_verify for tumbling, hopping and cumulative windows, which all groups share. See verify.h.
 */
#include "postgres.h"

#include "inspect/verify.h"
#include "storage/panes.h"
#include "storage/windows.h"

static int
compare(const WmVerification *check, const TupleTableSlot *a, const TupleTableSlot *b)
{
	int order = wm_compare_row_windows(a, b);

	return order != 0 ? order : wm_compare_row_keys(check, a, b);
}

static WmFit
fit(const WmVerification *check, const TupleTableSlot *part, const TupleTableSlot *whole)
{
	return wm_compare_row_windows(part, whole) == 0 ? WM_WITHIN : WM_APART;
}

/* From the start of the first window that is verified to the end of the last. */
static void
read_expected(const WmVerification *check, WmWindow shown, const List *measures, WmSortedRows *rows)
{
	const WmWindowSpec *spec = &check->rollup->window;
	TimestampTz first = Max(Max(check->range.start, check->expired), WM_TIME_MIN);
	TimestampTz last = Max(Min(check->range.end - 1, WM_TIME_MAX), WM_TIME_MIN);
	WmWindow times = {wm_windows_span(spec, Min(first, WM_TIME_MAX)).start,
					  wm_windows_span(spec, last).end};

	(void) wm_read_expected(check, times, measures, rows);
}

static void
add_windows(const WmVerification *check, WmWindowSql *sql)
{
	Oid relid = check->rollup->relid;

	if (check->rollup->window.kind == WM_TUMBLING)
	{
		sql->rows = psprintf("SELECT *, wm_catalog.verify_window_start('%u', %s) AS %s FROM (%s) e",
							 relid, sql->time, sql->start, sql->rows);
		sql->end = "NULL::timestamptz";
		return;
	}
	sql->rows = psprintf("SELECT *, wm_catalog.verify_bounds('%u', %s, false) AS %s,"
						 " wm_catalog.verify_bounds('%u', %s, true) AS %s FROM (%s) e",
						 relid, sql->time, sql->start, relid, sql->time, sql->end, sql->rows);
	sql->grouped_by = "1, 2";
}

/* The windows that start by "listed" are in the list already. */
static void
list_windows_of_pane(WmLister *lister, TimestampTz start, TimestampTz listed)
{
	wm_visit_windows(&lister->check->rollup->window, Max(start, WM_TIME_MIN), listed,
					 lister->check->range.start, WM_NEVER, wm_list_window, lister);
}

static void
list_stored(WmLister *lister)
{
	const WmVerification *check = lister->check;
	WmScan *scan =
		wm_scan_windows(check->rollup->id, check->snapshot, check->range.start, WM_NEVER);
	TimestampTz listed = WM_NO_TIME;
	WmWindowRow window;
	WmPaneRow pane;

	while (wm_scan_next(scan, &window))
	{
		if (window.unstored)
			wm_list_window((WmWindow){window.start, window.end}, lister);
	}
	wm_scan_end(scan);

	scan = wm_scan_panes(check->rollup->id, check->snapshot, WM_NO_TIME, WM_NEVER);
	while (wm_scan_next(scan, &pane))
	{
		if (!pane.unstored)
			continue;
		list_windows_of_pane(lister, pane.start, listed);
		listed = pane.start;
	}
	wm_scan_end(scan);
}

static void
list_unflushed(WmLister *lister, const WmLocalPane *pane)
{
	bool unstored = false;

	for (int i = 0; !unstored && pane->groups != NULL && i < pane->groups->count; i++)
		unstored = pane->groups->all[i]->unstored;
	if (unstored)
		list_windows_of_pane(lister, pane->bounds.start, WM_NO_TIME);
}

static void
note_change(WmLister *lister, TimestampTz time, int gain)
{
	wm_unflushed_at(lister, wm_pane_of(&lister->check->rollup->window, time))->gain += gain;
}

static bool
is_imported(const WmVerification *check, const TupleTableSlot *result)
{
	WmWindow window = wm_window_of_row(result);
	int32 id = check->rollup->id;
	WmWindowRow record;

	if (wm_find_window(id, check->snapshot, window, &record))
		return record.events == WM_TRUNCATED;
	return check->beneath != NULL ||
		   !wm_scan_first(wm_scan_panes(id, check->snapshot, window.start, window.end), NULL);
}

/* A final window has only its record, and one that awaits publishing has more in its panes. */
static int64
counted_in_window(const WmVerification *check, WmWindow window, const List *unflushed)
{
	WmScan *scan = wm_scan_panes(check->rollup->id, check->snapshot, window.start, window.end);
	WmWindowRow record = {.events = 0};
	WmPaneRow pane;
	int64 events = 0;
	int64 gain = 0;
	ListCell *cell;

	while (wm_scan_next(scan, &pane))
		events += pane.events;
	wm_scan_end(scan);
	foreach(cell, unflushed)
	{
		const WmUnflushed *piece = lfirst(cell);

		if (!wm_overlap(piece->bounds, window))
			continue;
		events += piece->events;
		gain += piece->gain;
	}
	(void) wm_find_window(check->rollup->id, check->snapshot, window, &record);
	return Max(events, record.events) + gain;
}

static WmWindow
counted(const WmVerification *check, const TupleTableSlot *result, const List *unflushed,
		int64 *events)
{
	WmWindow window = wm_window_of_row(result);

	if (events != NULL)
		*events = counted_in_window(check, window, unflushed);
	return window;
}

const WmVerifyMethods wm_verify_pane_methods = {
	.first_sort_column = WM_START_COLUMN,
	.compare = compare,
	.fit = fit,
	.read_expected = read_expected,
	.add_windows = add_windows,
	.skips_invalid_times = true,
	.list_stored = list_stored,
	.list_unflushed = list_unflushed,
	.note_change = note_change,
	.is_imported = is_imported,
	.counted = counted,
};
