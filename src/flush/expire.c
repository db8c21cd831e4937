/*
 * Forgetting. See expire.h.
 *
 * A writer that was told an event counts may commit at any later time, so state can go only once
 * every writer that could have seen an older cut has ended. Each writer holds the lock of the
 * epoch in which it began. When the previous epoch's lock is free, all writers have seen at least
 * the cut with which this epoch began. A new epoch is then opened, so that a steady overlap of
 * writers cannot hold the cut back for ever. Locks outlive a crash in a prepared transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "catalog/locks.h"
#include "flush/due.h"
#include "flush/expire.h"
#include "flush/expired.h"
#include "flush/ids.h"
#include "flush/methods.h"
#include "flush/stack.h"
#include "flush/statements.h"
#include "state/cuts.h"
#include "state/letters.h"
#include "storage/backfills.h"
#include "storage/caveats.h"
#include "storage/letters.h"
#include "storage/triggers.h"

/* Besides these, a flush may forget one id for each event that it takes in. */
#define IDS_PER_FLUSH 50000

void
wm_find_safe_cuts(WmFlush *flush)
{
	const WmStream *stream = flush->stream;
	WmStreamStateRow *state = &flush->state;
	bool all_have_ended;
	WmCuts *all;

	if (flush->state_is_ours || !wm_finality_lags(state, stream) ||
		!wm_writers_have_ended(stream->relid, state->writer_epoch - 1))
		return;
	all_have_ended = wm_writers_have_ended(stream->relid, state->writer_epoch);
	all = wm_all_cuts(state, stream);
	flush->safe_cuts = palloc((stream->rollup_count + 1) * sizeof(TimestampTz));
	for (int i = 0; i <= stream->rollup_count; i++)
	{
		flush->safe_cuts[i] = all_have_ended ? all[i].final_cut : all[i].epoch_cut;
		all[i].epoch_cut = all[i].final_cut;
	}
	if (all_have_ended)
		return;
	state->writer_epoch++;
	wm_set_all_cuts(state, stream, all);
	flush->changed = true;
}

void
wm_forget_final(WmFlush *flush, const WmRollup *rollup)
{
	WmStore store = wm_flush_store(flush, rollup);

	CommandCounterIncrement();
	wm_methods(rollup)->forget(
		flush, &store,
		Min(wm_final_before(&flush->state, rollup), wm_whole_through(&flush->state, rollup->id)));
}

static void
apply_retention(WmFlush *flush, const WmRollup *rollup)
{
	TimestampTz through = wm_retention_cut(&flush->state, rollup);
	List *spans = wm_expired_spans(&flush->state, rollup);

	CommandCounterIncrement();
	through = wm_hold_for_stacks(flush, rollup, wm_hold_for_triggers(rollup, through));

	/* A result that is withheld has left its triggers no note, and would never fire. */
	if (wm_window_triggers(rollup->relid) != NIL)
		through = wm_hold_for_withheld(flush, rollup, through);
	if (!wm_methods(rollup)->expire(rollup, through, &spans))
		return;
	wm_act_for(flush, rollup);

	/* Imported rows have no record, and go with the rest. */
	if (rollup->imported_before != WM_NO_TIME)
	{
		WmWindow imports = wm_span_of_results(rollup, Min(through, rollup->imported_before));

		if (imports.start < imports.end)
			spans = wm_add_expired(spans, rollup, imports, true);
	}
	wm_set_expired_spans(flush, rollup, spans);
	flush->changed = true;
	(void) wm_scan_delete_all(wm_scan_withheld(rollup->id, NULL, WM_NO_TIME, through));
	wm_note_expiring_rows(flush, rollup, through);
	wm_delete_results_through(rollup, through);
}

static void
expire_rollup(WmFlush *flush, const WmRollup *rollup, void *moved)
{
	if (*(bool *) moved)
		wm_forget_final(flush, rollup);
	if (rollup->retention > 0)
		apply_retention(flush, rollup);
}

void
wm_note_letter_given_up(const WmStream *stream, const WmLetterRow *letter)
{

	if (!letter->stored || letter->event_time < WM_TIME_MIN || letter->event_time > WM_TIME_MAX)
		return;
	for (const WmRollup *rollup = stream->rollups; rollup < stream->rollups + stream->rollup_count;
		 rollup++)
	{
		if (wm_letter_lacks(letter, rollup->id))
			wm_add_caveat(rollup->id, WM_UNCLEAN, wm_cell_of(&rollup->window, letter->event_time));
	}
}

/* A withheld result's letter stays: it is all that says that the result is missing or old. */
static void
expire_letters(WmFlush *flush)
{
	TimestampTz through = wm_time_add(flush->clock, -flush->stream->dead_letter_retention);
	WmScan *scan;
	WmLetterRow letter;

	CommandCounterIncrement();
	scan = wm_scan_stream_letters(flush->stream->id, NULL);
	while (wm_scan_next(scan, &letter) && letter.recorded_at <= through)
	{
		if (letter.withheld_by != 0)
			continue;
		wm_note_letter_given_up(flush->stream, &letter);
		wm_scan_delete(scan);
		flush->changed = true;
	}
	wm_scan_end(scan);
}

/* Returns the positions of the cuts whose final_before has moved. */
static Bitmapset *
move_final_before(WmFlush *flush)
{
	Bitmapset *moved = NULL;
	WmCuts *all;

	/* A failing rollup has yet to publish windows that would be final. */
	if (flush->safe_cuts == NULL || flush->failed != NIL)
		return NULL;
	all = wm_all_cuts(&flush->state, flush->stream);
	for (int i = 0; i <= flush->stream->rollup_count; i++)
	{
		if (flush->safe_cuts[i] <= all[i].final_before)
			continue;
		all[i].final_before = flush->safe_cuts[i];
		moved = bms_add_member(moved, i);
		flush->changed = true;
	}
	wm_set_all_cuts(&flush->state, flush->stream, all);
	return moved;
}

void
wm_expire(WmFlush *flush)
{
	const Bitmapset *moved = move_final_before(flush);

	for (int i = 0; i < wm_all_rollups(flush->stream); i++)
	{
		const WmRollup *base = wm_stream_rollup(flush->stream, flush->stream->rollups[i].base_id);
		bool has_moved = bms_is_member((int) (base - flush->stream->rollups), moved);

		if (has_moved || flush->stream->rollups[i].retention > 0)
			wm_work_on_rollup(flush, i, expire_rollup, &has_moved);
	}
	wm_forget_ids(flush, IDS_PER_FLUSH);
	if (flush->stream->dead_letter_retention > 0)
		expire_letters(flush);
}
