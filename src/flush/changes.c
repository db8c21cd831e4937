/*
 * Applying the journal's changes in a flush. See changes.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "flush/changes.h"
#include "flush/methods.h"
#include "ingest/deleted.h"
#include "merge/changes.h"
#include "state/letters.h"
#include "storage/arrays.h"
#include "storage/caveats.h"
#include "storage/letters.h"

#define REASON "change_not_applied"
#define UPDATED_TO "A row was updated to this."

typedef struct Changes
{
	WmFlush *flush;
	WmSettlement settlement;
	WmFollower *followers; /* by rollup */
	WmSpans *spoiled;      /* likewise */
	MemoryContext scratch;
	TupleTableSlot *row;
	int64 unapplied;
} Changes;

/* Which rollups have refused one row of a change. */
typedef struct Refusal
{
	List *rollup_ids;
	List *shrinks; /* those in which a window has thereby kept an event too many */
	const char *why;
} Refusal;

typedef struct Reading
{
	const WmRowChange *change;
	WmSide side;
	TupleTableSlot *row;
} Reading;

static void
follow_in_rollup(WmFlush *flush, const WmRollup *rollup, void *follower)
{
	wm_act_for(flush, rollup);
	wm_methods(rollup)->follow(flush, follower);
	CommandCounterIncrement();
}

static void
read_row(void *arg)
{
	const Reading *reading = arg;

	wm_changed_row(reading->change, reading->side, false, reading->row->tts_values,
				   reading->row->tts_isnull);
}

static void
record_letter(const Changes *changes, const WmRowChange *change, WmSide shown,
			  const Refusal *refusal)
{
	static const char *const what[][WM_SIDES] = {
		[WM_UPDATED] = {"This row was updated to another time.", UPDATED_TO},
		[WM_DELETED] = {"This row was deleted."},
		[WM_PUT_BACK] = {NULL, "This row was deleted and inserted again."}};
	TupleTableSlot *row = changes->row;
	WmLetterRow letter = {.stream_id = changes->flush->stream->id,
						  .event_time = change->times[shown],
						  .rollup_ids = wm_make_id_array(refusal->rollup_ids),
						  .shrinks = wm_make_id_array(refusal->shrinks),
						  .reason = cstring_to_text(REASON),
						  .detail =
							  cstring_to_text(psprintf("%s %s %s", what[change->kind][shown],
													   refusal->why, wm_remedy_for(refusal->why)))};

	/* An enum's label may have been renamed since. */
	if (wm_attempt(read_row, &(Reading){change, shown, row}) != NULL)
		memset(row->tts_isnull, true, row->tts_tupleDescriptor->natts);
	wm_put_event(&letter, row);
	wm_record_letter(&letter);
}

/* Notes the refused halves in one rollup. Two in the same windows make one, under the new row. */
static void
note_refusals(const Changes *changes, int position, const WmRowChange *change, Refusal *refusals)
{
	const WmFollower *follower = &changes->followers[position];
	const WmRollup *rollup = follower->store->rollup;
	const TimestampTz *times = change->times;
	const char *why[WM_SIDES];
	bool is_together;
	WmHalf half;

	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		why[side] =
			wm_half_of(follower, change, side, &half) ? wm_refusal_of(follower, &half) : NULL;
		if (why[side] != NULL && why[side] != wm_partly_applied)
			wm_spans_add(&changes->spoiled[position], wm_cell_of(&rollup->window, half.time),
						 GetMemoryChunkContext(changes->spoiled));
	}
	is_together = (why[WM_OLD] != NULL || why[WM_NEW] != NULL) && times[WM_OLD] != WM_NO_TIME &&
				  times[WM_NEW] != WM_NO_TIME &&
				  wm_same_windows(&rollup->window, times[WM_OLD], times[WM_NEW]);
	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		Refusal *refusal = &refusals[is_together ? WM_NEW : side];

		if (why[side] == NULL)
			continue;
		refusal->rollup_ids = list_append_unique_int(refusal->rollup_ids, rollup->id);
		refusal->why = refusal->why != NULL ? refusal->why : why[side];

		if (side == WM_OLD &&
			(!is_together || why[WM_NEW] == NULL ||
			 !wm_update_keeps_counts(&rollup->window, times[WM_OLD], times[WM_NEW])))
			refusal->shrinks = lappend_int(refusal->shrinks, rollup->id);
	}
}

static void
keep_if_refused(const WmRowChange *change, void *arg)
{
	Changes *changes = arg;
	MemoryContext caller = MemoryContextSwitchTo(changes->scratch);
	Refusal refusals[WM_SIDES] = {0};

	for (int i = 0; i < changes->flush->stream->rollup_count; i++)
		note_refusals(changes, i, change, refusals);
	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		if (refusals[side].why != NULL)
			record_letter(changes, change, side, &refusals[side]);
	}
	changes->unapplied += refusals[WM_OLD].why != NULL || refusals[WM_NEW].why != NULL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(changes->scratch);
}

