/*
 * The stored sources of a stream. See sources.h.
 */
#include "postgres.h"

#include "access/xact.h"

#include "storage/schema.h"
#include "storage/sources.h"

List *
wm_source_rows(int32 stream_id)
{
	CommandCounterIncrement();
	return wm_scan_all(wm_scan_table(&wm_source_table, "source_stream", NULL,
									 WM_WHERE(WM_EQ("stream_id", stream_id))));
}

List *
wm_sources_by_dormancy(int32 stream_id, int64 dormant)
{
	CommandCounterIncrement();
	return wm_scan_all(
		wm_scan_table(&wm_source_table, "source_stream", NULL,
					  WM_WHERE(WM_EQ("stream_id", stream_id), WM_EQ("dormant", dormant))));
}

void
wm_save_source(WmSourceRow *row)
{
	wm_save_row(&wm_source_table, row);
}

void
wm_delete_source(const WmSourceRow *row)
{
	wm_delete_row(&wm_source_table, row);
}

void
wm_delete_sources(int32 stream_id)
{
	CommandCounterIncrement();
	(void) wm_scan_delete_all(wm_scan_table(&wm_source_table, "source_stream", NULL,
											WM_WHERE(WM_EQ("stream_id", stream_id))));
}
