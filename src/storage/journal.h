/*
 * The rows of the journal.
 */
#ifndef WM_STORAGE_JOURNAL_H
#define WM_STORAGE_JOURNAL_H

#include "storage/rows.h"
#include "storage/scan.h"

/* The WmJournalRows whose writer lies in [first, last]. */
extern WmScan *wm_scan_journal(int32 stream_id, Snapshot snapshot, int64 first, int64 last);
extern bool wm_journal_is_empty(int32 stream_id);

/* The next stream after this one that has rows, counting deleted ones; or 0. */
extern int32 wm_next_journaled_stream(int32 after);

/* The transaction's open snapshots see the row at once. */
extern void wm_append_to_journal(WmJournalRow *row);
extern void wm_delete_journal(int32 stream_id);

/* An ordinary insert, which only later snapshots see. */
extern void wm_put_back_in_journal(WmJournalRow *row);

#endif
