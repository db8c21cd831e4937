/*
 * Keeping the rows of a stream's sources, at a cost that follows those that can move its watermark.
 *
 * A source that is quiet, and whose own watermark is behind all of the stream's, decides nothing.
 * Such sources are made dormant: a flush does not read them, and finds one that sends again by the
 * hash of its key. The state row bounds their times. Whenever those bounds do not prove that every
 * dormant source is still quiet and behind, or the stored hashes are another server's, a flush
 * reads all rows. So nothing that moves a watermark back or changes a setting needs to know of
 * them.
 */
#ifndef WM_FLUSH_SOURCES_H
#define WM_FLUSH_SOURCES_H

#include "flush/frame.h"
#include "state/tally.h"
#include "time/rules.h"

/*
 * Brings the rows of the tally's sources up to date. Returns those WmSourceRows that may move a
 * watermark that is at "least_watermark" or beyond, and perhaps others.
 */
extern List *wm_take_in_sources(WmFlush *flush, WmTally *tally, TimestampTz least_watermark);

/* Takes every source's times back to at most "limit". The next wm_take_in_sources returns all. */
extern void wm_cap_sources(WmFlush *flush, TimestampTz limit);

/* Adds a tally's times. A writer's clock may have been wrong where the flush's is right. */
static inline void
wm_add_newest(WmNewest *into, const WmNewest *from, TimestampTz clock)
{
	for (int i = 0; i < from->count; i++)
		wm_newest_add(into, wm_credible_time(from->times[i], clock));
}

#endif
