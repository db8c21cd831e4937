/*
 * What some events mean for their stream as a whole: its totals and its watermark.
 */
#ifndef WM_TALLY_H
#define WM_TALLY_H

#include "aggregate/groups.h"
#include "catalog/stream.h"
#include "time/newest.h"
#include "time/spans.h"

typedef struct WmTally
{
	const WmStream *stream;
	int64 verdicts[WM_VERDICTS];
	int64 duplicates;
	int64 ignored_changes;
	WmSpans *unclean; /* by rollup: where its windows have ceased to be clean */
	struct WmPendingChanges
		*changes; /* where a reader keeps them; NULL if it has no use for them */
	WmNewest *newest;
	WmGroups *sources; /* NULL without a source_column; a group's state is its WmNewest pointer */
} WmTally;

/* It lives in the current memory context. */
extern WmTally wm_tally(const WmStream *stream);

/*
 * Notes that a stored row of that time is not counted as it stands in the rollup at that position.
 */
extern void wm_tally_unclean(WmTally *tally, int rollup, TimestampTz time);

/* Makes the source if need be. */
extern WmNewest *wm_tally_source(WmTally *tally, WmKey source);

#endif
