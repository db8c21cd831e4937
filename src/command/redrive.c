/*
 * wm_redrive and wm_discard. A stream's letters change only under its flush lock, so none is
 * counted twice. As in wm_dead_letters, another owner's letters do not exist for the caller.
 *
 * A trigger above a withheld result waits only for its letter, so the levels between are published
 * in the transaction that removes it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/arguments.h"
#include "base/attempt.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "command/claim.h"
#include "flush/changes.h"
#include "flush/expire.h"
#include "flush/mend.h"
#include "flush/methods.h"
#include "flush/publish.h"
#include "flush/result.h"
#include "ingest/feed.h"
#include "pane/stack.h"
#include "state/letters.h"
#include "storage/arrays.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "trigger/trigger.h"

typedef struct Candidate
{
	int32 stream_id;
	int64 id;
} Candidate;

typedef struct Redrive
{
	List *candidates; /* by stream, then id */
	int next;
	int64 succeeded;

	WmFeed *feed; /* NULL until needed, and after an error */
	WmLetterRow letter;
	List *rollup_ids; /* those that have yet to count it */
	WmVerdict verdict;
	Bitmapset *released; /* the positions of the stream's rollups that have published a result */
} Redrive;

static int64
delete_letter(int64 id)
{
	CommandCounterIncrement();
	return wm_scan_delete_all(wm_scan_letters(id, id));
}

static List *
add_candidates(List *candidates, int64 first, int64 last)
{
	WmScan *scan = wm_scan_letters(first, last);
	WmLetterRow letter;

	while (wm_scan_next(scan, &letter))
	{
		candidates = lappend(candidates, palloc(sizeof(Candidate)));
		*(Candidate *) llast(candidates) = (Candidate){letter.stream_id, letter.id};
	}
	wm_scan_end(scan);
	return candidates;
}

static int
by_stream_and_id(const ListCell *a, const ListCell *b)
{
	const Candidate *x = lfirst(a);
	const Candidate *y = lfirst(b);

	return x->stream_id != y->stream_id ? x->stream_id - y->stream_id
										: (x->id > y->id) - (x->id < y->id);
}

static List *
list_candidates(ArrayType *ids)
{
	List *candidates = ids == NULL ? add_candidates(NIL, 1, PG_INT64_MAX) : NIL;
	ArrayIterator iterator = ids == NULL ? NULL : array_create_iterator(ids, 0, NULL);
	Datum id;
	bool is_null;

	while (iterator != NULL && array_iterate(iterator, &id, &is_null))
	{
		if (!is_null)
			candidates = add_candidates(candidates, DatumGetInt64(id), DatumGetInt64(id));
	}
	list_sort(candidates, by_stream_and_id);
	return candidates;
}

static void
feed_letter(void *arg)
{
	Redrive *redrive = arg;

	redrive->verdict = wm_feed_again(redrive->feed, &redrive->letter, &redrive->rollup_ids);
}

static bool
retry_event(WmFlush *flush, Redrive *redrive)
{
	WmLetterRow *letter = &redrive->letter;
	List *lacking = letter->everywhere ? NIL : wm_array_ids(letter->rollup_ids);
	bool held_id = letter->holds_id;
	bool is_changed = false;
	const ErrorData *error;

	for (int i = 0; letter->everywhere && i < flush->stream->rollup_count; i++)
		lacking = lappend_int(lacking, flush->stream->rollups[i].id);
	lacking = list_difference_int(lacking, wm_array_ids(letter->counted_in));
	redrive->rollup_ids = list_copy(lacking);

	error = wm_attempt(feed_letter, redrive);
	if (error == NULL && (redrive->verdict < WM_TOO_LATE || redrive->verdict == WM_DUPLICATE))
	{
		wm_delete_letter(letter);
		return true;
	}
	if (error != NULL)
	{
		redrive->feed = NULL;
		letter->holds_id = held_id;
		wm_note_failed_redrive(letter, error->message);
		return false;
	}
	if (list_length(redrive->rollup_ids) <
		list_length(letter->everywhere ? lacking : wm_array_ids(letter->rollup_ids)))
	{
		letter->rollup_ids = wm_make_id_array(redrive->rollup_ids);
		letter->everywhere = false;
		is_changed = true;
	}
	else if (letter->everywhere && !equal(lacking, wm_array_ids(letter->rollup_ids)))
	{
		/* So that wm_dead_letters also names the rollups that were made after it. */
		letter->rollup_ids = wm_make_id_array(lacking);
		is_changed = true;
	}

	/* Its first cause has been mended, so its detail would mislead. */
	if (redrive->verdict == WM_TOO_LATE && strcmp(text_to_cstring(letter->reason), "too_late") != 0)
		wm_note_failed_redrive(
			letter, letter->stored ? "a window of it is final now. Call wm_refresh() to count it."
								   : "a window of it is final now.");
	else if (is_changed)
		wm_save_letter(letter);
	return false;
}

/* Publishing the result removes its letter. */
static bool
retry_result(WmFlush *flush, Redrive *redrive)
{
	WmLetterRow *letter = &redrive->letter;
	const WmRollup *rollup = wm_stream_rollup(flush->stream, letter->withheld_by);

	if (rollup != NULL)
		wm_publish_withheld(flush, rollup, letter);
	wm_act_for_stream(flush);
	if (wm_find_letter(letter->id, letter))
		return false;
	if (rollup != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(flush));

		redrive->released =
			bms_add_member(redrive->released, (int) (rollup - flush->stream->rollups));
		MemoryContextSwitchTo(caller);
	}
	return true;
}

