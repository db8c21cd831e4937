/*
 * A rollup's publish_every: publishing changed open windows by the clock.
 *
 * The state row's "published_early" says when that last happened for each such rollup. A rollup in
 * which nothing waits is not written, so the first change after a quiet time is published at once.
 */
#ifndef WM_FLUSH_EARLY_H
#define WM_FLUSH_EARLY_H

#include "flush/frame.h"

/* The first reading of the clock at which the rollup has such windows to publish, or WM_NEVER. */
extern TimestampTz wm_early_due_at(const WmFlush *flush, const WmRollup *rollup);

/* Notes that this flush has published them. */
extern void wm_note_published_early(WmFlush *flush, const WmRollup *rollup);

#endif
