/*
 * What a delivery does to a trigger's watermark and totals.
 */
#ifndef WM_TRIGGER_TALLY_H
#define WM_TRIGGER_TALLY_H

#include "storage/arrays.h"
#include "storage/trigger_rows.h"
#include "time/rules.h"

/* How a row was judged when a poll found it. A retry counts it the same way, however late. */
typedef struct WmArrival
{
	TimestampTz time;
	bool below_watermark;
	bool rejected;
} WmArrival;

static inline void
wm_count_delivery(WmProgressRow *progress, WmArrival arrival, TimestampTz clock)
{
	progress->delivered_total++;
	progress->below_watermark_total += arrival.below_watermark;
	progress->rejected_total += arrival.rejected;
	progress->last_event_at = clock;
	if (!arrival.rejected && arrival.time >= WM_TIME_MIN)
	{
		progress->reached = Max(progress->reached, wm_credible_time(arrival.time, clock));
		progress->watermark = Max(progress->watermark, progress->reached);
	}
}

/* The figures of the last minute, for wm_recent_add and wm_recent_sum. */
static inline int64 *
wm_recent_rows(const WmProgressRow *progress)
{
	int count;
	int64 *recent = wm_array_values(progress->recent, &count);

	/* They only feed a status, so damage to them is no reason to stop. */
	return count == WM_RECENT_LENGTH ? recent : palloc0(WM_RECENT_LENGTH * sizeof(int64));
}

#endif
