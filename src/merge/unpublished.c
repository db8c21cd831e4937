/*
 * What a reader sees beyond the result table. See unpublished.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ingest/buffer.h"
#include "merge/fold.h"
#include "merge/join.h"
#include "merge/survey.h"
#include "merge/unpublished.h"
#include "state/checks.h"
#include "storage/backfills.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/streams.h"

static void
keep_unflushed(const WmPaneSet *set, void *arg)
{
	WmUnpublished *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	ListCell *cell;

	foreach(cell, set->panes)
	{
		const WmLocalPane *local = lfirst(cell);
		WmPane *pane;

		if (local->groups == NULL)
			continue;
		for (int i = 0; i < local->groups->count; i++)
			local->groups->all[i]->changed_by = PG_INT64_MAX;
		pane = palloc(sizeof(WmPane));
		*pane = (WmPane){{.start = local->bounds.start,
						  .next_end = local->bounds.first_end,
						  .changed_by = PG_INT64_MAX},
						 wm_pack_blocks(local->groups)};
		reader->unflushed = lappend(reader->unflushed, pane);
		reader->unflushed_bytes += wm_blocks_footprint(&reader->store, pane->blocks);
		if (wm_pass_count(reader->unflushed_bytes) > 1)
			wm_park_blocks(&reader->store, pane->blocks);
	}
	MemoryContextSwitchTo(caller);
}

void
wm_unpublished_begin(WmUnpublished *reader)
{
	const WmRollup *rollup = reader->store.rollup;
	WmStreamStateRow state = {.stream_id = reader->store.stream->id};
	WmFold fold = {.state = &state, .spill = keep_unflushed, .arg = reader};

	(void) wm_find_stream_state(state.stream_id, reader->store.snapshot, &state);
	reader->whole_through = wm_whole_through(&state, rollup->id);
	reader->context = CurrentMemoryContext;
	reader->store.hashes_in_doubt =
		rollup->plan.layout.keys.hash_may_change && !wm_hashes_are_checked(rollup, state.flush_id);
	wm_fold_begin(&fold, reader->store.stream);
	wm_buffer_visit(reader->store.stream->id, wm_fold_records, &fold);
	(void) wm_fold_journal(&fold, reader->store.snapshot);
	wm_fold_end(&fold);
}

static void
emit_group(const WmSurveyedWindow *window, WmGroup *group, MemoryContext home, void *arg)
{
	const WmUnpublished *reader = arg;

	reader->visit(window->bounds, group, home, &window->bounds, window->published.published_by != 0,
				  reader->arg);
}

void
wm_visit_unpublished_windows(WmUnpublished *reader)
{
	List *due = wm_scan_all(
		wm_scan_due_panes(reader->store.rollup->id, reader->store.snapshot, WM_NO_TIME, WM_NEVER));
	List *changed = NIL;
	ListCell *cell;

	foreach(cell, wm_survey_within(&reader->store, list_concat(due, reader->unflushed),
								   reader->unflushed, reader->bounds))
	{
		if (wm_awaits_publishing(lfirst(cell)) &&
			((WmWindow *) lfirst(cell))->end <= reader->whole_through)
			changed = lappend(changed, lfirst(cell));
	}
	wm_merge_windows(&reader->store, changed, reader->hashes, emit_group, reader);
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
	for (int i = 0; i < reader->hashes.only_count; i++)
	{
		if (reader->hashes.only[i] == hash)
			return true;
	}
	return false;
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

void
wm_visit_unpublished_sessions(WmUnpublished *reader)
{
	const WmRollup *rollup = reader->store.rollup;
	int passes = wm_pass_count(reader->unflushed_bytes);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext home = AllocSetContextCreate(caller, "watermark pieces", ALLOCSET_DEFAULT_SIZES);
	WmScan *scan = wm_scan_due_sessions(rollup->id, reader->store.snapshot, WM_NEVER);
	WmSessionRow row;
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

	while (wm_scan_next(scan, &row))
	{
		const WmWindow *replaced;
		int count;

		if (hash_search(reader->absorbed, &row.tid, HASH_FIND, NULL) != NULL)
			continue;
		MemoryContextSwitchTo(home);
		if (has_wanted_key(reader, &row))
		{
			replaced = wm_session_results(&row, &count);
			reader->visit((WmWindow){row.start, row.end}, wm_session_group(rollup, &row), home,
						  replaced, count, reader->arg);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(home);
	}
	wm_scan_end(scan);
}

void
wm_unpublished_end(WmUnpublished *reader)
{
	if (reader->store.parked != NULL)
		BufFileClose(reader->store.parked);
}
