/*
 * Applying the journal's changes in a flush, and keeping those that cannot be applied.
 *
 * Such a change becomes a dead letter of the rollups that refused it, and leaves its windows there
 * not clean. The letter is not "stored": it stands for no row, and a redrive leaves it alone.
 */
#ifndef WM_FLUSH_CHANGES_H
#define WM_FLUSH_CHANGES_H

#include "flush/frame.h"
#include "state/changes.h"

/* The events that the snapshot sees, and its caveats, must have been taken in. */
extern void wm_take_in_changes(WmFlush *flush, WmPendingChanges *pending, Snapshot snapshot);

extern bool wm_is_unapplied_change(const WmLetterRow *letter);

/* Whether it is such a letter, and shows what an UPDATE made of a row. */
extern bool wm_is_unapplied_new_row(const WmLetterRow *letter);

/* How many counted rows such changes have taken out of the window. */
extern int64 wm_unapplied_removals(const WmFlush *flush, int32 rollup_id, WmWindow window);

/* For when the rollup has computed all windows of these times again. */
extern void wm_release_unapplied(const WmFlush *flush, int32 rollup_id, WmWindow times);

#endif
