/*
 * What some events mean for their stream. See tally.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "state/tally.h"

WmTally
wm_tally(const WmStream *stream)
{
	WmTally tally = {.stream = stream,
					 .newest = wm_newest_create(stream->newest_count),
					 .unclean = palloc0(stream->rollup_count * sizeof(WmSpans))};

	if (stream->source_column >= 0)
		tally.sources = wm_groups_create(&stream->sources, CurrentMemoryContext, 0);
	return tally;
}

WmNewest *
wm_tally_source(WmTally *tally, WmKey source)
{
	WmNewest **newest = (WmNewest **) wm_groups_find(tally->sources, source)->data;

	if (*newest == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(tally->sources->home);

		*newest = wm_newest_create(tally->stream->newest_count);
		MemoryContextSwitchTo(caller);
	}
	return *newest;
}

void
wm_tally_unclean(WmTally *tally, int rollup, TimestampTz time)
{
	wm_spans_add(&tally->unclean[rollup], wm_cell_of(&tally->stream->rollups[rollup].window, time),
				 GetMemoryChunkContext(tally->unclean));
}
