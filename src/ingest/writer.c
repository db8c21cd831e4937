/*
 * Judging and counting events. See writer.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "ingest/buffer.h"
#include "ingest/ids.h"
#include "ingest/imports.h"
#include "ingest/secret.h"
#include "ingest/writer.h"
#include "state/letters.h"
#include "storage/arrays.h"
#include "storage/ids.h"
#include "storage/installation.h"

static bool
same_columns(TupleDesc a, TupleDesc b)
{
	for (int i = 0; i < Min(a->natts, b->natts); i++)
	{
		if (TupleDescAttr(a, i)->atttypid != TupleDescAttr(b, i)->atttypid)
			return false;
	}
	return a->natts == b->natts;
}

static WmBatch *
buffer_batch(const WmWriter *writer)
{
	WmBatch *batch = wm_buffer_batch(writer->relid);

	if (batch->until_check < 0)
	{
		batch->until_check = WM_CHECK_INTERVAL;
		wm_buffer_limit();
		batch = wm_buffer_batch(writer->relid);
	}
	if ((!batch->marks_settled ||
		 batch->marks_generation != pg_atomic_read_u64(wm_marks_generation)) &&
		!wm_batch_refresh(batch))
	{
		wm_buffer_close_batch(batch);
		batch = wm_buffer_batch(writer->relid);
	}
	if (!same_columns(batch->stream->columns, writer->event->tts_tupleDescriptor))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("the columns of stream \"%s\" changed during the statement",
					   get_rel_name(writer->relid)));
	return batch;
}

static WmBatch *
keep_own_batch(WmBatch *batch)
{
	batch->until_check = WM_CHECK_INTERVAL;
	batch->marks_generation = pg_atomic_read_u64(wm_marks_generation);
	return batch;
}

/* Queues are made along the way, so the answer may change. */
static bool
is_plain(const WmBatch *batch)
{
	const WmStream *stream = batch->stream;

	for (int i = 0; i < stream->rollup_count; i++)
	{
		if (!wm_is_plain(&batch->rollups[i]))
			return false;
	}
	return stream->id_count == 0 && stream->source_column < 0 && stream->time.type != NUMERICOID;
}

static pg_noinline void
find_batch(WmWriter *writer)
{
	WmBatch *batch = writer->letter != NULL ? keep_own_batch(writer->batch) : buffer_batch(writer);

	batch->clock = wm_clock();
	batch->is_plain = is_plain(batch);
	writer->batch = batch;
	writer->generation = wm_buffer_generation;
}

static inline bool
has_batch(const WmWriter *writer)
{
	const WmBatch *batch = writer->batch;

	return writer->generation == wm_buffer_generation && batch->until_check >= 0 && !batch->busy &&
		   batch->marks_generation == pg_atomic_read_u64(wm_marks_generation);
}

/* Also enters the batch's scratch memory, and returns the context to go back to. */
static inline MemoryContext
begin_event(WmWriter *writer)
{
	WmBatch *batch;

	if (unlikely(!has_batch(writer)))
		find_batch(writer);
	batch = writer->batch;
	batch->until_check--;
	batch->busy = true;
	batch->why[WM_TOO_LATE] = batch->why[WM_INVALID] = NULL;
	batch->context->ecxt_scantuple = writer->event;
	return MemoryContextSwitchTo(batch->context->ecxt_per_tuple_memory);
}

static inline void
end_event(WmBatch *batch, MemoryContext caller)
{
	MemoryContext scratch = MemoryContextSwitchTo(caller);

	batch->busy = false;
	if (!scratch->isReset)
		MemoryContextReset(scratch);
}

static inline bool
is_secret(WmAccumulator *accumulator)
{
	return unlikely(wm_has_joins(accumulator->plan)) &&
		   wm_keeps_joins_secret(accumulator->plan->joins, &accumulator->lookup);
}

