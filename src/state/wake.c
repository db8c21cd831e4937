/*
 * Waking the launcher and the workers. See wake.h.
 *
 * Wakes are noted in the backend and sent from the commit callback. An error there would be a
 * PANIC, so sending allocates nothing and takes only spinlocks. A wake from a savepoint that was
 * rolled back is sent too, which does no harm.
 *
 * The wake of a close is left at one seat of the database, and the worker on duty collects from all
 * of them. So one that arrives while the duty changes hands is neither lost nor served twice.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "base/settings.h"
#include "catalog/locks.h"
#include "state/wake.h"

#define MAX_WOKEN 64

typedef struct SharedSeat
{
	slock_t mutex; /* guards "seat" */
	WmSeat seat;
	pg_atomic_uint32 redefined;
	pg_atomic_uint64 closing[WM_ID_SET_WORDS];
} SharedSeat;

typedef struct Board
{
	slock_t mutex; /* guards all but the seats */
	Latch *launcher;
	bool all_woken;
	int woken_count;
	Oid woken[MAX_WOKEN];
	SharedSeat seats[FLEXIBLE_ARRAY_MEMBER];
} Board;

static Board *board;

/* What this transaction will send. */
static bool redefined;
static bool any_closing;
static WmIdSet closing;

static Size
board_size(void)
{
	return add_size(offsetof(Board, seats), mul_size(wm_max_workers, sizeof(SharedSeat)));
}

void
wm_wake_request(void)
{
	RequestAddinShmemSpace(board_size());
}

void
wm_wake_startup(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	board = ShmemInitStruct("watermark workers", board_size(), &found);
	if (!found)
	{
		memset(board, 0, board_size());
		SpinLockInit(&board->mutex);
		for (int i = 0; i < wm_max_workers; i++)
		{
			SpinLockInit(&board->seats[i].mutex);
			pg_atomic_init_u32(&board->seats[i].redefined, 0);
			for (int word = 0; word < WM_ID_SET_WORDS; word++)
				pg_atomic_init_u64(&board->seats[i].closing[word], 0);
		}
	}
	LWLockRelease(AddinShmemInitLock);
}

WmSeat *
wm_seat_lock(int number)
{
	SpinLockAcquire(&board->seats[number].mutex);
	return &board->seats[number].seat;
}

void
wm_seat_unlock(int number)
{
	SpinLockRelease(&board->seats[number].mutex);
}

WmSeat
wm_seat_copy(int number)
{
	WmSeat seat = *wm_seat_lock(number);

	wm_seat_unlock(number);
	return seat;
}

static uint32
word_of(int32 id)
{
	return (uint32) id / 64 % WM_ID_SET_WORDS;
}

static uint64
bit_of(int32 id)
{
	return UINT64CONST(1) << ((uint32) id % 64);
}

bool
wm_id_set_has(const WmIdSet *set, int32 id)
{
	return (set->words[word_of(id)] & bit_of(id)) != 0;
}

bool
wm_id_set_is_empty(const WmIdSet *set)
{
	static const WmIdSet none;

	return memcmp(set, &none, sizeof(none)) == 0;
}

static void
wake_launcher(void)
{
	Latch *launcher;
	int at = 0;

	SpinLockAcquire(&board->mutex);
	while (at < board->woken_count && board->woken[at] != MyDatabaseId)
		at++;
	if (at == MAX_WOKEN)
		board->all_woken = true;
	else if (at == board->woken_count)
		board->woken[board->woken_count++] = MyDatabaseId;
	launcher = board->launcher;
	SpinLockRelease(&board->mutex);
	if (launcher != NULL)
		SetLatch(launcher);
}

void
wm_ask_for_census(int seat)
{
	Latch *latch;

	if (pg_atomic_exchange_u32(&board->seats[seat].redefined, 1) != 0)
		return;
	latch = wm_seat_lock(seat)->latch;
	wm_seat_unlock(seat);
	if (latch != NULL)
		SetLatch(latch);
}

static bool
serves(int number, Oid database)
{
	bool result = wm_seat_lock(number)->database == database;

	wm_seat_unlock(number);
	return result;
}

/* The seat of this database's worker on duty, or else of another of its workers, or -1. */
static int
find_receiver(void)
{
	int found = -1;

	for (int number = 0; number < wm_max_workers; number++)
	{
		const WmSeat *seat = wm_seat_lock(number);

		if (seat->database == MyDatabaseId && seat->pid != 0 && (found < 0 || seat->on_duty))
			found = number;
		wm_seat_unlock(number);
	}
	return found;
}

/* Returns whether any of them is new there. */
static bool
leave_close_wakes(int number)
{
	pg_atomic_uint64 *words = board->seats[number].closing;
	bool news = false;

	for (int i = 0; i < WM_ID_SET_WORDS; i++)
	{
		uint64 bits = closing.words[i];

		if (bits != 0 && (pg_atomic_fetch_or_u64(&words[i], bits) & bits) != bits)
			news = true;
	}
	return news;
}

