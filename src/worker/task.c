/*
 * Running one task of a worker. See task.h.
 *
 * A task never queues for a lock that it knows it will need. A flush may still meet another, such
 * as a lock on one result row; it then gives up after a moment, and is not tried again while that
 * lock is held. A handler may wait for as long as its handler_timeout allows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/error_text.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/structure.h"
#include "flush/flush.h"
#include "inspect/blocker.h"
#include "repair/backfill.h"
#include "storage/installation.h"
#include "storage/streams.h"
#include "time/clock.h"
#include "trigger/trigger.h"
#include "worker/seat.h"
#include "worker/task.h"

#define LOCK_TIMEOUT "250ms"
#define LOCK_SAMPLE_MS 100

typedef struct Attempt
{
	WmTask *task; /* NULL between tasks */
	char what[3 * NAMEDATALEN + 64];
	WmOutcome outcome;
	int blocker;
} Attempt;

static Attempt attempt;
static TimeoutId lock_sampler;

/*
 * Notes which lock the task is waiting for, because the error of a lock timeout does not say. This
 * is a signal handler.
 */
static void
sample_lock_wait(void)
{
	const LOCK *lock = *(LOCK *volatile *) &MyProc->waitLock;

	if (lock != NULL && attempt.task != NULL)
	{
		attempt.task->awaited = lock->tag;
		attempt.task->awaited_mode = MyProc->waitLockMode;
	}
}

static void
name_task(void *arg)
{
	errcontext("watermark: %s", attempt.what);
}

/* A task that ends the process is backed off like any other failure. */
static void
at_worker_exit(int code, Datum arg)
{
	/* Their handlers read shared memory that the process is about to give up, such as MyProc. */
	disable_all_timeouts(false);
	if (attempt.task != NULL)
		wm_health_fail(attempt.task->key, wm_clock(), "the worker was terminated");
}

void
wm_prepare_for_tasks(void)
{
	SetConfigOption("lock_timeout", LOCK_TIMEOUT, PGC_SUSET, PGC_S_OVERRIDE);
	lock_sampler = RegisterTimeout(USER_TIMEOUT, sample_lock_wait);
	before_shmem_exit(at_worker_exit, 0);
}

static bool
blocked_on(const LOCKTAG *tag, LOCKMODE mode)
{
	attempt.outcome = WM_BLOCKED;
	attempt.blocker = wm_lock_blocker(tag, mode);
	return false;
}

static bool
lock_object(WmLockKind kind, uint32 object)
{
	LOCKTAG tag = wm_lock_tag(kind, object);

	return wm_try_lock(&tag, ExclusiveLock) || blocked_on(&tag, ExclusiveLock);
}

static bool
lock_relation(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return !OidIsValid(relid) || ConditionalLockRelationOid(relid, mode) || blocked_on(&tag, mode);
}

static bool
lock_rollups(int32 stream_id)
{
	List *rollups = wm_rollup_rows(stream_id);
	ListCell *cell;

	foreach(cell, rollups)
	{
		const WmRollupRow *rollup = lfirst(cell);

		if (!lock_relation(rollup->relid, RowExclusiveLock) ||
			!lock_relation(rollup->live_view, AccessShareLock))
			return false;
	}
	return true;
}

static void
flush_stream(WmTask *task)
{
	WmStreamRow stream;

	if (!lock_relation(task->relid, WM_WRITE_LOCK) || !lock_object(WM_FLUSH_LOCK, task->relid) ||
		!lock_rollups(task->id))
		return;

	/* It may have been dropped or made manual since the census. */
	if (!wm_find_stream_row_by_id(task->id, &stream) || stream.relid != task->relid ||
		wm_interval_length(stream.flush_interval, "flush_interval") == 0 ||
		wm_stream_not_flushable(&stream) != NULL)
		return;

	snprintf(attempt.what, sizeof(attempt.what), "flush of stream %s",
			 wm_qualified_name(task->relid));
	pgstat_report_activity(STATE_RUNNING, attempt.what);
	enable_timeout_every(
		lock_sampler,
		TimestampTzPlusMilliseconds(GetCurrentStatementStartTimestamp(), LOCK_SAMPLE_MS),
		LOCK_SAMPLE_MS);
	(void) wm_flush_stream(task->relid, (WmFlushOptions){.backfill = wm_take_in_and_backfill});
	attempt.outcome = WM_DONE;
}

