/*
 * The steps of a flush, in the order that keeps the promises. See flush.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "base/settings.h"
#include "catalog/results.h"
#include "flush/advance.h"
#include "flush/due.h"
#include "flush/expire.h"
#include "flush/flush.h"
#include "flush/lag.h"
#include "flush/mend.h"
#include "flush/publish.h"
#include "flush/take_in.h"
#include "state/shared.h"
#include "storage/installation.h"

Snapshot
wm_flush_take_in(WmFlush *flush, WmFlushOptions options)
{
	Snapshot snapshot;
	WmTally tally;

	wm_mend_state(flush);
	wm_clamp_if_needed(flush);

	/* The snapshot comes last, so that it sees all that the ended writers wrote. */
	wm_lock_state_tables();
	wm_find_safe_cuts(flush);
	wm_wait_point("flush:probed");
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	tally = wm_take_in_journal(flush, snapshot);
	wm_wait_point("flush:taken in");

	wm_advance_watermark(flush, &tally, options.advance ? options.advance_to : WM_NO_TIME);
	return snapshot;
}

static void
publish(WmFlush *flush, const WmRollup *rollup, void *force)
{
	/* New rows could be appended without it, but nothing would keep them unique. */
	(void) wm_find_result_index(rollup, false);
	wm_publish(flush, rollup, *(bool *) force);
}

void
wm_flush_give_out(WmFlush *flush, bool force)
{
	for (int i = 0; i < wm_all_rollups(flush->stream); i++)
		wm_work_on_rollup(flush, i, publish, &force);
	wm_wait_point("flush:published");
	wm_expire(flush);
	wm_tell_triggers(flush);
	if (flush->changed)
		flush->state.last_flush_at = flush->clock;
}

static void
all_steps(WmFlush *flush, void *arg)
{
	const WmFlushOptions *options = arg;

	flush->isolation = MyBackendType == B_BG_WORKER ? WM_ISOLATE_ALL : WM_ISOLATE_MOST;
	if (flush->state.backfills != NULL && options->backfill != NULL)
		options->backfill(flush, *options);
	else
		UnregisterSnapshot(wm_flush_take_in(flush, *options));
	wm_limit_lag(flush);
	wm_flush_give_out(flush, options->force);

	for (int i = 0; i < wm_all_rollups(flush->stream); i++)
	{
		WmSlotKey key = wm_slot_key(flush->stream->rollups[i].id);

		if (!list_member_int(flush->failed, key.id) && wm_health(key).failures > 0)
			wm_health_succeed(key);
	}
}

int64
wm_flush_stream(Oid relid, WmFlushOptions options)
{
	return wm_with_flush(relid, all_steps, &options);
}
