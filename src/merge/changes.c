/*
 * Settling the journal's changes, and the rules by which a half is refused. See changes.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/hash_table.h"
#include "catalog/owner.h"
#include "merge/changes.h"
#include "state/cuts.h"
#include "state/letters.h"
#include "storage/backfills.h"
#include "storage/caveats.h"
#include "time/clock.h"

const char wm_partly_applied[] = "Some of its windows are final, and only the others have changed.";

/* The journal's order is not that of the changes, so they are paired by their numbers alone. */
typedef struct PutBack
{
	WmDigest row;
	int64 unpaired; /* put-backs that have yet to find a DELETE */
	int64 paired;   /* those that have, and are not yet marked */
} PutBack;

typedef struct Settler
{
	WmSettlement *settlement;
	MemoryContext home;
	int64 count;
	const WmRowChange *change;
	Datum *values;
	bool *nulls;
} Settler;

static bool
is_cancelled(const WmSettlement *settlement, const WmRowChange *change)
{
	return settlement->cancelled != NULL &&
		   (settlement->cancelled[change->number / 8] >> change->number % 8 & 1);
}

static void
count_change(const WmRowChange *change, void *arg)
{
	Settler *settler = arg;
	WmSettlement *settlement = settler->settlement;
	PutBack *put_back;
	bool found;

	settler->count++;
	settlement->changes += change->kind == WM_PUT_BACK ? -1 : 1;
	if (change->kind != WM_PUT_BACK)
		return;
	if (settlement->put_back == NULL)
		settlement->put_back =
			wm_hash_table("watermark changes", sizeof(WmDigest), sizeof(PutBack), settler->home);
	put_back = hash_search(settlement->put_back, &change->digest, HASH_ENTER, &found);
	if (!found)
		put_back->unpaired = put_back->paired = 0;
	put_back->unpaired++;
}

static void
cancel_deletion(const WmRowChange *change, void *arg)
{
	WmSettlement *settlement = arg;
	PutBack *put_back = change->kind != WM_DELETED
							? NULL
							: hash_search(settlement->put_back, &change->digest, HASH_FIND, NULL);

	if (put_back == NULL || put_back->unpaired == 0)
		return;
	put_back->unpaired--;
	put_back->paired++;
	settlement->cancelled[change->number / 8] |= 1 << change->number % 8;
}

/* One whose DELETE an earlier flush has taken in is left, and adds its row again. */
static void
cancel_put_back(const WmRowChange *change, void *arg)
{
	WmSettlement *settlement = arg;
	PutBack *put_back = change->kind != WM_PUT_BACK
							? NULL
							: hash_search(settlement->put_back, &change->digest, HASH_FIND, NULL);

	if (put_back == NULL || put_back->paired == 0)
		return;
	put_back->paired--;
	settlement->cancelled[change->number / 8] |= 1 << change->number % 8;
}

static void
read_old_row(void *arg)
{
	const Settler *settler = arg;
	WmSavedRole saved =
		wm_enter_role(wm_relation_owner(settler->settlement->stream->relid), WM_SAFE_SEARCH_PATH);

	wm_changed_row(settler->change, WM_OLD, true, settler->values, settler->nulls);
	wm_leave_role(saved);
}

static void
find_letter(const WmRowChange *change, void *arg)
{
	Settler *settler = arg;
	WmSettlement *settlement = settler->settlement;
	TimestampTz time = change->times[WM_OLD];
	const WmLetterRow *letter = NULL;

	settler->change = change;
	if (!wm_has_side(change, WM_OLD) || is_cancelled(settlement, change) ||
		!wm_any_letter_at(settlement->letters, time))
		return;
	if (wm_attempt(read_old_row, settler) == NULL)
		letter = wm_take_letter_row(settlement->letters, time, wm_compared_columns(change),
									settler->values, settler->nulls);
	if (letter == NULL && wm_any_future_letter_at(settlement->letters, time))
		wm_spans_add(&settlement->doubtful, (WmWindow){time, time + 1}, settler->home);
	if (letter == NULL)
		return;
	if (settlement->letter_rows == NULL)
		settlement->letter_rows = wm_hash_table("watermark changes", sizeof(int64),
												sizeof(WmLetterRowChange), settler->home);
	*(WmLetterRowChange *) hash_search(settlement->letter_rows, &change->number, HASH_ENTER, NULL) =
		(WmLetterRowChange){change->number, letter,
							wm_is_future(time, wm_clock(), settlement->stream->max_skew),
							change->kind == WM_DELETED, change->digest};
}

