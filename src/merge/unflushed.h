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

#endif
