/*
 * Recording followed changes. See follow.h.
 *
 * Each row is tried as an event in each rollup, so an error in an expression reaches the writer. A
 * new row that no rollup could ever count as it stands becomes a dead letter, as it would in an
 * INSERT. All else is decided when the journal is read: see merge/changes.h.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "ingest/deleted.h"
#include "ingest/follow.h"
#include "ingest/secret.h"

bool
wm_same_in(const Bitmapset *columns, const TupleTableSlot *a, const TupleTableSlot *b)
{
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(a->tts_tupleDescriptor, i);

		if (a->tts_isnull[i] != b->tts_isnull[i] ||
			(!a->tts_isnull[i] &&
			 !datum_image_eq(a->tts_values[i], b->tts_values[i], column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

static const WmRowForm *
form_of(WmBatch *batch)
{
	if (batch->row_form == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch->home);

		batch->row_form = wm_row_form(batch->stream);
		MemoryContextSwitchTo(caller);
	}
	return batch->row_form;
}

/* Nothing is put back across a new definition: a reset or a new rollup knows of no DELETE. */
static WmDigest
digest_of(WmBatch *batch, const TupleTableSlot *row)
{
	WmDigest digest = wm_row_digest(form_of(batch), batch->stream->columns_in_use, row->tts_values,
									row->tts_isnull);

	digest.words[0] ^= (uint64) batch->stream->version;
	return digest;
}

static void
evaluate(void *accumulator)
{
	if (wm_evaluation_error(accumulator) != NULL)
		((WmAccumulator *) accumulator)->lookup.outcome = WM_UNMATCHED;
}

/* Today's joined rows may fail on a row that others let through, and must not keep it in place. */
static bool
can_be_joined_again(WmAccumulator *accumulator)
{
	const WmJoins *joins = accumulator->plan->joins;

	if (wm_keeps_joins_secret(joins, &accumulator->lookup))
		wm_run_in_secret(joins, evaluate, accumulator);
	else
		evaluate(accumulator);
	return accumulator->lookup.outcome == WM_JOINED;
}

static bool
is_partly_late(const WmBatch *batch, const WmRollup *rollup, TimestampTz time)
{
	WmPaneBounds pane;
	TimestampTz through;

	if (!rollup->counts_partly_late)
		return false;
	pane = wm_pane_of(&rollup->window, time);
	return wm_counts_in_part(rollup, &pane, wm_batch_final_cut(batch, rollup), &through);
}

/* Returns false if the row is invalid in that rollup. */
static bool
try_in_rollup(WmBatch *batch, int position, WmRowChange *change, WmSide side)
{
	WmAccumulator *accumulator = &batch->rollups[position];
	const WmPlan *plan = accumulator->plan;
	WmChangePart *part = &change->parts[position];
	WmVerdict verdict = WM_ON_TIME;
	WmGroup *group = NULL;

	/* It stays so if the row fails the part of the WHERE that needs no join. */
	accumulator->lookup.outcome = WM_JOINED;
	if (side == WM_NEW || !wm_has_joins(plan) || can_be_joined_again(accumulator))
		verdict = wm_try_event(batch, position, change->times[side], &group);
	if (verdict == WM_TOO_LATE)
		part->flags |= WM_COUNTS(side) | WM_IS_TOO_LATE(side);
	else if (is_partly_late(batch, accumulator->panes.rollup, change->times[side]))
		part->flags |= WM_IS_PARTLY_LATE(side);

	/* Other joined rows may have let it through when it was counted. */
	if (wm_has_joins(plan) && (verdict == WM_INVALID || accumulator->lookup.outcome != WM_JOINED))
		part->flags |= WM_COUNTS(side);
	if (group != NULL)
	{
		StringInfo entry = makeStringInfo();

		wm_group_save(&plan->layout, group, entry);
		part->entries[side] = wm_reader(entry->data, entry->len);
		part->flags |= WM_COUNTS(side);
		if (!wm_group_negate(&plan->layout, group, CurrentMemoryContext) && side == WM_OLD)
			part->flags |= WM_CANNOT_SUBTRACT;
	}
	return verdict != WM_INVALID;
}

