/*
 * A live read's copy of what the journal holds for its rollup: events, and followed changes.
 */
#ifndef WM_MERGE_UNFLUSHED_H
#define WM_MERGE_UNFLUSHED_H

#include "merge/unpublished.h"
#include "state/tally.h"

/* Keeps the set's groups among the reader's "unflushed". For a WmFold, with the reader as "arg". */
extern void wm_keep_unflushed(const WmPaneSet *set, void *arg);

/*
 * Applies the changes to those, once they have all of the journal's events. "has_buffered" says
 * that some of either came from the transaction buffer.
 */
extern void wm_follow_unflushed(WmUnpublished *reader, const WmStreamStateRow *state,
								const WmTally *tally, bool has_buffered);

/* Whether the session is in an island whose changes are applied, and so is out of date. */
extern bool wm_is_changed_session(const WmUnpublished *reader, WmKey key, WmWindow bounds);

/* Visits the sessions that take the place of those. */
extern void wm_visit_changed_sessions(const WmUnpublished *reader);

#endif
