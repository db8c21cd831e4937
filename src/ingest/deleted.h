/*
 * The rows that this transaction has deleted from streams that follow changes, by their digests. An
 * INSERT of an equal row puts it back, and is no event.
 */
#ifndef WM_INGEST_DELETED_H
#define WM_INGEST_DELETED_H

#include "state/changes.h"

/*
 * Each takes about 60 bytes. An INSERT of any later one is an event, and the results are the same.
 */
#define WM_MAX_DELETED_ROWS 10000000

extern bool wm_has_deleted_rows(void);
extern void wm_note_deleted_row(WmDigest row);

/* False when no such row has been deleted, or all have been put back. */
extern bool wm_take_deleted_row(WmDigest row);

#endif
