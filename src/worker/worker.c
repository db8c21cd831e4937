/*
 * A worker's life: it takes its seat, serves its database turn by turn, and leaves when there is
 * nothing automatic to serve or the launcher asks it to. Each turn has its own memory context.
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

#include "base/settings.h"
#include "time/clock.h"
#include "trigger/trigger.h"
#include "worker/task.h"
#include "worker/tidy.h"
#include "worker/worker.h"

#define FORGET_INTERVAL USECS_PER_MINUTE
#define VACUUM_INTERVAL USECS_PER_SEC

/* After a vacuum, the tasks get at least this many times as long. */
#define VACUUM_REST 9

static int my_seat;
static WmCensus census = {.presence = WM_BEING_DROPPED};

/* By wm_ticks. */
static int64 census_at;
static int64 forget_at;
static int64 vacuum_at;

static void
vacate_seat(int code, Datum arg)
{
	WmSeat *seat = wm_seat_lock(my_seat);

	seat->pid = 0;
	seat->latch = NULL;
	wm_seat_unlock(my_seat);
}

/* Returns the database to serve, or InvalidOid if the seat has been given to another. */
static Oid
take_seat(WmTicket ticket)
{
	TimestampTz now = wm_clock();
	WmSeat *seat = wm_seat_lock(ticket.seat);
	Oid database = seat->generation == ticket.generation ? seat->database : InvalidOid;

	if (OidIsValid(database))
	{
		seat->pid = MyProcPid;
		seat->latch = MyLatch;
		seat->started_at = now;
	}
	wm_seat_unlock(ticket.seat);

	my_seat = ticket.seat;
	if (OidIsValid(database))
		before_shmem_exit(vacate_seat, 0);
	return database;
}

static void
leave(WmParting parting)
{
	wm_seat_lock(my_seat)->parting = parting;
	wm_seat_unlock(my_seat);
	proc_exit(0);
}

static void
leave_if_ordered(WmOrder least)
{
	WmOrder order = wm_seat_lock(my_seat)->order;

	wm_seat_unlock(my_seat);
	if (order >= least || !wm_enabled)
		leave(WM_GAVE_WAY);
}

/* Returns the time. */
static int64
show_activity(WmActivity activity)
{
	int64 now = wm_ticks();
	WmSeat *seat = wm_seat_lock(my_seat);

	seat->activity = activity;
	seat->active_since = now;
	wm_seat_unlock(my_seat);
	return now;
}

static void
show_figures(void)
{
	int64 memory = (int64) MemoryContextMemAllocated(TopMemoryContext, true);
	WmSeat *seat = wm_seat_lock(my_seat);

	seat->tasks = census.tasks;
	seat->memory_bytes = memory;
	wm_seat_unlock(my_seat);
}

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
	show_figures();

	if (now >= forget_at || census.objects < objects)
	{
		(void) do_chore("forgetting dropped objects", wm_forget_dropped, NULL);
		forget_at = now + FORGET_INTERVAL;
	}
	if (census.tasks == 0 && !prepared)
		leave(census.presence == WM_PRESENT ? WM_NO_WORK : WM_NOT_INSTALLED);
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
		bool is_stream = OidIsValid(task->relid);
		int64 started_at;

		if (!is_stream && task->failures == 0 && wm_trigger_skip_poll(task->id))
		{
			wm_reschedule(task, WM_DONE, began);
			continue;
		}
		wm_obey_signals();
		leave_if_ordered(WM_LEAVE_AFTER_TASK);
		started_at = show_activity(is_stream ? WM_FLUSHING : WM_POLLING);
		wm_reschedule(task, wm_do_task(task), started_at);
		(void) show_activity(WM_WAITING);
		ran = true;
	}
	return ran;
}

static void
vacuum_if_due(void)
{
	int64 began;

	if (wm_ticks() < vacuum_at)
		return;
	leave_if_ordered(WM_LEAVE_AFTER_TASK);
	began = show_activity(WM_VACUUMING);
	(void) pgstat_report_stat(true);
	(void) do_chore("vacuum", wm_vacuum_queues, NULL);
	vacuum_at = began + VACUUM_INTERVAL + (1 + VACUUM_REST) * (show_activity(WM_WAITING) - began);
}

/* Returns how long to wait before the next. */
static int64
take_turn(void)
{
	WmIdSet closing;
	bool ran;

	leave_if_ordered(WM_LEAVE_AFTER_TASK);
	wm_take_close_wakes(my_seat, &closing);
	if (wm_take_definition_wake(my_seat) || wm_ticks() >= census_at)
		renew_census();
	wm_mark_urgent(&closing);
	ran = do_due_tasks();
	(void) pgstat_report_stat(false);
	if (ran)
		vacuum_if_due();
	leave_if_ordered(WM_LEAVE_AFTER_TURN);
	return wm_time_to_next_task(census_at - wm_ticks());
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
	database = take_seat(ticket);
	if (!OidIsValid(database))
		proc_exit(0);
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	wm_override_defaults();
	wm_prepare_for_tasks(my_seat);
	wm_slot_forget(wm_launch_key(database));
	(void) show_activity(WM_WAITING);

	for (;;)
	{
		int64 wait;

		MemoryContextSwitchTo(turn);
		wait = take_turn();
		MemoryContextReset(turn);
		wm_nap(wait);
	}
}
