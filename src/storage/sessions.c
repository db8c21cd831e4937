/*
 * The stored sessions of a rollup, as WmSessionRows. See sessions.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "storage/fronts.h"
#include "storage/layers.h"
#include "storage/schema.h"
#include "storage/sessions.h"
#include "time/instant.h"

WmScan *
wm_scan_sessions_of_hash(int32 rollup_id, Snapshot snapshot, int64 hash, TimestampTz end_after)
{
	return wm_scan_table(&wm_session_table, "session_group", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_EQ("hash", hash),
								  WM_GT("session_end", end_after)));
}

WmScan *
wm_scan_sessions_after_hash(int32 rollup_id, Snapshot snapshot, int64 hash, TimestampTz end_after)
{
	return wm_scan_table(&wm_session_table, "session_group", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GT("hash", hash),
								  WM_GT("session_end", end_after)));
}

WmScan *
wm_scan_due_sessions(int32 rollup_id, Snapshot snapshot, TimestampTz through)
{
	return wm_scan_table(&wm_session_table, "session_due", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id),
								  WM_GE("next_end", wm_front(rollup_id, snapshot).due),
								  WM_LE("next_end", Min(through, WM_NEVER - 1))));
}

WmScan *
wm_scan_sessions_with_state(int32 rollup_id, Snapshot snapshot, TimestampTz through)
{
	WmFront front = wm_front(rollup_id, snapshot);

	return wm_scan_table(&wm_session_table, "session_expiry", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id),
								  WM_GE("forget_at", Max(front.kept, WM_NO_TIME + 1)),
								  WM_LE("forget_at", through)));
}

WmScan *
wm_scan_sessions_kept_after(int32 rollup_id, TimestampTz time)
{
	return wm_scan_table(&wm_session_table, "session_expiry", SnapshotSelf,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_GT("forget_at", time)));
}

WmScan *
wm_scan_forgotten_sessions(int32 rollup_id, TimestampTz after, TimestampTz through)
{
	return wm_scan_table(&wm_session_table, "session_expiry", NULL,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_EQ("forget_at", WM_NO_TIME),
								  WM_GT("session_end", after), WM_LE("session_end", through)));
}

void
wm_save_session(WmSessionRow *row)
{
	if (row->data == NULL && row->layers != NULL)
	{
		wm_delete_layers_of(row);
		row->layers = NULL;
	}
	wm_lower_front(row->rollup_id, row->next_end,
				   row->forget_at != WM_NO_TIME ? row->forget_at : WM_NEVER);
	wm_save_row(&wm_session_table, row);
}

void
wm_delete_session(const WmSessionRow *row)
{
	if (row->layers != NULL)
		wm_delete_layers_of(row);
	wm_delete_row(&wm_session_table, row);
}

void
wm_delete_sessions(int32 rollup_id)
{
	WmSessionRow row;
	WmScan *scan;

	CommandCounterIncrement();
	scan = wm_scan_table(&wm_session_table, "session_group", NULL,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id)));
	while (wm_scan_next(scan, &row))
		wm_delete_session(&row);
	wm_scan_end(scan);
	CommandCounterIncrement();
}
