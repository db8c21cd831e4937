/*
 * The stored definitions of streams and rollups, and each stream's state row. See streams.h.
 */
#include "postgres.h"

#include "access/xact.h"

#include "storage/schema.h"
#include "storage/streams.h"

bool
wm_find_stream_row(Oid relid, WmStreamRow *row)
{
	return wm_scan_first(
		wm_scan_table(&wm_stream_table, "stream_relid", NULL, WM_WHERE(WM_EQ("relid", relid))),
		row);
}

bool
wm_find_stream_row_by_id(int32 id, WmStreamRow *row)
{
	return wm_scan_first(
		wm_scan_table(&wm_stream_table, "stream_pkey", NULL, WM_WHERE(WM_EQ("id", id))), row);
}

List *
wm_stream_rows(void)
{
	return wm_scan_all(
		wm_scan_table(&wm_stream_table, "stream_pkey", NULL, WM_WHERE(WM_GT("id", 0))));
}

void
wm_save_stream_row(WmStreamRow *row)
{
	wm_save_row(&wm_stream_table, row);
}

void
wm_delete_stream_row(int32 id)
{
	CommandCounterIncrement();
	(void) wm_scan_delete_all(
		wm_scan_table(&wm_rollup_table, "rollup_stream", NULL, WM_WHERE(WM_EQ("stream_id", id))));
	(void) wm_scan_delete_all(wm_scan_table(&wm_stream_state_table, "stream_state_pkey", NULL,
											WM_WHERE(WM_EQ("stream_id", id))));
	(void) wm_scan_delete_all(
		wm_scan_table(&wm_stream_table, "stream_pkey", NULL, WM_WHERE(WM_EQ("id", id))));
}

WmScan *
wm_scan_stream_state(int32 stream_id, Snapshot snapshot)
{
	return wm_scan_table(&wm_stream_state_table, "stream_state_pkey", snapshot,
						 WM_WHERE(WM_EQ("stream_id", stream_id)));
}

WmScan *
wm_scan_stream_states(void)
{
	return wm_scan_table(&wm_stream_state_table, "stream_state_pkey", NULL,
						 WM_WHERE(WM_GT("stream_id", 0)));
}

bool
wm_find_stream_state(int32 stream_id, Snapshot snapshot, WmStreamStateRow *row)
{
	return wm_scan_first(wm_scan_stream_state(stream_id, snapshot), row);
}

void
wm_write_stream_state(WmStreamStateRow *row)
{
	wm_save_row(&wm_stream_state_table, row);
}

bool
wm_find_rollup_row(Oid relid, WmRollupRow *row)
{
	return wm_scan_first(
		wm_scan_table(&wm_rollup_table, "rollup_relid", NULL, WM_WHERE(WM_EQ("relid", relid))),
		row);
}

bool
wm_find_rollup_row_by_id(int32 id, WmRollupRow *row)
{
	return wm_scan_first(
		wm_scan_table(&wm_rollup_table, "rollup_pkey", NULL, WM_WHERE(WM_EQ("id", id))), row);
}

List *
wm_rollup_rows(int32 stream_id)
{
	return wm_scan_all(wm_scan_table(&wm_rollup_table, "rollup_stream", NULL,
									 WM_WHERE(WM_EQ("stream_id", stream_id))));
}

List *
wm_all_rollup_rows(void)
{
	return wm_scan_all(
		wm_scan_table(&wm_rollup_table, "rollup_relid", NULL, WM_WHERE(WM_GT("relid", 0))));
}

void
wm_save_rollup_row(WmRollupRow *row)
{
	wm_save_row(&wm_rollup_table, row);
}

void
wm_delete_rollup_row(const WmRollupRow *row)
{
	wm_delete_row(&wm_rollup_table, row);
}
