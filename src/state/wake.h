/*
 * Telling the workers that there is work, once the transaction that made it has committed, and the
 * fixed shared memory through which backends, the launcher and the workers find each other.
 *
 * A wake is only a hint that saves waiting: the workers find everything in the tables.
 */
#ifndef WM_WAKE_H
#define WM_WAKE_H

#include "nodes/pg_list.h"
#include "storage/latch.h"

#include "state/shared.h"

/* A stream or trigger was made or changed: the database may need a worker, or a new schedule. */
extern void wm_wake_for_definition(void);

/* A window may close, or has: flush this stream, or poll this trigger, without waiting. */
extern void wm_wake_for_close(int32 id);

/* For the shared memory hooks. */
extern void wm_wake_request(void);
extern void wm_wake_startup(void);

/* Whether a prepared transaction has changed a definition. COMMIT PREPARED wakes nobody. */
extern bool wm_definition_is_prepared(void);

/* The launcher's side. A NULL latch says that it has gone. */
extern void wm_set_launcher(Latch *latch);

/* NULL if there is none. It is in shared memory, so setting it is safe at any later time. */
extern Latch *wm_launcher_latch(void);

/* The OIDs of the databases woken since the last call. "all" is set when there were too many. */
extern List *wm_take_woken_databases(bool *all);

/* Its health says why the launcher cannot give the database a worker. */
static inline WmSlotKey
wm_launch_key(Oid database)
{
	return (WmSlotKey){.database = database};
}

typedef enum WmActivity
{
	WM_STARTING,
	WM_WAITING,
	WM_FLUSHING,
	WM_POLLING,
	WM_VACUUMING
} WmActivity;

/* What the launcher asks of a worker, in rising order of urgency. */
typedef enum WmOrder
{
	WM_STAY,
	WM_LEAVE_AFTER_TURN,
	WM_LEAVE_AFTER_TASK,
	WM_CANCEL_TASK /* and leave; SIGINT follows */
} WmOrder;

/* Why a worker left. */
typedef enum WmParting
{
	WM_DIED,
	WM_GAVE_WAY,
	WM_NO_WORK,
	WM_NOT_INSTALLED
} WmParting;

#define WM_NOT_NEEDED PG_INT64_MAX

/*
 * There are watermark.max_workers seats, numbered from 0. Of a database's workers one is on duty:
 * it takes the wakes and begins tasks. The others finish a slow task, or wait as spares.
 */
typedef struct WmSeat
{
	/* Written by the launcher. */
	Oid database;
	uint32 generation; /* tells a worker that started too late that the seat is not its own */
	WmOrder order;
	bool on_duty;
	bool relieves; /* it took the duty straight from another, so no wake has been missed */

	/* Written by the worker. */
	int pid; /* 0 while the seat is empty */
	Latch *latch;
	TimestampTz started_at;
	int tasks; /* the automatic streams and triggers that it serves */
	WmActivity activity;
	int64 active_since; /* by wm_ticks */
	int32 task;         /* the stream or trigger that it is busy with, or 0 */
	int64 needed_at;    /* while busy: when other work may be due, or WM_NOT_NEEDED */
	int64 memory_bytes;
	WmParting parting;
	char last_error[WM_ERROR_LENGTH];
} WmSeat;

static inline bool
wm_seat_is_busy(const WmSeat *seat)
{
	return seat->activity != WM_STARTING && seat->activity != WM_WAITING;
}

/* The lock is a spinlock: only assign fields under it. */
extern WmSeat *wm_seat_lock(int number);
extern void wm_seat_unlock(int number);
extern WmSeat wm_seat_copy(int number);

/* A set of stream ids that may hold a few too many. */
#define WM_ID_SET_WORDS 256

typedef struct WmIdSet
{
	uint64 words[WM_ID_SET_WORDS];
} WmIdSet;

extern bool wm_id_set_has(const WmIdSet *set, int32 id);
extern bool wm_id_set_is_empty(const WmIdSet *set);

/* A worker's side: the wakes since the last call. Only the one on duty may take those of closes. */
extern bool wm_take_definition_wake(int seat);
extern void wm_take_close_wakes(WmIdSet *streams);

/* Has the seat's worker read the tables afresh, at once. */
extern void wm_ask_for_census(int seat);
extern bool wm_census_is_asked(int seat);

/* Whether the database has a wake for a stream or trigger that none of its workers is busy with. */
extern bool wm_close_wake_waits(Oid database);

#endif
