/*
 * Deleting the rows of a stream or rollup. See delete.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "command/delete.h"
#include "ingest/buffer.h"
#include "state/cache.h"
#include "state/marks.h"
#include "state/wake.h"
#include "storage/caveats.h"
#include "storage/journal.h"
#include "storage/letters.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/sources.h"
#include "storage/streams.h"
#include "storage/windows.h"

static void
delete_rollup_state(int32 rollup_id)
{
	wm_delete_panes(rollup_id);
	wm_delete_windows(rollup_id);
	wm_delete_sessions(rollup_id);
	(void) wm_remove_caveats(rollup_id, WM_ALL_TIME);
	(void) wm_scan_delete_all(wm_scan_withheld(rollup_id, NULL, WM_NO_TIME, WM_NEVER));
}

void
wm_delete_stream_state(int32 stream_id)
{
	ListCell *cell;

	wm_buffer_write();
	wm_delete_journal(stream_id);
	wm_delete_sources(stream_id);
	wm_delete_stream_letters(stream_id);
	foreach(cell, wm_rollup_rows(stream_id))
		delete_rollup_state(((WmRollupRow *) lfirst(cell))->id);
	wm_cache_forget(wm_slot_key(stream_id));
}

static void
invalidate(const WmStreamRow *stream)
{
	if (get_rel_name(stream->relid) != NULL)
		CacheInvalidateRelcacheByRelid(stream->relid);
	CommandCounterIncrement();
	wm_wake_for_definition();
}

void
wm_announce_definition(const WmStreamRow *stream)
{
	WmStreamStateRow state;

	/* A stream that has lost its state row can still be dropped. */
	if (wm_find_stream_state(stream->id, NULL, &state))
	{
		state.version++;
		wm_save_state(&state);
	}
	invalidate(stream);
}

void
wm_delete_rollup(const WmStreamRow *stream, const WmRollupRow *rollup)
{
	wm_buffer_write();
	delete_rollup_state(rollup->id);
	wm_delete_rollup_row(rollup);
	wm_cache_forget(wm_slot_key(stream->id));
	wm_announce_definition(stream);
}

void
wm_delete_stream(const WmStreamRow *stream)
{
	wm_delete_stream_state(stream->id);
	wm_delete_stream_row(stream->id);
	wm_slot_forget(wm_slot_key(stream->id));
	invalidate(stream);
}
