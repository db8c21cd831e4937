/*
 * Merging journal records by rollup, pane and group, within the memory budget.
 */
#ifndef WM_MERGE_FOLD_H
#define WM_MERGE_FOLD_H

#include "utils/snapshot.h"

#include "state/indexed.h"
#include "state/pane_set.h"
#include "state/tally.h"

typedef struct WmFold
{
	/* Set by the caller. */
	const WmStreamStateRow *state;                           /* as the journal's snapshot sees it */
	bool deletes;                                            /* the journal rows that it has read */
	void (*begin_rollup)(const WmRollup *rollup, void *arg); /* before its code runs; may be NULL */
	void (*spill)(const WmPaneSet *set, void *arg);
	void *arg;
	struct WmPendingChanges *changes; /* may be NULL */

	/* If given, these say what else may be left out. */
	bool (*wants_pane)(const WmPaneBounds *pane, void *arg);
	const WmHashFilter *wanted_hashes;

	WmTally tally;
	WmPaneSet *sets;
	MemoryContext home;
	MemoryContext scratch;
} WmFold;

extern void wm_fold_begin(WmFold *fold, const WmStream *stream);
extern void wm_fold_records(WmReader records, void *arg); /* a WmFold */

/* Takes the rows that the snapshot sees. False when there are none. */
extern bool wm_fold_journal(WmFold *fold, Snapshot snapshot);

/* Spills what is left. The tally stays. */
extern void wm_fold_end(WmFold *fold);

/*
 * All of those steps, for a reader: folds this transaction's buffer, and the journal as the
 * snapshot sees it. Opens "changes", which the caller must close. True if the buffer held any
 * record.
 */
extern bool wm_fold_unflushed(WmFold *fold, const WmStream *stream, Snapshot snapshot);

#endif