static pg_noinline WmVerdict
verdict_without_key(WmBatch *batch, const WmLookup *lookup)
{
	if (lookup->outcome == WM_EXCLUDED)
		return WM_ON_TIME;
	if (lookup->outcome != WM_JOINED)
		batch->why[WM_INVALID] = wm_explain_lookup(lookup);
	return WM_INVALID;
}

static pg_noinline bool
fails_in(WmBatch *batch, WmAccumulator *accumulator)
{
	const char *error = wm_evaluation_error(accumulator);

	if (error != NULL && batch->stream->on_bad_event == WM_RAISE && accumulator->lookup.is_secret)
		error = WM_SECRET_DETAIL;
	if (error != NULL)
		batch->why[WM_INVALID] = error;
	return error != NULL;
}

/* Sets "counted" if the event reaches a pane. */
static pg_attribute_always_inline WmVerdict
count_openly(WmBatch *batch, WmAccumulator *accumulator, TimestampTz time, bool stored,
			 bool *counted)
{
	const WmRollup *rollup = accumulator->panes.rollup;
	const WmMarks *marks = &batch->marks;
	TimestampTz imported_before;
	TimestampTz final_through = WM_NO_TIME;
	WmLocalPane *pane;
	WmVerdict verdict;

	if (unlikely(batch->stream->keeps_errors) && fails_in(batch, accumulator))
		return WM_INVALID;
	if (!wm_holds(&accumulator->evaluator, rollup->plan.where))
		return WM_ON_TIME;
	if (!wm_accumulator_key(accumulator))
		return verdict_without_key(batch, &accumulator->lookup);

	pane = wm_pane_set_find(&accumulator->panes, time);
	verdict = wm_event_verdict(&rollup->window, &pane->bounds, time, marks->watermark,
							   wm_batch_final_cut(batch, rollup), &rollup->seal);
	if (unlikely(verdict == WM_TOO_LATE) &&
		wm_counts_in_part(rollup, &pane->bounds, wm_batch_final_cut(batch, rollup), &final_through))
		verdict = WM_LATE;

	imported_before = likely(rollup->is_described)
						  ? rollup->imported_before
						  : wm_assumed_imports_before(rollup, marks->watermark);
	if (unlikely(time < imported_before) && verdict != WM_TOO_LATE &&
		wm_meets_import(accumulator, pane, time, imported_before))
	{
		batch->why[WM_TOO_LATE] = "A window of it holds imported history, and is final.";
		verdict = WM_TOO_LATE;
	}
	if (verdict == WM_TOO_LATE)
		return verdict;
	if (unlikely(rollup->counts_partly_late))
		wm_pane_takes(pane, final_through);
	wm_accumulate_soon(accumulator, pane, time, stored);
	*counted = true;
	if (wm_is_plain(accumulator) && pane->bounds.start >= imported_before)
	{
		pane->verdict = verdict;
		pane->judged_under = batch->marks_reading;
	}
	return verdict;
}

typedef struct Counting
{
	WmBatch *batch;
	WmAccumulator *accumulator;
	TimestampTz time;
	bool stored;
	bool counted;
	WmVerdict verdict;
} Counting;

static void
count_in_secret(void *arg)
{
	Counting *of = arg;

	of->verdict = count_openly(of->batch, of->accumulator, of->time, of->stored, &of->counted);
}

static pg_attribute_always_inline WmVerdict
count_in(WmBatch *batch, WmAccumulator *accumulator, TimestampTz time, bool stored, bool *counted)
{
	Counting counting;

	if (!is_secret(accumulator))
		return count_openly(batch, accumulator, time, stored, counted);
	counting = (Counting){batch, accumulator, time, stored};
	wm_run_in_secret(accumulator->plan->joins, count_in_secret, &counting);
	*counted |= counting.counted;
	return counting.verdict;
}

static void
note_source(WmBatch *batch, const TupleTableSlot *event, TimestampTz time)
{
	const WmStream *stream = batch->stream;
	int column = stream->source_column;

	batch->key.len = 0;
	(void) wm_key_pack(stream->sources.keys.columns, event->tts_values[column],
					   event->tts_isnull[column], &batch->key);
	wm_newest_add(wm_tally_source(&batch->tally,
								  wm_key(&stream->sources.keys, batch->key.data, batch->key.len)),
				  time);
}

