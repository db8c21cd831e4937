/*
 * Bringing dead letters up to date. See letters.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/stored_rows.h"
#include "flush/changes.h"
#include "merge/letter_rows.h"
#include "repair/letters.h"
#include "state/image.h"
#include "state/letters.h"
#include "storage/installation.h"
#include "storage/letters.h"

typedef struct Renewal
{
	WmLetterRows *letters;
	const Bitmapset *compared;
	Bitmapset *added;       /* the columns that come into use */
	TupleTableSlot *values; /* of those alone */
	Tuplestorestate *rest;  /* takes the rows that have a letter's time and equal none; or NULL */
	MemoryContext scratch;
} Renewal;

static TupleTableSlot *
slot_for(TupleDesc all, const Bitmapset *columns)
{
	TupleDesc some = CreateTemplateTupleDesc(bms_num_members(columns));

	for (int i = -1, n = 1; (i = bms_next_member(columns, i)) >= 0; n++)
		TupleDescCopyEntry(some, n, all, i + 1);
	return MakeSingleTupleTableSlot(BlessTupleDesc(some), &TTSOpsVirtual);
}

static Jsonb *
joined(Jsonb *a, Jsonb *b)
{
	if (a == NULL || b == NULL)
		return a == NULL ? b : a;
	return DatumGetJsonbP(DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(a), JsonbPGetDatum(b)));
}

/* The letter's other columns stay, since the row may only be the twin of its own. */
static void
renew(const Renewal *renewal, WmLetterRow *letter, const TupleTableSlot *row)
{
	TupleTableSlot *values = renewal->values;
	WmLetterRow added = {0};

	for (int i = -1, n = 0; (i = bms_next_member(renewal->added, i)) >= 0; n++)
	{
		values->tts_values[n] = row->tts_values[i];
		values->tts_isnull[n] = row->tts_isnull[i];
		letter->exact = wm_rename_in_image(
			letter->exact, NameStr(TupleDescAttr(values->tts_tupleDescriptor, n)->attname), NULL);
	}
	wm_put_event(&added, values);
	letter->event = joined(letter->event, added.event);
	letter->exact = joined(letter->exact, added.exact);
	wm_save_letter(letter);
}

static void
visit_row(TupleTableSlot *row, TimestampTz time, void *arg)
{
	const Renewal *renewal = arg;
	MemoryContext caller = MemoryContextSwitchTo(renewal->scratch);
	const WmLetterRow *found = wm_take_letter_row(renewal->letters, time, renewal->compared,
												  row->tts_values, row->tts_isnull);
	WmLetterRow letter;

	if (found == NULL && renewal->rest != NULL)
		tuplestore_puttupleslot(renewal->rest, row);
	else if (found != NULL && wm_find_letter(found->id, &letter) &&
			 !wm_is_unapplied_change(&letter))
		renew(renewal, &letter, row);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(renewal->scratch);
}

static WmSpans
times_of_letters(const WmStream *stream, Snapshot snapshot)
{
	WmScan *scan = wm_scan_letters_by_time(stream->id, snapshot, WM_TIME_MIN, WM_NEVER);
	WmSpans times = {0};
	WmLetterRow letter;

	while (wm_scan_next(scan, &letter))
	{
		if (letter.stored && !wm_is_unapplied_change(&letter))
			wm_spans_add(&times, (WmWindow){letter.event_time, letter.event_time + 1},
						 CurrentMemoryContext);
	}
	wm_scan_end(scan);
	wm_spans_tidy(&times);
	return times;
}

/* Rows that still equal a letter take theirs first, so that no twin gives it other values. */
static void
match_rows(const WmRowSearch *search, const Bitmapset *before)
{
	const WmStream *stream = search->stream;
	Tuplestorestate *rest = tuplestore_begin_heap(false, false, work_mem);
	Renewal renewal = {wm_letter_rows(stream, search->snapshot, 0, NULL), search->rollup->columns,
					   bms_difference(stream->columns_in_use, before), .rest = rest};
	TupleTableSlot *row = MakeSingleTupleTableSlot(stream->columns, &TTSOpsMinimalTuple);
	TimestampTz time;

	renewal.values = slot_for(stream->columns, renewal.added);
	renewal.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	wm_search_stored_rows(search, visit_row, &renewal);

	renewal.compared = before;
	renewal.rest = NULL;
	while (tuplestore_gettupleslot(rest, true, false, row))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (wm_read_time(&stream->time, row->tts_values[stream->time_column], &time))
			visit_row(row, time, &renewal);
	}
	ExecDropSingleTupleTableSlot(row);
	tuplestore_end(rest);
	MemoryContextDelete(renewal.scratch);
}

void
wm_renew_letters(WmFlush *flush, const Bitmapset *before)
{
	WmRollup reader = {.columns = bms_union(before, flush->stream->columns_in_use)};
	WmRowSearch search = {flush->stream, &reader};

	/* The tables of 0.1.0 have no index of letters by time. */
	if (bms_equal(reader.columns, before) || !wm_is_updated())
		return;
	wm_act_for_stream(flush);
	CommandCounterIncrement();
	search.snapshot = RegisterSnapshot(GetLatestSnapshot());
	search.times = times_of_letters(flush->stream, search.snapshot);
	if (search.times.count > 0)
		match_rows(&search, before);
	UnregisterSnapshot(search.snapshot);
	CommandCounterIncrement();
}
