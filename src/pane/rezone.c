/*
 * Taking up the zone rules of a newer tzdata. See pane.h, and time/zone_rules.h.
 *
 * A pane cannot be split, so no boundary may move across an event that has been counted. If the new
 * rules move none, they replace the old ones. If they do, as when tzdata is updated after the
 * clocks have changed, the old rules stay in force up to the end of what has been counted. Either
 * way, only the ends of windows move, and each event stays in the pane that it is in.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/compile.h"
#include "flush/methods.h"
#include "flush/statements.h"
#include "pane/pane.h"
#include "state/checks.h"
#include "state/cuts.h"
#include "state/journal.h"
#include "state/unread.h"
#include "storage/letters.h"
#include "storage/panes.h"
#include "storage/streams.h"
#include "storage/windows.h"
#include "time/clock.h"
#include "time/zone_rules.h"

/* Allows for the events that open writers take until this flush commits. */
#define WRITERS_MARGIN USECS_PER_HOUR

typedef struct Rezone
{
	WmFlush *flush;
	const WmRollup *rollup;
	TimestampTz limit; /* no counted event is as late as this */

	/* For a rollup that has stored rules. */
	TimestampTz differs_at;
	bool fits;         /* all that is counted can stay where it is under the new rules alone */
	TimestampTz reach; /* the end of all that is counted */

	const WmZoneRules *rules;
	List *moved; /* the WmWindows that were published, and now end at another time */
} Rezone;

/* Is given a stretch of time in which events have been counted together. */
typedef void (*StretchVisitor)(Rezone *rezone, WmWindow stretch, bool is_stored);

typedef struct JournalVisit
{
	Rezone *rezone;
	StretchVisitor visit;
} JournalVisit;

static void
visit_record(const WmPaneRecord *record, void *arg)
{
	const JournalVisit *journal = arg;
	const WmRollup *rollup = journal->rezone->rollup;

	if (record->rollup->id == rollup->id)
		journal->visit(
			journal->rezone,
			(WmWindow){record->start, record->end != WM_NO_TIME
										  ? record->end
										  : wm_pane_of(&rollup->window, record->start).end},
			false);
}

static void
visit_counted(Rezone *rezone, StretchVisitor visit)
{
	WmScan *scan = wm_scan_panes(rezone->rollup->id, NULL, WM_TIME_MIN, WM_NEVER);
	WmUnread unread = wm_unread_begin(&rezone->flush->state, NULL);
	WmTally tally = wm_tally(rezone->flush->stream);
	WmJournalRow row;
	WmPaneRow pane;

	while (wm_scan_next(scan, &pane))
		visit(rezone, (WmWindow){pane.start, pane.end}, true);
	wm_scan_end(scan);

	while (wm_unread_next(&unread, &row))
		wm_journal_unpack_row(&row, &tally, visit_record, &(JournalVisit){rezone, visit});
}

static void
match_start(WmWindow window, void *arg)
{
	WmWindow *wanted = arg;

	if (window.start == wanted->start)
		wanted->end = WM_NO_TIME;
}

static bool
is_window(const WmWindowSpec *spec, WmWindow window)
{
	wm_visit_windows(spec, Max(window.start, WM_TIME_MIN), window.start - 1, window.end, window.end,
					 match_start, &window);
	return window.end == WM_NO_TIME;
}

static void
check_stretch(Rezone *rezone, WmWindow stretch, bool is_stored)
{
	WmPaneBounds pane = wm_pane_of(rezone->rollup->coming, stretch.start);

	rezone->limit = Max(rezone->limit, stretch.start + 1);
	rezone->reach = Max(rezone->reach, stretch.end);
	rezone->fits &=
		pane.end >= Min(stretch.end, rezone->limit) && (!is_stored || pane.start == stretch.start);
}

/* A window whose state is gone must not grow, or later events would be all that it has. */
static void
check_forgotten(WmWindow window, void *arg)
{
	Rezone *rezone = arg;

	rezone->limit = Max(rezone->limit, window.end + USECS_PER_SEC);
	rezone->reach = Max(rezone->reach, window.end + USECS_PER_SEC);
	rezone->fits &= is_window(rezone->rollup->coming, window);
}

/* The instant from which the rules of tzdata are to apply. */
static TimestampTz
choose_instant(Rezone *rezone)
{
	bool is_past = rezone->differs_at < rezone->limit + WRITERS_MARGIN;

	/* What open writers have counted cannot be seen, and may lie anywhere before the limit. */
	bool sees_all = !is_past || ConditionalLockRelationOid(rezone->flush->stream->relid, ShareLock);

	rezone->fits = true;
	rezone->reach = WM_NO_TIME;
	visit_counted(rezone, check_stretch);
	wm_pane_methods.visit_forgotten(rezone->flush, rezone->rollup, rezone->differs_at - 1,
									check_forgotten, rezone);
	if (!sees_all)
		return wm_time_add(rezone->limit, WRITERS_MARGIN);
	return rezone->fits ? WM_NO_TIME : Min(rezone->reach, rezone->limit);
}