static inline void
note_time(WmBatch *batch, const TupleTableSlot *event, TimestampTz time)
{
	time = wm_credible_time(time, batch->clock);
	wm_newest_add(batch->tally.newest, time);
	if (batch->stream->source_column >= 0)
		note_source(batch, event, time);
}

static const char *
explain(const WmBatch *batch, WmVerdict verdict, TimestampTz time)
{
	if (time == WM_NO_TIME)
		return "Its time is NULL, infinite or outside the years 1 to 9999.";
	if (batch->why[verdict] != NULL)
		return batch->why[verdict];
	if (verdict == WM_INVALID)
		return psprintf("Its keys take more than %d bytes.", WM_MAX_KEY_BYTES);
	if (verdict == WM_FUTURE)
		return psprintf("Its time is more than max_skew ahead of the clock, which read %s.",
						timestamptz_to_str(batch->clock));
	return psprintf("A window of it is final. The watermark was %s.",
					timestamptz_to_str(batch->marks.watermark));
}

static void
raise_bad_event(const WmWriter *writer, WmVerdict verdict, TimestampTz time, const char *why)
{
	ereport(ERROR,
			errcode(verdict == WM_INVALID ? ERRCODE_INVALID_PARAMETER_VALUE
										  : ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			time == WM_NO_TIME
				? errmsg("an event for stream \"%s\" is invalid", get_rel_name(writer->relid))
				: errmsg("an event at %s for stream \"%s\" is %s", timestamptz_to_str(time),
						 get_rel_name(writer->relid), wm_verdict_name(verdict)),
			errdetail("%s", why),
			errhint("To set such events aside instead, set on_bad_event to \"keep\"."));
}

static void
notify_once(Oid relid)
{
	static TimestampTz last_statement = WM_NO_TIME;

	if (last_statement == GetCurrentStatementStartTimestamp())
		return;
	last_statement = GetCurrentStatementStartTimestamp();
	ereport(NOTICE,
			errmsg("stream \"%s\" set aside events that it cannot count", get_rel_name(relid)),
			errhint("See wm_dead_letters."));
}

static void
record_letter(const WmStream *stream, const TupleTableSlot *event, WmLetterRow *letter,
			  WmVerdict verdict, List *missed, const char *why)
{
	letter->stream_id = stream->id;
	letter->time_reading = wm_is_updated() ? stream->time_reading : 0;
	letter->everywhere = missed == NIL;
	for (int i = 0; letter->everywhere && i < stream->rollup_count; i++)
		missed = lappend_int(missed, stream->rollups[i].id);
	letter->rollup_ids = wm_make_id_array(missed);
	letter->reason = cstring_to_text(wm_verdict_name(verdict));
	letter->detail = cstring_to_text(why);
	wm_put_event(letter, event);
	wm_record_letter(letter);
	notify_once(stream->relid);
}

static void
note_letter(StringInfo note, WmVerdict verdict, TimestampTz time, const List *missed,
			const char *why)
{
	wm_put_uint(note, verdict);
	wm_put_int(note, time);
	wm_put_string(note, why, (int) strlen(why) + 1);
	for (int i = 0; i < list_length(missed); i++)
		wm_put_uint(note, list_nth_int(missed, i));
}

void
wm_record_noted_letter(const WmStream *stream, const TupleTableSlot *event, WmReader note)
{
	WmVerdict verdict = (WmVerdict) wm_get_uint(&note);
	WmLetterRow letter = {.event_time = wm_get_int(&note)};
	const char *why = wm_get_string(&note).at;
	List *missed = NIL;

	while (wm_remaining(&note) > 0)
		missed = lappend_int(missed, (int) wm_get_uint(&note));
	record_letter(stream, event, &letter, verdict, missed, why);
}

/* "missed" is NIL when the event's time or id is at fault, and no rollup has looked at it. */
static pg_noinline void
set_aside(const WmWriter *writer, WmVerdict verdict, TimestampTz time, List *missed, bool holds_id)
{
	const WmStream *stream = writer->batch->stream;
	const char *why;

	if (stream->on_bad_event == WM_DISCARD)
	{
		for (int i = 0; writer->stored && time != WM_NO_TIME && i < stream->rollup_count; i++)
		{
			if (missed == NIL || list_member_int(missed, stream->rollups[i].id))
				wm_tally_unclean(&writer->batch->tally, i, time);
		}
		return;
	}
	why = explain(writer->batch, verdict, time);
	if (stream->on_bad_event == WM_RAISE)
		raise_bad_event(writer, verdict, time, why);

	if (writer->letter != NULL)
		note_letter(writer->letter, verdict, time, missed, why);
	else
		record_letter(
			stream, writer->event,
			&(WmLetterRow){.event_time = time, .stored = writer->stored, .holds_id = holds_id},
			verdict, missed, why);
}

static inline bool
checks_id(const WmWriter *writer)
{
	return unlikely(writer->batch->stream->id_count > 0) && !writer->stored;
}

/* Judges the id, given the verdict of the event's time. If that stays WM_ON_TIME, it is claimed. */
static pg_noinline WmVerdict
claim_id(const WmWriter *writer, WmVerdict verdict, TimestampTz time)
{
	WmBatch *batch = writer->batch;

	batch->why[WM_INVALID] = wm_why_no_id(batch->stream, writer->event);
	if (batch->why[WM_INVALID] != NULL)
		return WM_INVALID;
	if (verdict != WM_ON_TIME)
		return verdict;
	return wm_claim_id(batch->stream, writer->event, time, &batch->claim) ? WM_ON_TIME
																		  : WM_DUPLICATE;
}

/* An event that nothing has counted gives its id back, so that a retry may yet count. */
static bool
keep_claim(const WmBatch *batch, WmVerdict verdict, bool counted)
{
	if (counted || verdict < WM_TOO_LATE)
		return true;
	wm_take_back_id(&batch->claim);
	return false;
}

static pg_noinline WmVerdict
write_any_event(WmWriter *writer)
{
	MemoryContext caller = begin_event(writer);
	WmBatch *batch = writer->batch;
	const WmStream *stream = batch->stream;
	List *missed = NIL;
	bool counted = false;
	bool claimed = false;
	TimestampTz time;
	WmVerdict verdict = wm_event_time(stream, writer->event, &batch->clock, &time);

	if (unlikely(verdict == WM_INVALID))
		time = WM_NO_TIME;
	else if (checks_id(writer))
	{
		verdict = claim_id(writer, verdict, time);
		claimed = verdict == WM_ON_TIME;
	}

	if (likely(verdict == WM_ON_TIME))
	{
		for (int i = 0; i < stream->rollup_count; i++)
		{
			WmVerdict own = count_in(batch, &batch->rollups[i], time, writer->stored, &counted);

			verdict = Max(verdict, own);
			if (unlikely(own >= WM_TOO_LATE))
				missed = lappend_int(missed, stream->rollups[i].id);
		}
		note_time(batch, writer->event, time);
	}

	if (likely(verdict < WM_TOO_LATE))
		batch->tally.verdicts[verdict]++;
	else if (verdict == WM_DUPLICATE)
		batch->tally.duplicates++;
	else
	{
		batch->tally.verdicts[verdict]++;
		set_aside(writer, verdict, time, missed, claimed && keep_claim(batch, verdict, counted));
	}
	end_event(batch, caller);
	return verdict;
}

bool
wm_write_plain_event(WmWriter *writer, const Datum *values, const bool *nulls, WmVerdict *verdict)
{
	WmBatch *batch = writer->batch;
	WmVerdict worst = WM_ON_TIME;
	const WmStream *stream;
	WmAccumulator *end;
	TimestampTz time;

	if (unlikely(!has_batch(writer)) || !batch->is_plain)
		return false;
	stream = batch->stream;
	if (unlikely(nulls[stream->time_column] ||
				 !wm_read_time(&stream->time, values[stream->time_column], &time) ||
				 time > batch->clock))
		return false;

	end = batch->rollups + stream->rollup_count;
	for (WmAccumulator *accumulator = batch->rollups; accumulator < end; accumulator++)
	{
		const WmLocalPane *pane = wm_pane_set_find(&accumulator->panes, time);

		if (unlikely(pane->judged_under != batch->marks_reading ||
					 !wm_queue_offer(accumulator->panes.queue, pane->groups, values, nulls,
									 writer->stored)))
			return false;
		worst = Max(worst, pane->verdict);
	}
	for (WmAccumulator *accumulator = batch->rollups; accumulator < end; accumulator++)
		wm_queue_accept(accumulator->panes.queue);
	batch->until_check--;
	batch->tally.verdicts[worst]++;
	*verdict = worst;
	wm_newest_add(batch->tally.newest, time);
	return true;
}

WmVerdict
wm_write_event(WmWriter *writer)
{
	WmVerdict verdict;

	return wm_write_plain_event(writer, writer->event->tts_values, writer->event->tts_isnull,
								&verdict)
			   ? verdict
			   : write_any_event(writer);
}

WmVerdict
wm_rewrite_event(WmWriter *writer, List **rollup_ids, bool *holds_id)
{
	MemoryContext caller = begin_event(writer);
	WmBatch *batch = writer->batch;
	const WmStream *stream = batch->stream;
	bool claims = checks_id(writer) && !*holds_id;
	bool counted = false;
	TimestampTz time;
	WmVerdict verdict = wm_event_time(stream, writer->event, &batch->clock, &time);

	if (claims && verdict == WM_ON_TIME)
		verdict = claim_id(writer, verdict, time);
	if (verdict == WM_ON_TIME)
	{
		ListCell *cell;

		foreach(cell, *rollup_ids)
		{
			const WmRollup *rollup = wm_stream_rollup(stream, lfirst_int(cell));
			WmVerdict own = rollup == NULL
								? WM_ON_TIME
								: count_in(batch, &batch->rollups[rollup - stream->rollups], time,
										   writer->stored, &counted);

			verdict = Max(verdict, own);
			if (own < WM_TOO_LATE)
				*rollup_ids = foreach_delete_current(*rollup_ids, cell);
		}
		if (claims)
			*holds_id = keep_claim(batch, verdict, counted);
		if (verdict < WM_TOO_LATE)
			note_time(batch, writer->event, time);
	}
	end_event(batch, caller);
	return verdict;
}

void
wm_ignore_change(WmWriter *writer, const TimestampTz *times, int count)
{
	MemoryContext caller = begin_event(writer);
	WmBatch *batch = writer->batch;

	batch->tally.ignored_changes++;
	for (int i = 0; i < batch->stream->rollup_count; i++)
	{
		for (int j = 0; j < count; j++)
			wm_tally_unclean(&batch->tally, i, times[j]);
	}
	end_event(batch, caller);
}

MemoryContext
wm_enter_batch(WmWriter *writer)
{
	return begin_event(writer);
}

void
wm_leave_batch(WmWriter *writer, MemoryContext caller)
{
	end_event(writer->batch, caller);
}

WmVerdict
wm_try_event(WmBatch *batch, int rollup, TimestampTz time, WmGroup **group)
{
	WmAccumulator *accumulator = &batch->rollups[rollup];
	WmPaneSet own = accumulator->panes;
	bool counted = false;
	WmVerdict verdict;

	/* An error drops the whole batch, so this need not be undone then. */
	accumulator->panes = wm_pane_set(own.rollup, CurrentMemoryContext);
	verdict = count_in(batch, accumulator, time, true, &counted);
	*group = counted ? accumulator->panes.recent[0]->groups->all[0] : NULL;
	accumulator->panes = own;
	return verdict;
}

void
wm_set_row_aside(const WmWriter *writer, WmVerdict verdict, TimestampTz time, List *missed)
{
	set_aside(writer, verdict, time, missed, false);
}
