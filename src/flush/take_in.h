/*
 * The first half of a flush: what writers have counted goes into the stores and the totals.
 */
#ifndef WM_FLUSH_TAKE_IN_H
#define WM_FLUSH_TAKE_IN_H

#include "flush/frame.h"
#include "state/tally.h"

/* Adds the set to the rollup's stored panes or sessions, as changed by this flush. */
extern void wm_take_in_panes(WmFlush *flush, const WmPaneSet *set);

/* Takes in, and deletes, the journal that the snapshot sees. Returns what it means for the
 * watermark. */
extern WmTally wm_take_in_journal(WmFlush *flush, Snapshot snapshot);

#endif
