/*
 * The work of one poll of a trigger that fires on windows. See fire.h, and flush/due.h for notes.
 *
 * The notes, the rollup's bounds and its rows are read under one snapshot. A flush writes all three
 * together, so a row is never judged by a watermark that it has not been published under.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/results.h"
#include "flush/due.h"
#include "state/wake.h"
#include "storage/letters.h"
#include "storage/triggers.h"
#include "trigger/beneath.h"
#include "trigger/deadline.h"
#include "trigger/fire.h"
#include "trigger/fired.h"
#include "trigger/retry.h"
#include "trigger/scan.h"

#define CHUNK_ROWS 8192

typedef struct Firing
{
	WmPoll *poll;
	bool passes_over;
	const WmStream *stream;
	const WmRollup *rollup;
	Snapshot snapshot;
	WmBounds bounds;
	bool may_be_outdated;
	List *withholding; /* the levels of a stack that have a withheld result */
	List *waiting;     /* notes of the windows in which rows wait for those */
	WmFired *fired;    /* with the next: made for the first row */
	WmPass *pass;
	WmPlace stopped_at;
} Firing;

/* The rows of a note, in the order of the result table's index. */
typedef struct Reader
{
	const Firing *firing;
	const WmDueRow *note;
	int64 skipped; /* unless 0: reads only rows that start at first_start, after so many */
	long wanted;
	Portal portal;
} Reader;

static WmDueRow *
copy_note(const WmDueRow *note)
{
	return memcpy(palloc(sizeof(WmDueRow)), note, sizeof(WmDueRow));
}

static const char *
column_name(const Firing *firing, AttrNumber number)
{
	return quote_identifier(
		NameStr(TupleDescAttr(firing->poll->polled->columns, number - 1)->attname));
}

/* The column of "revision" for 0, and of "flush_id" for 1. */
static AttrNumber
trailing_column(const Firing *firing, int which)
{
	const WmPlan *plan = &firing->rollup->plan;

	return wm_output_column(plan, plan->output_count + which);
}

static char *
reader_query(const Firing *firing)
{
	const char *start = column_name(firing, 1);
	const char *end = column_name(firing, 2);

	return psprintf("%s FROM ONLY %s s"
					" WHERE s.%s OPERATOR(pg_catalog.>=) $1 AND s.%s OPERATOR(pg_catalog.<=) $2"
					" AND s.%s OPERATOR(pg_catalog.>=) $3 AND s.%s OPERATOR(pg_catalog.<=) $4"
					" AND COALESCE(s.%s, 0) OPERATOR(pg_catalog.>=) $5"
					" ORDER BY s.%s, s.%s OFFSET $6",
					wm_select_polled(firing->poll->polled),
					wm_qualified_name(firing->rollup->relid), start, start, end, end,
					column_name(firing, trailing_column(firing, 1)), start, end);
}

static void
fetch_rows(void *arg)
{
	Reader *reader = arg;
	const WmDueRow *note = reader->note;
	Oid types[] = {TIMESTAMPTZOID, TIMESTAMPTZOID, TIMESTAMPTZOID,
				   TIMESTAMPTZOID, INT8OID,        INT8OID};
	Datum values[] = {TimestampTzGetDatum(note->first_start),
					  TimestampTzGetDatum(reader->skipped > 0 ? note->first_start : note->last_end),
					  TimestampTzGetDatum(note->first_end),
					  TimestampTzGetDatum(note->last_end),
					  Int64GetDatum(note->since),
					  Int64GetDatum(reader->skipped)};

	if (reader->portal == NULL)
	{
		int level = wm_plan_for_polling(reader->firing->poll->polled);

		reader->portal = SPI_cursor_open_with_args(NULL, reader_query(reader->firing),
												   lengthof(types), types, values, NULL, true,
												   CURSOR_OPT_NO_SCROLL | CURSOR_OPT_FAST_PLAN);
		wm_hold_polled_cursor(reader->firing->poll->polled, reader->portal);
		AtEOXact_GUC(true, level);
	}
	SPI_cursor_fetch(reader->portal, true, reader->wanted);
}

