/*
 * The tables of polling triggers. Reads see what was last committed, and a write is visible at
 * once.
 */
#ifndef WM_STORAGE_TRIGGERS_H
#define WM_STORAGE_TRIGGERS_H

#include "storage/scan.h"
#include "storage/trigger_rows.h"

/* NULL when there is none. */
extern WmTriggerRow *wm_trigger_by_id(int32 id);
extern WmTriggerRow *wm_trigger_by_name(const char *name);

/* Every WmTriggerRow, by id. */
extern List *wm_all_triggers(void);
extern void wm_save_trigger(WmTriggerRow *row);

static inline bool
wm_fires_on_windows(const WmTriggerRow *trigger)
{
	return trigger->fire_on != NULL;
}

/* Those that fire on the windows of this result table, or for InvalidOid of any. */
extern List *wm_window_triggers(Oid relid);

/* With its progress, its delivered rows and its retries. */
extern void wm_delete_trigger(int32 id);

/* NULL when there is none. */
extern WmProgressRow *wm_find_progress(int32 id);

/* For a holder of the poll lock. */
extern WmProgressRow *wm_load_progress(const WmTriggerRow *trigger);
extern void wm_save_progress(WmProgressRow *row);

/* The WmDeliveredRows that end in [from, to], and begin by "begin_by". */
extern WmScan *wm_scan_delivered(int32 trigger_id, TimestampTz from, TimestampTz to,
								 TimestampTz begin_by);

/* Those that may hold this time, and have an id greater than "last_id". */
extern WmScan *wm_scan_delivered_after(int32 trigger_id, TimestampTz time, int64 last_id);

/* Those that hold only this one time, from "first_id" on. */
extern WmScan *wm_scan_delivered_ties(int32 trigger_id, TimestampTz time, int64 first_id);

extern void wm_insert_delivered(WmDeliveredRow *row);
extern void wm_delete_delivered(const WmDeliveredRow *row);

/* The WmRetryRows that are due in [from, to], the earliest first. */
extern WmScan *wm_scan_retries(int32 trigger_id, TimestampTz from, TimestampTz to);
extern void wm_save_retry(WmRetryRow *row);
extern void wm_delete_retry(const WmRetryRow *row);

/* A trigger's WmDueRows: of one kind, and all. */
extern WmScan *wm_scan_due(int32 trigger_id, WmDueKind kind, Snapshot snapshot);
extern WmScan *wm_scan_all_due(int32 trigger_id);
extern void wm_insert_due(WmDueRow row);
extern void wm_delete_due(const WmDueRow *row);

/* Those of triggers that are gone. A flush may leave one while its trigger is being dropped. */
extern void wm_delete_orphaned_due(void);

#endif
