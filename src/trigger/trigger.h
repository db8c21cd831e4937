/*
 * Polling triggers: all that the worker, the views and the commands need of them.
 *
 * Everything here needs a transaction and the extension installed, unless it says otherwise.
 */
#ifndef WM_TRIGGER_H
#define WM_TRIGGER_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

#include "storage/rows.h"
#include "storage/trigger_rows.h"

/* For the worker. */

typedef struct WmTriggerEntry
{
	int32 id; /* names its slot and its WM_POLL_LOCK */
	char *name;
	int64 poll_interval; /* microseconds; 0 when only wm_poll polls it */
} WmTriggerEntry;

typedef enum WmPollOutcome
{
	WM_POLL_DONE, /* nothing more is waiting, or the trigger is gone */
	WM_POLL_MORE  /* commit, and poll again without waiting */
} WmPollOutcome;

/* This database's triggers, as WmTriggerEntry, by id. One small scan. */
extern List *wm_trigger_list(void);

/* False while a restore has not finished with the trigger. One catalog cache look-up. */
extern bool wm_trigger_ready(int32 id);

/* Takes a relation's lock if that needs no wait. */
typedef bool (*WmTryLock)(Oid relid, LOCKMODE mode);

/* Locks the tables that a poll reads, and its stream. False as soon as one cannot be had. */
extern bool wm_trigger_lock_tables(int32 id, WmTryLock try_lock);

/*
 * One poll: the rows after the watermark, and now and then the whole lookback. It stops calling a
 * slow handler after a second or two. The caller holds WM_POLL_LOCK, in READ COMMITTED, and records
 * success or failure in the slot; wm_health_begin is called here.
 */
extern WmPollOutcome wm_trigger_poll(int32 id);

/*
 * True when wm_trigger_poll, in this process, is certain to find nothing. That counts as a poll in
 * the slot. Needs no transaction and takes well under a microsecond.
 */
extern bool wm_trigger_skip_poll(int32 id);

/* For the views. This checks no rights, and locks no table of the user's. */

/* InvalidOid when unknown. */
extern Oid wm_trigger_creator(int32 id);

/* For the commands. */

/* Whether the letter is the caller's and still exists. If so, its trigger is now locked. */
extern bool wm_trigger_claim_letter(WmLetterRow *letter);

/* Whether the letter's row has now been delivered. The caller deletes the letter. */
extern bool wm_trigger_redrive(WmLetterRow *letter);

/* The names, as C strings, of the triggers that deliver to this stream. */
extern List *wm_triggers_feeding(Oid stream_relid);

/*
 * Refuses a change of on_insert to or from 'store' while a trigger feeds the stream its own rows.
 */
extern void wm_triggers_check_on_insert(Oid stream_relid, bool will_store);

/*
 * Call this before a backfill or refresh, after checking rights and before locking the stream. If a
 * trigger feeds the stream with its own rows, this locks out writers and delivers the rows that are
 * waiting, or raises an error: counted from the table now, they would count again on delivery.
 */
extern void wm_triggers_catch_up(Oid stream_relid);

/* Refuses a concurrent backfill beside such a trigger. The caller holds the flush lock. */
extern void wm_triggers_refuse_backfill(Oid stream_relid);

/* Only has such triggers deliver what is waiting now. It locks out no writer. */
extern void wm_triggers_deliver_own_rows(Oid stream_relid, const char *command);

/* Polls until no row is waiting. Checks no rights. */
extern void wm_drain_trigger(const WmTriggerRow *trigger);

/*
 * Around a change of a rollup's keys, or of keys beneath it, in one transaction. The first fires
 * the windows that are due, and the second sees to it that they do not fire again under the new
 * keys.
 */
extern void wm_triggers_before_regrouping(Oid relid);
extern void wm_triggers_after_regrouping(Oid relid);

/* For a cascade, which as in PostgreSQL needs no rights on what it drops. */
extern void wm_trigger_drop(const char *name);

#endif
