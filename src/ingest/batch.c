/*
 * A subtransaction's events for one stream. See batch.h.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "catalog/locks.h"
#include "ingest/batch.h"
#include "state/journal.h"
#include "state/marks.h"
#include "storage/backfills.h"

bool
wm_batch_refresh(WmBatch *batch)
{
	batch->marks_generation = pg_atomic_read_u64(wm_marks_generation);
	batch->marks_reading++;
	batch->marks_settled = wm_read_marks(batch->stream, &batch->marks, &batch->held_cuts);
	return batch->marks.version == batch->stream->version;
}

/*
 * The marks are read again once the epoch's lock is held: a flush that found the lock free may
 * forget whatever is behind the cut that was committed by then.
 */
static const WmStream *
join_writers(Oid relid, WmBatch *probe)
{
	LockRelationOid(relid, WM_WRITE_LOCK);
	for (int64 joined = -1;;)
	{
		CHECK_FOR_INTERRUPTS();
		probe->stream = wm_get_stream(relid);
		if (!wm_batch_refresh(probe))
			wm_reload_stream(relid);
		else if (probe->marks.writer_epoch == joined)
			return probe->stream;
		else
			wm_join_writers(relid, joined = probe->marks.writer_epoch);
	}
}

static WmBatch *
empty_batch(const WmBatch *model, MemoryContext parent)
{
	const WmStream *stream = model->stream;
	MemoryContext home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(home);
	WmBatch *batch = palloc(sizeof(WmBatch) + stream->rollup_count * sizeof(WmAccumulator));

	*batch = *model;
	batch->home = home;
	batch->is_plain = false;
	batch->context = CreateStandaloneExprContext();
	initStringInfo(&batch->key);
	batch->tally = wm_tally(stream);
	for (int i = 0; i < stream->rollup_count; i++)
	{
		batch->rollups[i] = wm_accumulator(&stream->rollups[i], batch->context, &batch->key, home);

		/* So the next flush can place these events under the old zone rules or the new. */
		batch->rollups[i].panes.split_by = stream->rollups[i].coming;

		/* And tell those that a concurrent backfill has yet to read from those that it has passed.
		 */
		if (stream->rollups[i].is_backfilling)
			batch->rollups[i].panes.grain = WM_BACKFILL_GRAIN;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(home, parent);
	return batch;
}

WmBatch *
wm_batch_create(Oid relid)
{
	WmBatch probe = {.owner = GetCurrentSubTransactionId(), .until_check = WM_CHECK_INTERVAL};

	(void) join_writers(relid, &probe);

	/* So that the snapshots of later statements see the journal rows, which are backdated. */
	if (!IsParallelWorker())
		(void) GetCurrentCommandId(true);
	return empty_batch(&probe, TopTransactionContext);
}

WmBatch *
wm_batch_renew(WmBatch *old)
{
	WmBatch *batch = empty_batch(old, MemoryContextGetParent(old->home));

	MemoryContextDelete(old->home);
	return batch;
}

List *
wm_batch_pack(WmBatch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->home);
	List *pieces = NIL;

	wm_journal_pack_tally(&pieces, &batch->tally);
	wm_journal_pack_changes(&pieces, batch->changes);
	for (int i = 0; i < batch->stream->rollup_count; i++)
		wm_journal_pack_panes(&pieces, &batch->rollups[i].panes);
	MemoryContextSwitchTo(caller);
	return pieces;
}

bool
wm_batch_may_close_window(const WmBatch *batch)
{
	const WmStream *stream = batch->stream;
	TimestampTz reach =
		wm_watermark_of(wm_newest_within(batch->tally.newest, WM_NEVER), stream->delay);

	if (reach <= batch->marks.watermark || reach < WM_TIME_MIN)
		return false;
	if (wm_is_closed(batch->marks.next_close, reach))
		return true;

	/* next_close knows nothing of events that are still in the journal. */
	for (int i = 0; i < stream->rollup_count; i++)
	{
		if (wm_may_end_between(&stream->rollups[i].window, batch->marks.watermark, reach))
			return true;
	}
	return false;
}
