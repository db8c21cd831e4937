/*
 * What a reader sees beyond the result table. See unpublished.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "merge/fold.h"
#include "merge/unflushed.h"
#include "merge/unpublished.h"
#include "state/changes.h"
#include "state/checks.h"
#include "state/marks.h"
#include "storage/backfills.h"
#include "storage/streams.h"

/* Changes are judged with whole panes. So with "narrows", this gives up if it finds any. */
static bool
read_journal(WmUnpublished *reader, const WmStreamStateRow *state, bool narrows)
{
	WmFold fold = {.state = state, .spill = wm_keep_unflushed, .arg = reader};
	bool has_changes;
	bool has_buffered;

	if (narrows)
		fold.wants_pane = reader->methods->wants_pane;
	if (narrows && reader->hashes.only != NULL)
		fold.wanted_hashes = &reader->hashes;
	has_buffered = wm_fold_unflushed(&fold, reader->store.stream, reader->store.snapshot);

	has_changes = wm_any_changes(fold.changes);
	if (has_changes && narrows)
		wm_unpublished_end(reader);
	else if (has_changes)
		wm_follow_unflushed(reader, state, &fold.tally, has_buffered);
	wm_close_changes(fold.changes);
	return !(has_changes && narrows);
}

void
wm_unpublished_begin(WmUnpublished *reader)
{
	const WmRollup *rollup = reader->store.rollup;
	WmStreamStateRow state = {.stream_id = reader->store.stream->id};

	(void) wm_find_stream_state(state.stream_id, reader->store.snapshot, &state);
	reader->whole_through = wm_whole_through(&state, rollup->id);
	reader->context = CurrentMemoryContext;
	reader->store.closed = state.watermark;
	wm_cache_note_watermark(wm_stream_key(reader->store.stream), state.watermark, true);
	reader->store.hashes_in_doubt =
		rollup->plan.layout.keys.hash_may_change && !wm_hashes_are_checked(rollup, state.flush_id);
	reader->survey_context =
		AllocSetContextCreate(reader->context, "watermark survey", ALLOCSET_DEFAULT_SIZES);
	if (!read_journal(reader, &state, reader->visits_once))
		(void) read_journal(reader, &state, false);
}

void
wm_unpublished_end(WmUnpublished *reader)
{
	if (reader->store.parked != NULL)
		BufFileClose(reader->store.parked);
	reader->store.parked = NULL;
	reader->unflushed = reader->islands = NIL;
	reader->unflushed_bytes = 0;
	reader->has_survey = false;
}
