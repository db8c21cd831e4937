/*
 * Erasing from rollups, dead letters and sources. See erase.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/owner.h"
#include "flush/changes.h"
#include "flush/flush.h"
#include "flush/methods.h"
#include "flush/stack.h"
#include "flush/statements.h"
#include "ingest/accumulate.h"
#include "ingest/ids.h"
#include "repair/erase.h"
#include "repair/kept_row.h"
#include "state/letters.h"
#include "storage/caveats.h"
#include "storage/letters.h"
#include "storage/sources.h"

#define RESULTS_AT_A_TIME 8192

#define UNSPLIT_DETAIL                                                                             \
	"A key of the match was added later, and earlier events of any value may be under its NULL."
#define REFRESH_HINT                                                                               \
	"To count only the rows that remain, call wm_refresh() with force => true, "                   \
	"over no window whose rows you have purged."

static MemoryContext
make_scratch(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "watermark erase", ALLOCSET_DEFAULT_SIZES);
}

bool
wm_is_erased(WmKey key, void *erasure)
{
	const WmErasure *of = erasure;

	return wm_key_matches(of->match, of->keys, &of->rollup->plan.layout.keys, key);
}

/* The letter was all that said so. */
static void
warn_of_old_rows(const WmStream *stream, WmWindow times)
{
	ereport(WARNING,
			errmsg("stream \"%s\" may still count erased rows as they were before an UPDATE",
				   get_rel_name(stream->relid)),
			errdetail("The updates had not been applied. Their rows have times from %s to %s.",
					  pstrdup(timestamptz_to_str(times.start)), timestamptz_to_str(times.end)),
			errhint("Call wm_verify() for those times, and then wm_refresh() with force."));
}

/* The ids of the letters of matching events, as pointers to int64. */
static List *
matching_letters(const WmStream *stream, const WmMatch *match)
{
	WmScan *scan = wm_scan_stream_letters(stream->id, NULL);
	MemoryContext scratch = make_scratch();
	List *ids = NIL;
	WmWindow updated = {WM_NEVER, WM_NO_TIME};
	WmLetterRow letter;

	for (; wm_scan_next(scan, &letter); MemoryContextReset(scratch))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		bool matches = letter.withheld_by == 0 &&
					   wm_kept_row_matches(match, &(WmKeptRow){stream, letter.exact, letter.event});

		if (matches && wm_is_unapplied_new_row(&letter))
			updated = (WmWindow){Min(updated.start, letter.event_time),
								 Max(updated.end, letter.event_time)};
		MemoryContextSwitchTo(caller);
		if (matches)
			ids = lappend(ids, memcpy(palloc(sizeof(int64)), &letter.id, sizeof(int64)));
	}
	wm_scan_end(scan);
	MemoryContextDelete(scratch);
	if (updated.start <= updated.end)
		warn_of_old_rows(stream, updated);
	return ids;
}

/* Adds to the count of the event's pane, if the rollup's query takes the event. */
static void
count_event(WmErasure *erasure, WmAccumulator *accumulator, int64 count)
{
	const WmStream *stream = erasure->flush->stream;
	const TupleTableSlot *event = accumulator->evaluator.context->ecxt_scantuple;
	TimestampTz time;

	if (event->tts_isnull[stream->time_column] ||
		!wm_read_time(&stream->time, event->tts_values[stream->time_column], &time) ||
		wm_evaluation_error(accumulator) != NULL ||
		!wm_holds(&accumulator->evaluator, accumulator->plan->where) ||
		!wm_accumulator_key(accumulator))
		return;
	time = wm_cell_of(&erasure->rollup->window, time).start;
	wm_counts_add(&erasure->rows, Max(time, WM_TIME_MIN), count);
}

/* A column that the letter lacks gets its default, which the stream's owner chose. */
static bool
read_letter(const WmErasure *erasure, const WmLetterRow *letter, const Bitmapset *columns,
			TupleTableSlot *event)
{
	const WmStream *stream = erasure->flush->stream;
	WmSavedRole saved =
		wm_enter_role(wm_relation_owner(stream->relid), erasure->rollup->search_path);
	bool is_read =
		wm_read_kept_row(&(WmKeptRow){stream, letter->exact, letter->event}, columns, event);

	wm_leave_role(saved);
	return is_read;
}

