/*
 * Finding the journal rows that no flush has taken in, without stepping over those that one has.
 *
 * While any old snapshot is open, deleted rows stay in the index: after an hour, all of that hour's
 * commits. So rows are indexed by their writer's transaction id, and a flush notes in the state row
 * which writers its snapshot could not see. Only those can have rows left.
 *
 * Ids mean nothing on another server. A note that this one has not written since it started is
 * ignored, and then all of the stream's rows are read.
 */
#ifndef WM_UNREAD_H
#define WM_UNREAD_H

#include "storage/rows.h"
#include "storage/scan.h"

typedef struct WmUnread
{
	int32 stream_id;
	Snapshot snapshot;
	const int64 *writers; /* still to be scanned; the last stands for all later ones too */
	int count;
	WmScan *scan; /* stands on the row last returned */
} WmUnread;

/* What a journal row that is written now holds as its "writer". */
extern int64 wm_journal_writer(void);

/* The note of a flush that has taken in all that the snapshot sees. */
extern ArrayType *wm_unread_after(Snapshot snapshot);

/* "state" must be visible to the snapshot, or have been before it. NULL is the latest snapshot. */
extern WmUnread wm_unread_begin(const WmStreamStateRow *state, Snapshot snapshot);
extern bool wm_unread_next(WmUnread *unread, WmJournalRow *row);
extern void wm_unread_end(WmUnread *unread);

#endif
