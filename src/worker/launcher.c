/*
 * The launcher. Each turn it works out afresh which databases should have a worker.
 *
 * Of a database's workers one is on duty. When it has been busy with one task for a moment and
 * other work waits, it is relieved: the duty passes to a spare of that database, or to a new
 * worker. It finishes its task, and is a spare itself until it has not been needed for a while.
 *
 * There are watermark.max_workers seats. While a database waits for one, the spares are asked to
 * leave, or else the longest-serving worker. Relief takes only a seat that is free or a spare's,
 * until the task is a long one: then its database queues like any other. Only when every worker is
 * stuck is a task cancelled, and it is then given twice as long the next time, so that a task that
 * is merely large does finish.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "base/settings.h"
#include "time/clock.h"
#include "worker/databases.h"
#include "worker/launcher.h"
#include "worker/process.h"
#include "worker/seat.h"

#define NAP (USECS_PER_SEC / 5)
#define MIN_TENURE (USECS_PER_SEC / 2)
#define SPARE_TIME (3 * USECS_PER_SEC)
#define FIRST_PATIENCE (10 * USECS_PER_SEC)
#define LONG_WAIT (10 * USECS_PER_SEC)

/* DROP DATABASE and its kin give up after five seconds. */
#define CLAIM_GRACE (2 * USECS_PER_SEC)

/* What the launcher alone knows of a seat. */
typedef struct Post
{
	BackgroundWorkerHandle *handle; /* NULL unless this launcher has put a worker there */
	int64 started_at;
	int64 claimed_at; /* since when a command has wanted the database to itself, or 0 */
} Post;

static Post *posts;

static BackgroundWorker
describe_process(const char *type, const char *function)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "watermark",
	};

	strlcpy(process.bgw_name, type, sizeof(process.bgw_name));
	strlcpy(process.bgw_type, type, sizeof(process.bgw_type));
	strlcpy(process.bgw_function_name, function, sizeof(process.bgw_function_name));
	return process;
}

void
wm_register_launcher(void)
{
	BackgroundWorker launcher = describe_process("watermark launcher", "wm_launcher_main");

	if (IsBinaryUpgrade)
		return;
	launcher.bgw_restart_time = 1;
	RegisterBackgroundWorker(&launcher);
}

/* For the views, until a worker has connected. Returns whether the complaint is new. */
static bool
complain(Oid database, const char *message)
{
	if (strcmp(wm_health(wm_launch_key(database)).error, message) == 0)
		return false;
	wm_health_fail(wm_launch_key(database), wm_clock(), message);
	return true;
}

static void
give_order(int number, WmOrder order)
{
	WmSeat *seat = wm_seat_lock(number);
	Latch *latch = seat->order < order ? seat->latch : NULL;

	seat->order = Max(seat->order, order);
	wm_seat_unlock(number);
	if (latch != NULL)
		SetLatch(latch);
}

static void
end_duty(int number)
{
	wm_seat_lock(number)->on_duty = false;
	wm_seat_unlock(number);
}

static void
clear_post(int number, int64 now)
{
	WmSeat seat = wm_seat_copy(number);
	WmDatabase *database = wm_find_database(seat.database);

	pfree(posts[number].handle);
	posts[number] = (Post){0};
	end_duty(number);
	if (database == NULL || database->seat != number)
		return;
	if (seat.parting == WM_DIED && seat.activity == WM_STARTING)
		(void) complain(database->oid, "This database's worker could not start. "
									   "Look for the reason in the server's log.");
	wm_database_unseated(database, seat.parting, now);
}

static int64
task_age(const WmSeat *seat, int64 now)
{
	return wm_seat_is_busy(seat) ? now - seat->active_since : 0;
}

static bool
is_spare(int number, const WmSeat *seat)
{
	return posts[number].handle != NULL && seat->pid != 0 && !seat->on_duty &&
		   seat->activity == WM_WAITING;
}

static bool
may_be_needed(const WmSeat *spare, const WmDatabase *database, int64 now)
{
	return now - spare->active_since < SPARE_TIME &&
		   (database->seat != WM_NO_SEAT || database->wants_worker);
}

static void
supervise(int number, int64 now)
{
	Post *post = &posts[number];
	WmSeat seat = wm_seat_copy(number);
	WmDatabase *database = wm_find_database(seat.database);

	if (!wm_database_is_claimed(seat.database))
		post->claimed_at = 0;
	else if (post->claimed_at == 0)
		post->claimed_at = now;
	else if (now - post->claimed_at >= CLAIM_GRACE)
		TerminateBackgroundWorker(post->handle);

	if (post->claimed_at != 0 || database == NULL || !database->allows_connections ||
		(is_spare(number, &seat) && !may_be_needed(&seat, database, now)))
		give_order(number, WM_LEAVE_AFTER_TASK);
}

