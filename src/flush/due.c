/*
 * The notes for triggers that fire on windows. See due.h.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/locks.h"
#include "compat.h"
#include "flush/due.h"
#include "flush/stack.h"
#include "state/wake.h"
#include "storage/triggers.h"

/* A flush joins the notes of a trigger that is not being polled once there are so many. */
#define MOST_NOTES 128

static void
widen(WmDueRow *note, const WmDueRow *other)
{
	note->first_start = Min(note->first_start, other->first_start);
	note->first_end = Min(note->first_end, other->first_end);
	note->last_end = Max(note->last_end, other->last_end);
	note->since = Min(note->since, other->since);
}

/* The time between a stretch and a window; 0 if they touch. */
static uint64
distance(const WmDueRow *stretch, WmWindow window)
{
	if (window.start > stretch->last_end)
		return (uint64) window.start - (uint64) stretch->last_end;
	return window.end < stretch->first_start ? (uint64) stretch->first_start - (uint64) window.end
											 : 0;
}

void
wm_add_written(WmWritten *written, WmWindow window)
{
	WmDueRow added = {.first_start = window.start, .first_end = window.end, .last_end = window.end};
	WmDueRow *nearest = NULL;
	uint64 least = PG_UINT64_MAX;

	for (int i = written->count - 1; i >= 0 && least > 0; i--)
	{
		if (distance(&written->stretches[i], window) >= least)
			continue;
		nearest = &written->stretches[i];
		least = distance(nearest, window);
	}
	if (nearest != NULL && (least == 0 || written->count == WM_WRITTEN_STRETCHES))
		widen(nearest, &added);
	else
		written->stretches[written->count++] = added;
}

static int
by_first_end(const ListCell *a, const ListCell *b)
{
	TimestampTz x = ((const WmDueRow *) lfirst(a))->first_end;
	TimestampTz y = ((const WmDueRow *) lfirst(b))->first_end;

	return (x > y) - (x < y);
}

List *
wm_join_notes(List *notes, TimestampTz floor, TimestampTz bound)
{
	List *joined = NIL;
	WmDueRow *last = NULL;
	ListCell *cell;

	/* Rows that no flush wrote cannot be told from old ones behind the floor. */
	foreach(cell, notes)
	{
		WmDueRow *note = lfirst(cell);

		if (note->since == WM_ANY_FLUSH)
			note->first_end = Max(note->first_end, floor);
	}
	list_sort(notes, by_first_end);
	foreach(cell, notes)
	{
		WmDueRow *note = lfirst(cell);

		if (last != NULL && (last->first_end < floor) == (note->first_end < floor) &&
			(note->first_end <= last->last_end || last->first_end > bound))
			widen(last, note);
		else
			joined = lappend(joined, last = note);
	}
	return joined;
}

bool
wm_same_notes(List *some, List *others)
{
	ListCell *a;
	ListCell *b;

	list_sort(some, by_first_end);
	list_sort(others, by_first_end);
	forboth(a, some, b, others)
	{
		const WmDueRow *x = lfirst(a);
		const WmDueRow *y = lfirst(b);

		if (x->first_start != y->first_start || x->first_end != y->first_end ||
			x->last_end != y->last_end || x->since != y->since)
			return false;
	}
	return list_length(some) == list_length(others);
}

void
wm_replace_notes(const List *old, const List *notes)
{
	ListCell *cell;

	foreach(cell, old)
		wm_delete_due(lfirst(cell));
	foreach(cell, notes)
		wm_insert_due(*(WmDueRow *) lfirst(cell));
}

static bool
has_many_notes(int32 trigger_id)
{
	WmScan *scan = wm_scan_due(trigger_id, WM_DUE_ROWS, NULL);
	int count = 0;

	while (count < MOST_NOTES && wm_scan_next(scan, NULL))
		count++;
	wm_scan_end(scan);
	return count == MOST_NOTES;
}

