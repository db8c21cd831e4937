/*
 * The store of sessions: adding to it, and mending it. See flush/methods.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/joins.h"
#include "flush/expired.h"
#include "flush/methods.h"
#include "merge/join.h"
#include "repair/erase.h"
#include "session/session.h"
#include "storage/sessions.h"

typedef struct Saver
{
	const WmFlush *flush;
	const WmRollup *rollup;
} Saver;

static void
save_session(const WmSession *session, void *arg)
{
	const Saver *saver = arg;
	const WmLayout *layout = &saver->rollup->plan.layout;
	WmKey key = wm_group_key(layout, session->group);
	WmSessionRow row = {.rollup_id = saver->rollup->id,
						.hash = key.hash,
						.start = session->bounds.start,
						.end = session->bounds.end,
						.next_end = session->bounds.end,
						.forget_at = session->bounds.end,
						.events = session->group->events,
						.unstored = session->group->unstored,
						.changed_at = saver->flush->clock,
						.key = cstring_to_text_with_len(key.data, (int) key.length)};
	int count;
	const WmWindow *published = wm_results_of_sessions(session->stored, &count);
	ListCell *cell;

	for (int i = 0; i < count; i++)
		row.forget_at = Min(row.forget_at, published[i].end);
	wm_set_session_results(&row, published, count);
	wm_set_session_state(&row, layout, session);
	foreach(cell, session->stored)
		wm_delete_session(lfirst(cell));
	wm_save_session(&row);
}

static void
add_sessions(WmFlush *flush, const WmStore *store, const WmLocalPane *pieces)
{
	wm_join_session_heads(store, pieces->groups, save_session, &(Saver){flush, store->rollup});
}

static TimestampTz
next_end(const WmRollup *rollup)
{
	WmScan *scan = wm_scan_due_sessions(rollup->id, SnapshotSelf, WM_NEVER);
	WmSessionRow session = {.next_end = WM_NEVER};

	(void) wm_scan_next(scan, &session);
	wm_scan_end(scan);
	return session.next_end;
}

static TimestampTz
first_kept(const WmRollup *rollup)
{
	WmScan *scan = wm_scan_sessions_with_state(rollup->id, SnapshotSelf, WM_NEVER);
	WmSessionRow session = {.forget_at = WM_NEVER};

	(void) wm_scan_next(scan, &session);
	wm_scan_end(scan);
	return session.forget_at;
}

/* A session's forget_at is its end, unless it has grown and awaits publishing. */
static TimestampTz
first_end_after(const WmRollup *rollup, TimestampTz time)
{
	WmScan *scan = wm_scan_due_sessions(rollup->id, SnapshotSelf, WM_NEVER);
	TimestampTz end = WM_NEVER;
	WmSessionRow session;

	while (end == WM_NEVER && wm_scan_next(scan, &session))
		end = session.end > time ? session.end : WM_NEVER;
	wm_scan_end(scan);

	scan = wm_scan_sessions_kept_after(rollup->id, time);
	while (wm_scan_next(scan, &session) && session.forget_at < end)
		end = Min(end, session.end);
	wm_scan_end(scan);
	return end;
}

static bool
expire_sessions(const WmRollup *rollup, TimestampTz through, List **spans)
{
	WmScan *scan = wm_scan_forgotten_sessions(rollup->id, WM_NO_TIME, through);
	bool any = false;
	WmSessionRow row;

	for (; wm_scan_next(scan, &row); any = true)
	{
		*spans = wm_add_expired(*spans, rollup, (WmWindow){row.start, row.end}, row.unstored);
		wm_delete_session(&row);
	}
	wm_scan_end(scan);
	return any;
}

static void
visit_forgotten(const WmFlush *flush, const WmRollup *rollup, TimestampTz after,
				WmWindowVisitor visit, void *arg)
{
	WmScan *scan = wm_scan_forgotten_sessions(rollup->id, after, WM_NEVER);
	WmSessionRow session;

	while (wm_scan_next(scan, &session))
		visit((WmWindow){session.start, session.end}, arg);
	wm_scan_end(scan);
}

static void
truncate_sessions(WmFlush *flush, const WmStore *store)
{
	WmScan *scan = wm_scan_sessions_after_hash(store->rollup->id, NULL, -1, WM_NO_TIME);
	WmSessionRow session;

	while (wm_scan_next(scan, &session))
	{
		if (session.published != NULL)
			wm_delete_session(&session);
	}
	wm_scan_end(scan);
}

