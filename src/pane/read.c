/*
 * The windows that a live read adds to the result table. See merge/unpublished.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "merge/survey.h"
#include "pane/pane.h"
#include "storage/panes.h"

/* Planning must stay quick, so the rest is inferred from the time that these cover. */
#define SAMPLED_PANES 3

static bool
wants_pane(const WmPaneBounds *pane, void *reader)
{
	return wm_pane_may_serve(pane->start, pane->first_end, pane->last_end,
							 ((const WmUnpublished *) reader)->bounds);
}

static void
emit_group(const WmSurveyedWindow *window, WmGroup *group, MemoryContext home, void *arg)
{
	const WmUnpublished *reader = arg;

	reader->visit(window->bounds, group, home, &window->bounds, window->published.published_by != 0,
				  reader->arg);
}

static List *
changed_windows(const WmUnpublished *reader)
{
	List *due = wm_scan_all(wm_scan_due_panes(reader->store.rollup->id, reader->store.snapshot,
											  WM_NO_TIME, reader->bounds.end.most));
	List *changed = NIL;
	ListCell *cell;

	foreach(cell, wm_survey_within(&reader->store, list_concat(due, reader->unflushed),
								   reader->unflushed, reader->bounds))
	{
		if (wm_awaits_publishing(lfirst(cell)) &&
			((WmWindow *) lfirst(cell))->end <= reader->whole_through)
			changed = lappend(changed, lfirst(cell));
	}
	wm_list_blocks(&reader->store, changed);
	return changed;
}

static void
visit_windows(WmUnpublished *reader)
{
	if (!reader->has_survey ||
		memcmp(&reader->surveyed, &reader->bounds, sizeof(WmWindowBounds)) != 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->survey_context);

		reader->has_survey = false;
		MemoryContextReset(reader->survey_context);
		reader->windows = changed_windows(reader);
		reader->surveyed = reader->bounds;
		reader->has_survey = true;
		MemoryContextSwitchTo(caller);
	}
	wm_merge_windows(&reader->store, reader->windows, reader->hashes, emit_group, reader);
}

/* A run holds each group at most once, so a pane has at least the groups of its largest. */
static int64
groups_in(const WmStore *store, const WmPaneRow *pane)
{
	int64 largest = 0;
	int64 groups = 0;
	int64 run = 0;
	ListCell *cell;

	foreach(cell, wm_blocks_between(store, pane->start, pane->start))
	{
		const WmBlockRow *block = lfirst(cell);

		groups = block->groups + (block->run == run ? groups : 0);
		run = block->run;
		largest = Max(largest, groups);
	}
	return largest;
}

static double
estimate_windows(const WmStream *stream, const WmRollup *rollup)
{
	WmStore store = {stream, rollup, .closed = WM_NEVER};
	WmScan *scan = wm_scan_due_panes(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	double groups = 0;
	double windows = 0;
	int sampled = 0;
	WmPaneRow pane;

	for (; sampled < SAMPLED_PANES && wm_scan_next(scan, &pane); sampled++)
	{
		double ahead = ((double) pane.last_end - (double) pane.next_end) /
					   Max((double) pane.end - (double) pane.start, 1);

		groups += (double) groups_in(&store, &pane);
		windows = Max(windows + 1, ahead + 1);
	}
	wm_scan_end(scan);
	return sampled == 0 ? 0 : windows * groups / sampled;
}

const WmReadMethods wm_pane_read_methods = {
	.wants_pane = wants_pane,
	.follow = wm_follow_panes,
	.visit = visit_windows,
	.estimate = estimate_windows,
};
