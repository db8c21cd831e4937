/*
 * Finding unstored events that await publishing. See lost.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "aggregate/groups.h"
#include "base/attempt.h"
#include "command/lost.h"
#include "ingest/buffer.h"
#include "state/envelope.h"
#include "storage/journal.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "time/rules.h"

typedef struct Search
{
	const WmRollupRow *rollup;
	bool found;
} Search;

static void
skip_numbers(WmReader *in, uint64 count)
{
	for (; count > 0; count--)
		(void) wm_get_uint(in);
}

static bool
any_entry_is_unstored(WmReader entries)
{
	const WmLayout opaque = {.keys.bytewise = true};
	WmEntry entry = {0};

	while (!entry.unstored && wm_remaining(&entries) > 0)
		wm_entry_read(&opaque, NULL, &entries, &entry);
	return entry.unstored;
}

/* Steps over the records of state/journal.h, whose own reader needs a stream that still compiles.
 */
static bool
any_record_is_unstored(WmReader in, int32 rollup_id)
{
	while (wm_remaining(&in) > 0)
	{
		char tag = *wm_get_bytes(&in, 1);

		CHECK_FOR_INTERRUPTS();
		if (tag == 'P' || tag == 'Q')
		{
			bool is_ours = wm_get_uint(&in) == (uint64) rollup_id;
			WmReader entries;

			skip_numbers(&in, tag == 'Q' ? 3 : 2);
			entries = wm_get_string(&in);
			if (is_ours && any_entry_is_unstored(entries))
				return true;
			continue;
		}
		if (tag == 'T')
			skip_numbers(&in, WM_VERDICTS);
		else if (tag == 'S')
			(void) wm_get_string(&in);
		else
			wm_damaged("a journal record of an unknown kind");
		skip_numbers(&in, wm_get_uint(&in));
	}
	return false;
}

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
		search->found = any_record_is_unstored(wm_envelope_open(row.data), search->rollup->id);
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
