/*
 * Finding unstored events that await publishing. See lost.h.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "command/lost.h"
#include "ingest/buffer.h"
#include "state/envelope.h"
#include "state/journal.h"
#include "storage/journal.h"
#include "storage/panes.h"
#include "storage/sessions.h"

typedef struct Search
{
	const WmRollupRow *rollup;
	bool found;
} Search;

static void
search_journal(void *arg)
{
	Search *search = arg;
	WmScan *scan = wm_scan_journal(search->rollup->stream_id, NULL, PG_INT64_MIN, PG_INT64_MAX);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark journal", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmJournalRow row;

	for (; !search->found && wm_scan_next_kept(scan, &row); MemoryContextReset(scratch))
		search->found = wm_journal_has_unstored(wm_envelope_open(row.data), search->rollup->id);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
}

static bool
is_damage(int code)
{
	return code == ERRCODE_DATA_CORRUPTED;
}

static bool
holds_unstored_events(const WmRollupRow *rollup)
{
	Search search = {rollup};
	WmScan *scan = wm_scan_due_panes(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	WmPaneRow pane;
	WmSessionRow session;

	while (!search.found && wm_scan_next(scan, &pane))
		search.found = pane.unstored;
	wm_scan_end(scan);

	scan = wm_scan_due_sessions(rollup->id, NULL, WM_NEVER);
	while (!search.found && wm_scan_next(scan, &session))
		search.found = session.unstored;
	wm_scan_end(scan);

	/* Damage must not stand in the way of a drop, and it may hide such events. */
	return search.found || wm_attempt_catching(search_journal, &search, is_damage) != NULL ||
		   search.found;
}

void
wm_warn_of_lost_events(const WmRollupRow *rollup)
{
	const char *name = get_rel_name(rollup->relid);

	wm_buffer_write();
	if (name != NULL && holds_unstored_events(rollup))
		ereport(
			WARNING, errmsg("unpublished events of rollup \"%s\" are lost", name),
			errdetail(
				"They were not stored in the stream's table, so they cannot be counted again."),
			errhint("To keep them, roll back, and call wm_flush() with force before dropping."));
}