static SPITupleTable *
read_rows(Reader *reader, int64 wanted)
{
	MemoryContext caller = CurrentMemoryContext;
	int64 timeout = wm_scan_timeout(reader->firing->poll);

	reader->wanted = (long) wanted;
	if (timeout > 0)
		wm_with_deadline(fetch_rows, reader, timeout, "reading the source");
	else
		fetch_rows(reader);
	MemoryContextSwitchTo(caller);
	return SPI_tuptable;
}

static void
close_reader(Reader *reader)
{
	MemoryContext caller = CurrentMemoryContext;

	UnpinPortal(reader->portal);
	SPI_cursor_close(reader->portal);
	MemoryContextSwitchTo(caller);
}

/* Moves the note's first_start up to its first row. False if it has none. */
static bool
tighten(const Firing *firing, WmDueRow *note)
{
	Reader reader = {firing, note};
	SPITupleTable *first = read_rows(&reader, 1);
	bool found = first->numvals > 0;

	if (found)
		note->first_start =
			wm_window_of_result(first->vals[0], firing->poll->polled->columns).start;
	SPI_freetuptable(first);
	close_reader(&reader);
	return found;
}

/* Each flush adds at most one revision, and a poll has read what was written before "since". */
static bool
may_be_new(const Firing *firing, const WmDueRow *note, HeapTuple row)
{
	TupleDesc columns = firing->poll->polled->columns;
	bool nulls[2];
	Datum revision = heap_getattr(row, trailing_column(firing, 0), columns, &nulls[0]);
	Datum flush_id = heap_getattr(row, trailing_column(firing, 1), columns, &nulls[1]);

	return !nulls[0] && !nulls[1] &&
		   DatumGetInt64(flush_id) - (DatumGetInt64(revision) - 1) >= note->since;
}

/*
 * A row behind the floor has fired if an earlier poll has read it. Otherwise it may be a new group
 * or one that was deleted, and only the user can say whether acting twice is worse than not acting.
 */
static void
leave_to_user(Firing *firing, const WmDueRow *note, const WmFoundRow *row)
{
	WmPoll *poll = firing->poll;

	if (firing->passes_over || !may_be_new(firing, note, row->tuple))
		return;
	wm_keep_as_letter(poll->polled, poll->progress, row->tuple, row->identity.time, "too_late",
					  "the trigger no longer remembers whether it has fired on this row");
	wm_record(firing->fired->recorder, &row->identity, 0);
}

/* No flush need write such a row again, so it keeps a note, and each poll looks at it. */
static bool
waits_for_beneath(Firing *firing, const WmDueRow *note, HeapTuple row)
{
	WmWindow window = wm_window_of_result(row, firing->poll->polled->columns);
	const WmDueRow *last = firing->waiting == NIL ? NULL : llast(firing->waiting);
	MemoryContext caller;
	WmDueRow *kept;

	if (!wm_lacks_result_beneath(firing->withholding, firing->poll->polled, row, window))
		return false;
	if (last != NULL && last->first_start == window.start && last->last_end == window.end &&
		last->since == note->since)
		return true;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(firing->withholding));
	kept = copy_note(note);
	kept->first_start = window.start;
	kept->first_end = kept->last_end = window.end;
	firing->waiting = lappend(firing->waiting, kept);
	MemoryContextSwitchTo(caller);
	return true;
}

/* Moves the rows that are to be delivered to the front, and counts them. */
static int
choose_rows(Firing *firing, const WmDueRow *note, WmFoundRow *rows, int count)
{
	const WmPolled *polled = firing->poll->polled;
	int64 remembered = firing->poll->progress->remembered;
	int chosen = 0;

	wm_recognize(firing->fired, rows, count);
	for (const WmFoundRow *row = rows; row < rows + count; row++)
	{
		if (row->novelty != WM_NEW_ROW ||
			(firing->may_be_outdated && !firing->passes_over &&
			 wm_row_is_outdated(polled, firing->rollup, row->tuple,
								wm_window_of_result(row->tuple, polled->columns),
								firing->snapshot)))
			continue;
		if (row->identity.time < firing->poll->progress->floor.time)
			leave_to_user(firing, note, row);
		else if (firing->passes_over)
			wm_record(firing->fired->recorder, &row->identity, 0);
		else if (!waits_for_beneath(firing, note, row->tuple))
			rows[chosen++] = *row;
	}
	wm_flush_recorder(firing->fired->recorder);
	firing->poll->changed |= firing->poll->progress->remembered != remembered;
	return chosen;
}

