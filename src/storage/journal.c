/*
 * The rows of the journal. See journal.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "storage/journal.h"
#include "storage/schema.h"

WmScan *
wm_scan_journal(int32 stream_id, Snapshot snapshot, int64 first, int64 last)
{
	return wm_scan_table(
		&wm_journal_table, "journal_stream", snapshot,
		WM_WHERE(WM_EQ("stream_id", stream_id), WM_GE("writer", first), WM_LE("writer", last)));
}

bool
wm_journal_is_empty(int32 stream_id)
{
	return !wm_scan_first(wm_scan_journal(stream_id, NULL, PG_INT64_MIN, PG_INT64_MAX), NULL);
}

int32
wm_next_journaled_stream(int32 after)
{
	WmScan *scan = wm_scan_table(&wm_journal_table, "journal_stream", SnapshotAny,
								 WM_WHERE(WM_GT("stream_id", after)));
	WmJournalRow row = {.stream_id = 0};

	(void) wm_scan_next(scan, &row);
	wm_scan_end(scan);
	return row.stream_id;
}

void
wm_append_to_journal(WmJournalRow *row)
{
	wm_insert_backdated_row(&wm_journal_table, row);
}

void
wm_delete_journal(int32 stream_id)
{
	CommandCounterIncrement();
	(void) wm_scan_delete_all(wm_scan_journal(stream_id, NULL, PG_INT64_MIN, PG_INT64_MAX));
}

void
wm_put_back_in_journal(WmJournalRow *row)
{
	wm_insert_row(&wm_journal_table, row);
}
