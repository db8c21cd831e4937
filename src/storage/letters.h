/*
 * The stored dead letters, as WmLetterRows.
 */
#ifndef WM_STORAGE_LETTERS_H
#define WM_STORAGE_LETTERS_H

#include "storage/rows.h"
#include "storage/scan.h"
#include "time/window.h"

/* Those whose id lies in [first, last], in order. */
extern WmScan *wm_scan_letters(int64 first, int64 last);
extern bool wm_find_letter(int64 id, WmLetterRow *row);

/* The greatest id, counting uncommitted and deleted letters. */
extern int64 wm_last_letter_id(void);

/* A stream's letters, oldest first. Those of all triggers are under stream 0. */
extern WmScan *wm_scan_stream_letters(int32 stream_id, Snapshot snapshot);
extern bool wm_is_letter_of(const WmLetterRow *letter, const char *trigger);

/*
 * A list of scans that hold each of a stream's letters whose event, read as "reading" says, has a
 * time in the range. They also hold all that were recorded under another reading.
 */
extern List *wm_scan_letters_within(int32 stream_id, Snapshot snapshot, int64 reading,
									WmWindow range);

/* Those whose event_time lies in [from, before), in its order. Needs the updated extension. */
extern WmScan *wm_scan_letters_by_time(int32 stream_id, Snapshot snapshot, TimestampTz from,
									   TimestampTz before);

/* A rollup's result_error letters: for the windows that end in (after, through], and for one. */
extern WmScan *wm_scan_withheld(int32 rollup_id, Snapshot snapshot, TimestampTz after,
								TimestampTz through);
extern List *wm_withheld_of_hash(int32 rollup_id, TimestampTz window_end, int64 hash);

/* A new letter gets its id from wm_record_letter. */
extern void wm_save_letter(WmLetterRow *row);
extern void wm_delete_letter(const WmLetterRow *row);

extern void wm_delete_stream_letters(int32 stream_id);

#endif
