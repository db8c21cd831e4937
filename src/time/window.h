/*
 * Window arithmetic: which pane and which windows an instant belongs to.
 *
 * A pane is the slice of time between two neighbouring window boundaries, so every instant of a
 * pane lies in the same windows. All functions are pure: they read no clock and no setting.
 * Instants must lie in [WM_TIME_MIN, WM_TIME_MAX]; every boundary is then a valid timestamptz.
 */
#ifndef WM_WINDOW_H
#define WM_WINDOW_H

#include "datatype/timestamp.h"
#include "pgtime.h"

#include "time/grid.h"
#include "time/rules.h"
#include "time/zone.h"

#define WM_MAX_WINDOWS_PER_EVENT 100000

typedef enum WmWindowKind
{
	WM_TUMBLING,
	WM_HOPPING,
	WM_CUMULATIVE,
	WM_SESSION
} WmWindowKind;

/* It may be copied, and lasts as long as its zone rules. */
typedef struct WmWindowSpec
{
	WmWindowKind kind;
	int64 gap; /* sessions only, in microseconds; else 0 */

	/* The rest is private to the window arithmetic. */
	WmZone zone;
	WmGrid starts;
	WmGrid limits; /* limit k is the last end of the windows that have start k */
	WmGrid ends;   /* the limits, and a cumulative window's steps between them */
	bool repeats;  /* can a boundary be passed twice, when the clock is set back? */
} WmWindowSpec;

typedef struct WmWindow
{
	TimestampTz start;
	TimestampTz end;
} WmWindow;

#define WM_ALL_TIME ((WmWindow){WM_NO_TIME, WM_NEVER})

static inline bool
wm_overlap(WmWindow a, WmWindow b)
{
	return a.start < b.end && b.start < a.end;
}

static inline bool
wm_lies_in(WmWindow inner, WmWindow outer)
{
	return inner.start >= outer.start && inner.end <= outer.end;
}

/* PG_INT64_MAX for one that is too long to say. */
static inline int64
wm_window_length(WmWindow window)
{
	int64 length;

	return pg_sub_s64_overflow(window.end, window.start, &length) ? PG_INT64_MAX : length;
}

typedef struct WmPaneBounds
{
	TimestampTz start;
	TimestampTz end;
	TimestampTz first_end; /* the least end among the pane's windows */
	TimestampTz last_end;  /* and the greatest */
} WmPaneBounds;

typedef void (*WmWindowVisitor)(WmWindow window, void *arg);

/* Checks a rollup's settings, with errors for the user. An omitted interval is NULL. */
extern void wm_window_spec(WmWindowSpec *spec, const Interval *size, const Interval *slide,
						   const Interval *step, const Interval *gap, const WmZoneRules *zone,
						   const Interval *shift);

/* The length that every window has, or 0 if they differ. */
extern int64 wm_common_length(const WmWindowSpec *spec);

/* Sessions have a single pane, which holds all of time. */
extern WmPaneBounds wm_pane_of(const WmWindowSpec *spec, TimestampTz time);

/* The least stretch around the instant that the rollup tells apart: its pane, or one gap. */
extern WmWindow wm_cell_of(const WmWindowSpec *spec, TimestampTz time);

/* Whether two events of one group are in the same windows, whatever other events there are. */
extern bool wm_same_windows(const WmWindowSpec *spec, TimestampTz a, TimestampTz b);

/* Whether each window keeps its number of events when a row's time and keys are updated. */
extern bool wm_update_keeps_counts(const WmWindowSpec *spec, TimestampTz old, TimestampTz new);

/* The verdict of an event in that pane. */
static inline WmVerdict
wm_event_verdict(const WmWindowSpec *spec, const WmPaneBounds *pane, TimestampTz time,
				 TimestampTz watermark, TimestampTz final_cut, const WmSeal *seal)
{
	return spec->kind == WM_SESSION
			   ? wm_session_verdict(time, spec->gap, watermark, final_cut, seal)
			   : wm_window_verdict(pane->first_end, pane->last_end, watermark, final_cut, seal);
}

/* The least final cut under which an event at that time is too late. */
extern TimestampTz wm_too_late_at(const WmWindowSpec *spec, bool counts_partly_late,
								  TimestampTz time);

/* The end of a stretch from "time" whose events are all too late; "time" if its own is not. */
extern TimestampTz wm_too_late_until(const WmWindowSpec *spec, bool counts_partly_late,
									 TimestampTz time, TimestampTz final_cut);

/* Whether a watermark that moves from "after" to "through" may close a window of newer events. */
extern bool wm_may_end_between(const WmWindowSpec *spec, TimestampTz after, TimestampTz through);

/*
 * Visits each window that holds "time", starts after "start_after" and ends within
 * [end_from, end_to], in order of start and then end. The bounds may be WM_NO_TIME or WM_NEVER.
 * For windows of fixed length the cost follows the number visited. It visits no sessions, since
 * those do not follow from a time alone.
 */
extern void wm_visit_windows(const WmWindowSpec *spec, TimestampTz time, TimestampTz start_after,
							 TimestampTz end_from, TimestampTz end_to, WmWindowVisitor visit,
							 void *arg);

/* The least end above "bound" among the windows that hold "time", or WM_NEVER. */
extern TimestampTz wm_first_end_after(const WmWindowSpec *spec, TimestampTz time,
									  TimestampTz bound);

/* From the least start to the greatest end among the windows that hold "time". */
extern WmWindow wm_windows_span(const WmWindowSpec *spec, TimestampTz time);

/* From the start of the first window that overlaps the range to the end of the last. */
extern WmWindow wm_windows_over(const WmWindowSpec *spec, WmWindow range);

#endif