void
wm_settle_changes(WmSettlement *settlement)
{
	int width = settlement->stream->columns->natts;
	Settler settler = {settlement, CurrentMemoryContext, .values = palloc(width * sizeof(Datum)),
					   .nulls = palloc(width * sizeof(bool))};

	settlement->letters = wm_letter_rows(settlement->stream, settlement->snapshot, 0, NULL);
	wm_visit_changes(settlement->pending, count_change, &settler);
	if (settlement->put_back != NULL)
	{
		settlement->cancelled =
			palloc_extended(settler.count / 8 + 1, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
		wm_visit_changes(settlement->pending, cancel_deletion, settlement);
		wm_visit_changes(settlement->pending, cancel_put_back, settlement);
		hash_destroy(settlement->put_back);
	}
	wm_visit_changes(settlement->pending, find_letter, &settler);
	wm_spans_tidy(&settlement->doubtful);
}

void
wm_begin_following(WmFollower *follower)
{
	follower->home = CurrentMemoryContext;
	follower->pending = wm_pending_times(follower->settlement->state, follower->store->rollup->id);
}

static bool
is_pending(const WmFollower *follower, TimestampTz time)
{
	return time >= follower->pending.start && time < follower->pending.end;
}

/* NULL unless the old row is a dead letter that the rollup has not counted. */
static const WmLetterRowChange *
letter_of_old_row(const WmFollower *follower, const WmRowChange *change)
{
	HTAB *letter_rows = follower->settlement->letter_rows;
	const WmLetterRowChange *found =
		letter_rows == NULL ? NULL : hash_search(letter_rows, &change->number, HASH_FIND, NULL);

	return found != NULL && wm_letter_lacks(found->letter, follower->store->rollup->id) ? found
																						: NULL;
}

bool
wm_half_of(const WmFollower *follower, const WmRowChange *change, WmSide side, WmHalf *half)
{
	const WmRollup *rollup = follower->store->rollup;
	const WmChangePart *part = &change->parts[rollup - follower->settlement->stream->rollups];
	WmReader entry = part->entries[side];
	const WmLetterRowChange *letter;

	if (!(part->flags & WM_COUNTS(side)) || is_cancelled(follower->settlement, change) ||
		is_pending(follower, change->times[side]))
		return false;
	letter = letter_of_old_row(follower, change);
	if (letter == NULL && (part->flags & WM_MAKES_NO_DIFFERENCE))
		return false;
	*half = (WmHalf){change,
					 side,
					 change->times[side],
					 part->flags,
					 wm_remaining(&entry) > 0,
					 .is_check = letter != NULL && side == WM_OLD};
	if (half->is_check && (!half->has_entry || letter->is_future))
		return false;
	if (half->has_entry)
		wm_entry_read(&rollup->plan.layout, part->written_in, &entry, &half->entry);
	return true;
}

typedef struct HalfVisit
{
	const WmFollower *follower;
	WmHalfVisitor visit;
	void *arg;
} HalfVisit;

static void
visit_both(const WmRowChange *change, void *arg)
{
	const HalfVisit *visit = arg;
	WmHalf half;

	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		if (wm_half_of(visit->follower, change, side, &half))
			visit->visit(&half, visit->arg);
	}
}

void
wm_visit_halves(const WmFollower *follower, WmHalfVisitor visit, void *arg)
{
	wm_visit_changes(follower->settlement->pending, visit_both, &(HalfVisit){follower, visit, arg});
}

const char *
wm_refusal_of(const WmFollower *follower, const WmHalf *half)
{
	return follower->failure != NULL ? follower->failure : follower->refusal_of(follower, half);
}

/* A writer that found no window final may change each whose state is still there. */
TimestampTz
wm_final_through_of(const WmFollower *follower, const WmHalf *half, const WmPaneBounds *pane)
{
	const WmRollup *rollup = follower->store->rollup;
	TimestampTz through = WM_NO_TIME;
	WmCuts cuts;

	if (!rollup->counts_partly_late)
		return WM_NO_TIME;
	cuts = wm_cuts(follower->settlement->state, rollup);
	(void) wm_counts_in_part(
		rollup, pane,
		half->flags & WM_IS_PARTLY_LATE(half->side) ? cuts.final_cut : cuts.final_before, &through);
	return through;
}

/*
 * A change is judged as an event at its time would be: the writer's verdict stands for as long as
 * the window's state is there.
 */
const char *
wm_refusal_at(const WmFollower *follower, const WmHalf *half, const WmPaneBounds *pane)
{
	const WmRollup *rollup = follower->store->rollup;
	TimestampTz final_before = wm_final_before(follower->settlement->state, rollup);

	if ((half->flags & WM_IS_TOO_LATE(half->side)) ||
		(wm_event_verdict(&rollup->window, pane, half->time, WM_NO_TIME, final_before,
						  &rollup->seal) == WM_TOO_LATE &&
		 wm_final_through_of(follower, half, pane) == WM_NO_TIME))
		return "Its window is final.";
	return NULL;
}

