/*
 * Telling imported history from published results. See imports.h.
 */
#include "postgres.h"

#include "catalog/results.h"
#include "ingest/imports.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/windows.h"

typedef struct Search
{
	const WmRollup *rollup;
	WmResultIndex index;
	bool found;
} Search;

bool
wm_note_imports(WmRollupRow *row, TimestampTz watermark, int64 longest)
{
	bool is_news = watermark > row->imported_before || longest > row->longest_import;

	row->imported_before = Max(row->imported_before, watermark);
	row->longest_import = Max(row->longest_import, longest);
	return is_news;
}

/* The result rows are read first: a flush that commits meanwhile brings their record with it. */
static void
check_window(WmWindow window, void *arg)
{
	Search *search = arg;
	int32 id = search->rollup->id;
	WmWindowRow record;
	bool has_rows;

	if (search->found)
		return;
	has_rows = wm_window_has_results(&search->index, window);
	if (wm_find_window(id, NULL, window, &record))
		search->found = record.events == WM_TRUNCATED;
	else
		search->found =
			has_rows && !wm_scan_first(wm_scan_panes(id, NULL, window.start, window.end), NULL);
}

bool
wm_is_imported(const WmRollup *rollup, WmWindow window)
{
	Search search = {rollup};

	if (window.end > rollup->imported_before)
		return false;
	search.index = wm_open_result_index(rollup, AccessShareLock);
	check_window(window, &search);
	wm_close_result_index(&search.index, AccessShareLock);
	return search.found;
}

static bool
is_published_session(const WmRollup *rollup, WmKey key, WmWindow window)
{
	const WmKeyLayout *keys = &rollup->plan.layout.keys;
	WmScan *scan = wm_scan_sessions_of_hash(rollup->id, NULL, key.hash, window.start);
	bool found = false;
	WmSessionRow row;

	while (wm_scan_next_kept(scan, &row))
	{
		if (wm_key_equal(keys, key, wm_stored_key(row.key, key.hash)))
		{
			found = row.start < window.end;
			break;
		}
	}
	wm_scan_end(scan);
	return found;
}

static bool
joins_import(Search *search, const StringInfoData *packed, WmWindow session)
{
	const WmRollup *rollup = search->rollup;
	WmKey key = wm_key(&rollup->plan.layout.keys, packed->data, packed->len);
	ListCell *cell;

	foreach(cell, wm_results_overlapping(&search->index, key, session, rollup->longest_import))
	{
		const WmWindow *window = lfirst(cell);

		if (window->end <= rollup->imported_before && !is_published_session(rollup, key, *window))
			return true;
	}
	return false;
}

bool
wm_meets_import(WmAccumulator *accumulator, WmLocalPane *pane, TimestampTz time)
{
	const WmRollup *rollup = accumulator->panes.rollup;
	int64 gap = accumulator->panes.gap;
	Search search = {rollup};

	if (pane->imports_known)
		return pane->has_import;
	search.index = wm_open_result_index(rollup, AccessShareLock);
	if (gap > 0)
		search.found = joins_import(&search, accumulator->key, (WmWindow){time, time + gap});
	else
	{
		wm_visit_windows(&rollup->window, time, WM_NO_TIME, WM_NO_TIME, rollup->imported_before,
						 check_window, &search);
		pane->imports_known = true;
		pane->has_import = search.found;
	}
	wm_close_result_index(&search.index, AccessShareLock);
	return search.found;
}
