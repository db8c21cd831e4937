/*
 * A live read's copy of the journal. See unflushed.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "merge/changes.h"
#include "merge/unflushed.h"
#include "state/take_out.h"
#include "storage/panes.h"

static WmPane *
keep_pane(WmUnpublished *reader, const WmLocalPane *local)
{
	WmPane *pane = palloc(sizeof(WmPane));

	*pane = (WmPane){{.start = local->bounds.start,
					  .last_end = local->bounds.last_end,
					  .next_end = wm_first_due_end(reader->store.rollup, local),
					  .changed_by = PG_INT64_MAX}};
	for (int i = 0; i < local->groups->count; i++)
	{
		WmGroup *group = local->groups->all[i];

		group->changed_by = PG_INT64_MAX;
		pane->row.events += group->events;
		pane->row.unstored |= group->unstored;
	}
	pane->blocks = wm_pack_blocks(local->groups);
	reader->unflushed = lappend(reader->unflushed, pane);
	reader->unflushed_bytes += wm_blocks_footprint(&reader->store, pane->blocks);
	if (wm_pass_count(reader->unflushed_bytes) > 1)
		wm_park_blocks(&reader->store, pane->blocks);
	return pane;
}

void
wm_keep_unflushed(const WmPaneSet *set, void *arg)
{
	WmUnpublished *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	ListCell *cell;

	foreach(cell, set->panes)
	{
		if (((WmLocalPane *) lfirst(cell))->groups != NULL)
			(void) keep_pane(reader, lfirst(cell));
	}
	MemoryContextSwitchTo(caller);
}

/* Makes one pane of all that the reader has at that time, which then hides the stored one. */
static void
replace_groups(const WmLocalPane *local, void *arg)
{
	WmUnpublished *reader = arg;
	const WmStore *store = &reader->store;
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	TimestampTz next_end = WM_NEVER;
	bool has_stored = false;
	List *blocks = NIL;
	WmPane *pane;
	ListCell *cell;

	foreach(cell, reader->unflushed)
	{
		pane = lfirst(cell);
		if (pane->row.start != local->bounds.start)
			continue;
		has_stored |= pane->hides_stored;
		next_end = Min(next_end, pane->row.next_end);
		blocks = list_concat(blocks, pane->blocks);
		reader->unflushed = foreach_delete_current(reader->unflushed, cell);
	}
	if (!has_stored && wm_find_pane(store->rollup->id, store->snapshot, local->bounds.start, NULL))
		blocks = list_concat(wm_pane_blocks(store, local->bounds.start), blocks);
	blocks = wm_blocks_without(store, blocks, local->groups);

	pane = keep_pane(reader, local);
	pane->blocks = list_concat(blocks, pane->blocks);
	pane->row.next_end = Min(next_end, pane->row.next_end);
	pane->hides_stored = true;
	MemoryContextSwitchTo(caller);
}

static void
keep_island(const WmIsland *island, void *arg)
{
	WmUnpublished *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->context);

	reader->islands = lappend(reader->islands, unconstify(WmIsland *, island));
	MemoryContextSwitchTo(caller);
}

/*
 * The transaction buffer also has what was written since the reader's statement began, as by a WITH
 * query or beside a cursor. A recount must see those rows, or it would find its window incomplete.
 */
static Snapshot
register_with_own_writes(Snapshot snapshot)
{
	PushCopiedSnapshot(snapshot);
	GetActiveSnapshot()->curcid = GetCurrentCommandId(false) + 1;
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return snapshot;
}

void
wm_follow_unflushed(WmUnpublished *reader, const WmStreamStateRow *state, const WmTally *tally,
					bool has_buffered)
{
	Snapshot snapshot = has_buffered ? register_with_own_writes(reader->store.snapshot)
									 : RegisterSnapshot(reader->store.snapshot);
	WmSettlement settlement = {reader->store.stream, state, snapshot, tally->changes};
	WmFollower *follower = palloc(sizeof(WmFollower));

	wm_settle_changes(&settlement);
	*follower = (WmFollower){&settlement, &reader->store,    list_copy(reader->unflushed),
							 reader,      wm_keep_unflushed, replace_groups,
							 keep_island, tally->unclean[0]};
	wm_spans_tidy(&follower->unclean);
	wm_begin_following(follower);
	reader->methods->follow(follower);
	follower->settlement = NULL;
	reader->follower = follower;
	UnregisterSnapshot(snapshot);
}
