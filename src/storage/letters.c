/*
 * The stored dead letters, as WmLetterRows. See letters.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "storage/installation.h"
#include "storage/letters.h"
#include "storage/schema.h"

WmScan *
wm_scan_letters(int64 first, int64 last)
{
	return wm_scan_table(&wm_letter_table, "dead_letter_pkey", NULL,
						 WM_WHERE(WM_GE("id", Max(first, 1)), WM_LE("id", last)));
}

bool
wm_find_letter(int64 id, WmLetterRow *row)
{
	return wm_scan_first(wm_scan_letters(id, id), row);
}

int64
wm_last_letter_id(void)
{
	WmScan *scan = wm_scan_table(&wm_letter_table, "dead_letter_pkey", SnapshotAny, NULL);
	WmLetterRow last = {.id = 0};

	(void) wm_scan_previous(scan, &last);
	wm_scan_end(scan);
	return last.id;
}

WmScan *
wm_scan_stream_letters(int32 stream_id, Snapshot snapshot)
{
	return wm_scan_table(&wm_letter_table, "dead_letter_stream", snapshot,
						 WM_WHERE(WM_EQ("stream_id", stream_id)));
}

List *
wm_scan_letters_within(int32 stream_id, Snapshot snapshot, int64 reading, WmWindow range)
{
	const WmBound *parts[] = {
		WM_WHERE(WM_EQ("stream_id", stream_id), WM_LT("time_reading", reading)),
		WM_WHERE(WM_EQ("stream_id", stream_id), WM_GT("time_reading", reading)),
		WM_WHERE(WM_EQ("stream_id", stream_id), WM_EQ("time_reading", reading),
				 WM_GE("event_time", range.start), WM_LT("event_time", range.end))};
	List *scans = NIL;

	if (!wm_is_updated())
		return list_make1(wm_scan_stream_letters(stream_id, snapshot));
	for (size_t i = 0; i < lengthof(parts); i++)
		scans =
			lappend(scans, wm_scan_table(&wm_letter_table, "dead_letter_time", snapshot, parts[i]));
	return scans;
}

WmScan *
wm_scan_letters_by_time(int32 stream_id, Snapshot snapshot, TimestampTz from, TimestampTz before)
{
	return wm_scan_table(&wm_letter_table, "dead_letter_event_time", snapshot,
						 WM_WHERE(WM_EQ("stream_id", stream_id), WM_GE("event_time", from),
								  WM_LT("event_time", before)));
}

WmScan *
wm_scan_withheld(int32 rollup_id, Snapshot snapshot, TimestampTz after, TimestampTz through)
{
	return wm_scan_table(&wm_letter_table, "dead_letter_window", snapshot,
						 WM_WHERE(WM_EQ("withheld_by", rollup_id), WM_GT("window_end", after),
								  WM_LE("window_end", through)));
}

List *
wm_withheld_of_hash(int32 rollup_id, TimestampTz window_end, int64 hash)
{
	return wm_scan_all(
		wm_scan_table(&wm_letter_table, "dead_letter_window", SnapshotSelf,
					  WM_WHERE(WM_EQ("withheld_by", rollup_id), WM_EQ("window_end", window_end),
							   WM_EQ("group_hash", hash))));
}

void
wm_save_letter(WmLetterRow *row)
{
	wm_save_row(&wm_letter_table, row);
}

void
wm_delete_letter(const WmLetterRow *row)
{
	wm_delete_row(&wm_letter_table, row);
}

void
wm_delete_stream_letters(int32 stream_id)
{
	CommandCounterIncrement();
	(void) wm_scan_delete_all(wm_scan_stream_letters(stream_id, NULL));
}

bool
wm_is_letter_of(const WmLetterRow *letter, const char *trigger)
{
	return letter->trigger_name != NULL &&
		   strcmp(text_to_cstring(letter->trigger_name), trigger) == 0;
}
