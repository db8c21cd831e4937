/*
 * The tables of polling triggers. Reads see what was last committed, and a write is visible at
 * once. See triggers.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"

#include "storage/installation.h"
#include "storage/schema.h"
#include "storage/triggers.h"

static void *
only_row(WmScan *scan)
{
	List *rows = wm_scan_all(scan);

	return rows == NIL ? NULL : linitial(rows);
}

WmTriggerRow *
wm_trigger_by_id(int32 id)
{
	return only_row(
		wm_scan_table(&wm_trigger_table, "trigger_pkey", NULL, WM_WHERE(WM_EQ("id", id))));
}

WmTriggerRow *
wm_trigger_by_name(const char *name)
{
	return only_row(wm_scan_table(&wm_trigger_table, "trigger_name", NULL,
								  WM_WHERE(WM_EQ("name", CStringGetTextDatum(name)))));
}

List *
wm_all_triggers(void)
{
	return wm_scan_all(wm_scan_table(&wm_trigger_table, "trigger_pkey", NULL, NULL));
}

List *
wm_window_triggers(Oid relid)
{
	List *triggers = NIL;
	WmTriggerRow row;
	WmScan *scan;

	if (!wm_is_updated())
		return NIL;
	scan = wm_scan_table(&wm_trigger_table, "trigger_pkey", NULL, NULL);
	while (wm_scan_next(scan, &row))
	{
		if (!wm_fires_on_windows(&row) || (OidIsValid(relid) && row.source.relid != relid))
			continue;
		triggers = lappend(triggers, palloc(sizeof(row)));
		wm_scan_keep(scan, llast(triggers));
	}
	wm_scan_end(scan);
	return triggers;
}

void
wm_save_trigger(WmTriggerRow *row)
{
	wm_save_row(&wm_trigger_table, row);
	CommandCounterIncrement();
}

void
wm_delete_trigger(int32 id)
{
	(void) wm_scan_delete_all(
		wm_scan_table(&wm_trigger_table, "trigger_pkey", NULL, WM_WHERE(WM_EQ("id", id))));
	(void) wm_scan_delete_all(wm_scan_table(&wm_progress_table, "trigger_watermark_pkey", NULL,
											WM_WHERE(WM_EQ("trigger_id", id))));
	(void) wm_scan_delete_all(wm_scan_table(&wm_delivered_table, "trigger_delivered_pkey", NULL,
											WM_WHERE(WM_EQ("trigger_id", id))));
	(void) wm_scan_delete_all(wm_scan_table(&wm_retry_table, "trigger_retry_pkey", NULL,
											WM_WHERE(WM_EQ("trigger_id", id))));
}

WmProgressRow *
wm_find_progress(int32 id)
{
	WmScan *scan = wm_scan_table(&wm_progress_table, "trigger_watermark_pkey", NULL,
								 WM_WHERE(WM_EQ("trigger_id", id)));
	WmProgressRow *progress = palloc(sizeof(WmProgressRow));
	bool found = wm_scan_next_kept(scan, progress);

	progress->is_ours = found && wm_scan_row_is_ours(scan);
	wm_scan_end(scan);
	return found ? progress : NULL;
}

WmProgressRow *
wm_load_progress(const WmTriggerRow *trigger)
{
	WmProgressRow *progress = wm_find_progress(trigger->id);

	if (progress == NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("trigger \"%s\" has no row in wm_catalog.trigger_watermark", trigger->name),
				errhint("Drop the trigger and create it again, with start_at."));
	if (!progress->is_ours)
		progress->reached_before = Min(progress->reached, progress->watermark);
	return progress;
}

void
wm_save_progress(WmProgressRow *row)
{
	row->version += ItemPointerIsValid(&row->tid);
	wm_save_row(&wm_progress_table, row);
	CommandCounterIncrement();
}

WmScan *
wm_scan_delivered(int32 trigger_id, TimestampTz from, TimestampTz to, TimestampTz begin_by)
{
	return wm_scan_table(&wm_delivered_table, "trigger_delivered_pkey", NULL,
						 WM_WHERE(WM_EQ("trigger_id", trigger_id), WM_GE("last_time", from),
								  WM_LE("last_time", to), WM_LE("first_time", begin_by)));
}

WmScan *
wm_scan_delivered_after(int32 trigger_id, TimestampTz time, int64 last_id)
{
	return wm_scan_table(&wm_delivered_table, "trigger_delivered_pkey", NULL,
						 WM_WHERE(WM_EQ("trigger_id", trigger_id), WM_GE("last_time", time),
								  WM_LE("first_time", time), WM_GT("id", last_id)));
}

WmScan *
wm_scan_delivered_ties(int32 trigger_id, TimestampTz time, int64 first_id)
{
	return wm_scan_table(&wm_delivered_table, "trigger_delivered_pkey", NULL,
						 WM_WHERE(WM_EQ("trigger_id", trigger_id), WM_EQ("last_time", time),
								  WM_EQ("first_time", time), WM_GE("id", first_id)));
}

void
wm_insert_delivered(WmDeliveredRow *row)
{
	wm_insert_row(&wm_delivered_table, row);
	CommandCounterIncrement();
}

void
wm_delete_delivered(const WmDeliveredRow *row)
{
	wm_delete_row(&wm_delivered_table, row);
	CommandCounterIncrement();
}

WmScan *
wm_scan_retries(int32 trigger_id, TimestampTz from, TimestampTz to)
{
	return wm_scan_table(
		&wm_retry_table, "trigger_retry_pkey", NULL,
		WM_WHERE(WM_EQ("trigger_id", trigger_id), WM_GE("retry_at", from), WM_LE("retry_at", to)));
}

void
wm_save_retry(WmRetryRow *row)
{
	wm_save_row(&wm_retry_table, row);
	CommandCounterIncrement();
}

void
wm_delete_retry(const WmRetryRow *row)
{
	wm_delete_row(&wm_retry_table, row);
	CommandCounterIncrement();
}

WmScan *
wm_scan_due(int32 trigger_id, WmDueKind kind, Snapshot snapshot)
{
	return wm_scan_table(&wm_due_table, "trigger_due_trigger", snapshot,
						 WM_WHERE(WM_EQ("trigger_id", trigger_id), WM_EQ("kind", kind)));
}

WmScan *
wm_scan_all_due(int32 trigger_id)
{
	return wm_scan_table(&wm_due_table, "trigger_due_trigger", NULL,
						 WM_WHERE(WM_EQ("trigger_id", trigger_id)));
}

void
wm_insert_due(WmDueRow row)
{
	wm_insert_row(&wm_due_table, &row);
	CommandCounterIncrement();
}

void
wm_delete_due(const WmDueRow *row)
{
	wm_delete_row(&wm_due_table, row);
	CommandCounterIncrement();
}

void
wm_delete_orphaned_due(void)
{
	WmScan *scan = wm_scan_table(&wm_due_table, "trigger_due_trigger", NULL, NULL);
	WmDueRow row;

	while (wm_scan_next(scan, &row))
	{
		if (wm_trigger_by_id(row.trigger_id) == NULL && !wm_scan_row_in_doubt(scan))
			wm_scan_delete(scan);
	}
	wm_scan_end(scan);
	CommandCounterIncrement();
}
