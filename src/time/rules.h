/*
 * The rules of time, each written once, as pure functions.
 */
#ifndef WM_RULES_H
#define WM_RULES_H

#include "time/instant.h"

/* In rising order of precedence. */
typedef enum WmVerdict
{
	WM_ON_TIME,
	WM_LATE,
	WM_TOO_LATE,
	WM_FUTURE,
	WM_INVALID,
	WM_DUPLICATE /* outside that order: no rollup sees the event */
} WmVerdict;

/* How many verdicts add up to events_total: all but WM_DUPLICATE. */
#define WM_VERDICTS (WM_INVALID + 1)

/*
 * Windows that stay final although the watermark has gone back or the lateness has grown, because
 * their state is gone: all that end by "before", and a stretch that lay ahead of the new watermark.
 */
typedef struct WmSeal
{
	TimestampTz before;
	TimestampTz from; /* that stretch is [from, to) */
	TimestampTz to;
} WmSeal;

static inline const char *
wm_verdict_name(WmVerdict verdict)
{
	static const char *const names[] = {"on_time", "late",    "too_late",
										"future",  "invalid", "duplicate"};

	return names[verdict];
}

static inline bool
wm_is_future(TimestampTz time, TimestampTz clock, int64 max_skew)
{
	return time > wm_time_add(clock, max_skew);
}

static inline TimestampTz
wm_first_future_time(TimestampTz clock, int64 max_skew)
{
	return wm_time_add(clock, max_skew + 1);
}

/* What an event counts as for the watermark. */
static inline TimestampTz
wm_credible_time(TimestampTz time, TimestampTz clock)
{
	return Min(time, clock);
}

static inline TimestampTz
wm_watermark_of(TimestampTz newest, int64 delay)
{
	return wm_time_add(newest, -delay);
}

static inline bool
wm_is_closed(TimestampTz end, TimestampTz watermark)
{
	return watermark >= end;
}

/*
 * The max_jump that finality goes by, so that one stray makes nothing final. A young stream is
 * spared, since its few events may really be far apart. 0 is none.
 */
static inline int64
wm_firm_jump(int64 max_jump, int64 allowed_lateness, int64 events_total)
{
	return max_jump > 0 || events_total < 1000 ? max_jump : Max(allowed_lateness, USECS_PER_DAY);
}

/* Windows that end by this time are final. */
static inline TimestampTz
wm_final_cut(TimestampTz watermark, int64 allowed_lateness)
{
	return wm_time_add(watermark, -allowed_lateness);
}

/* The verdict of an event whose windows end from "first_end" to "last_end". */
static inline WmVerdict
wm_window_verdict(TimestampTz first_end, TimestampTz last_end, TimestampTz watermark,
				  TimestampTz final_cut, const WmSeal *seal)
{
	if (first_end <= Max(final_cut, seal->before) ||
		(last_end > seal->from && first_end <= seal->to))
		return WM_TOO_LATE;
	return wm_is_closed(first_end, watermark) ? WM_LATE : WM_ON_TIME;
}

/*
 * For count_partly_late. Of the windows that end from "first_end" to "last_end", those that end by
 * the time returned are final, and the others are not. Where no time divides them so, because one
 * that is not final comes before a sealed stretch, it is WM_NEVER.
 */
static inline TimestampTz
wm_final_through(TimestampTz first_end, TimestampTz last_end, TimestampTz final_cut,
				 const WmSeal *seal)
{
	TimestampTz through = Max(final_cut, seal->before);

	if (last_end <= seal->from || first_end > seal->to || through >= seal->to)
		return through;
	return first_end > seal->from || through >= seal->from ? seal->to : WM_NEVER;
}

/* Whether the state of a window that ends then is gone. */
static inline bool
wm_is_forgotten(TimestampTz end, TimestampTz final_before, const WmSeal *seal)
{
	return wm_window_verdict(end, end, WM_NO_TIME, final_before, seal) == WM_TOO_LATE;
}

/* A session has no end to judge by: the event is judged as a window of one microsecond. */
static inline WmVerdict
wm_session_verdict(TimestampTz time, int64 gap, TimestampTz watermark, TimestampTz final_cut,
				   const WmSeal *seal)
{
	return wm_window_verdict(time + 1, time + gap, watermark, final_cut, seal);
}

/* Whether two sessions [start, end) of one group are one. Those that only touch are not. */
static inline bool
wm_sessions_join(TimestampTz start, TimestampTz end, TimestampTz other_start, TimestampTz other_end)
{
	return start < other_end && other_start < end;
}

/* Windows that end by this time have ended by the clock. */
static inline TimestampTz
wm_ended_by_clock(TimestampTz clock, int64 delay)
{
	return wm_time_add(clock, -delay);
}

/*
 * When a window or source that last took an event at "changed_at" will have been quiet for
 * "timeout". Time before the first flush since the server started does not count, and neither
 * does a stamp from a clock that has since been put back.
 */
static inline TimestampTz
wm_quiet_at(TimestampTz changed_at, TimestampTz first_flush_at, TimestampTz clock, int64 timeout)
{
	return wm_time_add(changed_at > clock ? first_flush_at : Max(changed_at, first_flush_at),
					   timeout);
}

/* Whether a stored watermark, of a stream or a trigger, is to be clamped on loading. */
static inline bool
wm_needs_clamp(TimestampTz watermark, TimestampTz clock)
{
	return watermark > wm_time_add(clock, 5 * USECS_PER_SEC);
}

/*
 * The events of the last minute, in slices of 10 seconds: the number of the latest slice, then
 * (events, bad events) for it and each earlier one.
 */
#define WM_RECENT_SLICES 6
#define WM_RECENT_LENGTH (1 + 2 * WM_RECENT_SLICES)

extern void wm_recent_add(int64 *recent, TimestampTz clock, int64 events, int64 bad);
extern void wm_recent_sum(const int64 *recent, TimestampTz clock, int64 *events, int64 *bad);

#endif