bool
wm_has_caveat(const WmFollower *follower, int kind, WmWindow window)
{
	return (kind == WM_UNCLEAN && wm_spans_overlap(&follower->unclean, window)) ||
		   wm_caveats(follower->store->rollup->id, kind, follower->store->snapshot, window).count >
			   0;
}

static const char took_unstored[] =
	"Its window must be computed again, and took events that were not stored.";
static const char was_purged[] =
	"Its window must be computed again, and has had rows purged or erased.";

const char *
wm_remedy_for(const char *refusal)
{
	if (refusal == took_unstored || refusal == was_purged)
		return "Keep its result with wm_discard(), or call wm_refresh() with force to count only "
			   "the rows that are stored.";
	return "Call wm_refresh() to count the rows as they are now.";
}

const char *
wm_refusal_to_recount(const WmFollower *follower, WmWindow window, bool unstored)
{
	if (unstored)
		return took_unstored;
	if (wm_has_caveat(follower, WM_PURGED, window))
		return was_purged;
	return NULL;
}

const char *
wm_refusal_of_count(int64 rows, int64 expected)
{
	if (rows == expected)
		return NULL;
	return rows < expected
			   ? "Its window must be computed again, and has fewer stored rows than it counted."
			   : WM_NOT_CLEAN;
}

typedef struct Recount
{
	const WmFollower *follower;
	WmRowSearch search;
	WmPaneSet *into;
	WmRecountVisitor visit;
	WmMissVisitor miss;
	void *arg;

	WmAccumulator accumulator;
	WmLetterRows *letters;
	Bitmapset *compared;
} Recount;

static void
recount_event(Recount *recount, TimestampTz time)
{
	WmAccumulator *accumulator = &recount->accumulator;
	bool fails = recount->search.stream->keeps_errors && wm_evaluation_error(accumulator) != NULL;

	if (!fails && !wm_holds(&accumulator->evaluator, accumulator->plan->where))
		return;
	if (!fails && wm_accumulator_key(accumulator))
		recount->visit(
			accumulator,
			wm_key(&accumulator->plan->layout.keys, accumulator->key->data, accumulator->key->len),
			time, recount->arg);
	else if (recount->miss != NULL)
		recount->miss(!fails && accumulator->lookup.outcome == WM_EXCLUDED, time, recount->arg);
}

static void
recount_row(TupleTableSlot *row, TimestampTz time, void *arg)
{
	Recount *recount = arg;
	ExprContext *context = recount->accumulator.evaluator.context;
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	context->ecxt_scantuple = row;
	if (!is_pending(recount->follower, time) &&
		!(wm_any_letter_at(recount->letters, time) &&
		  wm_take_letter_row(recount->letters, time, recount->compared, row->tts_values,
							 row->tts_isnull) != NULL))
		recount_event(recount, time);
	MemoryContextSwitchTo(caller);
	ResetExprContext(context);
}

static void
recount_rows(void *arg)
{
	Recount *recount = arg;
	const WmSettlement *settlement = recount->follower->settlement;
	const WmRollup *rollup = recount->search.rollup;
	ExprContext *context = CreateStandaloneExprContext();

	wm_lock_joined_tables(rollup->plan.joins);
	recount->letters =
		wm_letter_rows(settlement->stream, settlement->snapshot, rollup->id, settlement->letters);
	recount->compared = bms_add_member(bms_copy(rollup->columns), settlement->stream->time_column);
	recount->accumulator = wm_accumulator(rollup, context, makeStringInfo(), recount->into->home);
	recount->accumulator.panes = *recount->into;
	recount->accumulator.lookup.snapshot = settlement->snapshot;
	wm_search_stored_rows(&recount->search, recount_row, recount);
	*recount->into = recount->accumulator.panes;
	FreeExprContext(context, true);
}

const char *
wm_recount(const WmFollower *follower, WmRowSearch search, WmPaneSet *into, WmRecountVisitor visit,
		   WmMissVisitor miss, void *arg)
{
	Recount recount = {follower, search, into, visit, miss, arg};
	const ErrorData *error;

	recount.search.stream = follower->settlement->stream;
	recount.search.rollup = follower->store->rollup;
	recount.search.snapshot = follower->settlement->snapshot;
	wm_spans_tidy(&recount.search.times);
	error = wm_attempt(recount_rows, &recount);
	return error == NULL
			   ? NULL
			   : MemoryContextStrdup(
					 follower->home,
					 psprintf("Its window could not be computed again: %s.", error->message));
}