/* Fills erasure->rows. A stored row that is a dead letter is counted, and then taken off again. */
static void
count_rows(WmErasure *erasure, Tuplestorestate *rows, const List *letter_ids)
{
	const WmStream *stream = erasure->flush->stream;
	const WmRollup *rollup = erasure->rollup;
	ExprContext *context = CreateStandaloneExprContext();
	WmAccumulator accumulator = wm_accumulator(rollup, context, makeStringInfo(), make_scratch());
	TupleTableSlot *row = MakeSingleTupleTableSlot(stream->columns, &TTSOpsMinimalTuple);
	TupleTableSlot *event =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(stream->columns, &TTSOpsVirtual));
	const Bitmapset *columns = bms_add_member(bms_copy(rollup->columns), stream->time_column);
	MemoryContext caller = CurrentMemoryContext;
	ListCell *cell;

	context->ecxt_scantuple = event;
	tuplestore_rescan(rows);
	while (tuplestore_gettupleslot(rows, true, false, row))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		memcpy(event->tts_values, row->tts_values, stream->columns->natts * sizeof(Datum));
		memcpy(event->tts_isnull, row->tts_isnull, stream->columns->natts * sizeof(bool));
		MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		count_event(erasure, &accumulator, 1);
		MemoryContextSwitchTo(caller);
		ResetExprContext(context);
	}
	foreach(cell, letter_ids)
	{
		WmLetterRow letter;

		MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		if (wm_find_letter(*(int64 *) lfirst(cell), &letter) && letter.stored &&
			wm_letter_lacks(&letter, rollup->id) && read_letter(erasure, &letter, columns, event))
			count_event(erasure, &accumulator, -1);
		MemoryContextSwitchTo(caller);
		ResetExprContext(context);
	}
	ExecDropSingleTupleTableSlot(row);
	ExecDropSingleTupleTableSlot(event);
	wm_counts_tidy(&erasure->rows);
}

static bool
result_matches(const WmErasure *erasure, TupleTableSlot *row)
{
	for (int i = 0; i < erasure->match->count; i++)
	{
		NullableDatum value;

		value.value = slot_getattr(row, wm_key_column(&erasure->rollup->plan, erasure->keys[i]),
								   &value.isnull);
		if (!wm_term_matches_key(&erasure->match->terms[i],
								 &erasure->rollup->plan.layout.keys.columns[erasure->keys[i]],
								 value))
			return false;
	}
	return true;
}