/* A seat may still hold a worker of an earlier launcher. */
static int
free_seat(void)
{
	for (int number = 0; number < wm_max_workers; number++)
	{
		if (posts[number].handle == NULL && wm_seat_copy(number).pid == 0)
			return number;
	}
	return WM_NO_SEAT;
}

static void
note_duty(WmDatabase *database, int number, int64 now)
{
	if (database->seat != WM_NO_SEAT)
		end_duty(database->seat);
	database->seat = number;
	database->wants_worker = false;
	posts[number].started_at = now;
}

/* False when the server has no background worker left, or the seat was taken after all. */
static bool
start_worker(WmDatabase *database, int number, int64 now)
{
	BackgroundWorker worker = describe_process("watermark worker", "wm_worker_main");
	bool relieves = database->seat != WM_NO_SEAT;
	WmSeat *seat = wm_seat_lock(number);
	WmTicket ticket = {.seat = number, .generation = seat->generation + 1};
	bool started = seat->pid == 0;
	MemoryContext caller;

	if (started)
		*seat = (WmSeat){.database = database->oid,
						 .generation = ticket.generation,
						 .on_duty = true,
						 .relieves = relieves};
	wm_seat_unlock(number);

	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &ticket, sizeof(ticket));
	caller = MemoryContextSwitchTo(TopMemoryContext);
	started = started && RegisterDynamicBackgroundWorker(&worker, &posts[number].handle);
	MemoryContextSwitchTo(caller);
	if (started)
		note_duty(database, number, now);
	return started;
}

/* Puts a spare of the database on duty, or else a new worker. False if there is neither. */
static bool
give_duty(WmDatabase *database, int64 now)
{
	int number;

	for (number = 0; number < wm_max_workers; number++)
	{
		WmSeat seat = wm_seat_copy(number);

		if (seat.database != database->oid || !is_spare(number, &seat) || seat.order != WM_STAY)
			continue;
		wm_seat_lock(number)->on_duty = true;
		wm_seat_unlock(number);
		note_duty(database, number, now);
		wm_slot_forget(wm_launch_key(database->oid));
		wm_ask_for_census(number);
		SetLatch(seat.latch);
		return true;
	}
	number = free_seat();
	return number != WM_NO_SEAT && start_worker(database, number, now);
}

/* Returns whether there were any. */
static bool
dismiss_spares(void)
{
	bool any = false;

	for (int number = 0; number < wm_max_workers; number++)
	{
		WmSeat seat = wm_seat_copy(number);

		if (!is_spare(number, &seat))
			continue;
		give_order(number, WM_LEAVE_AFTER_TASK);
		any = true;
	}
	return any;
}

/* When the busy worker on duty is to be relieved, or WM_NOT_NEEDED. */
static int64
relief_time(int number, const WmSeat *seat)
{
	bool woken = wm_census_is_asked(number) ||
				 (seat->needed_at != WM_NOT_NEEDED && wm_close_wake_waits(seat->database));

	return Max(seat->active_since + WM_BRIEF_TASK, woken ? 0 : seat->needed_at);
}

/*
 * Relieves the seat's worker if that is due. Returns when to look again. "seats_wanted" says that a
 * database has no worker at all, and so comes first.
 */
static int64
relieve(int number, bool seats_wanted, int64 now)
{
	WmSeat seat = wm_seat_copy(number);
	WmDatabase *database = wm_find_database(seat.database);
	int64 at;

	if (database == NULL || database->seat != number || !wm_seat_is_busy(&seat) ||
		!database->allows_connections || posts[number].claimed_at != 0)
		return WM_NOT_NEEDED;
	at = relief_time(number, &seat);
	if (at > now)
		return at;
	if (!seats_wanted && (give_duty(database, now) || dismiss_spares()))
		return WM_NOT_NEEDED;
	if (task_age(&seat, now) >= WM_LONG_TASK)
	{
		give_order(number, WM_LEAVE_AFTER_TASK);
		end_duty(number);
		wm_database_unseated(database, WM_GAVE_WAY, now);
	}
	return WM_NOT_NEEDED;
}

static void
cancel_if_overdue(const WmSeat *seat, int number, int64 now)
{
	WmDatabase *database = wm_find_database(seat->database);

	if (database == NULL)
		return;
	if (database->patience == 0 || now - database->cancelled_at > 4 * database->patience)
		database->patience = FIRST_PATIENCE;
	if (Min(task_age(seat, now), now - database->cancelled_at) < database->patience)
		return;

	database->cancelled_at = now;
	database->patience *= 2;
	give_order(number, WM_CANCEL_TASK);
	(void) kill(seat->pid, SIGINT);
}

