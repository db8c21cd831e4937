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
#include "flush/expire.h"
#include "flush/methods.h"
#include "storage/letters.h"

void
wm_find_safe_cut(WmFlush *flush)
{
	WmStreamStateRow *state = &flush->state;
	Oid relid = flush->stream->relid;

	if (flush->state_is_ours || state->final_before >= state->final_cut ||
		!wm_writers_have_ended(relid, state->writer_epoch - 1))
		return;
	if (wm_writers_have_ended(relid, state->writer_epoch))
	{
		flush->safe_cut = state->final_cut;
		return;
	}
	flush->safe_cut = state->epoch_cut;
	state->writer_epoch++;
	state->epoch_cut = state->final_cut;
	flush->changed = true;
}

void
wm_forget_final(WmFlush *flush, const WmRollup *rollup)
{
	WmStore store = wm_flush_store(flush, rollup);

	CommandCounterIncrement();
	wm_methods(rollup)->forget(flush, &store, flush->state.final_before);
}

static void
apply_retention(WmFlush *flush, const WmRollup *rollup)
{
	TimestampTz through =
		Min(wm_time_add(flush->state.watermark, -rollup->retention), flush->state.final_before);

	if (wm_methods(rollup)->expire(rollup, through) == 0)
		return;
	flush->changed = true;
	wm_act_for(flush, rollup);
	wm_delete_results_through(rollup, through);
}

void
wm_expire(WmFlush *flush)
{
	const WmStream *stream = flush->stream;
	bool moves = flush->safe_cut > flush->state.final_before;

	if (moves)
	{
		flush->state.final_before = flush->safe_cut;
		flush->changed = true;
	}
	for (int i = 0; i < stream->rollup_count; i++)
	{
		if (moves)
			wm_forget_final(flush, &stream->rollups[i]);
		if (stream->rollups[i].retention > 0)
			apply_retention(flush, &stream->rollups[i]);
	}

	if (stream->dead_letter_retention > 0 &&
		wm_delete_stream_letters(stream->id,
								 wm_time_add(flush->clock, -stream->dead_letter_retention)) > 0)
		flush->changed = true;
}
