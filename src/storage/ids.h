/*
 * The ids of the events that streams have counted, as WmIdRows. catalog/ids.h has their form.
 *
 * An id is written in its event's subtransaction, so the two share one fate. The table exists once
 * the extension is updated, as it is wherever a stream has id_columns.
 */
#ifndef WM_STORAGE_IDS_H
#define WM_STORAGE_IDS_H

#include "storage/lock.h"

#include "storage/rows.h"
#include "storage/scan.h"

/*
 * Inserts the row and returns true, unless its id is there. Like a unique index, it first waits for
 * an open transaction that has inserted that id, and goes by no snapshot. "turn" is a lock that is
 * the same for equal ids. It is taken only if the table has additions, from the search to the
 * insert.
 */
extern bool wm_insert_id(WmIdRow *row, const LOCKTAG *turn);

/* Takes back a row that wm_insert_id has just inserted. */
extern void wm_take_back_id(const WmIdRow *row);

/* Those of events before that time, oldest first. */
extern WmScan *wm_scan_ids(int32 stream_id, TimestampTz before);

/* Returns how many there were. The caller has waited for the stream's writers. */
extern int64 wm_delete_ids(int32 stream_id);

/* This table's marker row (see installation.h) is written when a stream first gets id_columns. */
extern void wm_write_id_marker(void);
extern bool wm_id_marker_present(void);

#endif
