/*
 * What a reader sees beyond the result table. See unpublished.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ingest/buffer.h"
#include "merge/fold.h"
#include "merge/join.h"
#include "merge/survey.h"
#include "merge/unflushed.h"
#include "merge/unpublished.h"
#include "state/changes.h"
#include "state/checks.h"
#include "state/marks.h"
#include "storage/backfills.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/streams.h"

static bool
wants_pane(const WmPaneBounds *pane, void *reader)
{
	return wm_pane_may_serve(pane->start, pane->first_end, pane->last_end,
							 ((const WmUnpublished *) reader)->bounds);
}

/* Changes are judged with whole panes. So with "narrows", this gives up if it finds any. */
static bool
read_journal(WmUnpublished *reader, const WmStreamStateRow *state, bool narrows)
{
	const WmStream *stream = reader->store.stream;
	WmFold fold = {.state = state,
				   .spill = wm_keep_unflushed,
				   .arg = reader,
				   .changes = wm_open_changes(stream)};
	bool has_changes;
	bool has_buffered;

	if (narrows && reader->store.rollup->window.kind != WM_SESSION)
		fold.wants_pane = wants_pane;
	if (narrows && reader->hashes.only != NULL)
		fold.wanted_hashes = &reader->hashes;
	wm_fold_begin(&fold, stream);
	has_buffered = wm_buffer_visit(stream->id, wm_fold_records, &fold);
	(void) wm_fold_journal(&fold, reader->store.snapshot);
	wm_fold_end(&fold);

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

static void
emit_group(const WmSurveyedWindow *window, WmGroup *group, MemoryContext home, void *arg)
{
	const WmUnpublished *reader = arg;

	reader->visit(window->bounds, group, home, &window->bounds, window->published.published_by != 0,
				  reader->arg);
}

static List *
changed_windows(const WmUnpublished *reader)
{
	List *due = wm_scan_all(wm_scan_due_panes(reader->store.rollup->id, reader->store.snapshot,
											  WM_NO_TIME, reader->bounds.end.most));
	List *changed = NIL;
	ListCell *cell;

	foreach(cell, wm_survey_within(&reader->store, list_concat(due, reader->unflushed),
								   reader->unflushed, reader->bounds))
	{
		if (wm_awaits_publishing(lfirst(cell)) &&
			((WmWindow *) lfirst(cell))->end <= reader->whole_through)
			changed = lappend(changed, lfirst(cell));
	}
	wm_list_blocks(&reader->store, changed);
	return changed;
}

void
wm_visit_unpublished_windows(WmUnpublished *reader)
{
	if (!reader->has_survey ||
		memcmp(&reader->surveyed, &reader->bounds, sizeof(WmWindowBounds)) != 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->survey_context);

		reader->has_survey = false;
		MemoryContextReset(reader->survey_context);
		reader->windows = changed_windows(reader);
		reader->surveyed = reader->bounds;
		reader->has_survey = true;
		MemoryContextSwitchTo(caller);
	}
	wm_merge_windows(&reader->store, reader->windows, reader->hashes, emit_group, reader);
}

/* A session outside the bounds may replace a stored row within them. */
static bool
is_of_interest(const WmUnpublished *reader, WmWindow session, const WmWindow *replaced, int count)
{
	bool matters = wm_is_within(session, reader->bounds);

	for (int i = 0; !matters && i < count; i++)
		matters = wm_is_within(replaced[i], reader->bounds);
	return matters;
}

static void
emit_session(const WmSession *session, void *arg)
{
	WmUnpublished *reader = arg;
	int count;
	const WmWindow *replaced = wm_results_of_sessions(session->stored, &count);
	ListCell *cell;

	foreach(cell, session->stored)
		(void) hash_search(reader->absorbed, lfirst(cell), HASH_ENTER, NULL);
	if (is_of_interest(reader, session->bounds, replaced, count) &&
		!wm_is_changed_session(reader,
							   wm_group_key(&reader->store.rollup->plan.layout, session->group),
							   session->bounds))
		reader->visit(session->bounds, session->group, CurrentMemoryContext, replaced, count,
					  reader->arg);
}

static void
collect_piece(const WmEntry *entry, void *set)
{
	wm_pane_set_merge(set, wm_pane_set_find(set, WM_TIME_MIN), entry);
}

