/*
 * Merging journal records. See fold.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "ingest/buffer.h"
#include "merge/fold.h"
#include "state/blocks.h"
#include "state/changes.h"
#include "state/journal.h"
#include "state/unread.h"
#include "storage/backfills.h"

static void
empty_sets(WmFold *fold)
{
	MemoryContextReset(fold->home);
	for (int i = 0; i < fold->tally.stream->rollup_count; i++)
		fold->sets[i] = wm_pane_set(&fold->tally.stream->rollups[i], fold->home);
}

void
wm_fold_begin(WmFold *fold, const WmStream *stream)
{
	fold->tally = wm_tally(stream);
	fold->tally.changes = fold->changes;
	fold->sets = palloc(stream->rollup_count * sizeof(WmPaneSet));
	fold->home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark panes", ALLOCSET_DEFAULT_SIZES);
	fold->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark fold", ALLOCSET_DEFAULT_SIZES);
	empty_sets(fold);
}

static void
spill_sets(WmFold *fold)
{
	MemoryContext caller = MemoryContextSwitchTo(fold->home);

	for (int i = 0; i < fold->tally.stream->rollup_count; i++)
	{
		if (fold->sets[i].panes != NIL)
			fold->spill(&fold->sets[i], fold->arg);
	}
	MemoryContextSwitchTo(caller);
	empty_sets(fold);
}

static void
fold_record(const WmPaneRecord *record, void *arg)
{
	WmFold *fold = arg;
	const WmRollup *rollup = record->rollup;
	WmPaneSet *set = &fold->sets[rollup - fold->tally.stream->rollups];
	WmReader entries = record->entries;
	WmWindow pending = wm_pending_times(fold->state, rollup->id);
	bool is_pending = record->start >= pending.start && record->start < pending.end;
	WmLocalPane *pane;
	WmEntry entry;

	if (fold->begin_rollup != NULL)
		fold->begin_rollup(rollup, fold->arg);

	/* If the zone's rules have moved the pane a little, its middle still finds it. */
	pane = wm_pane_set_find(set, record->end == WM_NO_TIME
									 ? record->start
									 : record->start + (record->end - record->start) / 2);
	if (fold->wants_pane != NULL && !fold->wants_pane(&pane->bounds, fold->arg))
		return;
	wm_pane_takes(pane, record->final_through);
	while (wm_remaining(&entries) > 0)
	{
		wm_entry_read(&rollup->plan.layout, record->written_in, &entries, &entry);

		/* What a group of an older layout lacks, its whole window does. */
		if (fold->wanted_hashes != NULL && record->written_in == NULL &&
			!wm_picks_any(fold->wanted_hashes, entry.key.hash, entry.key.hash))
			continue;

		/* A stored event of a pending time is left for the backfill to read. */
		if (!is_pending || entry.unstored)
			wm_pane_set_merge(set, pane, &entry);
	}
}

static void
end_records(WmFold *fold, MemoryContext caller)
{
	MemoryContextSwitchTo(caller);
	MemoryContextReset(fold->scratch);
	if (MemoryContextMemAllocated(fold->home, true) > wm_memory_budget())
		spill_sets(fold);
}

void
wm_fold_records(WmReader records, void *arg)
{
	WmFold *fold = arg;
	MemoryContext caller = MemoryContextSwitchTo(fold->scratch);

	wm_journal_unpack(records, &fold->tally, fold_record, fold);
	end_records(fold, caller);
}

bool
wm_fold_journal(WmFold *fold, Snapshot snapshot)
{
	WmUnread unread = wm_unread_begin(fold->state, snapshot);
	WmJournalRow row;
	bool any = false;

	for (; wm_unread_next(&unread, &row); any = true)
	{
		MemoryContext caller = MemoryContextSwitchTo(fold->scratch);

		wm_journal_unpack_row(&row, &fold->tally, fold_record, fold);
		end_records(fold, caller);
		if (fold->deletes)
			wm_scan_delete(unread.scan);
	}
	wm_unread_end(&unread);
	return any;
}

void
wm_fold_end(WmFold *fold)
{
	spill_sets(fold);
	MemoryContextDelete(fold->home);
	MemoryContextDelete(fold->scratch);
}

bool
wm_fold_unflushed(WmFold *fold, const WmStream *stream, Snapshot snapshot)
{
	bool has_buffered;

	fold->changes = wm_open_changes(stream);
	wm_fold_begin(fold, stream);
	has_buffered = wm_buffer_visit(stream->id, wm_fold_records, fold);
	(void) wm_fold_journal(fold, snapshot);
	wm_fold_end(fold);
	return has_buffered;
}