static void
try_row(WmWriter *writer, WmRowChange *change, WmSide side, TupleTableSlot *row)
{
	WmBatch *batch = writer->batch;
	const WmStream *stream = batch->stream;
	bool is_new = change->kind == WM_UPDATED && side == WM_NEW;
	WmVerdict verdict = wm_event_time(stream, row, &batch->clock, &change->times[side]);
	List *missed = NIL;

	batch->context->ecxt_scantuple = writer->event = row;
	batch->why[WM_INVALID] = NULL;
	if (verdict == WM_INVALID)
		change->times[side] = WM_NO_TIME;
	else if (verdict == WM_ON_TIME || !is_new)
	{
		for (int i = 0; i < stream->rollup_count; i++)
		{
			if (try_in_rollup(batch, i, change, side))
				continue;
			verdict = WM_INVALID;
			missed = lappend_int(missed, stream->rollups[i].id);
		}
	}
	if (is_new && verdict != WM_ON_TIME)
		wm_set_row_aside(writer, verdict, change->times[side], missed);
}

static bool
same_entry(WmReader a, WmReader b)
{
	return wm_remaining(&a) > 0 && wm_remaining(&a) == wm_remaining(&b) &&
		   memcmp(a.at, b.at, wm_remaining(&a)) == 0;
}

static bool
makes_no_difference(const WmRollup *rollup, const WmRowChange *change, const WmChangePart *part,
					TupleTableSlot *const *rows)
{
	const TimestampTz *times = change->times;

	if (!(part->flags & WM_COUNTS(WM_OLD)) || !(part->flags & WM_COUNTS(WM_NEW)))
		return false;
	if (times[WM_OLD] != times[WM_NEW] &&
		(rollup->coming != NULL || rollup->is_backfilling ||
		 !wm_same_windows(&rollup->window, times[WM_OLD], times[WM_NEW])))
		return false;
	return wm_same_in(rollup->columns, rows[WM_OLD], rows[WM_NEW]) ||
		   (!wm_has_joins(&rollup->plan) &&
			same_entry(part->entries[WM_OLD], part->entries[WM_NEW]));
}

static void
record_change(WmWriter *writer, WmRowChange *change, TupleTableSlot *const *rows)
{
	WmBatch *batch = writer->batch;
	const WmStream *stream = batch->stream;

	change->parts = palloc0(stream->rollup_count * sizeof(WmChangePart));
	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		if (wm_has_side(change, side))
			try_row(writer, change, side, rows[side]);
	}
	for (int i = 0; change->kind == WM_UPDATED && i < stream->rollup_count; i++)
	{
		if (makes_no_difference(&stream->rollups[i], change, &change->parts[i], rows))
			change->parts[i].flags |= WM_MAKES_NO_DIFFERENCE;
	}
	wm_pack_change(&batch->changes, batch->home, form_of(batch), change, rows);
}

void
wm_follow_change(WmWriter *writer, TupleTableSlot *old, TupleTableSlot *new)
{
	MemoryContext caller = wm_enter_batch(writer);
	WmRowChange change = {new == NULL ? WM_DELETED : WM_UPDATED};

	if (new == NULL)
	{
		change.digest = digest_of(writer->batch, old);
		wm_note_deleted_row(change.digest);
	}
	record_change(writer, &change, (TupleTableSlot *[]){old, new});
	wm_leave_batch(writer, caller);
}

bool
wm_put_back(WmWriter *writer, TupleTableSlot *row)
{
	MemoryContext caller = wm_enter_batch(writer);
	WmRowChange change = {WM_PUT_BACK};
	bool puts_back = writer->batch->stream->on_change == WM_CHANGES_FOLLOWED;

	if (puts_back)
	{
		change.digest = digest_of(writer->batch, row);
		puts_back = wm_take_deleted_row(change.digest);
	}
	if (puts_back)
		record_change(writer, &change, (TupleTableSlot *[]){NULL, row});
	wm_leave_batch(writer, caller);
	return puts_back;
}
