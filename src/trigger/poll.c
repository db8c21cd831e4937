/*
 * Polls: which times each one scans, for the worker and for wm_poll.
 *
 * A sweep scans from the floor. It finds late rows, and only it can raise the floor. Any other scan
 * begins where the last poll was cut short, or after the watermark, so that its cost follows the
 * new rows and not the length of the lookback.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/error_text.h"
#include "base/settings.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "compat.h"
#include "storage/triggers.h"
#include "time/clock.h"
#include "time/patience.h"
#include "time/rules.h"
#include "trigger/anchor.h"
#include "trigger/clamp.h"
#include "trigger/deadline.h"
#include "trigger/delivered.h"
#include "trigger/fire.h"
#include "trigger/floor.h"
#include "trigger/loop.h"
#include "trigger/rezone.h"
#include "trigger/status.h"
#include "trigger/take.h"
#include "trigger/ties.h"
#include "trigger/trigger.h"
#include "trigger/windows.h"

/*
 * The worker pauses between sweeps for this many times as long as the last one took, but never so
 * long that a late row would be found later than the contract promises.
 */
#define SWEEP_SHARE 200

/* A sweep of so few rows costs too little to be worth putting off. */
#define SMALL_SWEEP_ROWS 1000

PG_FUNCTION_INFO_V1(wm_sql_poll);

/* How many transactions have ended. While that stands still, no new row can appear. Never 0. */
static uint64
completed_transactions(void)
{
	uint64 count;

	LWLockAcquire(ProcArrayLock, LW_SHARED);
	count = wm_transaction_variables->xactCompletionCount;
	LWLockRelease(ProcArrayLock);
	return count;
}

static void
note_end_of_scan(WmPoll *poll, WmPlace covered)
{
	WmProgressRow *progress = poll->progress;
	TimestampTz resume_at = covered.time == WM_NEVER ? WM_NO_TIME : covered.time;

	poll->changed |= resume_at != progress->resume_at;
	progress->resume_at = resume_at;
	progress->resume_ties = covered.ties;
	if (resume_at == WM_NO_TIME)
		progress->backlog_since = WM_NO_TIME;
	else if (progress->backlog_since == WM_NO_TIME)
		progress->backlog_since = wm_clock();
}

static bool
resumes_among_ties(const WmProgressRow *progress)
{
	return progress->resume_at != WM_NO_TIME && progress->resume_ties >= WM_MANY_TIES;
}

static void
scan_head(WmPoll *poll)
{
	const WmProgressRow *progress = poll->progress;
	TimestampTz since =
		progress->resume_at != WM_NO_TIME ? progress->resume_at : wm_time_add(progress->reached, 1);
	WmPlace covered = {WM_NEVER};

	since = Max(since, progress->floor.time);

	/*
	 * Skip the rows of this very time that earlier polls have read. Equal times may come in another
	 * order now, so once the rest are done, read them all again before going further.
	 */
	if (since == progress->resume_at && resumes_among_ties(progress))
		covered = wm_take_rows(poll, (WmPlace){since, progress->resume_ties});
	if (covered.time == WM_NEVER)
		covered = wm_take_rows(poll, (WmPlace){since});
	note_end_of_scan(poll, covered);
}

static void
sweep(WmPoll *poll)
{
	const WmTriggerRow *trigger = poll->polled->trigger;
	WmProgressRow *progress = poll->progress;
	int64 began = wm_ticks();
	int64 longest_pause =
		wm_patience(wm_interval_length(trigger->poll_interval, "poll_interval")) / 2;
	TimestampTz limit = wm_floor_limit(poll->polled, progress, wm_clock());
	WmPlace covered = wm_take_rows(poll, (WmPlace){progress->floor.time});

	note_end_of_scan(poll, covered);
	progress->floor.time = Max(progress->floor.time, Min(limit, covered.time));
	progress->unswept = 0;
	poll->memo->sweep_due = began + Min((wm_ticks() - began) * SWEEP_SHARE, longest_pause);
}

/*
 * A sweep reads every remembered row again. While a backlog is drained, wm_poll sweeps only when
 * their number has grown fourfold, which keeps the total cost linear.
 */
static bool
sweep_comes_first(const WmPoll *poll)
{
	const WmProgressRow *progress = poll->progress;

	if (poll->in_worker)
		return wm_ticks() >= poll->memo->sweep_due;
	return progress->resume_at == WM_NO_TIME || progress->remembered <= SMALL_SWEEP_ROWS ||
		   progress->unswept >= 3 * (progress->remembered - progress->unswept);
}

