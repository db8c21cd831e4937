/*
 * Erasing groups from panes, and their events from the records of published windows. See pane.h.
 *
 * A refresh compares a window's record with the stored rows, so the record must lose the events of
 * the erased groups. Where the window has its panes, they say how many those are. A final window
 * has none, and there the erased rows are counted instead.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "catalog/results.h"
#include "pane/pane.h"
#include "state/cuts.h"
#include "state/marks.h"
#include "state/take_out.h"
#include "storage/caveats.h"
#include "storage/panes.h"
#include "storage/windows.h"

/* Each is by the start of a pane. */
typedef struct PaneCounts
{
	WmCounts events;   /* before the erasure */
	WmCounts erased;   /* of those */
	WmCounts unstored; /* 1 for a pane that still has unstored events */
} PaneCounts;

static PaneCounts
erase_groups(WmErasure *erasure)
{
	WmStore store = wm_flush_store(erasure->flush, erasure->rollup);
	PaneCounts counts = {wm_counts(), wm_counts(), wm_counts()};
	WmScan *scan;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark pane", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	WmPaneRow pane;

	wm_recall_panes(erasure->rollup);
	scan = wm_scan_panes(erasure->rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	caller = MemoryContextSwitchTo(scratch);
	for (; wm_scan_next(scan, &pane); MemoryContextReset(scratch))
	{
		int64 before = pane.events;

		wm_remove_groups(&store, &pane, wm_is_erased, erasure);
		wm_counts_add(&counts.events, pane.start, before);
		wm_counts_add(&counts.erased, pane.start, before - pane.events);
		wm_counts_add(&counts.unstored, pane.start, pane.unstored);
	}
	wm_scan_end(scan);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	/* Partial merges hold the erased groups too. */
	wm_cache_forget(wm_stream_key(store.stream));

	wm_counts_tidy(&counts.events);
	wm_counts_tidy(&counts.erased);
	wm_counts_tidy(&counts.unstored);
	return counts;
}

/* Returns whether the record has changed. */
static bool
count_from_panes(const PaneCounts *panes, WmWindowRow *record)
{
	WmWindow window = {record->start, record->end};
	int64 erased = wm_counts_within(&panes->erased, window);

	if (erased == 0)
		return false;

	/* The record has fewer events than the panes while the window awaits publishing again. */
	record->events = Min(record->events, wm_counts_within(&panes->events, window) - erased);
	record->unstored &= wm_counts_within(&panes->unstored, window) > 0;
	return true;
}

/*
 * The same for a window without state. In a clean window each erased row was one event. Where that
 * is in doubt the record keeps its number, so that no refresh loses the other groups' events
 * unasked, and the window is marked as purged. A window with unstored events needs no such mark.
 */
static bool
count_from_rows(const WmErasure *erasure, WmResultIndex *results, WmWindowRow *record)
{
	WmWindow window = {record->start, record->end};
	int64 groups = wm_counts_within(&erasure->results, (WmWindow){window.end, window.end + 1});
	int64 rows = wm_counts_within(&erasure->rows, window);

	/* Under HAVING, the erased groups need not have had a row. */
	if (record->unstored || (groups == 0 && (rows == 0 || !wm_has_having(&erasure->rollup->plan))))
		return false;
	if (rows < groups || rows > record->events ||
		(rows == record->events && wm_window_has_results(results, window)) ||
		wm_caveats(erasure->rollup->id, WM_UNCLEAN, NULL, window).count > 0)
	{
		wm_add_caveat(erasure->rollup->id, WM_PURGED, window);
		return false;
	}
	record->events -= rows;
	return true;
}

void
wm_erase_from_panes(WmErasure *erasure)
{
	const WmRollup *rollup = erasure->rollup;
	PaneCounts panes = erase_groups(erasure);
	WmResultIndex results = wm_open_result_index(rollup, RowExclusiveLock);
	WmScan *scan = wm_scan_windows(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	WmWindowRow record;

	while (wm_scan_next(scan, &record))
	{
		/* A final window keeps its panes while one of its results is withheld. But partly
		 * late events can make up the number for panes that it has lost. */
		bool has_state = !wm_has_forgotten(&erasure->flush->state, rollup, record.end) ||
						 (!rollup->counts_partly_late &&
						  wm_counts_within(&panes.events, (WmWindow){record.start, record.end}) ==
							  record.events);

		if (record.events == WM_TRUNCATED ||
			!(has_state ? count_from_panes(&panes, &record)
						: count_from_rows(erasure, &results, &record)))
			continue;

		/* A group that a DELETE has emptied loses its row only if the window has a record. */
		if (record.events == 0 &&
			!wm_window_has_results(&results, (WmWindow){record.start, record.end}))
			wm_scan_delete(scan);
		else
			wm_save_window(&record);
	}
	wm_scan_end(scan);
	wm_close_result_index(&results, NoLock);
}