/* "place" is where the scan has got to, by window_start. */
static void
fire_chunk(Firing *firing, const WmDueRow *note, const SPITupleTable *chunk, WmPlace *place)
{
	const WmPolled *polled = firing->poll->polled;
	MemoryContext scratch;
	MemoryContext caller;
	WmFoundRow *rows;
	int count = (int) chunk->numvals;
	int taken;

	if (firing->fired == NULL)
	{
		firing->fired = wm_open_fired(polled, firing->rollup, firing->poll->progress);
		firing->pass = wm_begin_pass(firing->poll);
	}
	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark chunk", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	rows = palloc(count * sizeof(WmFoundRow));
	for (int i = 0; i < count; i++)
	{
		TimestampTz start = wm_window_of_result(chunk->vals[i], polled->columns).start;

		if (start != place->time)
			*place = (WmPlace){start};
		rows[i] = (WmFoundRow){chunk->vals[i], .ties = place->ties++};
	}
	count = choose_rows(firing, note, rows, count);
	taken = wm_take_new_rows(firing->pass, rows, count);
	if (taken < count)
		firing->stopped_at = (WmPlace){
			wm_window_of_result(rows[taken].tuple, polled->columns).start, rows[taken].ties};
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static bool
has_stopped(const Firing *firing)
{
	return firing->stopped_at.time != WM_NEVER;
}

static void
fire_rows(Firing *firing, const WmDueRow *note, int64 skipped)
{
	Reader reader = {firing, note, skipped};
	WmPlace place = {note->first_start, skipped};
	int64 wanted = Min(firing->poll->room + 1, CHUNK_ROWS);
	bool more = true;

	for (; more && !has_stopped(firing); wanted = Min(2 * wanted, CHUNK_ROWS))
	{
		SPITupleTable *chunk = read_rows(&reader, wanted);

		more = chunk->numvals == (uint64) wanted;
		if (chunk->numvals > 0)
			fire_chunk(firing, note, chunk, &place);
		SPI_freetuptable(chunk);
	}
	close_reader(&reader);
}

/* Returns whether rows are left, and then the note covers those. */
static bool
fire_note(Firing *firing, WmDueRow *note)
{
	const WmProgressRow *progress = firing->poll->progress;

	if (has_stopped(firing))
		return true;

	/* As in poll.c's scan_head: first the rest of a large window, and then all of it again. */
	if (note->first_start == progress->resume_at && progress->resume_ties >= WM_MANY_TIES)
		fire_rows(firing, note, progress->resume_ties);
	if (!has_stopped(firing))
		fire_rows(firing, note, 0);
	if (!has_stopped(firing))
		return false;
	note->first_start = firing->stopped_at.time;
	note->first_end = Max(note->first_end, note->first_start);
	return true;
}

/* Returns the notes that are left. */
static List *
fire_notes(Firing *firing, List *notes)
{
	const WmTriggerRow *trigger = firing->poll->polled->trigger;
	TimestampTz floor = firing->poll->progress->floor.time;
	TimestampTz bound = wm_firing_bound(trigger, firing->bounds);
	List *left = NIL;
	ListCell *cell;

	foreach(cell, notes)
	{
		WmDueRow *note = lfirst(cell);

		note->first_end = Max(note->first_end, Max(trigger->start_at, WM_TIME_MIN));
	}
	foreach(cell, wm_join_notes(notes, floor, bound))
	{
		WmDueRow *note = lfirst(cell);
		WmDueRow *later = copy_note(note);
		bool is_due = note->first_end <= bound;

		if (note->first_end > note->last_end)
			continue;
		note->last_end = Min(note->last_end, bound);
		if (is_due && fire_note(firing, note))
			left = lappend(left, note);
		later->first_end = Max(later->first_end, wm_time_add(bound, 1));
		if (later->last_end > bound && (!is_due || tighten(firing, later)))
			left = lappend(left, later);
	}
	return wm_join_notes(list_concat(left, firing->waiting), floor, bound);
}

/*
 * A flush that began before the trigger was committed leaves it no note. Whether all such have
 * ended must be known before the snapshot is taken.
 */
static bool
flushes_know_trigger(const Firing *firing)
{
	LOCKTAG tag = wm_lock_tag(WM_FLUSH_LOCK, firing->stream->relid);

	if (firing->poll->progress->is_ours ||
		LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	(void) LockRelease(&tag, ShareLock, false);
	return true;
}

static TimestampTz
first_end_of(const List *notes)
{
	TimestampTz first = WM_NEVER;
	ListCell *cell;

	foreach(cell, notes)
		first = Min(first, ((const WmDueRow *) lfirst(cell))->first_end);
	return first;
}

static List *
copy_notes(const List *notes)
{
	List *copies = NIL;
	ListCell *cell;

	foreach(cell, notes)
		copies = lappend(copies, copy_note(lfirst(cell)));
	return copies;
}

/* "known" is false while the note of the trigger's creation has to stay. */
static void
work_through_notes(Firing *firing, List *stored, bool creation, bool known)
{
	WmPoll *poll = firing->poll;
	WmDueRow everything = wm_everything_due(poll->progress->trigger_id, WM_DUE_ROWS);
	TimestampTz held_from = first_end_of(stored);
	List *notes = copy_notes(stored);
	List *left;

	firing->bounds = wm_bounds_of(firing->stream, firing->rollup, firing->snapshot);
	firing->may_be_outdated = wm_rows_may_be_outdated(firing->rollup, firing->snapshot);
	firing->withholding = wm_levels_withholding(firing->stream, firing->rollup, firing->snapshot);
	left =
		fire_notes(firing, creation || firing->passes_over ? lappend(notes, &everything) : notes);
	if (!known)
		return;

	/* Rows that only wait are read again, and leave the same notes. */
	poll->changed |= creation || list_length(left) != list_length(stored) ||
					 (firing->fired != NULL && !wm_same_notes(left, stored));
	if (!poll->changed)
		return;

	wm_replace_notes(stored, left);
	if (creation)
		(void) wm_scan_delete_all(wm_scan_due(everything.trigger_id, WM_DUE_CREATED, NULL));
	if (firing->fired != NULL)
		wm_forget_fired(firing->fired,
						Min(firing->bounds.final, wm_time_add(first_end_of(left), -1)),
						firing->snapshot);

	/* Retention has been waiting, and no event may come to cause a flush. */
	if (firing->rollup->retention > 0 && (creation || held_from <= firing->bounds.expired))
		wm_wake_for_close(firing->stream->id);
}

static WmPlace
fire(WmPoll *poll, bool passes_over)
{
	int32 id = poll->progress->trigger_id;
	Firing firing = {poll, passes_over, wm_stream_of_polled(poll->polled),
					 .stopped_at = {WM_NEVER}};
	bool creation = wm_scan_first(wm_scan_due(id, WM_DUE_CREATED, NULL), NULL);
	bool known = !creation || flushes_know_trigger(&firing);

	firing.rollup = wm_rollup_of_polled(firing.stream, poll->polled);
	wm_require_same_keys(poll->polled->trigger, firing.rollup);
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	firing.snapshot = RegisterSnapshot(GetActiveSnapshot());
	if (!wm_scan_first(wm_scan_due(id, WM_DUE_HALTED, firing.snapshot), NULL))
		work_through_notes(&firing, wm_scan_all(wm_scan_due(id, WM_DUE_ROWS, firing.snapshot)),
						   creation, known);
	UnregisterSnapshot(firing.snapshot);
	PopActiveSnapshot();
	return firing.stopped_at;
}

WmPlace
wm_fire_windows(WmPoll *poll)
{
	return fire(poll, false);
}

void
wm_pass_over_windows(WmPoll *poll)
{
	(void) fire(poll, true);
}
