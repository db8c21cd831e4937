/*
 * The sessions that a live read adds to the result table. See merge/unpublished.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/hash_table.h"
#include "merge/join.h"
#include "session/session.h"
#include "storage/sessions.h"

/* Planning must stay quick, so the rest is inferred from the time that these cover. */
#define SAMPLED_SESSIONS 200

/* Whether the session is in an island whose changes are applied, and so is out of date. */
static bool
is_changed_session(const WmUnpublished *reader, WmKey key, WmWindow bounds)
{
	const WmIsland *island =
		reader->islands == NIL ? NULL : wm_find_island(reader->follower, key, bounds);

	return island != NULL && island->refusal == NULL;
}

static void
emit_new_session(const WmSession *session, void *arg)
{
	const WmUnpublished *reader = arg;

	reader->visit(session->bounds, session->group, CurrentMemoryContext, NULL, 0, reader->arg);
}

/* Visits the sessions that take the place of the changed ones. */
static void
visit_changed_sessions(const WmUnpublished *reader)
{
	WmRollup draft = *reader->store.rollup;
	WmStore empty = reader->store;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark island", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	/* The pieces are joined with no stored session. */
	draft.id = -draft.id;
	empty.rollup = &draft;
	foreach(cell, reader->islands)
	{
		const WmIsland *island = lfirst(cell);
		int count;
		const WmWindow *replaced;

		if (!wm_picks_any(&reader->hashes, island->key.hash, island->key.hash))
			continue;
		replaced = wm_results_of_sessions(island->stored, &count);

		/* An empty group has no row, and only hides the old ones. */
		reader->visit(island->bounds, wm_group_create(&draft.plan.layout, island->key, scratch),
					  scratch, replaced, count, reader->arg);
		if (island->pieces.groups != NULL)
			wm_join_sessions(&empty, island->pieces.groups, emit_new_session,
							 unconstify(WmUnpublished *, reader));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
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
		!is_changed_session(reader,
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
			 !is_changed_session(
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

static void
visit_sessions(WmUnpublished *reader)
{
	const WmRollup *rollup = reader->store.rollup;
	int passes = wm_pass_count(reader->unflushed_bytes);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext home = AllocSetContextCreate(caller, "watermark pieces", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	reader->absorbed = wm_hash_table("watermark sessions", sizeof(ItemPointerData),
									 sizeof(ItemPointerData), caller);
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
		visit_changed_sessions(reader);
}

static double
estimate_sessions(const WmStream *stream, const WmRollup *rollup)
{
	WmScan *scan = wm_scan_due_sessions(rollup->id, NULL, WM_NEVER);
	double first_end = 0;
	double reached;
	int sampled = 0;
	WmSessionRow row;

	for (; sampled < SAMPLED_SESSIONS && wm_scan_next(scan, &row); sampled++)
		first_end = sampled == 0 ? (double) row.end : first_end;
	wm_scan_end(scan);
	if (sampled < SAMPLED_SESSIONS)
		return sampled;

	reached = (double) row.end;
	scan = wm_scan_due_sessions(rollup->id, NULL, WM_NEVER);
	(void) wm_scan_previous(scan, &row);
	wm_scan_end(scan);

	/* Many may end at one instant. */
	return sampled * Min(((double) row.end - first_end + 1) / (reached - first_end + 1), 10000);
}

const WmReadMethods wm_session_read_methods = {
	.follow = wm_follow_sessions,
	.visit = visit_sessions,
	.estimate = estimate_sessions,
};