/* Returns whether it looked everywhere that a new row could be. */
static bool
scan_polled(WmPoll *poll)
{
	if (wm_fires_on_windows(poll->polled->trigger))
	{
		note_end_of_scan(poll, wm_fire_windows(poll));
		return true;
	}
	if (!sweep_comes_first(poll))
	{
		scan_head(poll);
		if (poll->in_worker || poll->room == 0)
			return false;
	}
	sweep(poll);
	return true;
}

/* Whether only a transaction of this server can make a row appear. */
static bool
is_local(const WmPoll *poll)
{
	List *relations;
	ListCell *cell;

	if (poll->polled->relation->rd_rel->relrowsecurity)
		return false;
	relations = wm_lock_relations_read(RelationGetRelid(poll->polled->relation), NULL);
	foreach(cell, relations)
	{
		char kind = get_rel_relkind(lfirst_oid(cell));

		if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
			return false;
	}
	return true;
}

static void
require_whole(const WmTriggerRow *trigger)
{
	const char *problem = wm_trigger_problem(trigger);

	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("trigger \"%s\" cannot be polled", trigger->name), errdetail("%s", problem));
}

/*
 * Saves the progress if there was work. An idle poll must write nothing, so a floor that has merely
 * risen is kept in this process's memo until the next write. That is unsafe if this transaction has
 * written anything, since the scan may have seen changes that are then rolled back.
 */
static void
finish(WmPoll *poll, TimestampTz stored_floor)
{
	WmProgressRow *progress = poll->progress;

	if (poll->changed)
	{
		wm_forget_delivered(progress, stored_floor, progress->floor.time, PG_INT64_MAX);
		wm_save_progress(progress);
	}
	else if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		wm_memo_set_floor(poll->memo, progress);
}

static void
poll_rows(const WmPolled *polled, void *arg)
{
	WmPoll *poll = arg;
	WmProgressRow *progress = poll->progress = wm_load_progress(polled->trigger);
	WmMemo *memo = poll->memo = wm_memo(polled->trigger);
	TimestampTz stored_floor = progress->floor.time;
	bool has_retries;
	bool swept;

	wm_refuse_double_count(polled->trigger);
	poll->polled = polled;
	memo->head_empty_at = 0;
	if (wm_clamp_trigger(polled->trigger, progress, wm_clock()))
	{
		poll->changed = true;
		memo->sweep_due = 0;
		stored_floor = WM_NO_TIME;
	}
	else if (!progress->is_ours && memo->version == progress->version)
		progress->floor = wm_memo_floor(memo);
	poll->watermark = progress->watermark;

	has_retries = wm_take_retries(poll);
	if (resumes_among_ties(progress))
		wm_resume_ties(memo, progress->resume_at);
	swept = scan_polled(poll);
	if (!resumes_among_ties(progress))
		wm_forget_ties(memo);
	wm_wait_point("trigger_after_scan");
	finish(poll, stored_floor);
	poll->more |= progress->resume_at != WM_NO_TIME;

	if (poll->in_worker && !poll->changed && !has_retries && is_local(poll))
	{
		memo->head_empty_at = poll->completed;
		memo->sweep_empty_at = swept ? poll->completed : memo->sweep_empty_at;
		memo->watermark = progress->watermark;
	}
}

/*
 * One transaction may have added a column to the source, and another to the stream, each unseen by
 * the other. Then neither has noted that the column is fed, so the poll does.
 */
static void
record_fed_columns(WmTriggerRow seen)
{
	WmTriggerRow *trigger;

	if (!wm_note_fed_columns(&seen) || !wm_try_trigger_definition(seen.id))
		return;
	trigger = wm_trigger_by_id(seen.id);
	if (trigger != NULL && wm_note_fed_columns(trigger))
		wm_save_trigger(trigger);
}

/* Returns the number of rows delivered. */
static int64
poll_trigger(const WmTriggerRow *trigger, WmPoll *poll)
{
	(void) wm_health_begin(wm_slot_key(trigger->id), wm_clock());
	require_whole(trigger);
	trigger = wm_rezone_trigger(trigger);
	poll->room = trigger->poll_limit;
	wm_with_polled(trigger, poll_rows, poll);
	if (poll->changed)
		record_fed_columns(*trigger);
	return trigger->poll_limit - poll->room;
}

static void
name_trigger(void *name)
{
	errcontext("poll of trigger \"%s\"", (const char *) name);
}

