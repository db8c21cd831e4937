/*
 * The concurrent backfill. See backfill.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/settings.h"
#include "catalog/joins.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/stored_rows.h"
#include "catalog/writers.h"
#include "repair/backfill.h"
#include "repair/refresh.h"
#include "repair/steps.h"
#include "state/unread.h"
#include "state/wake.h"
#include "storage/backfills.h"
#include "storage/caveats.h"

static TimestampTz
newest_allowed(const WmFlush *flush)
{
	return Min(wm_time_add(flush->clock, flush->stream->max_skew), WM_TIME_MAX);
}

static void
save(WmFlush *flush, const WmBackfill *backfill)
{
	wm_put_backfill(&flush->state, backfill);
	flush->changed = true;

	/* The next step need not wait for the flush_interval. */
	if (flush->stream->flush_interval > 0)
		wm_wake_for_close(flush->stream->id);
}

void
wm_begin_backfill(WmFlush *flush, const WmRollup *rollup)
{
	const WmStream *stream = flush->stream;

	/* What would stop every step, such as row security, is to stop the creation. */
	wm_query_stored_rows(stream, GetActiveSnapshot(),
						 psprintf("SELECT FROM %s WHERE false", wm_stream_table_sql(stream->relid)),
						 None_Receiver);
	save(flush, &(WmBackfill){.rollup_id = rollup->id,
							  .stage = WM_BACKFILL_CREATED,
							  .pending = WM_ALL_TIME,
							  .newest = newest_allowed(flush),
							  .creator = wm_journal_writer()});
	if (wm_measure_table(stream).lacks_index)
		ereport(NOTICE,
				errmsg("each step of the backfill will read all of \"%s\"",
					   get_rel_name(stream->relid)),
				errdetail("Its time column has no B-tree index."),
				errhint("Steps become short once CREATE INDEX CONCURRENTLY has made one."));
}

/*
 * Whether every writer that is still open knows of the rollup. The writers that do not can be
 * listed only once its creation has committed. Before that, no other writer knows of it, so this
 * holds only if they can all be locked out.
 */
static bool
writers_know(WmFlush *flush, WmBackfill *backfill)
{
	Oid relid = flush->stream->relid;
	ArrayType *open;

	if (backfill->creator == (int64) U64FromFullTransactionId(GetTopFullTransactionIdIfAny()))
		return ConditionalLockRelationOid(relid, WM_DEFINE_LOCK);
	open = wm_open_writers(list_make1_oid(relid));
	if (backfill->stage == WM_BACKFILL_CREATED)
	{
		flush->state.awaited_writers = open;
		backfill->stage = WM_BACKFILL_WAITING;
		save(flush, backfill);
	}
	if (!wm_none_is_open(flush->state.awaited_writers, open))
		return false;
	flush->state.awaited_writers = NULL;
	return true;
}

/* Every stored event that has been dropped so far was judged by this clock or an earlier one. */
static void
start_if_ready(WmFlush *flush, WmBackfill backfill)
{
	if (wm_stream_rollup(flush->stream, (int32) backfill.rollup_id) == NULL)
	{
		wm_remove_backfill(&flush->state, (int32) backfill.rollup_id);
		flush->changed = true;
	}
	else if (backfill.stage != WM_BACKFILL_READING && writers_know(flush, &backfill))
	{
		backfill.stage = WM_BACKFILL_READING;
		backfill.newest = Max(backfill.newest, newest_allowed(flush));
		backfill.pending.end = wm_grain_floor(backfill.newest) + WM_BACKFILL_GRAIN;
		save(flush, &backfill);
	}
}

/*
 * Before the snapshot, as for a refresh. A flush does not wait for a partition, and takes no step.
 */
static bool
try_to_lock_partitions(Oid relid)
{
	ListCell *cell;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return false;
	foreach(cell, find_inheritance_children(relid, NoLock))
	{
		if (!try_to_lock_partitions(lfirst_oid(cell)))
			return false;
	}
	return true;
}

/*
 * By the table's estimated size, which may be wrong or change. It never goes back, nor reaches 1.
 */
static int64
progress_of(const WmBackfill *backfill, double table_rows)
{
	double rows = (double) backfill->rows;
	double share = rows / Max(table_rows, rows + wm_backfill_rows);

	return Max(backfill->progress, (int64) (share * (WM_PROGRESS_UNITS - 1)));
}

static void
take_step(WmFlush *flush, const WmRollup *rollup, void *snapshot)
{
	WmBackfill backfill = *wm_find_backfill(flush->state.backfills, rollup->id);
	WmTableSize size = wm_measure_table(flush->stream);
	WmRescan rescan = wm_rescan(flush, rollup, snapshot, false);
	WmWindow step = {backfill.pending.start, wm_end_of_step(&rescan, backfill.pending, size)};

	/*
	 * A row that its writer counted must not turn future because the clock or max_skew has changed.
	 */
	rescan.clock = Max(rescan.clock, wm_time_add(backfill.newest, -flush->stream->max_skew));
	rescan.pending.start = backfill.pending.start = step.end;
	wm_rescan_range(&rescan, rollup, step);
	wm_note_recounted(&rescan, NULL);
	(void) wm_remove_caveats(rollup->id, step);
	wm_wait_point("backfill:read");

	backfill.rows += rescan.rows;
	backfill.progress = progress_of(&backfill, size.rows);
	save(flush, &backfill);
	if (step.end == backfill.pending.end)
		wm_remove_backfill(&flush->state, rollup->id);
	wm_publish_backfilled(flush, rollup);
}

static bool
is_reading(const WmFlush *flush, int position)
{
	const WmBackfill *backfill =
		wm_find_backfill(flush->state.backfills, flush->stream->rollups[position].id);

	return backfill != NULL && backfill->stage == WM_BACKFILL_READING;
}

static bool
try_to_lock_joined_tables(const WmFlush *flush)
{
	for (int i = 0; i < flush->stream->rollup_count; i++)
	{
		const WmJoins *joins = flush->stream->rollups[i].plan.joins;

		for (int j = 0; joins != NULL && is_reading(flush, i) && j < joins->count; j++)
		{
			if (!try_to_lock_partitions(joins->all[j].table))
				return false;
		}
	}
	return true;
}

void
wm_take_in_and_backfill(WmFlush *flush, WmFlushOptions options)
{
	int count;
	const WmBackfill *all = wm_backfills(flush->state.backfills, &count);
	bool may_read;
	bool any_ended = false;
	Snapshot snapshot;

	for (int i = 0; i < count; i++)
		start_if_ready(flush, all[i]);
	may_read = try_to_lock_partitions(flush->stream->relid) && try_to_lock_joined_tables(flush);
	snapshot = wm_flush_take_in(flush, options);
	for (int i = 0; may_read && i < flush->stream->rollup_count; i++)
	{
		if (!is_reading(flush, i))
			continue;
		wm_work_on_rollup(flush, i, take_step, snapshot);
		any_ended |= !is_reading(flush, i);
	}
	UnregisterSnapshot(snapshot);

	/* Writers may stop keeping its events apart. */
	if (any_ended)
		wm_flush_redefined(flush);
}
