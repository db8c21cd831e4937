/*
 * Shared memory: a slot for each stream, rollup and trigger. Panes are in cache.h.
 *
 * Nothing here is the truth. Any slot may be forgotten at any time, as a restart forgets them all,
 * and is then filled again from the tables. A slot's lock guards all of its fields; hold only one
 * at a time, and do nothing under it that might wait.
 */
#ifndef WM_SHARED_H
#define WM_SHARED_H

#include "datatype/timestamp.h"
#include "lib/dshash.h"
#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "utils/dsa.h"

#define WM_ERROR_LENGTH 512

typedef struct WmSlotKey
{
	Oid database;
	Oid installation; /* wm_catalog's OID, which differs when the extension is made again */
	int32 id;         /* of a stream, rollup or trigger; 0 for the database as a whole */
} WmSlotKey;

/* What a writer needs of the stream's state row. */
typedef struct WmMarks
{
	int64 version;
	TimestampTz watermark;
	TimestampTz final_cut;
	TimestampTz next_close;
	int64 writer_epoch;
} WmMarks;

/* How the latest flushes or polls went. All zero in a new slot. */
typedef struct WmHealth
{
	int failures; /* in a row */
	TimestampTz failed_at;
	char error[WM_ERROR_LENGTH];
	int blocked_by_pid; /* whose lock made the worker skip it; -1 for a prepared transaction */
	TimestampTz blocked_since;
	bool has_run;
	TimestampTz first_run_at; /* since the server started */
	TimestampTz last_run_at;
} WmHealth;

/* What a worker must know of a stream or trigger to carry on another's schedule. */
typedef struct WmPace
{
	bool urgent;      /* need not wait for its interval */
	int64 started_at; /* of a worker's last run, by wm_ticks; or 0 */
} WmPace;

/* That a rollup's groups were found under the hashes that their keys have on this server. */
typedef struct WmHashCheck
{
	bool passed;
	uint64 hash_version; /* of the keys' hash functions, and the layout */
	int64 flush_id;      /* the stream's last at the time */

	/* The check saw uncommitted writes, and holds only within their subtransaction; else all 0. */
	int pid;
	LocalTransactionId transaction;
	SubTransactionId subtransaction;
} WmHashCheck;

typedef struct WmSlot
{
	WmSlotKey key;
	WmHealth health;

	/* worker/schedule.c */
	WmPace pace;

	/* state/marks.c */
	bool marks_valid;
	uint64 marks_generation;
	WmMarks marks;

	/* state/cache.c */
	TimestampTz closed_through;

	/* state/checks.c, in a rollup's slot */
	WmHashCheck hash_check;
	TimestampTz tzdata_loaded_after;

	/* state/letters.c, in the database's slot */
	int64 last_letter_id;
} WmSlot;

/* Grows whenever any stream's marks are about to change. */
extern pg_atomic_uint64 *wm_marks_generation;

/* For the shared memory hooks. */
extern void wm_shared_request(void);
extern void wm_shared_startup(void);

/* Needs a transaction. */
extern WmSlotKey wm_slot_key(int32 id);

/* wm_slot_read shares the lock, and may return NULL. wm_slot_write makes the slot if need be. */
extern const WmSlot *wm_slot_read(WmSlotKey key);
extern WmSlot *wm_slot_write(WmSlotKey key);
extern void wm_slot_release(const WmSlot *slot);

/* Forgets one slot, or each one that "is_dead" picks. */
extern void wm_slot_forget(WmSlotKey key);
extern void wm_slots_forget(bool (*is_dead)(WmSlotKey key, void *arg), void *arg);

/* A dshash whose area begins in "place" and may grow. Attachments last as long as the process. */
extern dshash_table_handle wm_create_shared_table(void *place, Size size, int tranche,
												  Size key_size, Size entry_size);
extern dshash_table *wm_attach_shared_table(void *place, dshash_table_handle handle, int tranche,
											Size key_size, Size entry_size);
extern dsa_area *wm_attach_area(void *place);

extern WmHealth wm_health(WmSlotKey key);

/* These need no transaction. A run that begins is not yet known to succeed. */
extern TimestampTz wm_health_begin(WmSlotKey key, TimestampTz clock); /* returns first_run_at */
extern void wm_health_succeed(WmSlotKey key);
extern void wm_health_fail(WmSlotKey key, TimestampTz clock, const char *message);

#endif