static int64
poll_now(const WmTriggerRow *unlocked)
{
	WmTriggerRow *trigger = wm_lock_trigger(unlocked);
	WmSlotKey slot = wm_slot_key(unlocked->id);
	MemoryContext caller = CurrentMemoryContext;
	ErrorContextCallback context = {error_context_stack, name_trigger, unlocked->name};
	volatile int64 delivered = 0;

	if (trigger == NULL)
		return 0;
	PG_TRY();
	{
		error_context_stack = &context;
		delivered = poll_trigger(trigger, &(WmPoll){0});
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (!wm_is_cancel(error))
			wm_health_fail(slot, wm_clock(), wm_error_text(error));
		PG_RE_THROW();
	}
	PG_END_TRY();
	wm_health_succeed(slot);
	return delivered;
}

void
wm_drain_trigger(const WmTriggerRow *trigger)
{
	while (poll_now(trigger) > 0)
		CHECK_FOR_INTERRUPTS();
}

typedef struct OnePoll
{
	const WmTriggerRow *trigger;
	int64 delivered;
} OnePoll;

static void
poll_one(void *arg)
{
	OnePoll *one = arg;

	one->delivered = poll_now(one->trigger);
}

static void
warn_of_failure(const WmTriggerRow *trigger, const char *error)
{
	const char *problem = wm_trigger_problem(trigger);

	ereport(WARNING, errmsg("could not poll trigger \"%s\"", trigger->name),
			errdetail_internal("%s", problem != NULL ? problem : error));
}

/* One trigger's failure holds up no other. */
static int64
poll_all(void)
{
	List *triggers = wm_all_triggers();
	int64 delivered = 0;
	ListCell *cell;

	wm_keep_memos(triggers);
	foreach(cell, triggers)
	{
		OnePoll one = {lfirst(cell)};
		const char *error;

		if (!wm_may_use_trigger(one.trigger->id))
			continue;
		error = wm_try(poll_one, &one, 0);
		if (error != NULL)
			warn_of_failure(one.trigger, error);
		delivered += one.delivered;
	}
	return delivered;
}

Datum
wm_sql_poll(PG_FUNCTION_ARGS)
{
	wm_require_read_committed("wm_poll()");
	wm_refuse_in_poll("wm_poll()");
	if (PG_ARGISNULL(0))
		PG_RETURN_INT64(poll_all());
	PG_RETURN_INT64(poll_now(wm_own_trigger(text_to_cstring(PG_GETARG_TEXT_PP(0)))));
}

bool
wm_trigger_lock_tables(int32 id, WmTryLock try_lock)
{
	const WmTriggerRow *trigger = wm_trigger_by_id(id);
	Oid source = trigger != NULL ? wm_resolve_relation(&trigger->source) : InvalidOid;
	Oid stream = trigger != NULL ? wm_resolve_relation(&trigger->stream) : InvalidOid;

	return (trigger == NULL || wm_lock_polled_rollup(trigger, try_lock)) &&
		   (!OidIsValid(source) || wm_lock_relations_read(source, try_lock) != NIL) &&
		   (!OidIsValid(stream) || try_lock(stream, WM_WRITE_LOCK));
}

WmPollOutcome
wm_trigger_poll(int32 id)
{
	/*
	 * Count before reading the definition: a change that commits in between then makes the count
	 * stale, and wm_trigger_skip_poll will not skip the next poll.
	 */
	WmPoll poll = {.in_worker = true, .completed = completed_transactions()};
	const WmTriggerRow *trigger = wm_trigger_by_id(id);

	if (trigger != NULL)
		(void) poll_trigger(trigger, &poll);
	return poll.more ? WM_POLL_MORE : WM_POLL_DONE;
}

bool
wm_trigger_skip_poll(int32 id)
{
	const WmMemo *memo = wm_find_memo(id);
	TimestampTz clock;

	if (memo == NULL || memo->head_empty_at != completed_transactions() ||
		(memo->sweep_empty_at != memo->head_empty_at && wm_ticks() >= memo->sweep_due))
		return false;
	clock = wm_clock();
	if (wm_needs_clamp(memo->watermark, clock))
		return false;
	(void) wm_health_begin(memo->slot, clock);
	return true;
}

List *
wm_trigger_list(void)
{
	List *triggers = wm_all_triggers();
	List *entries = NIL;
	ListCell *cell;

	wm_keep_memos(triggers);
	foreach(cell, triggers)
	{
		const WmTriggerRow *trigger = lfirst(cell);
		WmTriggerEntry *entry = palloc(sizeof(WmTriggerEntry));

		*entry = (WmTriggerEntry){trigger->id, trigger->name,
								  wm_interval_length(trigger->poll_interval, "poll_interval")};
		entries = lappend(entries, entry);
	}
	return entries;
}