/* The row's own hash is not used: it may be one that the key no longer has. */
static bool
has_wanted_key(const WmUnpublished *reader, const WmSessionRow *row)
{
	uint32 hash;

	if (reader->hashes.only == NULL)
		return true;
	hash = wm_rehash_key(&reader->store.rollup->plan.layout.keys, row->key).hash;
	return wm_picks_any(&reader->hashes, hash, hash);
}

/* Keys that were different may be equal now. An empty piece joins the sessions that it overlaps. */
static void
collect_due(const WmUnpublished *reader, WmPaneSet *pieces, WmHashFilter filter)
{
	const WmRollup *rollup = reader->store.rollup;
	WmScan *scan = wm_scan_due_sessions(rollup->id, reader->store.snapshot, WM_NEVER);
	WmSessionRow row;

	while (wm_scan_next(scan, &row))
	{
		WmKey key = wm_rehash_key(&rollup->plan.layout.keys, row.key);

		if (key.hash >= filter.from && key.hash <= filter.to && has_wanted_key(reader, &row))
			wm_pane_set_add_span(pieces, key, (WmWindow){row.start, row.end});
	}
	wm_scan_end(scan);
}

/* Those of a scan's sessions that await publishing, and that no unflushed event has joined. */
static void
visit_stored(WmUnpublished *reader, WmScan *scan, MemoryContext home)
{
	WmSessionRow row;

	while (wm_scan_next(scan, &row))
	{
		WmWindow bounds = {row.start, row.end};
		const WmWindow *replaced;
		MemoryContext caller;
		int count;

		if (row.next_end == WM_NEVER ||
			hash_search(reader->absorbed, &row.tid, HASH_FIND, NULL) != NULL)
			continue;
		caller = MemoryContextSwitchTo(home);
		replaced = wm_session_results(&row, &count);
		if (is_of_interest(reader, bounds, replaced, count) && has_wanted_key(reader, &row) &&
			(reader->islands == NIL ||
			 !wm_is_changed_session(
				 reader, wm_rehash_key(&reader->store.rollup->plan.layout.keys, row.key), bounds)))
			reader->visit(bounds, wm_session_group(reader->store.rollup, &row), home, replaced,
						  count, reader->arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(home);
	}
	wm_scan_end(scan);
}

static void
visit_due_sessions(WmUnpublished *reader, MemoryContext home)
{
	const WmStore *store = &reader->store;
	const WmHashFilter *wanted = &reader->hashes;
	WmScan *due = wm_scan_due_sessions(store->rollup->id, store->snapshot, WM_NEVER);
	WmSessionRow first;
	bool any;

	if (wanted->only == NULL || store->hashes_in_doubt)
	{
		visit_stored(reader, due, home);
		return;
	}

	/* None of them ends before the first that is due. */
	any = wm_scan_next(due, &first);
	wm_scan_end(due);
	for (int i = 0; any && i < wanted->only_count; i++)
	{
		if (i == 0 || wanted->only[i] != wanted->only[i - 1])
			visit_stored(reader,
						 wm_scan_sessions_of_hash(store->rollup->id, store->snapshot,
												  wanted->only[i], first.next_end - 1),
						 home);
	}
}

void
wm_visit_unpublished_sessions(WmUnpublished *reader)
{
	const WmRollup *rollup = reader->store.rollup;
	int passes = wm_pass_count(reader->unflushed_bytes);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext home = AllocSetContextCreate(caller, "watermark pieces", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	reader->absorbed = hash_create("watermark sessions", 64,
								   &(HASHCTL){.keysize = sizeof(ItemPointerData),
											  .entrysize = sizeof(ItemPointerData),
											  .hcxt = caller},
								   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	for (int pass = 0; pass < passes; pass++)
	{
		WmPaneSet pieces = wm_pane_set(rollup, home);

		foreach(cell, reader->unflushed)
			wm_read_blocks(&reader->store, ((WmPane *) lfirst(cell))->blocks,
						   wm_pass_filter(reader->hashes, pass, passes), collect_piece, &pieces);
		if (reader->store.hashes_in_doubt)
			collect_due(reader, &pieces, wm_pass_filter(reader->hashes, pass, passes));
		if (pieces.panes != NIL)
			wm_join_sessions(&reader->store, ((WmLocalPane *) linitial(pieces.panes))->groups,
							 emit_session, reader);
		MemoryContextReset(home);
	}
	visit_due_sessions(reader, home);
	if (reader->islands != NIL)
		wm_visit_changed_sessions(reader);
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