/* Where tzdata has no boundary at this one, sets the clock so that it has. */
static void
keep_boundary(Rezone *rezone, TimestampTz boundary)
{
	WmPaneBounds pane = wm_pane_of(&rezone->rollup->window, boundary);
	TimestampTz nearest = boundary - pane.start <= pane.end - boundary ? pane.start : pane.end;
	int64 offset = wm_zone_era(rezone->rollup->zone, nearest).offset + (nearest - boundary);

	if (nearest != boundary && offset > -WM_MAX_ZONE_OFFSET && offset < WM_MAX_ZONE_OFFSET)
		rezone->rules = wm_override_offset(rezone->rules, Min(boundary, nearest - USECS_PER_SEC),
										   Max(boundary, nearest) + USECS_PER_SEC, offset);
}

/* 0.1.0 stored no rules. All that is known of those that it went by is the bounds of its panes. */
static void
infer_rules(Rezone *rezone, WmWindow stretch, bool is_stored)
{
	keep_boundary(rezone, stretch.start);
	if (is_stored && stretch.end <= WM_TIME_MAX &&
		wm_pane_of(&rezone->rollup->window, stretch.start + (stretch.end - stretch.start) / 2).end <
			Min(stretch.end, rezone->limit))
		keep_boundary(rezone, stretch.end);
}

/* Withdraws the results of the windows that now end at another time. */
static void
withdraw_moved_windows(Rezone *rezone, TimestampTz after)
{
	const WmRollup *rollup = rezone->rollup;
	WmScan *scan = wm_scan_windows(rollup->id, NULL, after, WM_NEVER);
	WmWindowRow record;

	while (wm_scan_next(scan, &record))
	{
		WmWindow window = {record.start, record.end};

		if (wm_has_forgotten(&rezone->flush->state, rollup, window.end) ||
			is_window(&rollup->window, window))
			continue;
		wm_scan_delete(scan);
		wm_delete_results_before(rollup, window, PG_INT64_MAX);
		(void) wm_scan_delete_all(wm_scan_withheld(rollup->id, NULL, window.end - 1, window.end));
		rezone->moved =
			lappend(rezone->moved, memcpy(palloc(sizeof(window)), &window, sizeof(window)));
		rezone->flush->changed = true;
	}
	wm_scan_end(scan);
}

static void
move_pane_ends(Rezone *rezone, TimestampTz after)
{
	const WmWindowSpec *spec = &rezone->rollup->window;
	WmScan *scan = wm_scan_panes(rezone->rollup->id, NULL, WM_TIME_MIN, WM_NEVER);
	WmPaneRow pane;

	while (wm_scan_next(scan, &pane))
	{
		WmPaneBounds bounds = wm_pane_of(spec, pane.start);
		bool next_end_stays =
			pane.next_end == WM_NEVER
				? rezone->moved == NIL
				: pane.next_end <= after ||
					  wm_first_end_after(spec, pane.start, pane.next_end - 1) == pane.next_end;

		if (pane.end == bounds.end && pane.last_end == bounds.last_end && next_end_stays)
			continue;
		pane.end = bounds.end;
		pane.last_end = bounds.last_end;
		if (pane.next_end > after)
			pane.next_end = wm_first_end_after(spec, pane.start, after);
		wm_save_pane(&pane);
		rezone->flush->changed = true;
	}
	wm_scan_end(scan);
	CommandCounterIncrement();
}

static bool
choose_moved(WmSurveyedWindow *window, void *arg)
{
	ListCell *cell;

	foreach(cell, ((Rezone *) arg)->moved)
	{
		const WmWindow *old = lfirst(cell);

		if (window->bounds.start == old->start &&
			window->bounds.end < old->end + WM_MAX_ZONE_OFFSET)
			return true;
	}
	return false;
}

static void
store_rules(Rezone *rezone)
{
	WmRollupRow row;

	(void) wm_find_rollup_row_by_id(rezone->rollup->id, &row);
	row.zone_rules = wm_save_zone_rules(rezone->rules);
	wm_save_rollup_row(&row);
	wm_note_tzdata_taken(row.id);
	wm_flush_redefined(rezone->flush);
	rezone->rollup = wm_stream_rollup(rezone->flush->stream, row.id);
	ereport(LOG, errmsg("rollup \"%s\" has taken up new rules for time zone \"%s\"",
						get_rel_name(row.relid), text_to_cstring(row.time_zone)));
}

void
wm_rezone_panes(WmFlush *flush, int32 rollup_id)
{
	const WmRollup *rollup = wm_stream_rollup(flush->stream, rollup_id);
	Rezone rezone = {flush, rollup, wm_first_future_time(wm_clock(), flush->stream->max_skew),
					 .rules = rollup->zone};

	/* Only windows that end after this may move. */
	TimestampTz after = Max(wm_final_before(&flush->state, rollup), rollup->seal.before);

	if (!wm_zone_may_change(rollup))
		return;
	wm_act_for(flush, rollup);
	CommandCounterIncrement();
	if (rollup->coming != NULL)
	{
		rezone.differs_at = wm_tzdata_differs_at(rollup->zone);
		rezone.rules = wm_follow_tzdata(rollup->zone, choose_instant(&rezone));
	}
	else
		visit_counted(&rezone, infer_rules);
	if (rezone.rules != rollup->zone)
		store_rules(&rezone);

	withdraw_moved_windows(&rezone, after);
	move_pane_ends(&rezone, after);
	if (rezone.moved != NIL)
		wm_publish_chosen(flush, rezone.rollup, choose_moved, &rezone);
}
