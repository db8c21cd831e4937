/*
 * The stored sessions of a rollup, as WmSessionRows.
 */
#ifndef WM_STORAGE_SESSIONS_H
#define WM_STORAGE_SESSIONS_H

#include "storage/rows.h"
#include "storage/scan.h"

/* Those with this hash that end after that time, in order of their ends. */
extern WmScan *wm_scan_sessions_of_hash(int32 rollup_id, Snapshot snapshot, int64 hash,
										TimestampTz end_after);

/* The same for every greater hash, in order of hash. No hash is negative. */
extern WmScan *wm_scan_sessions_after_hash(int32 rollup_id, Snapshot snapshot, int64 hash,
										   TimestampTz end_after);

/* Those that await publishing and end by then, in order of their ends. */
extern WmScan *wm_scan_due_sessions(int32 rollup_id, Snapshot snapshot, TimestampTz through);

/* Those that have their state, and whose forget_at is at most "through". */
extern WmScan *wm_scan_sessions_with_state(int32 rollup_id, Snapshot snapshot, TimestampTz through);

/* Those whose forget_at is after that time, in its order. */
extern WmScan *wm_scan_sessions_kept_after(int32 rollup_id, TimestampTz time);

/* Those whose state is forgotten and that end in (after, through], in order of their ends. */
extern WmScan *wm_scan_forgotten_sessions(int32 rollup_id, TimestampTz after, TimestampTz through);

/* A row that is deleted, or saved without data, loses its layers. */
extern void wm_save_session(WmSessionRow *row);
extern void wm_delete_session(const WmSessionRow *row);
extern void wm_delete_sessions(int32 rollup_id);

#endif
