/*
 * Erasing all that a stream has made of the events that match: results, state, letters and sources.
 */
#ifndef WM_REPAIR_ERASE_H
#define WM_REPAIR_ERASE_H

#include "utils/tuplestore.h"

#include "flush/frame.h"
#include "repair/counts.h"
#include "repair/match.h"

/* The erasure of groups from one rollup, all of whose matching result rows have been deleted. */
typedef struct WmErasure
{
	WmFlush *flush;
	const WmRollup *rollup;
	const WmMatch *match;
	const int *keys; /* see wm_match_keys */

	WmCounts rows;    /* by pane: the matching stored rows that are no dead letters of the rollup */
	WmCounts results; /* by the end of their window: the result rows deleted */
} WmErasure;

/* A WmKeyTest, whose argument is the WmErasure. */
extern bool wm_is_erased(WmKey key, void *erasure);

/*
 * Flushes, and erases between taking in and publishing. Returns the number of result rows deleted.
 * The caller holds WM_DEFINE_LOCK, so that no event is on its way. "rows" are the matching stored
 * rows, which it goes on to delete: they have the stream's columns, of which those in use are set.
 */
extern int64 wm_erase_matches(WmFlush *flush, const WmMatch *match, Tuplestorestate *rows);

#endif
