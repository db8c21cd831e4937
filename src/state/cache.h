/*
 * The open panes in shared memory: copies of their blocks.
 *
 * A block never changes and its id is never used again, so a copy cannot be stale: a reader finds
 * the blocks that its snapshot sees in the pane store, and takes their contents from here if it
 * can. Only the holder of the flush lock adds copies, and when memory is full it adds none.
 */
#ifndef WM_CACHE_H
#define WM_CACHE_H

#include "datatype/timestamp.h"

#include "state/shared.h"

/*
 * Drops the stream's copies unless they were left by flush "expected", as after a rollback. They
 * then count as those of flush "next".
 */
extern void wm_cache_match(WmSlotKey stream, int64 expected, int64 next);

/* False when there is no room. */
extern bool wm_cache_put(WmSlotKey stream, int64 id, TimestampTz last_end, const bytea *data);
extern bool wm_cache_has(WmSlotKey stream, int64 id);

/* A copy in the current memory context, or NULL. */
extern bytea *wm_cache_get(WmSlotKey stream, int64 id);
extern void wm_cache_remove(WmSlotKey stream, int64 id);

/* Drops the panes whose windows are all closed. */
extern void wm_cache_drop_closed(WmSlotKey stream, TimestampTz watermark);

#endif
