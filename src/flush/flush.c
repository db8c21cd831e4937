/*
 * The steps of a flush, in the order that keeps the promises. See flush.h.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "base/settings.h"
#include "flush/advance.h"
#include "flush/expire.h"
#include "flush/flush.h"
#include "flush/mend.h"
#include "flush/publish.h"
#include "flush/take_in.h"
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
	wm_find_safe_cut(flush);
	wm_wait_point("flush:probed");
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	tally = wm_take_in_journal(flush, snapshot);
	wm_wait_point("flush:taken in");

	wm_advance_watermark(flush, &tally);
	if (options.advance && options.advance_to > flush->state.watermark)
		wm_set_watermark(flush, options.advance_to);
	return snapshot;
}

void
wm_flush_give_out(WmFlush *flush, bool force)
{
	for (int i = 0; i < flush->stream->rollup_count; i++)
		wm_publish(flush, &flush->stream->rollups[i], force);
	wm_wait_point("flush:published");
	wm_expire(flush);
	if (flush->changed)
		flush->state.last_flush_at = flush->clock;
}

static void
all_steps(WmFlush *flush, void *arg)
{
	const WmFlushOptions *options = arg;

	UnregisterSnapshot(wm_flush_take_in(flush, *options));
	wm_flush_give_out(flush, options->force);
}

int64
wm_flush_stream(Oid relid, WmFlushOptions options)
{
	return wm_with_flush(relid, all_steps, &options);
}