/* If this transaction has the poll lock already, the flush may be a handler's, within that poll. */
static void
join_if_many(int32 trigger_id)
{
	LOCKTAG tag = wm_lock_tag(WM_POLL_LOCK, trigger_id);
	const WmProgressRow *progress;
	List *notes;

	if (!has_many_notes(trigger_id) || wm_lock_held_by_me(&tag, ExclusiveLock) ||
		!wm_try_lock(&tag, ExclusiveLock) || (progress = wm_find_progress(trigger_id)) == NULL)
		return;
	notes = wm_scan_all(wm_scan_due(trigger_id, WM_DUE_ROWS, NULL));
	wm_replace_notes(notes, wm_join_notes(notes, progress->floor.time, WM_NO_TIME));
}

void
wm_note_written(const WmFlush *flush, const WmRollup *rollup, const WmWritten *written)
{
	ListCell *cell;

	foreach(cell, wm_window_triggers(rollup->relid))
	{
		int32 trigger_id = ((WmTriggerRow *) lfirst(cell))->id;

		join_if_many(trigger_id);
		for (int i = 0; i < written->count; i++)
		{
			WmDueRow note = written->stretches[i];

			note.trigger_id = trigger_id;
			note.kind = WM_DUE_ROWS;
			note.since = flush->flush_id;
			wm_insert_due(note);
		}
	}
}

WmDueRow
wm_everything_due(int32 trigger_id, WmDueKind kind)
{
	return (WmDueRow){.trigger_id = trigger_id,
					  .kind = kind,
					  .first_start = WM_NO_TIME,
					  .first_end = WM_NO_TIME,
					  .last_end = WM_NEVER,
					  .since = WM_ANY_FLUSH};
}

void
wm_note_written_by_hand(Oid relid)
{
	ListCell *cell;

	foreach(cell, wm_window_triggers(relid))
	{
		int32 trigger_id = ((WmTriggerRow *) lfirst(cell))->id;

		join_if_many(trigger_id);
		wm_insert_due(wm_everything_due(trigger_id, WM_DUE_ROWS));
	}
}

static void
tell_trigger(const WmFlush *flush, int32 trigger_id, bool failed)
{
	WmDueRow halt;
	bool halted = wm_scan_first(wm_scan_due(trigger_id, WM_DUE_HALTED, NULL), &halt);

	if (failed && !halted)
		wm_insert_due(wm_everything_due(trigger_id, WM_DUE_HALTED));
	else if (halted && !failed)
		wm_delete_due(&halt);
	if (!failed && flush->changed)
		wm_wake_for_close(trigger_id);
}

void
wm_tell_triggers(const WmFlush *flush)
{
	const WmStream *stream = flush->stream;
	ListCell *cell;

	foreach(cell, wm_window_triggers(InvalidOid))
	{
		const WmTriggerRow *trigger = lfirst(cell);

		for (int i = 0; i < wm_all_rollups(stream); i++)
		{
			if (stream->rollups[i].relid == trigger->source.relid)
				tell_trigger(flush, trigger->id,
							 list_member_int(flush->failed, stream->rollups[i].id));
		}
	}
}

void
wm_halt_triggers_above(const WmFlush *flush, const WmRollup *rollup)
{
	ListCell *level;
	ListCell *cell;

	foreach(level, wm_stacked_on(flush->stream, rollup))
	{
		const WmRollup *above = lfirst(level);

		foreach(cell, wm_window_triggers(above->relid))
			tell_trigger(flush, ((WmTriggerRow *) lfirst(cell))->id, true);
		wm_halt_triggers_above(flush, above);
	}
}

TimestampTz
wm_hold_for_triggers(const WmRollup *rollup, TimestampTz through)
{
	ListCell *cell;

	foreach(cell, wm_window_triggers(rollup->relid))
	{
		WmScan *scan = wm_scan_all_due(((WmTriggerRow *) lfirst(cell))->id);
		WmDueRow note;

		while (wm_scan_next(scan, &note))
			through = Min(through, wm_time_add(note.first_end, -1));
		wm_scan_end(scan);
	}
	return through;
}
