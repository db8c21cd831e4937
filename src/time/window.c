/*
 * Window arithmetic. See window.h.
 *
 * Starts and ends are points on grids of local readings. A window starts at the instant when the
 * clock reaches or skips its start, and lasts until the clock next reaches or skips its end. So
 * whether a window holds an instant depends only on the highest reading since the window began, and
 * each question here comes down to a range of grid points.
 *
 * Where boundaries repeat, each era of the zone starts windows of its own, and a tumbling window
 * also ends where the next one starts.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "time/window.h"

/* No window reaches further than this from an instant that it holds. */
#define REACH (WM_MAX_WINDOW_LENGTH + 2 * WM_MAX_ZONE_OFFSET)

/* The same where boundaries repeat, since those windows are under a day long. */
#define REPEATING_REACH (USECS_PER_DAY + 2 * WM_MAX_ZONE_OFFSET)

/*
 * Consecutive starts whose windows hold an instant. Unless boundaries repeat there is one.
 */
typedef struct Streak
{
	WmZoneEra era;  /* in which they began; all of time unless boundaries repeat */
	Timestamp peak; /* the highest reading since then: ends above it are still to come */
	int64 first;
	int64 last; /* less than "first" in an empty streak */
} Streak;

typedef struct Search
{
	const WmWindowSpec *spec;
	TimestampTz time;
	TimestampTz start_after;
	Timestamp end_above;
	Timestamp end_up_to;
	WmWindowVisitor visit;
	void *arg;
	WmWindow previous;
} Search;

static Streak
streak_in_era(const WmWindowSpec *spec, TimestampTz time, WmZoneEra era)
{
	Streak streak = {.era = era, .peak = wm_zone_peak(&spec->zone, era.start, time)};

	streak.first = wm_grid_index(&spec->limits, streak.peak) + 1;
	if (spec->repeats)
	{
		int64 first_in_era = wm_grid_index(&spec->starts, era.first_reading - 1) + 1;

		streak.first = Max(streak.first, first_in_era);
		streak.last = wm_grid_index(&spec->starts, Min(time, era.end - 1) + era.offset);
	}
	else
		streak.last = wm_grid_index(&spec->starts, streak.peak);
	return streak;
}

static Streak
first_streak(const WmWindowSpec *spec, TimestampTz time)
{
	if (spec->repeats)
		return streak_in_era(spec, time, wm_zone_era(spec->zone.rules, time - REPEATING_REACH));
	return streak_in_era(spec, time, (WmZoneEra){.start = WM_NO_TIME, .end = WM_NEVER});
}

static bool
next_streak(const WmWindowSpec *spec, TimestampTz time, Streak *streak)
{
	if (streak->era.end > time)
		return false;
	*streak = streak_in_era(spec, time, wm_zone_next_era(spec->zone.rules, &streak->era));
	return true;
}

static TimestampTz
start_in_streak(const WmWindowSpec *spec, const Streak *streak, int64 index)
{
	return wm_zone_reaches(&spec->zone, streak->era.start, wm_grid_point(&spec->starts, index));
}

/* The highest reading in [from, bound], for any bound. Infinite where no window could tell. */
static Timestamp
peak_until(const WmWindowSpec *spec, TimestampTz time, TimestampTz from, TimestampTz bound)
{
	if (bound < from || bound < time - REACH)
		return WM_NO_TIME;
	if (bound > time + REACH)
		return WM_NEVER;
	return wm_zone_peak(&spec->zone, from, bound);
}

/* From the last instant that reached or skipped a point of the grid, to the next that will. */
static WmWindow
repeating_cell(const WmZoneRules *rules, const WmGrid *grid, TimestampTz time)
{
	WmZoneEra era = wm_zone_era(rules, time - REPEATING_REACH);
	WmWindow cell = WM_ALL_TIME;
	Timestamp point;

	for (;; era = wm_zone_next_era(rules, &era))
	{
		point = wm_grid_floor(grid, Min(time, era.end - 1) + era.offset);
		if (point >= era.first_reading)
			cell.start = Max(era.start, point - era.offset);
		if (era.end > time)
			break;
	}

	point = wm_grid_above(grid, time + era.offset);
	while (point - era.offset >= era.end)
	{
		era = wm_zone_next_era(rules, &era);
		point = wm_grid_above(grid, era.first_reading - 1);
	}
	cell.end = Max(era.start, point - era.offset);
	return cell;
}