static void
keep_refused(Changes *changes)
{
	WmFlush *flush = changes->flush;
	const WmStream *stream = flush->stream;

	changes->spoiled = palloc0(stream->rollup_count * sizeof(WmSpans));
	changes->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	changes->row = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(stream->columns, &TTSOpsVirtual));
	wm_visit_changes(changes->settlement.pending, keep_if_refused, changes);
	for (int i = 0; i < stream->rollup_count; i++)
		wm_add_edited_spans(stream->rollups[i].id, &changes->spoiled[i]);
	flush->state.ignored_changes_total += changes->unapplied;
	if (changes->unapplied > 0)
		ereport(NOTICE,
				errmsg_plural("stream \"%s\" could not apply %lld change",
							  "stream \"%s\" could not apply %lld changes", changes->unapplied,
							  get_rel_name(stream->relid), (long long) changes->unapplied),
				errhint("See wm_dead_letters."));
}

/*
 * Deletes the letters of the rows that have changed. If such a row is inserted again it is a new
 * event, which gets a verdict and a letter of its own.
 */
static void
remove_letters_of_old_rows(const WmSettlement *settlement)
{
	HASH_SEQ_STATUS scan;
	const WmLetterRowChange *change;

	if (settlement->letter_rows == NULL)
		return;
	hash_seq_init(&scan, settlement->letter_rows);
	while ((change = hash_seq_search(&scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		(void) wm_scan_delete_all(wm_scan_letters(change->letter->id, change->letter->id));
		if (change->is_deleted)
			(void) wm_take_deleted_row(change->digest);
	}
}

/*
 * The events of a rollup whose work fails can wait in the journal. Its changes cannot, since one
 * record of a change serves all of the stream's rollups.
 */
void
wm_take_in_changes(WmFlush *flush, WmPendingChanges *pending, Snapshot snapshot)
{
	const WmStream *stream = flush->stream;
	Changes changes = {flush,
					   {stream, &flush->state, snapshot, pending},
					   palloc0(stream->rollup_count * sizeof(WmFollower))};
	bool any_refused = false;

	wm_act_for_stream(flush);
	wm_settle_changes(&changes.settlement);
	flush->state.changes_total += changes.settlement.changes;
	for (int i = 0; i < stream->rollup_count; i++)
	{
		WmFollower *follower = &changes.followers[i];
		WmStore *store = palloc(sizeof(WmStore));

		*store = wm_flush_store(flush, &stream->rollups[i]);
		*follower = (WmFollower){&changes.settlement, store};
		wm_begin_following(follower);
		wm_work_on_rollup(flush, i, follow_in_rollup, follower);
		if (list_member_int(flush->failed, store->rollup->id))
			follower->failure = "The rollup's flush was failing.";
		any_refused |= follower->any_refused || follower->failure != NULL;
	}
	wm_act_for_stream(flush);
	remove_letters_of_old_rows(&changes.settlement);
	if (any_refused)
		keep_refused(&changes);
	CommandCounterIncrement();
}

bool
wm_is_unapplied_change(const WmLetterRow *letter)
{
	return letter->reason != NULL && strcmp(text_to_cstring(letter->reason), REASON) == 0;
}

bool
wm_is_unapplied_new_row(const WmLetterRow *letter)
{
	return wm_is_unapplied_change(letter) && letter->detail != NULL &&
		   strncmp(text_to_cstring(letter->detail), UPDATED_TO, strlen(UPDATED_TO)) == 0;
}

int64
wm_unapplied_removals(const WmFlush *flush, int32 rollup_id, WmWindow window)
{
	WmLetterRow letter;
	int64 count = 0;
	WmScan *scan;

	if (flush->state.ignored_changes_total == 0)
		return 0;
	scan = wm_scan_letters_by_time(flush->stream->id, NULL, window.start, window.end);

	while (wm_scan_next(scan, &letter))
		count += list_member_int(wm_array_ids(letter.shrinks), rollup_id);
	wm_scan_end(scan);
	return count;
}

void
wm_release_unapplied(const WmFlush *flush, int32 rollup_id, WmWindow times)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch;
	WmLetterRow letter;
	WmScan *scan;

	if (flush->state.ignored_changes_total == 0)
		return;
	scan = wm_scan_letters_by_time(flush->stream->id, NULL, times.start, times.end);
	scratch = AllocSetContextCreate(caller, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(scratch);

	for (; wm_scan_next(scan, &letter); MemoryContextReset(scratch))
	{
		List *left = NIL;
		ListCell *cell;

		if (!wm_is_unapplied_change(&letter) || !wm_letter_lacks(&letter, rollup_id))
			continue;
		foreach(cell, wm_array_ids(letter.rollup_ids))
		{
			if (lfirst_int(cell) != rollup_id &&
				wm_stream_rollup(flush->stream, lfirst_int(cell)) != NULL)
				left = lappend_int(left, lfirst_int(cell));
		}
		letter.rollup_ids = wm_make_id_array(left);
		letter.shrinks = wm_make_id_array(list_delete_int(wm_array_ids(letter.shrinks), rollup_id));
		if (left == NIL)
			wm_scan_delete(scan);
		else
			wm_save_letter(&letter);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
	CommandCounterIncrement();
}
