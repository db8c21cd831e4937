/*
 * Deciding which windows to publish.
 */
#ifndef WM_PUBLISH_H
#define WM_PUBLISH_H

#include "flush/frame.h"

/*
 * Publishes each changed window that is closed, or has ended and gone quiet. With "force", or once
 * publish_every has passed, it publishes the open ones too.
 */
extern void wm_publish(WmFlush *flush, const WmRollup *rollup, bool force);

/* The same, looking at every window that ends by "horizon", and noting those that are done. */
extern void wm_publish_through(WmFlush *flush, const WmRollup *rollup, TimestampTz horizon,
							   bool force);

/* Whether a changed window that ends then, and last took an event at "changed_at", is due. */
extern bool wm_is_ready(const WmFlush *flush, TimestampTz end, TimestampTz changed_at, bool force);

/* Tries a withheld result again. Its window has kept its state for this, even if it is final. */
extern void wm_publish_withheld(WmFlush *flush, const WmRollup *rollup, const WmLetterRow *letter);

#endif
