/*
 * The refresh of sessions. See session.h.
 *
 * Sessions are first drafted from the stored rows, under the rollup's negated id. An island is a
 * chain of one group's old and drafted sessions that overlap each other. The scan widens until it
 * holds the whole of every island that touches the range. In those islands the drafts then take the
 * old sessions' place, and the other drafts are thrown away. A followed change has its island
 * replaced in the same way.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/joins.h"
#include "flush/changes.h"
#include "flush/methods.h"
#include "ingest/imports.h"
#include "merge/join.h"
#include "repair/history.h"
#include "session/session.h"
#include "storage/caveats.h"
#include "storage/sessions.h"

#define NO_HASH PG_INT64_MAX

typedef struct Refresh
{
	WmRescan *rescan;
	WmWindow range;
	TimestampTz ended_by;
	WmWindow scanned;
	WmWindow needed;
	WmResults *results;
} Refresh;

typedef struct Island
{
	WmWindow bounds;
	List *old;
	List *drafts;
} Island;

typedef void (*IslandVisitor)(Refresh *refresh, const Island *island);

static WmWindow
bounds_of(const WmSessionRow *row)
{
	return (WmWindow){row->start, row->end};
}

static int64
next_hash(int32 id, int64 after, TimestampTz end_after)
{
	WmScan *scan = wm_scan_sessions_after_hash(id, SnapshotSelf, after, end_after);
	WmSessionRow row;
	int64 hash = wm_scan_next(scan, &row) ? row.hash : NO_HASH;

	wm_scan_end(scan);
	return hash;
}

static List *
add_sessions(List *rows, int32 id, int64 hash, WmWindow range)
{
	WmScan *scan = wm_scan_sessions_of_hash(id, SnapshotSelf, hash, range.start);
	WmSessionRow row;

	while (wm_scan_next(scan, &row))
	{
		if (row.start >= range.end)
			continue;
		rows = lappend(rows, palloc(sizeof(row)));
		wm_scan_keep(scan, llast(rows));
	}
	wm_scan_end(scan);
	return rows;
}

static WmKey
key_of(const WmSessionRow *row)
{
	return wm_stored_key(row->key, row->hash);
}

static int
by_key_and_start(const void *a, const void *b, void *keys)
{
	const WmSessionRow *x = lfirst((const ListCell *) a);
	const WmSessionRow *y = lfirst((const ListCell *) b);
	int order = wm_key_compare(keys, key_of(x), key_of(y));

	return order != 0 ? order : (x->start > y->start) - (x->start < y->start);
}

/* "rows" share a hash. */
static void
visit_hash(Refresh *refresh, List *rows, IslandVisitor visit)
{
	const WmKeyLayout *keys = &refresh->rescan->rollup->plan.layout.keys;

	qsort_interruptible(list_head(rows), list_length(rows), sizeof(ListCell), by_key_and_start,
						(void *) keys);
	for (int next = 0; next < list_length(rows);)
	{
		const WmSessionRow *head = list_nth(rows, next);
		Island island = {bounds_of(head)};

		for (; next < list_length(rows); next++)
		{
			WmSessionRow *row = list_nth(rows, next);
			List **side = row->rollup_id < 0 ? &island.drafts : &island.old;

			if (row != head &&
				(row->start >= island.bounds.end || !wm_key_equal(keys, key_of(head), key_of(row))))
				break;
			island.bounds.end = Max(island.bounds.end, row->end);
			*side = lappend(*side, row);
		}
		if (wm_overlap(island.bounds, refresh->range))
			visit(refresh, &island);
	}
}