static inline WmWindow
cell_of(const WmWindowSpec *spec, const WmGrid *grid, TimestampTz time)
{
	const WmZone *zone = &spec->zone;
	int64 index;

	if (zone->rules == NULL)
	{
		index = wm_grid_index(grid, time + zone->offset);
		return (WmWindow){wm_grid_point(grid, index) - zone->offset,
						  wm_grid_point(grid, index + 1) - zone->offset};
	}
	if (spec->repeats)
		return repeating_cell(zone->rules, grid, time);

	index = wm_grid_index(grid, wm_zone_peak(zone, WM_NO_TIME, time));
	return (WmWindow){wm_zone_reaches(zone, WM_NO_TIME, wm_grid_point(grid, index)),
					  wm_zone_reaches(zone, time, wm_grid_point(grid, index + 1))};
}

WmWindow
wm_windows_span(const WmWindowSpec *spec, TimestampTz time)
{
	TimestampTz start = WM_NEVER;
	Timestamp limit = WM_NO_TIME;
	Streak streak;

	Assert(spec->kind != WM_SESSION);
	if (spec->kind == WM_TUMBLING)
		return cell_of(spec, &spec->starts, time);

	streak = first_streak(spec, time);
	do
	{
		if (streak.first > streak.last)
			continue;
		if (start == WM_NEVER)
			start = start_in_streak(spec, &streak, streak.first);
		limit = Max(limit, wm_grid_point(&spec->limits, streak.last));
	} while (next_streak(spec, time, &streak));
	return (WmWindow){start, wm_zone_reaches(&spec->zone, time, limit)};
}

/* The least end above a finite reading among the streak's windows, or WM_NEVER. */
static Timestamp
first_end_in_streak(const WmWindowSpec *spec, const Streak *streak, Timestamp above)
{
	Timestamp end = wm_grid_above(&spec->ends, above);

	if (spec->kind == WM_HOPPING)
		end = Max(end, wm_grid_point(&spec->limits, streak->first));
	if (streak->first > streak->last || end > wm_grid_point(&spec->limits, streak->last))
		return WM_NEVER;
	return end;
}

TimestampTz
wm_first_end_after(const WmWindowSpec *spec, TimestampTz time, TimestampTz bound)
{
	Timestamp least = WM_NEVER;
	Timestamp above;
	Streak streak;

	Assert(spec->kind != WM_SESSION);
	if (spec->kind == WM_TUMBLING)
	{
		TimestampTz end = cell_of(spec, &spec->starts, time).end;

		return end > bound ? end : WM_NEVER;
	}

	above = peak_until(spec, time, time, bound);
	if (above == WM_NEVER)
		return WM_NEVER;
	streak = first_streak(spec, time);
	do
	{
		Timestamp end = first_end_in_streak(spec, &streak, Max(above, streak.peak));

		least = Min(least, end);
	} while (next_streak(spec, time, &streak));
	return least == WM_NEVER ? WM_NEVER : wm_zone_reaches(&spec->zone, time, least);
}

WmPaneBounds
wm_pane_of(const WmWindowSpec *spec, TimestampTz time)
{
	WmWindow starts;
	WmWindow ends;
	WmPaneBounds pane;

	if (spec->kind == WM_SESSION)
		return (WmPaneBounds){WM_TIME_MIN, WM_NEVER, WM_NEVER, WM_NEVER};
	starts = cell_of(spec, &spec->starts, time);
	if (spec->kind == WM_TUMBLING)
		return (WmPaneBounds){starts.start, starts.end, starts.end, starts.end};

	ends = cell_of(spec, &spec->ends, time);
	pane.start = Max(starts.start, ends.start);
	pane.end = Min(starts.end, ends.end);
	if (spec->zone.rules == NULL && !spec->starts.in_months)
	{
		pane.first_end = ends.end;
		pane.last_end = starts.start + (spec->limits.origin - spec->starts.origin);
	}
	else
	{
		pane.first_end = wm_first_end_after(spec, time, time);
		pane.last_end = wm_windows_span(spec, time).end;
	}
	return pane;
}

/* Readings that one change skips share an instant, so neighbouring windows can coincide. */
static void
visit_once(Search *search, TimestampTz start, Timestamp end)
{
	WmWindow window = {start, wm_zone_reaches(&search->spec->zone, search->time, end)};

	CHECK_FOR_INTERRUPTS();
	if (window.start == search->previous.start && window.end == search->previous.end)
		return;
	search->previous = window;
	search->visit(window, search->arg);
}

