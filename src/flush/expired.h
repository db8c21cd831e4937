/*
 * The stretches of time in which retention has deleted a rollup's results.
 *
 * Such a window leaves no other trace. Without this one, a rewind would open it again, and the next
 * event would be published as all that it ever had. The stream's state row keeps a few stretches
 * for each rollup, and joins the nearest ones when there are more.
 */
#ifndef WM_FLUSH_EXPIRED_H
#define WM_FLUSH_EXPIRED_H

#include "flush/frame.h"

typedef struct WmExpired
{
	int64 rollup_id;
	WmWindow span;
	int64 unstored; /* 1 if some of its events were not in the stream's table */
} WmExpired;

/* The rollup's WmExpired, in order of time. */
extern List *wm_expired_spans(const WmStreamStateRow *state, const WmRollup *rollup);

/* Whether the window lies within one of such a list. */
extern bool wm_was_expired(const List *spans, WmWindow window);

/* Adds a window to such a list. */
extern List *wm_add_expired(List *spans, const WmRollup *rollup, WmWindow window, bool unstored);
extern void wm_set_expired_spans(WmFlush *flush, const WmRollup *rollup, const List *spans);

/* Retention deletes the windows that end by this time. */
extern TimestampTz wm_retention_cut(const WmStreamStateRow *state, const WmRollup *rollup);

#endif
