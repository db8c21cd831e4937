/*
 * A worker's life: it takes its seat, serves its database turn by turn, and leaves when there is
 * nothing automatic to serve or the launcher asks it to. Each turn has its own memory context.
 * While it is off duty it begins no task, and its schedule goes stale: the duty comes with a
 * census.
 *
 * It connects as the bootstrap superuser. A flush or a poll becomes the object's owner, as
 * current user and as session user, before it runs any code of a user's (see base/role.c).
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "time/clock.h"
#include "trigger/trigger.h"
#include "worker/seat.h"
#include "worker/task.h"
#include "worker/tidy.h"
#include "worker/worker.h"

#define FORGET_INTERVAL USECS_PER_MINUTE
#define VACUUM_INTERVAL USECS_PER_SEC

/* After a vacuum, the tasks get at least this many times as long. */
#define VACUUM_REST 9

static WmCensus census = {.presence = WM_BEING_DROPPED};

/* By wm_ticks. */
static int64 census_at;
static int64 forget_at;
static int64 vacuum_at;

/* A trigger with a backlog, which this worker goes on draining although it has been relieved. */
static WmTask *kept;

static bool
do_chore(const char *what, void (*chore)(void *arg), void *arg)
{
	ErrorData *error = wm_in_transaction(chore, arg);

	if (error != NULL)
		wm_show_error(what, error->message);
	return error == NULL;
}

/*
 * A prepared transaction may be creating a stream or trigger. Ask that before the census: if it
 * commits in between, the census sees its work, and the worker does not leave.
 */
static void
look_around(void *prepared)
{
	*(bool *) prepared = wm_definition_is_prepared();
	wm_take_census(&census);
}

static void
renew_census(void)
{
	int64 now = wm_ticks();
	int objects = census.objects;
	bool prepared;

	census_at = now + USECS_PER_SEC;
	if (!do_chore("looking for work", look_around, &prepared) ||
		census.presence == WM_BEING_DROPPED)
		return;
	census_at = now + census.interval;
	wm_show_figures(census.tasks);

	if (now >= forget_at || census.objects < objects)
	{
		(void) do_chore("forgetting dropped objects", wm_forget_dropped, NULL);
		forget_at = now + FORGET_INTERVAL;
	}
	if (census.tasks == 0 && !prepared)
		wm_leave(census.presence == WM_PRESENT ? WM_NO_WORK : WM_NOT_INSTALLED);
}

static void
run_task(WmTask *task, int64 needed_at)
{
	int64 started_at =
		wm_show_busy(OidIsValid(task->relid) ? WM_FLUSHING : WM_POLLING, task->id, needed_at);
	WmOutcome outcome;

	wm_begin_run(task);
	outcome = wm_do_task(task);
	wm_reschedule(task, outcome, started_at);
	kept = outcome == WM_MORE_TO_DO && !wm_my_seat().on_duty ? task : NULL;
	if (kept == NULL)
		wm_show_idle();
}

/* Returns whether any task ran. */
static bool
do_due_tasks(void)
{
	List *due = wm_due_tasks();
	int64 began = wm_ticks();
	bool ran = false;
	ListCell *cell;

	foreach(cell, due)
	{
		WmTask *task = lfirst(cell);
		const WmTask *next = lnext(due, cell) != NULL ? lfirst(lnext(due, cell)) : NULL;

		if (!OidIsValid(task->relid) && task->failures == 0 && wm_trigger_skip_poll(task->id))
		{
			wm_begin_run(task);
			wm_reschedule(task, WM_DONE, began);
			continue;
		}
		wm_obey_signals();
		wm_leave_if_ordered(WM_LEAVE_AFTER_TASK);
		if (kept != NULL || !wm_my_seat().on_duty)
			break;
		run_task(task,
				 next != NULL && next->taken_at == 0 ? began : wm_other_work_at(task->id, &census));
		ran = true;
	}
	return ran;
}

static bool
another_vacuums(void)
{
	List *colleagues = wm_colleagues();
	ListCell *cell;

	foreach(cell, colleagues)
	{
		if (((const WmSeat *) lfirst(cell))->activity == WM_VACUUMING)
			return true;
	}
	return false;
}

static void
vacuum_if_due(void)
{
	int64 began;

	if (wm_ticks() < vacuum_at || kept != NULL)
		return;
	wm_leave_if_ordered(WM_LEAVE_AFTER_TASK);
	began = wm_show_busy(WM_VACUUMING, 0, wm_other_work_at(0, &census));
	(void) pgstat_report_stat(true);
	if (!another_vacuums())
		(void) do_chore("vacuum", wm_vacuum_queues, NULL);
	wm_show_idle();
	vacuum_at = began + VACUUM_INTERVAL + (1 + VACUUM_REST) * (wm_ticks() - began);
}

/* Returns whether any task ran. */
static bool
do_duty(void)
{
	WmIdSet closing;

	wm_take_close_wakes(&closing);
	if (wm_take_census_request() || wm_ticks() >= census_at)
		renew_census();
	wm_mark_urgent(&closing);
	return do_due_tasks();
}

/* A change of any definition ends it, since the trigger may no longer be the workers' to poll. */
static bool
go_on_draining(void)
{
	if (!wm_take_census_request())
	{
		run_task(kept, WM_NOT_NEEDED);
		return true;
	}
	kept = NULL;
	wm_show_idle();
	return false;
}

/* Returns how long to wait before the next. */
static int64
take_turn(void)
{
	bool ran;

	wm_leave_if_ordered(WM_LEAVE_AFTER_TASK);
	ran = kept != NULL ? go_on_draining() : wm_my_seat().on_duty && do_duty();
	(void) pgstat_report_stat(false);
	if (ran)
		vacuum_if_due();
	wm_leave_if_ordered(WM_LEAVE_AFTER_TURN);
	if (kept != NULL)
		return 0;
	return wm_my_seat().on_duty ? wm_time_to_next_task(census_at - wm_ticks()) : USECS_PER_SEC;
}

void
wm_worker_main(Datum arg)
{
	MemoryContext turn =
		AllocSetContextCreate(TopMemoryContext, "watermark worker", ALLOCSET_DEFAULT_SIZES);
	WmTicket ticket;
	Oid database;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	memcpy(&ticket, MyBgworkerEntry->bgw_extra, sizeof(ticket));
	database = wm_take_seat(ticket);
	if (!OidIsValid(database))
		proc_exit(0);
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	wm_override_defaults();
	wm_prepare_for_tasks();
	wm_slot_forget(wm_launch_key(database));
	wm_show_idle();

	for (;;)
	{
		int64 wait;

		MemoryContextSwitchTo(turn);
		wait = take_turn();
		MemoryContextReset(turn);
		wm_nap(wait);
	}
}
