/*
 * Dropping a compiled stream when something other than its own table changes.
 */
#ifndef WM_WATCH_H
#define WM_WATCH_H

/* Each holds until the next change. Call it before reading what is watched. */
extern void wm_watch_relation(Oid relid, Oid stream);
extern void wm_watch_type(Oid type, Oid stream);

#endif