static void
send_close_wakes(void)
{
	int number = find_receiver();
	WmSeat seat;
	Latch *launcher;

	/* Look again afterwards: a worker that comes on duty later than that finds them by itself. */
	if (number < 0 || !leave_close_wakes(number) || (number = find_receiver()) < 0)
		return;
	seat = wm_seat_copy(number);
	if (seat.latch != NULL)
		SetLatch(seat.latch);
	if (wm_seat_is_busy(&seat) && seat.needed_at != WM_NOT_NEEDED &&
		(launcher = wm_launcher_latch()) != NULL)
		SetLatch(launcher);
}

static void
send_wakes(void)
{
	for (int number = 0; redefined && number < wm_max_workers; number++)
	{
		if (serves(number, MyDatabaseId))
			wm_ask_for_census(number);
	}
	if (redefined)
		wake_launcher();
	if (any_closing)
		send_close_wakes();
}

/* The flush lock of no table. A prepared transaction keeps its locks through a restart. */
static LOCKTAG
prepared_tag(void)
{
	return wm_lock_tag(WM_FLUSH_LOCK, InvalidOid);
}

bool
wm_definition_is_prepared(void)
{
	LOCKTAG tag = prepared_tag();

	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ExclusiveLock, false);
	return false;
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (!redefined && !any_closing)
		return;

	if (event == XACT_EVENT_PRE_PREPARE && redefined)
	{
		LOCKTAG tag = prepared_tag();

		(void) LockAcquire(&tag, ShareLock, false, false);
	}
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		send_wakes();
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT)
	{
		redefined = any_closing = false;
		memset(&closing, 0, sizeof(closing));
	}
}

/* False when the library was not preloaded, so that there is nobody to wake. */
static bool
watch_transaction(void)
{
	static bool registered = false;

	if (board != NULL && !registered)
	{
		RegisterXactCallback(at_transaction_end, NULL);
		registered = true;
	}
	return registered;
}

void
wm_wake_for_definition(void)
{
	if (watch_transaction())
		redefined = true;
}

/* Also the trigger on the tables of definitions, which a restore fills with COPY. */
PG_FUNCTION_INFO_V1(wm_sql_wake);
Datum
wm_sql_wake(PG_FUNCTION_ARGS)
{
	wm_wake_for_definition();
	PG_RETURN_VOID();
}

void
wm_wake_for_close(int32 id)
{
	if (!watch_transaction())
		return;
	closing.words[word_of(id)] |= bit_of(id);
	any_closing = true;
}

void
wm_set_launcher(Latch *latch)
{
	SpinLockAcquire(&board->mutex);
	board->launcher = latch;
	SpinLockRelease(&board->mutex);
}

Latch *
wm_launcher_latch(void)
{
	Latch *latch;

	SpinLockAcquire(&board->mutex);
	latch = board->launcher;
	SpinLockRelease(&board->mutex);
	return latch;
}

List *
wm_take_woken_databases(bool *all)
{
	Oid woken[MAX_WOKEN];
	List *databases = NIL;
	int count;

	SpinLockAcquire(&board->mutex);
	memcpy(woken, board->woken, sizeof(woken));
	count = board->woken_count;
	*all = board->all_woken;
	board->woken_count = 0;
	board->all_woken = false;
	SpinLockRelease(&board->mutex);

	for (int i = 0; i < count; i++)
		databases = lappend_oid(databases, woken[i]);
	return databases;
}

bool
wm_take_definition_wake(int seat)
{
	return pg_atomic_exchange_u32(&board->seats[seat].redefined, 0) != 0;
}

bool
wm_census_is_asked(int seat)
{
	return pg_atomic_read_u32(&board->seats[seat].redefined) != 0;
}

static void
gather_close_wakes(Oid database, bool take, WmIdSet *ids)
{
	memset(ids, 0, sizeof(*ids));
	for (int number = 0; number < wm_max_workers; number++)
	{
		if (!serves(number, database))
			continue;
		for (int i = 0; i < WM_ID_SET_WORDS; i++)
		{
			pg_atomic_uint64 *word = &board->seats[number].closing[i];
			uint64 bits = pg_atomic_read_u64(word);

			ids->words[i] |= take && bits != 0 ? pg_atomic_exchange_u64(word, 0) : bits;
		}
	}
}

void
wm_take_close_wakes(WmIdSet *streams)
{
	gather_close_wakes(MyDatabaseId, true, streams);
}

bool
wm_close_wake_waits(Oid database)
{
	WmIdSet ids;

	gather_close_wakes(database, false, &ids);
	for (int number = 0; number < wm_max_workers; number++)
	{
		WmSeat seat = wm_seat_copy(number);

		if (seat.database == database && seat.task != 0)
			ids.words[word_of(seat.task)] &= ~bit_of(seat.task);
	}
	return !wm_id_set_is_empty(&ids);
}
