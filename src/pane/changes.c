/*
 * Storing what followed changes do to panes. See merge/changes.h.
 */
#include "postgres.h"

#include "access/xact.h"

#include "flush/methods.h"
#include "flush/take_in.h"
#include "pane/pane.h"
#include "state/take_out.h"
#include "storage/panes.h"
#include "storage/windows.h"
#include "utils/snapmgr.h"

typedef struct Storer
{
	WmFlush *flush;
	const WmStore *store;
} Storer;

static void
add_groups(const WmPaneSet *set, void *storer)
{
	wm_take_in_panes(((Storer *) storer)->flush, set);
}

static void
replace_groups(const WmLocalPane *pane, void *arg)
{
	const Storer *storer = arg;
	WmPaneRow row;

	if (wm_find_pane(storer->store->rollup->id, SnapshotSelf, pane->bounds.start, &row))
		wm_take_out_groups(storer->store, &row, pane->groups);
	CommandCounterIncrement();
	wm_pane_methods.add(storer->flush, storer->store, pane);
	CommandCounterIncrement();
}

/*
 * Takes the removed events off the records of the pane's windows. Until those are published again,
 * a refresh would otherwise think that the table had lost rows.
 */
static void
lower_records(const WmRollup *rollup, const WmChangedPane *pane)
{
	WmScan *scan =
		wm_scan_windows(rollup->id, NULL, Max(pane->bounds.first_end - 1, pane->final_through),
						pane->bounds.last_end);
	WmWindowRow record;

	while (wm_scan_next(scan, &record))
	{
		if (record.start > pane->start || record.events == WM_TRUNCATED)
			continue;
		record.events = Max(record.events + pane->gain, 0);
		wm_save_window(&record);
	}
	wm_scan_end(scan);
	CommandCounterIncrement();
}

void
wm_follow_in_panes(WmFlush *flush, WmFollower *follower)
{
	Storer storer = {flush, follower->store};
	const WmChangedPane *pane;
	HASH_SEQ_STATUS scan;

	follower->arg = &storer;
	follower->add = add_groups;
	follower->replace_groups = replace_groups;
	wm_follow_panes(follower);
	follower->arg = NULL;

	hash_seq_init(&scan, follower->panes);
	while ((pane = hash_seq_search(&scan)) != NULL)
	{
		if (pane->refusal == NULL && pane->gain < 0)
			lower_records(follower->store->rollup, pane);
	}
}
