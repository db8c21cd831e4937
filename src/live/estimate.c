/*
 * Estimating the unpublished rows. See estimate.h.
 */
#include "postgres.h"

#include "live/estimate.h"
#include "state/blocks.h"
#include "storage/panes.h"
#include "storage/sessions.h"

/* Planning must stay quick, so the rest is inferred from the time that these cover. */
#define SAMPLED_PANES 3
#define SAMPLED_SESSIONS 200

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
estimate_windows(const WmStore *store)
{
	WmScan *scan = wm_scan_due_panes(store->rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	double groups = 0;
	double windows = 0;
	int sampled = 0;
	WmPaneRow pane;

	for (; sampled < SAMPLED_PANES && wm_scan_next(scan, &pane); sampled++)
	{
		double ahead = ((double) pane.last_end - (double) pane.next_end) /
					   Max((double) pane.end - (double) pane.start, 1);

		groups += (double) groups_in(store, &pane);
		windows = Max(windows + 1, ahead + 1);
	}
	wm_scan_end(scan);
	return sampled == 0 ? 0 : windows * groups / sampled;
}

static double
estimate_sessions(const WmRollup *rollup)
{
	WmScan *scan = wm_scan_due_sessions(rollup->id, NULL, WM_NEVER);
	double first_end = 0;
	double reached;
	int sampled = 0;
	WmSessionRow row;

	for (; sampled < SAMPLED_SESSIONS && wm_scan_next(scan, &row); sampled++)
		first_end = sampled == 0 ? (double) row.end : first_end;
	wm_scan_end(scan);
	if (sampled < SAMPLED_SESSIONS)
		return sampled;

	reached = (double) row.end;
	scan = wm_scan_due_sessions(rollup->id, NULL, WM_NEVER);
	(void) wm_scan_previous(scan, &row);
	wm_scan_end(scan);

	/* Many may end at one instant. */
	return sampled * Min(((double) row.end - first_end + 1) / (reached - first_end + 1), 10000);
}

double
wm_estimate_unpublished(const WmStream *stream)
{
	return stream->rollups->window.kind == WM_SESSION
			   ? estimate_sessions(stream->rollups)
			   : estimate_windows(&(WmStore){stream, stream->rollups, .closed = WM_NEVER});
}
