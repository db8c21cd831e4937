/*
 * Taking the journal into the stores and the totals. See take_in.h.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "catalog/parts.h"
#include "catalog/results.h"
#include "flush/changes.h"
#include "flush/ids.h"
#include "flush/methods.h"
#include "flush/take_in.h"
#include "merge/fold.h"
#include "state/envelope.h"
#include "state/journal.h"
#include "state/marks.h"
#include "state/unread.h"
#include "storage/arrays.h"
#include "storage/caveats.h"
#include "time/clock.h"

void
wm_take_in_panes(WmFlush *flush, const WmPaneSet *set)
{
	WmStore store = wm_flush_store(flush, set->rollup);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark pane", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	/* Quiet begins now, and not when a long flush began. */
	flush->clock = wm_clock();
	flush->changed = true;
	wm_act_for(flush, set->rollup);
	foreach(cell, set->panes)
	{
		const WmLocalPane *pane = lfirst(cell);

		if (pane->groups == NULL)
			continue;
		wm_methods(set->rollup)->add(flush, &store, pane);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	CommandCounterIncrement();
}

static void
spill_to_store(const WmPaneSet *set, void *flush)
{
	wm_take_in_panes(flush, set);
}

static void
add_to_totals(WmFlush *flush, const int64 *verdicts)
{
	int64 recent[WM_RECENT_LENGTH] = {0};
	int64 bad = verdicts[WM_TOO_LATE] + verdicts[WM_FUTURE] + verdicts[WM_INVALID];
	int length;
	const int64 *stored = wm_array_values(flush->state.recent, &length);

	flush->changed = true;
	if (bad + verdicts[WM_ON_TIME] + verdicts[WM_LATE] == 0)
		return;
	for (int i = 0; i < WM_VERDICTS; i++)
		flush->state.totals[i] += verdicts[i];
	if (length == WM_RECENT_LENGTH)
		memcpy(recent, stored, sizeof(recent));
	wm_recent_add(recent, flush->clock, bad + verdicts[WM_ON_TIME] + verdicts[WM_LATE], bad);
	flush->state.recent = wm_make_array(recent, WM_RECENT_LENGTH, INT8OID);
	flush->state.last_event_at = flush->clock;
}

static void
note_unclean(WmFlush *flush, const WmTally *tally)
{
	flush->state.ignored_changes_total += tally->ignored_changes;
	for (int i = 0; i < tally->stream->rollup_count; i++)
		wm_add_edited_spans(tally->stream->rollups[i].id, &tally->unclean[i]);
}

static void
act_for_rollup(const WmRollup *rollup, void *flush)
{
	wm_act_for(flush, rollup);
}

/* Reads the records of the rollups of "part", which is the stream or a copy with fewer of them. */
static bool
fold_journal(WmFlush *flush, const WmStream *part, Snapshot snapshot, bool deletes, WmTally *tally)
{
	WmFold fold = {.state = &flush->state,
				   .deletes = deletes,
				   .begin_rollup = act_for_rollup,
				   .spill = spill_to_store,
				   .arg = flush,
				   .changes = tally->changes};
	bool any;

	wm_fold_begin(&fold, part);
	any = wm_fold_journal(&fold, snapshot);
	wm_fold_end(&fold);
	*tally = fold.tally;
	return any;
}

static void
take_in_rollup(WmFlush *flush, const WmRollup *rollup, void *snapshot)
{
	WmStream part = *flush->stream;
	WmTally unused = {0};

	part.rollups = unconstify(WmRollup *, rollup);
	part.rollup_count = 1;
	(void) fold_journal(flush, &part, snapshot, false, &unused);
}

/* What is to stay of one journal row. */
typedef struct Remainder
{
	const List *failed;
	StringInfoData envelope;
	int records;
} Remainder;

static void
keep_if_failed(const WmPaneRecord *record, void *arg)
{
	Remainder *remainder = arg;

	if (!list_member_int(remainder->failed, record->rollup->id))
		return;
	wm_put_bytes(&remainder->envelope, record->whole.at, (int) wm_remaining(&record->whole));
	remainder->records++;
}

/* Leaves in the journal only the records of the failed rollups. False if there was nothing else. */
static bool
trim_journal(const WmFlush *flush, Snapshot snapshot, WmTally *tally)
{
	WmUnread unread = wm_unread_begin(&flush->state, snapshot);
	Remainder remainder = {flush->failed};
	bool any = false;
	WmJournalRow row;

	initStringInfo(&remainder.envelope);
	while (wm_unread_next(&unread, &row))
	{
		wm_envelope_begin(&remainder.envelope);
		remainder.records = 0;
		wm_journal_unpack_row(&row, tally, keep_if_failed, &remainder);
		if ((Size) remainder.envelope.len == toast_raw_datum_size(PointerGetDatum(row.data)))
			continue;
		any = true;
		wm_scan_delete(unread.scan);
		if (remainder.records > 0)
			wm_journal_write_remainder(&row, &remainder.envelope);
	}
	return any;
}

static bool
is_likely_to_fail(const WmFlush *flush)
{
	bool failing = flush->failed != NIL || wm_health(wm_stream_key(flush->stream)).failures > 0;

	for (int i = 0; !failing && i < flush->stream->rollup_count; i++)
		failing = wm_health(wm_slot_key(flush->stream->rollups[i].id)).failures > 0 ||
				  !OidIsValid(wm_find_result_index(&flush->stream->rollups[i], true));
	return failing;
}

/*
 * One pass usually serves all rollups. After a failure each gets a pass of its own, so that one
 * which cannot take in its events leaves them in the journal, and holds up no other.
 */
WmTally
wm_take_in_journal(WmFlush *flush, Snapshot snapshot)
{
	WmTally tally = wm_tally(flush->stream);
	bool any;

	tally.changes = wm_open_changes(flush->stream);
	if (flush->isolation != WM_ISOLATE_NONE && flush->stream->rollup_count > 1 &&
		is_likely_to_fail(flush))
	{
		for (int i = 0; i < flush->stream->rollup_count; i++)
			wm_work_on_rollup(flush, i, take_in_rollup, snapshot);
		any = trim_journal(flush, snapshot, &tally);
	}
	else
		any = fold_journal(flush, flush->stream, snapshot, true, &tally);

	flush->state.unread = flush->failed == NIL ? wm_unread_after(snapshot) : NULL;
	if (any)
	{
		add_to_totals(flush, tally.verdicts);
		flush->state.duplicate_total += tally.duplicates;
		note_unclean(flush, &tally);
		if (wm_any_changes(tally.changes))
			wm_take_in_changes(flush, tally.changes, snapshot);

		/* As many as may have come, so that forgetting keeps up however seldom flushes are. */
		wm_forget_ids(flush, tally.verdicts[WM_ON_TIME] + tally.verdicts[WM_LATE] +
								 tally.verdicts[WM_TOO_LATE] + tally.verdicts[WM_INVALID]);
	}
	wm_close_changes(tally.changes);
	tally.changes = NULL;
	for (int i = 0; i < flush->stream->rollup_count; i++)
		wm_note_parts(flush->stream->relid, flush->stream->rollups[i].id);
	return tally;
}