/* Asks for seats for "waiting" databases. Returns whether any worker is running. */
static bool
make_room(int waiting, int64 now)
{
	int senior = WM_NO_SEAT;
	int slowest = WM_NO_SEAT;
	WmSeat slowest_seat = {0};
	bool all_slow = true;

	(void) dismiss_spares();
	for (int number = 0; number < wm_max_workers; number++)
	{
		WmSeat seat = wm_seat_copy(number);

		if (posts[number].handle == NULL)
			continue;
		if (task_age(&seat, now) >= WM_LONG_TASK && seat.pid != 0)
		{
			if (task_age(&seat, now) > task_age(&slowest_seat, now))
			{
				slowest = number;
				slowest_seat = seat;
			}
			give_order(number, WM_LEAVE_AFTER_TASK);
			continue;
		}
		all_slow = false;
		if (seat.order != WM_STAY)
			waiting--;
		else if (senior == WM_NO_SEAT || posts[number].started_at < posts[senior].started_at)
			senior = number;
	}

	if (waiting > 0 && senior != WM_NO_SEAT && now - posts[senior].started_at >= MIN_TENURE)
		give_order(senior, WM_LEAVE_AFTER_TURN);
	if (all_slow && slowest != WM_NO_SEAT)
		cancel_if_overdue(&slowest_seat, slowest, now);
	return !all_slow || slowest != WM_NO_SEAT;
}

static void
explain_wait(const WmDatabase *database, bool any_worker, int64 now)
{
	bool seat_is_free = free_seat() != WM_NO_SEAT;

	if (any_worker && now - database->wants_since < LONG_WAIT)
		return;
	if (!seat_is_free)
		(void) complain(database->oid, "Every worker is busy. Raise watermark.max_workers, or "
									   "look in wm_workers for a flush or poll that hangs.");
	else if (complain(database->oid, "The server has no background worker to spare. "
									 "Raise max_worker_processes."))
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start a watermark worker for the database with OID %u",
					   database->oid),
				errhint("Raise max_worker_processes."));
}

/* Returns whether a database is left without a worker. */
static bool
fill_seats(int64 now)
{
	List *waiting = wm_waiting_databases(now);
	List *unserved = NIL;
	WmDatabase *database;
	ListCell *cell;

	foreach(cell, waiting)
	{
		database = lfirst(cell);
		if (!database->allows_connections)
			(void) complain(database->oid, "This database does not allow connections. "
										   "Run ALTER DATABASE with ALLOW_CONNECTIONS true.");
		else if (wm_database_is_claimed(database->oid))
			continue;
		else if (unserved != NIL || !give_duty(database, now))
			unserved = lappend(unserved, database);
	}

	if (unserved != NIL)
	{
		bool any_worker = make_room(list_length(unserved), now);

		foreach(cell, unserved)
			explain_wait(lfirst(cell), any_worker, now);
	}
	else if ((database = wm_database_to_recheck(now)) != NULL && free_seat() != WM_NO_SEAT &&
			 !wm_database_is_claimed(database->oid))
		(void) start_worker(database, free_seat(), now);
	return unserved != NIL;
}

/* Returns how long to wait before the next. */
static int64
take_turn(void)
{
	int64 now = wm_ticks();
	int64 next = now + NAP;
	bool seats_wanted;

	wm_update_databases(now);
	for (int number = 0; number < wm_max_workers; number++)
	{
		pid_t pid;

		if (posts[number].handle == NULL)
			continue;
		if (GetBackgroundWorkerPid(posts[number].handle, &pid) == BGWH_STOPPED)
			clear_post(number, now);
		else
			supervise(number, now);
	}
	if (!wm_enabled || wm_max_workers == 0)
		return NAP;
	seats_wanted = fill_seats(now);
	for (int number = 0; number < wm_max_workers; number++)
	{
		int64 at = relieve(number, seats_wanted, now);

		next = Min(next, at);
	}
	return next - wm_ticks();
}

/* Ends the workers too: only the launcher that started a worker is told when it exits. */
static void
at_launcher_exit(int code, Datum arg)
{
	wm_set_launcher(NULL);
	for (int number = 0; number < wm_max_workers; number++)
	{
		if (posts[number].handle != NULL)
			TerminateBackgroundWorker(posts[number].handle);
	}
}

void
wm_launcher_main(Datum arg)
{
	MemoryContext turn =
		AllocSetContextCreate(TopMemoryContext, "watermark launcher", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	wm_override_defaults();

	posts = MemoryContextAllocZero(TopMemoryContext, wm_max_workers * sizeof(Post));
	before_shmem_exit(at_launcher_exit, 0);
	wm_set_launcher(MyLatch);

	while (!ShutdownRequestPending)
	{
		int64 wait;

		MemoryContextSwitchTo(turn);
		wait = take_turn();
		MemoryContextReset(turn);
		wm_nap(wait);
	}

	/* Not 0, so that the postmaster starts another unless it is shutting down. */
	proc_exit(1);
}