static void
poll_trigger(WmTask *task)
{
	if (!lock_object(WM_POLL_LOCK, task->id) || !wm_trigger_ready(task->id) ||
		!wm_trigger_lock_tables(task->id, lock_relation))
		return;

	snprintf(attempt.what, sizeof(attempt.what), "poll of trigger \"%s\"", task->name);
	pgstat_report_activity(STATE_RUNNING, attempt.what);
	(void) set_config_option("lock_timeout", "0", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
							 true, 0, false);
	attempt.outcome = wm_trigger_poll(task->id) == WM_POLL_MORE ? WM_MORE_TO_DO : WM_DONE;
}

static void
do_task(void *arg)
{
	WmTask *task = arg;

	if (wm_hold_extension() != WM_PRESENT || wm_catalog_namespace() != task->key.installation)
		return;

	/* Any of the user's code may count on a snapshot, as under a statement. */
	PushActiveSnapshot(GetTransactionSnapshot());
	if (OidIsValid(task->relid))
		flush_stream(task);
	else
		poll_trigger(task);
	PopActiveSnapshot();
}

static bool
is_still_blocked(WmTask *task)
{
	if (task->awaited_mode != NoLock)
		attempt.blocker = wm_lock_blocker(&task->awaited, task->awaited_mode);
	if (attempt.blocker == WM_NO_BLOCKER)
		task->awaited_mode = NoLock;
	return attempt.blocker != WM_NO_BLOCKER;
}

static const char *
describe_error(const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED && wm_my_seat().order == WM_CANCEL_TASK)
		return "cancelled because it was slow and no other worker was free (Raise "
			   "watermark.max_workers. It gets twice as long the next time.)";
	return wm_error_text(error);
}

static WmOutcome
handle_error(WmTask *task, const ErrorData *error)
{
	const char *message = describe_error(error);

	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
	{
		if (task->awaited_mode != NoLock)
		{
			(void) is_still_blocked(task);
			return WM_BLOCKED;
		}
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("%s failed: %s", attempt.what, message));
	}
	wm_health_fail(task->key, wm_clock(), message);
	wm_show_error(attempt.what, message);
	return WM_FAILED;
}

static WmOutcome
attempt_task(WmTask *task)
{
	ErrorContextCallback context = {.previous = error_context_stack, .callback = name_task};
	ErrorData *error;

	snprintf(attempt.what, sizeof(attempt.what), "work on the stream or trigger with id %d",
			 task->id);
	attempt.task = task;
	error_context_stack = &context;
	error = wm_in_transaction(do_task, task);
	error_context_stack = context.previous;
	disable_timeout(lock_sampler, false);
	attempt.task = NULL;
	pgstat_report_activity(STATE_IDLE, NULL);

	if (error != NULL)
		attempt.outcome = handle_error(task, error);
	else if (attempt.outcome == WM_DONE || attempt.outcome == WM_MORE_TO_DO)
		wm_health_succeed(task->key);
	if (attempt.outcome != WM_BLOCKED)
		task->awaited_mode = NoLock;
	return attempt.outcome;
}

WmOutcome
wm_do_task(WmTask *task)
{
	WmOutcome outcome;

	attempt = (Attempt){.outcome = WM_NOT_READY};
	outcome = is_still_blocked(task) ? WM_BLOCKED : attempt_task(task);
	if (attempt.blocker != WM_NO_BLOCKER || outcome == WM_NOT_READY)
	{
		TimestampTz clock = wm_clock();
		WmSlot *slot = wm_slot_write(task->key);

		if (slot->health.blocked_by_pid == WM_NO_BLOCKER)
			slot->health.blocked_since = clock;
		slot->health.blocked_by_pid = attempt.blocker;
		wm_slot_release(slot);
	}
	return outcome;
}
