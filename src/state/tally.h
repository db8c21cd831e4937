/*
 * What some events mean for their stream as a whole: its totals and its watermark.
 */
#ifndef WM_TALLY_H
#define WM_TALLY_H

#include "aggregate/groups.h"
#include "catalog/stream.h"
#include "time/newest.h"

typedef struct WmTally
{
	const WmStream *stream;
	int64 verdicts[WM_VERDICTS];
	WmNewest *newest;
	WmGroups *sources; /* NULL without a source_column; a group's state is its WmNewest pointer */
} WmTally;

/* It lives in the current memory context. */
extern WmTally wm_tally(const WmStream *stream);

/* Makes the source if need be. */
extern WmNewest *wm_tally_source(WmTally *tally, WmKey source);

#endif
