/*
 * A worker's side of its seat. See seat.h.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timeout.h"

#include "base/settings.h"
#include "time/clock.h"
#include "worker/seat.h"

static int my_seat;
static TimeoutId relief_timer = MAX_TIMEOUTS;
static Latch *volatile launcher;

static void
vacate_seat(int code, Datum arg)
{
	WmSeat *seat = wm_seat_lock(my_seat);

	seat->pid = 0;
	seat->latch = NULL;
	seat->task = 0;
	wm_seat_unlock(my_seat);
}

Oid
wm_take_seat(WmTicket ticket)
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

WmSeat
wm_my_seat(void)
{
	return wm_seat_copy(my_seat);
}

bool
wm_take_census_request(void)
{
	return wm_take_definition_wake(my_seat);
}

void
wm_leave(WmParting parting)
{
	wm_seat_lock(my_seat)->parting = parting;
	wm_seat_unlock(my_seat);
	proc_exit(0);
}

void
wm_leave_if_ordered(WmOrder least)
{
	if (wm_my_seat().order >= least || !wm_enabled)
		wm_leave(WM_GAVE_WAY);
}

/* A signal handler, which may take no spinlock. */
static void
call_launcher(void)
{
	if (launcher != NULL)
		SetLatch(launcher);
}

int64
wm_show_busy(WmActivity activity, int32 task, int64 needed_at)
{
	int64 now = wm_ticks();
	WmSeat *seat = wm_seat_lock(my_seat);

	seat->activity = activity;
	seat->active_since = now;
	seat->task = task;
	seat->needed_at = needed_at;
	wm_seat_unlock(my_seat);

	if (relief_timer == MAX_TIMEOUTS)
		relief_timer = RegisterTimeout(USER_TIMEOUT, call_launcher);
	if (needed_at == WM_NOT_NEEDED)
		disable_timeout(relief_timer, false);
	else
	{
		launcher = wm_launcher_latch();
		enable_timeout_after(relief_timer, (int) (Max(needed_at - now, WM_BRIEF_TASK) / 1000));
	}
	return now;
}

static bool
is_colleague(int number, const WmSeat *seat)
{
	return number != my_seat && seat->database == MyDatabaseId && seat->pid != 0;
}

void
wm_show_idle(void)
{
	(void) wm_show_busy(WM_WAITING, 0, WM_NOT_NEEDED);
	if (wm_my_seat().on_duty)
		return;
	for (int number = 0; number < wm_max_workers; number++)
	{
		WmSeat seat = wm_seat_copy(number);

		if (is_colleague(number, &seat) && seat.on_duty)
			wm_ask_for_census(number);
	}

	/* It may be looking for a spare, or for a seat. */
	call_launcher();
}

void
wm_show_figures(int tasks)
{
	int64 memory = (int64) MemoryContextMemAllocated(TopMemoryContext, true);
	WmSeat *seat = wm_seat_lock(my_seat);

	seat->tasks = tasks;
	seat->memory_bytes = memory;
	wm_seat_unlock(my_seat);
}

void
wm_show_error(const char *what, const char *message)
{
	char *whole = psprintf("%s: %s", what, message);
	char clipped[WM_ERROR_LENGTH] = {0};

	strlcpy(clipped, whole, pg_mbcliplen(whole, (int) strlen(whole), WM_ERROR_LENGTH - 1) + 1);
	memcpy(wm_seat_lock(my_seat)->last_error, clipped, WM_ERROR_LENGTH);
	wm_seat_unlock(my_seat);
}

List *
wm_colleagues(void)
{
	List *colleagues = NIL;

	for (int number = 0; number < wm_max_workers; number++)
	{
		WmSeat seat = wm_seat_copy(number);

		if (is_colleague(number, &seat))
			colleagues = lappend(colleagues, memcpy(palloc(sizeof(seat)), &seat, sizeof(seat)));
	}
	return colleagues;
}
