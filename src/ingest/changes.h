/*
 * Noticing that stored rows are updated or deleted.
 */
#ifndef WM_INGEST_CHANGES_H
#define WM_INGEST_CHANGES_H

#include "utils/snapshot.h"

#include "time/window.h"

/*
 * Runs a DELETE of the stream's rows, with these parameters and as the current role, whose rows are
 * no changes: they are not counted as such, and their windows stay clean. Returns their number, and
 * sets "times" to a span that holds all of their valid times, which is empty if there are none.
 * Given a snapshot, it deletes only rows that this sees, or that this transaction has written
 * since.
 */
extern int64 wm_remove_stored_rows(Oid relid, const char *sql, int nargs, Oid *types, Datum *values,
								   Snapshot snapshot, WmWindow *times);

/* The error of on_change => 'error'. */
extern void wm_refuse_change(Oid relid, const char *command) __attribute__((noreturn));

#endif
