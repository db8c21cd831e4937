/*
 * A flush: takes in the journal, moves the watermark, publishes windows and forgets final ones.
 */
#ifndef WM_FLUSH_H
#define WM_FLUSH_H

#include "flush/frame.h"

typedef struct WmFlushOptions
{
	bool force;   /* publish open windows too */
	bool advance; /* move the watermark to at least advance_to */
	TimestampTz advance_to;

	/* While a rollup is being backfilled, this is called in place of wm_flush_take_in, if it is
	 * set. */
	void (*backfill)(WmFlush *flush, struct WmFlushOptions options);
} WmFlushOptions;

/*
 * Flushes the stream on that table, in the caller's READ COMMITTED transaction, which must have an
 * active snapshot. Takes the stream's locks, checks no rights, and runs user code as each result
 * table's owner. Calls wm_health_begin, but leaves the outcome to the caller. Returns the number of
 * result rows written.
 */
extern int64 wm_flush_stream(Oid relid, WmFlushOptions options);

/* Its two halves, for a refresh to work between. The first returns the snapshot it took in. */
extern Snapshot wm_flush_take_in(WmFlush *flush, WmFlushOptions options);
extern void wm_flush_give_out(WmFlush *flush, bool force);

#endif