static void
visit_streak(Search *search, const Streak *streak)
{
	const WmWindowSpec *spec = search->spec;
	Timestamp start_above = peak_until(spec, search->time, streak->era.start, search->start_after);
	Timestamp end_above = Max(search->end_above, streak->peak);
	int64 index = wm_grid_index(&spec->limits, end_above) + 1;

	index = Max(index, streak->first);
	if (start_above != WM_NO_TIME)
		index = Max(index, wm_grid_index(&spec->starts, start_above) + 1);

	for (; index <= streak->last; index++)
	{
		TimestampTz start = start_in_streak(spec, streak, index);
		Timestamp limit = wm_grid_point(&spec->limits, index);
		Timestamp end = spec->kind == WM_HOPPING ? limit : wm_grid_above(&spec->ends, end_above);

		for (; end < limit && end <= search->end_up_to; end = wm_grid_above(&spec->ends, end))
			visit_once(search, start, end);
		if (limit > search->end_up_to)
			return;
		visit_once(search, start, limit);
	}
}

void
wm_visit_windows(const WmWindowSpec *spec, TimestampTz time, TimestampTz start_after,
				 TimestampTz end_from, TimestampTz end_to, WmWindowVisitor visit, void *arg)
{
	Search search = {spec, time, start_after, .visit = visit, .arg = arg};
	Streak streak;

	if (spec->kind == WM_SESSION)
		return;
	if (spec->kind == WM_TUMBLING)
	{
		WmWindow window = cell_of(spec, &spec->starts, time);

		if (window.start > start_after && window.end >= end_from && window.end <= end_to)
			visit(window, arg);
		return;
	}

	search.end_above = peak_until(spec, time, time, Max(end_from, time) - 1);
	search.end_up_to = peak_until(spec, time, time, end_to);
	if (start_after >= time || search.end_above >= search.end_up_to)
		return;
	streak = first_streak(spec, time);
	do
		visit_streak(&search, &streak);
	while (next_streak(spec, time, &streak));
}

bool
wm_may_end_between(const WmWindowSpec *spec, TimestampTz after, TimestampTz through)
{
	return (spec->kind == WM_SESSION ? through - spec->gap : wm_pane_of(spec, through).start) >
		   after;
}

WmWindow
wm_cell_of(const WmWindowSpec *spec, TimestampTz time)
{
	WmPaneBounds pane;

	if (spec->kind == WM_SESSION)
	{
		TimestampTz start = wm_floor_div(time, spec->gap) * spec->gap;

		return (WmWindow){start, start + spec->gap};
	}
	pane = wm_pane_of(spec, time);
	return (WmWindow){pane.start, pane.end};
}

bool
wm_same_windows(const WmWindowSpec *spec, TimestampTz a, TimestampTz b)
{
	return a == b ||
		   (spec->kind != WM_SESSION && wm_pane_of(spec, a).start == wm_pane_of(spec, b).start);
}

/* A session is of one group, which the row may have left. */
bool
wm_update_keeps_counts(const WmWindowSpec *spec, TimestampTz old, TimestampTz new)
{
	return spec->kind != WM_SESSION && wm_same_windows(spec, old, new);
}

static TimestampTz
deciding_end(WmPaneBounds pane, bool counts_partly_late)
{
	return counts_partly_late ? pane.last_end : pane.first_end;
}

TimestampTz
wm_too_late_at(const WmWindowSpec *spec, bool counts_partly_late, TimestampTz time)
{
	return spec->kind == WM_SESSION ? time + 1
									: deciding_end(wm_pane_of(spec, time), counts_partly_late);
}

TimestampTz
wm_too_late_until(const WmWindowSpec *spec, bool counts_partly_late, TimestampTz time,
				  TimestampTz final_cut)
{
	WmPaneBounds pane;

	if (spec->kind == WM_SESSION)
		return Max(time, final_cut);
	pane = wm_pane_of(spec, time);
	return deciding_end(pane, counts_partly_late) <= final_cut ? pane.end : time;
}

WmWindow
wm_windows_over(const WmWindowSpec *spec, WmWindow range)
{
	return (WmWindow){wm_windows_span(spec, wm_valid_time(range.start)).start,
					  wm_windows_span(spec, wm_valid_time(range.end - 1)).end};
}