/* The next candidate's id, or 0 when it belongs to another stream. */
static int64
take_candidate(Redrive *redrive, int32 stream_id)
{
	const Candidate *next = redrive->next < list_length(redrive->candidates)
								? list_nth(redrive->candidates, redrive->next)
								: NULL;

	if (next == NULL || next->stream_id != stream_id)
		return 0;
	redrive->next++;
	return next->id;
}

static void
redrive_stream(WmFlush *flush, void *arg)
{
	Redrive *redrive = arg;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	int64 id;

	wm_mend_state(flush);
	redrive->feed = NULL;
	redrive->released = NULL;
	while ((id = take_candidate(redrive, flush->stream->id)) != 0)
	{
		MemoryContext caller;

		if (redrive->feed == NULL)
			redrive->feed = wm_feed_from_json(flush->stream->relid, true);
		caller = MemoryContextSwitchTo(scratch);
		if (wm_find_letter(id, &redrive->letter) && redrive->letter.event != NULL &&
			!wm_is_unapplied_change(&redrive->letter))
			redrive->succeeded += redrive->letter.withheld_by != 0 ? retry_result(flush, redrive)
																   : retry_event(flush, redrive);
		CommandCounterIncrement();
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	for (int i = -1; (i = bms_next_member(redrive->released, i)) >= 0;)
		wm_settle_stack(flush, &flush->stream->rollups[i], WM_NO_RANGE);
}

static void
redrive_triggers(Redrive *redrive)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmLetterRow letter;
	int64 id;

	while ((id = take_candidate(redrive, 0)) != 0)
	{
		if (wm_find_letter(id, &letter) && wm_trigger_redrive(&letter))
			redrive->succeeded += delete_letter(id);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static bool
find_own_stream(int32 id, WmStreamRow *stream)
{
	return wm_find_stream_row_by_id(id, stream) && wm_owns_relation(stream->relid);
}

/* False when it is another's, or was dropped before its lock could be had. */
static bool
claim_stream(int32 id, WmStreamRow *stream)
{
	return find_own_stream(id, stream) && wm_lock_stream_by_id(id, WM_WRITE_LOCK, stream) &&
		   wm_owns_relation(stream->relid);
}

PG_FUNCTION_INFO_V1(wm_sql_redrive);
Datum
wm_sql_redrive(PG_FUNCTION_ARGS)
{
	Redrive redrive = {0};

	wm_begin_command("wm_redrive()");
	CommandCounterIncrement();
	redrive.candidates = list_candidates(PG_ARGISNULL(0) ? NULL : PG_GETARG_ARRAYTYPE_P(0));
	redrive_triggers(&redrive);

	while (redrive.next < list_length(redrive.candidates))
	{
		int32 id = ((Candidate *) list_nth(redrive.candidates, redrive.next))->stream_id;
		WmStreamRow stream;

		if (claim_stream(id, &stream))
			(void) wm_with_flush(stream.relid, redrive_stream, &redrive);
		while (take_candidate(&redrive, id) != 0)
			continue;
	}
	PG_RETURN_INT64(redrive.succeeded);
}

/* Once the letter is gone, nothing would show that the group's old row is out of date. */
static void
remove_old_result(WmFlush *flush, void *arg)
{
	const WmLetterRow *letter = arg;
	const WmRollup *rollup = wm_stream_rollup(flush->stream, letter->withheld_by);
	WmResults *results = wm_results_open(flush, rollup);
	WmStore store = wm_flush_store(flush, rollup);

	wm_methods(rollup)->give_up(&store, results, letter);
	wm_results_close(results);
	wm_settle_stack(flush, rollup, WM_NO_RANGE);
}

static bool
discard_letter(const Candidate *candidate)
{
	WmStreamRow stream;
	WmLetterRow letter;

	if (!wm_find_letter(candidate->id, &letter))
		return false;
	if (letter.withheld_by != 0 && wm_find_stream_row_by_id(letter.stream_id, &stream))
		(void) wm_with_flush(stream.relid, remove_old_result, &letter);
	else if (letter.stored && wm_find_stream_row_by_id(letter.stream_id, &stream))
		wm_note_letter_given_up(wm_get_stream(stream.relid), &letter);
	(void) delete_letter(letter.id);
	return true;
}

static bool
claim_letter(const Candidate *candidate)
{
	WmStreamRow stream;
	WmLetterRow letter;

	if (candidate->stream_id == 0)
		return wm_find_letter(candidate->id, &letter) && wm_trigger_claim_letter(&letter);
	return claim_stream(candidate->stream_id, &stream);
}

PG_FUNCTION_INFO_V1(wm_sql_discard);
Datum
wm_sql_discard(PG_FUNCTION_ARGS)
{
	int64 count = 0;
	ListCell *cell;

	wm_begin_command("wm_discard()");
	CommandCounterIncrement();
	foreach(cell, list_candidates(DatumGetArrayTypeP(wm_argument(fcinfo, 0, "ids"))))
	{
		const Candidate *candidate = lfirst(cell);

		if (claim_letter(candidate))
			count += discard_letter(candidate);
	}
	PG_RETURN_INT64(count);
}
