/*
 * Backfill and refresh. See refresh.h.
 *
 * The table is read with the snapshot that took in the journal. So a stored event is either in
 * what is replaced and in the scan, or in neither, and writers need not wait.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/lockdefs.h"
#include "utils/snapmgr.h"

#include "base/settings.h"
#include "catalog/joins.h"
#include "flush/expire.h"
#include "flush/expired.h"
#include "flush/flush.h"
#include "flush/methods.h"
#include "flush/publish.h"
#include "flush/stack.h"
#include "repair/refresh.h"
#include "repair/rescan.h"
#include "storage/backfills.h"
#include "storage/installation.h"

/* A snapshot that is older than the rewrite of a table sees none of its rows, so lock first. */
static void
lock_partitions(const WmFlush *flush)
{
	(void) find_all_inheritors(flush->stream->relid, AccessShareLock, NULL);
}

void
wm_backfill(WmFlush *flush, const WmRollup *rollup)
{
	WmRescan rescan;

	lock_partitions(flush);
	wm_lock_joined_tables(rollup->plan.joins);
	wm_lock_state_tables();
	rescan = wm_rescan(flush, rollup, RegisterSnapshot(GetLatestSnapshot()), false);

	wm_rescan_range(&rescan, rollup, WM_ALL_TIME);
	wm_note_recounted(&rescan, NULL);
	UnregisterSnapshot(rescan.snapshot);
	wm_publish_backfilled(flush, rollup);
}

void
wm_publish_backfilled(WmFlush *flush, const WmRollup *rollup)
{
	wm_publish_through(flush, rollup, wm_ended_by(flush), true);
	wm_forget_final(flush, rollup);
}

/*
 * A window that retention has deleted has no count to compare with, but may be known to lack rows.
 */
static void
check_expired(const WmRescan *rescan, WmWindow range)
{
	const WmStreamStateRow *state = &rescan->flush->state;
	const WmRollup *rollup = rescan->rollup;
	ListCell *cell;

	foreach(cell, wm_expired_spans(state, rollup))
	{
		const WmExpired *expired = lfirst(cell);
		WmWindow kept = {
			Max(Max(expired->span.start, wm_retention_cut(state, rollup)), range.start),
			Min(expired->span.end, range.end)};

		if (kept.start >= kept.end)
			continue;
		wm_require_unchanged(rescan, kept, expired->unstored);
	}
}

void
wm_refresh(WmFlush *flush, int32 rollup_id, WmWindow range, bool force)
{
	const WmRollup *rollup = wm_stream_rollup(flush->stream, rollup_id);
	const WmStoreMethods *methods = wm_methods(rollup);
	WmRescan rescan = wm_rescan(flush, rollup, NULL, force);
	bool is_empty = Max(range.start, WM_TIME_MIN) >= Min(range.end, WM_TIME_MAX + 1);
	Snapshot snapshot;

	wm_refuse_while_backfilling(&flush->state, rollup_id, rollup->relid, "refresh");
	lock_partitions(flush);

	/* The state may be damaged, and taking in the journal may read it. */
	if (force && !is_empty && methods->discard != NULL)
		methods->discard(&rescan, range);
	snapshot = wm_flush_take_in(flush, (WmFlushOptions){0});
	wm_wait_point("refresh:taken in");

	/* A clamp or new zone rules may have changed the rollup. */
	rollup = wm_stream_rollup(flush->stream, rollup_id);
	rescan = wm_rescan(flush, rollup, snapshot, force);
	if (!is_empty)
	{
		check_expired(&rescan, range);
		methods->refresh(&rescan, range);
		wm_note_changed_history(flush, rollup, range);
	}
	UnregisterSnapshot(snapshot);

	flush->changed = true;
	wm_forget_final(flush, rollup);
	wm_flush_give_out(flush, false);
}