static void
save_if_joined(const WmSession *session, void *saver)
{
	if (list_length(session->stored) > 1)
		save_session(session, saver);
}

/*
 * Keys that were different may be equal now, and then their sessions may overlap. So each session
 * that moves gets an empty piece with its own bounds, which joins whatever it overlaps.
 */
static void
rehash_sessions(WmFlush *flush, const WmStore *store)
{
	const WmRollup *rollup = store->rollup;
	WmStore trusted = wm_flush_store(flush, rollup);
	WmScan *scan = wm_scan_sessions_after_hash(rollup->id, NULL, -1, WM_NO_TIME);
	MemoryContext home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark pieces", ALLOCSET_DEFAULT_SIZES);
	MemoryContext scratch =
		AllocSetContextCreate(home, "watermark session", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmPaneSet pieces = wm_pane_set(rollup, home);
	WmSessionRow row;

	for (; wm_scan_next(scan, &row); MemoryContextReset(scratch))
	{
		WmKey key = wm_rehash_key(&rollup->plan.layout.keys, row.key);

		if (key.hash == row.hash)
			continue;
		if (row.forget_at != WM_NO_TIME)
			wm_pane_set_add_span(&pieces, key, (WmWindow){row.start, row.end});
		row.hash = key.hash;
		wm_save_session(&row);
		flush->changed = true;
	}
	wm_scan_end(scan);
	CommandCounterIncrement();
	if (pieces.panes != NIL)
		wm_join_session_heads(&trusted, ((WmLocalPane *) linitial(pieces.panes))->groups,
							  save_if_joined, &(Saver){flush, rollup});
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(home);
}

/* A session has one group and its own count of events, so the others are as they were. */
static void
erase_sessions(WmErasure *erasure)
{
	WmScan *scan = wm_scan_sessions_after_hash(erasure->rollup->id, NULL, -1, WM_NO_TIME);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark session", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmSessionRow session;

	for (; wm_scan_next(scan, &session); MemoryContextReset(scratch))
	{
		if (wm_is_erased(wm_stored_key(session.key, session.hash), erasure))
			wm_delete_session(&session);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
}

/* A row that was imported has no session. */
static bool
has_moved(const WmRollup *rollup, WmWindow window, WmKey key, Snapshot snapshot)
{
	WmScan *scan = wm_scan_sessions_of_hash(rollup->id, snapshot, key.hash, window.start);
	WmSessionRow session;
	bool found = false;

	while (!found && wm_scan_next(scan, &session))
		found = wm_key_equal(&rollup->plan.layout.keys, key, wm_stored_key(session.key, key.hash));
	wm_scan_end(scan);
	return found && session.start < window.end &&
		   (session.start != window.start || session.end != window.end ||
			session.next_end != WM_NEVER);
}

/*
 * A changed row is looked for in the session of the keys that it has today. If it was counted under
 * others, that session's count shows it, unless as many of the session's own rows have left it.
 */
static void
check_can_follow(const WmStream *stream, const WmRollup *rollup)
{
	const Var *column = wm_column_that_splits_groups(rollup->plan.joins, rollup->plan.query);

	if (column != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("sessions by a joined column cannot be used with on_change \"follow\""),
				errdetail("Once a joined row has changed, rollup \"%s\" could not tell which "
						  "session had counted a stored row.",
						  get_rel_name(rollup->relid)),
				errhint("Group by \"%s\" too, or store the joined value in the stream's table.",
						get_attname(stream->relid, column->varattno, false)));
}

const WmStoreMethods wm_session_methods = {
	.read = &wm_session_read_methods,
	.has_moved = has_moved,
	.check_can_follow = check_can_follow,
	.add = add_sessions,
	.follow = wm_follow_in_sessions,
	.publish = wm_publish_sessions,
	.retry = wm_retry_session,
	.give_up = wm_give_up_session,
	.next_end = next_end,
	.first_kept = first_kept,
	.first_end_after = first_end_after,
	.forget = wm_forget_sessions,
	.expire = expire_sessions,
	.truncate = truncate_sessions,
	.visit_forgotten = visit_forgotten,
	.rehash = rehash_sessions,
	.refresh = wm_refresh_sessions,
	.erase = erase_sessions,
	.judge_history = wm_judge_sessions,
	.change_history = wm_change_sessions,
};
