/*
 * Changing the query of a rollup of sessions. See repair/history.h.
 *
 * A session is complete when counting the stored rows under the old query gives a draft with its
 * key, bounds and number of events. Complete sessions are set aside, under an id of their own. The
 * rows are then counted under the new query, and each draft that lies in one of them is adopted.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/joins.h"
#include "flush/expired.h"
#include "merge/join.h"
#include "repair/history.h"
#include "session/session.h"
#include "state/cuts.h"
#include "storage/caveats.h"
#include "storage/sessions.h"

typedef struct Work
{
	WmChange *change;
	WmRescan *rescan;
	const WmRollup *rollup;
	WmSpans spoiled;
	WmResults *results;
	int64 adopted_events;
	List *expired; /* of WmExpired */

	/* For spoil_where_rows_moved: the times of all sessions, and of those unlike their drafts. */
	WmSpans covered;
	WmSpans changed;
} Work;

typedef void (*SessionVisitor)(Work *work, WmSessionRow *session);

static int32
aside_id(const WmRollup *rollup)
{
	return PG_INT32_MIN + rollup->id;
}

static WmWindow
bounds_of(const WmSessionRow *session)
{
	return (WmWindow){session->start, session->end};
}

/* The visitor does not meet the rows that it saves. */
static void
visit_sessions(Work *work, int32 id, SessionVisitor visit)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark session", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	WmSessionRow session;
	WmScan *scan;

	work->results = wm_results_open(work->rescan->flush, work->rollup);
	CommandCounterIncrement();
	scan = wm_scan_sessions_after_hash(id, NULL, -1, WM_NO_TIME);
	caller = MemoryContextSwitchTo(scratch);
	for (; wm_scan_next_kept(scan, &session); MemoryContextReset(scratch))
	{
		CHECK_FOR_INTERRUPTS();
		visit(work, &session);
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(scan);
	wm_results_close(work->results);
	MemoryContextDelete(scratch);
	CommandCounterIncrement();
}

/* Finds the first session under that id that has this old key and overlaps the window. */
static bool
find_session(const Work *work, int32 id, WmKey key, WmWindow window, WmSessionRow *found)
{
	WmScan *scan = wm_scan_sessions_of_hash(id, SnapshotSelf, key.hash, window.start);
	bool has_key = false;

	while (!has_key && wm_scan_next_kept(scan, found))
		has_key = wm_key_equal(&work->change->old->layout.keys, key,
							   wm_stored_key(found->key, found->hash));
	wm_scan_end(scan);
	return has_key && wm_overlap(window, bounds_of(found));
}

static bool
is_spoiled(const Work *work, const WmSessionRow *session)
{
	return session->unstored || wm_spans_overlap(&work->spoiled, bounds_of(session));
}

static bool
find_same_draft(const Work *work, const WmSessionRow *session, WmSessionRow *draft)
{
	return find_session(work, -work->rollup->id, wm_stored_key(session->key, session->hash),
						bounds_of(session), draft) &&
		   draft->start == session->start && draft->end == session->end &&
		   draft->events == session->events;
}

static void
note_times(Work *work, WmSessionRow *session)
{
	MemoryContext home = MemoryContextGetParent(CurrentMemoryContext);

	wm_spans_add(&work->covered, bounds_of(session), home);
	if (!is_spoiled(work, session) && !find_same_draft(work, session, &(WmSessionRow){0}))
		wm_spans_add(&work->changed, bounds_of(session), home);
}

/*
 * Where joined rows have moved events between groups, a session can be like its draft and yet be
 * made of other rows, which an incomplete one keeps too. Only sessions that overlap can trade rows.
 */
static void
spoil_where_rows_moved(Work *work)
{
	visit_sessions(work, work->rollup->id, note_times);
	wm_spans_tidy(&work->covered);
	wm_spans_tidy(&work->changed);
	for (int i = 0; i < work->covered.count; i++)
	{
		if (wm_spans_overlap(&work->changed, work->covered.all[i]))
			wm_spans_add(&work->spoiled, work->covered.all[i], CurrentMemoryContext);
	}
	wm_spans_tidy(&work->spoiled);
}

static void
set_aside_if_complete(Work *work, WmSessionRow *session)
{
	WmSessionRow draft;

	if (is_spoiled(work, session) || !find_same_draft(work, session, &draft))
	{
		wm_keep_incomplete(work->change, work->rollup, bounds_of(session));
		return;
	}
	wm_delete_session(&draft);
	work->change->events += session->events;
	session->rollup_id = aside_id(work->rollup);
	wm_save_session(session);
}

static void
note_uncounted(Work *work, WmSessionRow *draft)
{
	if (draft->end > work->change->expired_through)
		wm_note_incomplete(work->change, work->rollup, bounds_of(draft));
}