/* Reads the whole table, so that no policy hides a row, and imported rows are found too. */
static int64
erase_results(WmErasure *erasure)
{
	Relation table = table_open(erasure->rollup->relid, RowExclusiveLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ItemPointer found = palloc(RESULTS_AT_A_TIME * sizeof(ItemPointerData));
	MemoryContext scratch = make_scratch();
	TupleTableSlot *row;
	TableScanDesc scan;
	int64 total = 0;

	wm_check_result_table(&erasure->rollup->plan, table);
	row = table_slot_create(table, NULL);
	scan = table_beginscan(table, snapshot, 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		if (result_matches(erasure, row))
		{
			wm_counts_add(&erasure->results, DatumGetTimestampTz(row->tts_values[1]), 1);
			found[total++ % RESULTS_AT_A_TIME] = row->tts_tid;
			if (total % RESULTS_AT_A_TIME == 0)
				wm_delete_results_at(erasure->rollup, found, RESULTS_AT_A_TIME);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	if (total % RESULTS_AT_A_TIME > 0)
		wm_delete_results_at(erasure->rollup, found, (int) (total % RESULTS_AT_A_TIME));
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
	MemoryContextDelete(scratch);
	wm_counts_tidy(&erasure->results);
	return total;
}

static void
erase_withheld(WmErasure *erasure)
{
	WmScan *scan = wm_scan_withheld(erasure->rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	MemoryContext scratch = make_scratch();
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmLetterRow letter;

	for (; wm_scan_next(scan, &letter); MemoryContextReset(scratch))
	{
		if (wm_is_erased(wm_stored_key(letter.group_key, letter.group_hash), erasure))
			wm_scan_delete(scan);
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(scan);
	MemoryContextDelete(scratch);
}

/* For a rollup in which the matching events cannot be told from the others. */
static void
keep_figures(const WmErasure *erasure, const char *why)
{
	const WmRollup *rollup = erasure->rollup;
	WmSpans purged = {0};

	for (int i = 0; i < erasure->rows.length; i++)
	{
		if (erasure->rows.all[i].count > 0)
			wm_spans_add(&purged, wm_cell_of(&rollup->window, erasure->rows.all[i].time),
						 CurrentMemoryContext);
	}
	wm_spans_tidy(&purged);
	for (int i = 0; i < purged.count; i++)
		wm_add_caveat(rollup->id, WM_PURGED, purged.all[i]);
	ereport(WARNING, errmsg("rollup \"%s\" keeps its figures", get_rel_name(rollup->relid)),
			errdetail("%s", why), errhint(REFRESH_HINT));
}

/*
 * Whether a term with a NULL, or one with a value, is on a key whose NULL may stand for any value.
 */
static bool
has_unsplit_key(const WmErasure *erasure, bool is_null)
{
	for (int i = 0; i < erasure->match->count; i++)
	{
		if (erasure->match->terms[i].value.isnull == is_null &&
			wm_key_has_unsplit_events(&erasure->rollup->plan.layout, erasure->keys[i]))
			return true;
	}
	return false;
}

static void
warn_of_unsplit_key(const WmRollup *rollup)
{
	ereport(WARNING,
			errmsg("rollup \"%s\" may keep matching events in its earlier figures",
				   get_rel_name(rollup->relid)),
			errdetail(UNSPLIT_DETAIL), errhint(REFRESH_HINT));
}

/* Whether some of a stacked rollup's windows do not follow the rows beneath. */
static bool
has_fixed_windows(const WmRollup *rollup)
{
	return rollup->imported_before != WM_NO_TIME || wm_is_purged_beneath(rollup, WM_ALL_TIME);
}

/*
 * A stacked rollup that has the keys loses their rows. Any other is computed again where rows
 * beneath it have gone. "kept" says that the rollup beneath may still hold something of the match.
 */
static int64
erase_above(const WmErasure *beneath, bool kept)
{
	WmFlush *flush = beneath->flush;
	int64 deleted = 0;
	ListCell *cell;

	foreach(cell, wm_stacked_on(flush->stream, beneath->rollup))
	{
		const WmRollup *rollup = lfirst(cell);
		WmErasure erasure = {flush, rollup, beneath->match, NULL, wm_counts(), wm_counts()};
		bool keeps = kept;

		wm_act_for(flush, rollup);
		erasure.keys = kept ? NULL : wm_match_keys(erasure.match, flush->stream, rollup);
		if (erasure.keys != NULL && !has_unsplit_key(&erasure, true))
		{
			deleted += erase_results(&erasure);
			CommandCounterIncrement();
			erase_withheld(&erasure);
			if (has_unsplit_key(&erasure, false))
				warn_of_unsplit_key(rollup);
		}
		else
		{
			keeps |= has_fixed_windows(rollup);
			for (int i = 0; i < beneath->results.length; i++)
				wm_make_due(flush, rollup,
							(WmWindow){wm_time_add(beneath->results.all[i].time, -1),
									   beneath->results.all[i].time});
		}
		if (keeps)
			ereport(WARNING, errmsg("rollup \"%s\" keeps its figures", get_rel_name(rollup->relid)),
					kept ? errdetail("So does \"%s\", on which it is stacked.",
									 get_rel_name(rollup->beneath))
						 : errdetail("It does not have every column of the match as a plain key, "
									 "and some of its windows cannot be computed again."));
		deleted += erase_above(&erasure, keeps);
	}
	return deleted;
}

static int64
erase_from_rollup(WmFlush *flush, const WmRollup *rollup, const WmMatch *match,
				  Tuplestorestate *rows, const List *letter_ids)
{
	WmErasure erasure = {flush,       rollup,
						 match,       wm_match_keys(match, flush->stream, rollup),
						 wm_counts(), wm_counts()};
	int64 deleted;

	wm_act_for(flush, rollup);
	count_rows(&erasure, rows, letter_ids);
	if (erasure.keys == NULL)
	{
		keep_figures(&erasure, "It does not have every column of the match as a plain key.");
		return erase_above(&erasure, true);
	}
	if (has_unsplit_key(&erasure, true))
	{
		keep_figures(&erasure, UNSPLIT_DETAIL);
		return erase_above(&erasure, true);
	}
	if (has_unsplit_key(&erasure, false))
		warn_of_unsplit_key(rollup);
	deleted = erase_results(&erasure);
	CommandCounterIncrement();
	erase_withheld(&erasure);
	wm_methods(rollup)->erase(&erasure);
	CommandCounterIncrement();
	return deleted + erase_above(&erasure, false);
}

/* A source stays if the match has further columns, since it may have sent other events too. */
static void
erase_sources(WmFlush *flush, const WmMatch *match)
{
	const WmStream *stream = flush->stream;
	ListCell *cell;

	if (match->count != 1 || match->terms[0].column != stream->source_column)
		return;
	foreach(cell, wm_source_rows(stream->id))
	{
		const WmSourceRow *source = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (wm_key_matches(match, &(int){0}, &stream->sources.keys, wm_stored_key(source->key, 0)))
			wm_delete_source(source);
	}

	/* It may have held the watermark back. */
	flush->look_again_at = WM_NO_TIME;
}

static void
erase_ids(const WmStream *stream, const WmMatch *match)
{
	Datum *values = palloc0(stream->columns->natts * sizeof(Datum));
	bool *nulls = palloc0(stream->columns->natts * sizeof(bool));
	Bitmapset *columns = NULL;

	for (const WmMatchTerm *term = match->terms; term < match->terms + match->count; term++)
	{
		columns = bms_add_member(columns, term->column);
		values[term->column] = term->value.value;
		nulls[term->column] = term->value.isnull;
	}
	(void) wm_erase_ids(stream, columns, values, nulls);
}

int64
wm_erase_matches(WmFlush *flush, const WmMatch *match, Tuplestorestate *rows)
{
	int64 deleted = 0;
	List *letter_ids;
	ListCell *cell;

	UnregisterSnapshot(wm_flush_take_in(flush, (WmFlushOptions){0}));
	wm_act_for_stream(flush);
	CommandCounterIncrement();
	letter_ids = matching_letters(flush->stream, match);
	erase_sources(flush, match);
	erase_ids(flush->stream, match);
	for (int i = 0; i < flush->stream->rollup_count; i++)
		deleted += erase_from_rollup(flush, &flush->stream->rollups[i], match, rows, letter_ids);
	foreach(cell, letter_ids)
		(void) wm_scan_delete_all(
			wm_scan_letters(*(int64 *) lfirst(cell), *(int64 *) lfirst(cell)));

	flush->changed = true;
	wm_flush_give_out(flush, false);
	return deleted;
}