static void
visit_islands(Refresh *refresh, IslandVisitor visit)
{
	int32 id = refresh->rescan->rollup->id;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark islands", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 old = next_hash(id, -1, refresh->range.start);
	int64 draft = next_hash(-id, -1, refresh->range.start);

	while (Min(old, draft) != NO_HASH)
	{
		int64 hash = Min(old, draft);
		List *rows = add_sessions(add_sessions(NIL, id, hash, refresh->scanned), -id, hash,
								  refresh->scanned);

		visit_hash(refresh, rows, visit);
		old = old == hash ? next_hash(id, hash, refresh->range.start) : old;
		draft = draft == hash ? next_hash(-id, hash, refresh->range.start) : draft;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* A stretch of time, and the events before it whose sessions would reach into it. */
static WmWindow
with_lead(const Refresh *refresh, WmWindow bounds)
{
	return (WmWindow){wm_time_add(bounds.start, -refresh->rescan->rollup->window.gap), bounds.end};
}

static void
measure_island(Refresh *refresh, const Island *island)
{
	WmWindow needed = with_lead(refresh, island->bounds);

	refresh->needed.start = Min(refresh->needed.start, needed.start);
	refresh->needed.end = Max(refresh->needed.end, needed.end);
}

/* The margin doubles, so that a long session takes few scans. */
static void
draft_sessions(Refresh *refresh, const WmRollup *draft)
{
	WmWindow *scanned = &refresh->scanned;

	refresh->needed = *scanned = with_lead(refresh, refresh->range);
	wm_rescan_range(refresh->rescan, draft, *scanned);
	for (int64 margin = draft->window.gap;; margin = Min(2 * margin, WM_MAX_WINDOW_LENGTH))
	{
		WmWindow wider = *scanned;

		visit_islands(refresh, measure_island);
		if (refresh->needed.start < scanned->start)
			wider.start = wm_time_add(refresh->needed.start, -margin);
		if (refresh->needed.end > scanned->end)
			wider.end = wm_time_add(refresh->needed.end, margin);
		if (wider.start == scanned->start && wider.end == scanned->end)
			return;
		wm_rescan_range(refresh->rescan, draft, (WmWindow){wider.start, scanned->start});
		wm_rescan_range(refresh->rescan, draft, (WmWindow){scanned->end, wider.end});
		*scanned = wider;
	}
}

static bool
stays_the_same(const Island *island)
{
	bool same = list_length(island->old) == list_length(island->drafts);

	for (int i = 0; same && i < list_length(island->old); i++)
	{
		const WmSessionRow *old = list_nth(island->old, i);
		const WmSessionRow *draft = list_nth(island->drafts, i);

		same = old->start == draft->start && old->end == draft->end && old->events == draft->events;
	}
	return same;
}

/* Widens "needed" until it overlaps every session that can hold one of the island's events. */
static void
measure_changed_island(Refresh *refresh, const Island *island)
{
	int64 gap = refresh->rescan->rollup->window.gap;

	if (stays_the_same(island))
		return;
	if (refresh->needed.start >= island->bounds.start + gap)
		refresh->needed.start = island->bounds.start;
	if (refresh->needed.end <= island->bounds.end - gap)
		refresh->needed.end = island->bounds.end;
}

/* An event that has come to other keys must leave its old session as it enters the new one. */
static void
require_both_sessions(Refresh *refresh)
{
	const WmRollup *rollup = refresh->rescan->rollup;

	if (!wm_groups_by_joined_rows(rollup->plan.joins, rollup->plan.query))
		return;
	refresh->needed = refresh->range;
	visit_islands(refresh, measure_changed_island);
	if (refresh->needed.start < refresh->range.start || refresh->needed.end > refresh->range.end)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("refreshing this range of rollup \"%s\" could count events twice, or lose them",
				   get_rel_name(rollup->relid)),
			errdetail("A session that would change reaches beyond the range, and the joined "
					  "rows may have moved its events from or to other keys."),
			errhint("Refresh at least from %s until %s.",
					pstrdup(timestamptz_to_str(refresh->needed.start)),
					pstrdup(timestamptz_to_str(refresh->needed.end))));
}

/* What a draft takes over from the old sessions. */
typedef struct Inheritance
{
	StringInfo results; /* an array of WmWindow; NULL while there is none */
	int64 revision;     /* the greatest among the result rows that it overlaps */
} Inheritance;

/* The position of the first draft that ends after that time. */
static int
first_draft_after(const List *drafts, TimestampTz time)
{
	int low = 0;

	for (int high = list_length(drafts); low < high;)
	{
		int middle = low + (high - low) / 2;

		if (((WmSessionRow *) list_nth(drafts, middle))->end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Hands each result row of an old session to the first draft that overlaps it, or removes it. */
static void
hand_over_results(WmResults *results, const WmSessionRow *old, const List *drafts,
				  Inheritance *heirs)
{
	int count;
	const WmWindow *published = wm_session_results(old, &count);

	for (int i = 0; i < count; i++)
	{
		int64 revision = wm_result_revision(results, published[i], key_of(old));
		int first = first_draft_after(drafts, published[i].start);
		int next = first;

		for (; next < list_length(drafts) &&
			   wm_overlap(published[i], bounds_of(list_nth(drafts, next)));
			 next++)
			heirs[next].revision = Max(heirs[next].revision, revision);
		if (next == first)
		{
			wm_remove_result(results, published[i], key_of(old));
			continue;
		}
		if (heirs[first].results == NULL)
			heirs[first].results = makeStringInfo();
		wm_put_bytes(heirs[first].results, &published[i], sizeof(WmWindow));
	}
}

static void
remove_imports(const Refresh *refresh, const Island *island)
{
	WmKey key = key_of(linitial(island->old != NIL ? island->old : island->drafts));
	ListCell *cell;

	foreach(cell, wm_imported_sessions(refresh->rescan->rollup, key, island->bounds))
	{
		wm_require_no_import(refresh->rescan, *(WmWindow *) lfirst(cell), true);
		wm_remove_result(refresh->results, *(WmWindow *) lfirst(cell), key);
	}
}

/* A draft is published at once if it overlaps a result row, or ends by "ended_by". */
static void
put_drafts_in_place(const WmRollup *rollup, WmResults *results, const Island *island,
					TimestampTz ended_by)
{
	Inheritance *heirs = palloc0(list_length(island->drafts) * sizeof(Inheritance));
	ListCell *cell;

	foreach(cell, island->old)
	{
		hand_over_results(results, lfirst(cell), island->drafts, heirs);
		wm_delete_session(lfirst(cell));
	}
	foreach(cell, island->drafts)
	{
		WmSessionRow *draft = lfirst(cell);
		const Inheritance *heir = &heirs[foreach_current_index(cell)];

		draft->rollup_id = rollup->id;
		if (heir->results != NULL)
			wm_set_session_results(draft, (WmWindow *) heir->results->data,
								   heir->results->len / (int) sizeof(WmWindow));
		if (draft->published != NULL || heir->revision > 0 || draft->end <= ended_by)
			wm_publish_session(rollup, results, draft, heir->revision);
		else
			wm_save_session(draft);
	}
}

static void
replace_island(Refresh *refresh, const Island *island)
{
	const WmRescan *rescan = refresh->rescan;
	WmKey key = key_of(linitial(island->old != NIL ? island->old : island->drafts));
	int64 before = 0;
	int64 after = 0;
	ListCell *cell;

	if (island->bounds.start < rescan->rollup->imported_before)
		remove_imports(refresh, island);
	foreach(cell, island->old)
	{
		const WmSessionRow *old = lfirst(cell);

		wm_require_stored(rescan, bounds_of(old), old->unstored);
		before += old->events;
	}
	foreach(cell, island->drafts)
		after += ((WmSessionRow *) lfirst(cell))->events;
	wm_require_no_fewer(rescan, island->bounds, (int64) key.hash, before, after);
	put_drafts_in_place(rescan->rollup, refresh->results, island, refresh->ended_by);
}

static bool
is_in_unused_draft(const WmRescan *rescan, WmKey key, TimestampTz time)
{
	ListCell *cell;

	foreach(cell, add_sessions(NIL, -rescan->rollup->id, key.hash, (WmWindow){time, time + 1}))
	{
		if (wm_key_equal(&rescan->rollup->plan.layout.keys, key, key_of(lfirst(cell))))
			return true;
	}
	return false;
}

void
wm_refresh_sessions(WmRescan *rescan, WmWindow range)
{
	Refresh refresh = {rescan, range, wm_ended_by(rescan->flush)};
	const WmRollup *draft = wm_draft_of(rescan->rollup);

	draft_sessions(&refresh, draft);
	require_both_sessions(&refresh);
	wm_find_newcomers(rescan, refresh.scanned);

	refresh.results = wm_results_open(rescan->flush, rescan->rollup);
	visit_islands(&refresh, replace_island);
	wm_results_close(refresh.results);

	/* Every session that overlaps the range has been computed again, and so every event in it. */
	(void) wm_remove_caveats(rescan->rollup->id, range);
	wm_release_unapplied(rescan->flush, rescan->rollup->id, range);
	wm_note_recounted(rescan, is_in_unused_draft);
	wm_delete_sessions(draft->id);
}

typedef struct Replacer
{
	WmFlush *flush;
	const WmRollup *rollup;
	const WmRollup *draft;
	WmResults *results;
	MemoryContext scratch;
} Replacer;

static void
replace_changed(const WmIsland *changed, void *arg)
{
	Replacer *replacer = arg;
	MemoryContext caller = MemoryContextSwitchTo(replacer->scratch);
	WmStore drafts = wm_flush_store(replacer->flush, replacer->draft);
	Island island = {changed->bounds, changed->stored};

	if (changed->pieces.groups != NULL)
		wm_session_methods.add(replacer->flush, &drafts, &changed->pieces);
	CommandCounterIncrement();
	island.drafts = add_sessions(NIL, replacer->draft->id, changed->key.hash, changed->bounds);
	put_drafts_in_place(replacer->rollup, replacer->results, &island, WM_NO_TIME);
	CommandCounterIncrement();
	MemoryContextSwitchTo(caller);
	MemoryContextReset(replacer->scratch);
}

void
wm_follow_in_sessions(WmFlush *flush, WmFollower *follower)
{
	const WmRollup *rollup = follower->store->rollup;
	Replacer replacer = {
		flush, rollup, wm_draft_of(rollup), wm_results_open(flush, rollup),
		AllocSetContextCreate(CurrentMemoryContext, "watermark islands", ALLOCSET_DEFAULT_SIZES)};

	follower->arg = &replacer;
	follower->replace_sessions = replace_changed;
	wm_follow_sessions(follower);
	follower->arg = NULL;
	wm_results_close(replacer.results);
	MemoryContextDelete(replacer.scratch);
}