void
wm_judge_sessions(WmChange *change, WmRescan *rescan)
{
	const WmRollup *rollup = rescan->rollup;
	Work work = {change, rescan, rollup, wm_spoiled_spans(rollup)};

	wm_rescan_range(rescan, wm_draft_of(rollup), WM_ALL_TIME);
	if (wm_column_that_splits_groups(rollup->plan.joins, rollup->plan.query) != NULL)
		spoil_where_rows_moved(&work);
	visit_sessions(&work, rollup->id, set_aside_if_complete);
	if (change->reach == WM_REACH_ALL)
		visit_sessions(&work, -rollup->id, note_uncounted);
	wm_delete_sessions(-rollup->id);
}

/* An old session's key, with NULL for each key that has been added. */
static WmKey
new_key(const Work *work, const WmSessionRow *session)
{
	const WmLayout *layout = &work->rollup->plan.layout;
	WmKey old = wm_stored_key(session->key, session->hash);
	WmReader key = wm_translate_key(layout, llast(work->change->old->layout.stored),
									wm_reader(old.data, old.length));

	return wm_key(&layout->keys, key.at, wm_remaining(&key));
}

/* The old keys come first in a draft's key. */
static WmKey
old_key(const Work *work, const WmSessionRow *draft)
{
	const WmKeyLayout *keys = &work->change->old->layout.keys;
	WmKey key = wm_stored_key(draft->key, draft->hash);
	WmReader rest = wm_reader(key.data, key.length);

	for (int i = 0; i < keys->count; i++)
		(void) wm_key_next_column(&keys->columns[i].type, &rest);
	return wm_key(keys, key.data, rest.at - key.data);
}

static void
keep_session(Work *work, WmSessionRow *session)
{
	if (work->change->adds_key)
	{
		WmKey key = new_key(work, session);

		session->key = cstring_to_text_with_len(key.data, (int) key.length);
		session->hash = key.hash;
		wm_add_caveat(work->rollup->id, WM_UNCLEAN, bounds_of(session));
	}
	if (session->forget_at != WM_NO_TIME && session->published != NULL)
		wm_publish_session(work->rollup, work->results, session, 0);
	else if (work->change->adds_key)
		wm_save_session(session);
}

static bool
keeps_bounds(const WmChange *change)
{
	return change->reach == WM_REACH_COMPLETE && !change->adds_key;
}

/* A session that is set aside needs its count no more, and keeps its rows' last revision there. */
static void
remove_results(Work *work, WmSessionRow *session)
{
	WmKey key = new_key(work, session);
	int count;
	const WmWindow *published = wm_session_results(session, &count);

	session->events = 0;
	for (int i = 0; i < count; i++)
	{
		int64 revision = wm_result_revision(work->results, published[i], key);

		session->events = Max(session->events, revision);
		wm_remove_result(work->results, published[i], key);
	}
	wm_save_session(session);
}

/* A session that is past retention is not written, and a rewind must not open it again. */
static void
note_expired(Work *work, const WmSessionRow *draft)
{
	MemoryContext caller = MemoryContextSwitchTo(MemoryContextGetParent(CurrentMemoryContext));

	work->expired = wm_add_expired(work->expired, work->rollup, bounds_of(draft), false);
	MemoryContextSwitchTo(caller);
}

static void
adopt_draft(Work *work, WmSessionRow *draft)
{
	const WmChange *change = work->change;
	const WmStreamStateRow *state = &work->rescan->flush->state;
	WmSessionRow old;
	bool has_old = !change->drops_key && find_session(work, aside_id(work->rollup),
													  old_key(work, draft), bounds_of(draft), &old);

	if (!has_old && change->reach != WM_REACH_ALL)
		return;
	if (!has_old && draft->end <= change->expired_through)
	{
		note_expired(work, draft);
		return;
	}
	work->adopted_events += draft->events;
	draft->rollup_id = work->rollup->id;
	if (has_old && keeps_bounds(change))
		draft->published = old.published;
	if ((has_old && old.published != NULL) || wm_is_closed(draft->end, state->watermark) ||
		wm_has_forgotten(state, work->rollup, draft->end))
		wm_publish_session(work->rollup, work->results, draft,
						   has_old && !keeps_bounds(change) ? old.events : 0);
	else
		wm_save_session(draft);
}

void
wm_change_sessions(WmChange *change, WmRescan *rescan)
{
	const WmRollup *rollup = rescan->rollup;
	Work work = {change, rescan, rollup};

	visit_sessions(&work, rollup->id, keep_session);
	if (change->reach < WM_REACH_COMPLETE)
		return;
	if (!keeps_bounds(change) && !change->drops_key)
		visit_sessions(&work, aside_id(rollup), remove_results);
	wm_rescan_range(rescan, wm_draft_of(rollup), WM_ALL_TIME);
	work.expired = wm_expired_spans(&rescan->flush->state, rollup);
	visit_sessions(&work, -rollup->id, adopt_draft);
	wm_set_expired_spans(rescan->flush, rollup, work.expired);
	wm_require_same_events(change, rescan, work.adopted_events);

	/* Otherwise the sessions are made of the very rows that they were, and none is a letter. */
	if (change->reach == WM_REACH_ALL)
		wm_note_recounted(rescan, NULL);
	wm_delete_sessions(-rollup->id);
	wm_delete_sessions(aside_id(rollup));
}
