/*
 * Publishing sessions, and forgetting their state. See session.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "flush/publish.h"
#include "merge/join.h"
#include "session/session.h"
#include "storage/backfills.h"
#include "storage/letters.h"
#include "storage/sessions.h"

/*
 * Notes the result rows that stand for a session after an attempt to publish it. That is its own
 * window, even if it is withheld, so that its dead letter can be found. With "keep_old" it is also
 * the rows of its former bounds, but those that end by "final_before" are removed.
 */
static void
note_results(WmResults *results, WmSessionRow *row, bool keep_old, TimestampTz final_before)
{
	int count;
	const WmWindow *old = wm_session_results(row, &count);
	WmWindow *kept = palloc((count + 1) * sizeof(WmWindow));
	int kept_count = 0;

	row->forget_at = row->end;
	for (int i = 0; keep_old && i < count; i++)
	{
		if (old[i].start == row->start && old[i].end == row->end)
			continue;
		if (old[i].end <= final_before)
			wm_remove_result(results, old[i], wm_stored_key(row->key, row->hash));
		else
		{
			kept[kept_count++] = old[i];
			row->forget_at = Min(row->forget_at, old[i].end);
		}
	}
	kept[kept_count++] = (WmWindow){row->start, row->end};
	wm_set_session_results(row, kept, kept_count);
}

static void
publish(const WmRollup *rollup, WmResults *results, const WmSessionRow *row, int64 revision,
		TimestampTz final_before)
{
	MemoryContext home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark session", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(home);
	WmWindow bounds = {row->start, row->end};
	WmSessionRow updated = *row;
	int count;
	const WmWindow *replaced = wm_session_results(row, &count);
	bool written = wm_put_session_result(results, bounds, wm_session_group(rollup, row), home,
										 replaced, count, revision);

	note_results(results, &updated, !written, final_before);
	updated.next_end = WM_NEVER;
	wm_save_session(&updated);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(home);
}

void
wm_publish_session(const WmRollup *rollup, WmResults *results, WmSessionRow *row, int64 revision)
{
	publish(rollup, results, row, revision, WM_NO_TIME);
}

void
wm_publish_sessions(WmFlush *flush, const WmStore *store, WmResults *results, TimestampTz horizon,
					bool force)
{
	WmScan *scan = wm_scan_due_sessions(store->rollup->id, NULL, horizon);
	WmSessionRow session;

	while (wm_scan_next(scan, &session))
	{
		if (wm_is_ready(flush, session.end, session.changed_at, force))
			wm_publish_session(store->rollup, results, &session, 0);
	}
	wm_scan_end(scan);
}

static bool
is_session_of(const WmStore *store, const WmSessionRow *row, const WmLetterRow *letter)
{
	return wm_key_equal(&store->rollup->plan.layout.keys, wm_stored_key(row->key, row->hash),
						wm_stored_key(letter->group_key, letter->group_hash));
}

/* The session may have grown since the letter was written. */
void
wm_give_up_session(const WmStore *store, WmResults *results, const WmLetterRow *letter)
{
	WmScan *scan = wm_scan_sessions_of_hash(store->rollup->id, NULL, letter->group_hash,
											letter->window_end - 1);
	bool found = false;
	WmSessionRow session;
	const WmWindow *rows = NULL;
	int count = 0;

	while (!found && wm_scan_next_kept(scan, &session))
		found = is_session_of(store, &session, letter);
	wm_scan_end(scan);
	if (found && session.start < letter->window_end)
		rows = wm_session_results(&session, &count);
	for (int i = 0; i < count; i++)
		wm_remove_result(results, rows[i], wm_stored_key(session.key, session.hash));
}

void
wm_retry_session(const WmStore *store, WmResults *results, const WmLetterRow *letter)
{
	WmScan *scan = wm_scan_sessions_of_hash(store->rollup->id, NULL, letter->group_hash,
											letter->window_end - 1);
	WmSessionRow session;

	while (wm_scan_next(scan, &session) && session.end == letter->window_end)
	{
		if (session.data != NULL && is_session_of(store, &session, letter))
			wm_publish_session(store->rollup, results, &session, 0);
	}
	wm_scan_end(scan);
}

/* A session that is withheld keeps its data for a redrive, and the rows of its former bounds go. */
static void
drop_state(const WmRollup *rollup, WmResults *results, WmSessionRow *row)
{
	note_results(results, row, true, WM_NEVER);
	row->forget_at = WM_NO_TIME;
	if (wm_withheld_of_hash(rollup->id, row->end, row->hash) == NIL)
		row->data = NULL;
	wm_save_session(row);
}

/* It cannot be published until the backfill has passed it, and its old rows cannot stay. */
static void
withdraw(WmResults *results, WmSessionRow *row)
{
	note_results(results, row, true, WM_NEVER);
	wm_save_session(row);
}

/*
 * A session that was published and has grown since may stay open for any time. Its old row cannot
 * change once it is behind final_before, so the session is published again now.
 */
void
wm_forget_sessions(WmFlush *flush, const WmStore *store, TimestampTz through)
{
	const WmRollup *rollup = store->rollup;
	WmResults *results = wm_results_open(flush, rollup);
	WmScan *scan = wm_scan_sessions_with_state(rollup->id, NULL, through);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark session", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmSessionRow session;

	for (; wm_scan_next(scan, &session); MemoryContextReset(scratch))
	{
		if (session.end > wm_whole_through(&flush->state, rollup->id))
			withdraw(results, &session);
		else if (session.end > through)
			publish(rollup, results, &session, 0, through);
		else
			drop_state(rollup, results, &session);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
	wm_results_close(results);
}
