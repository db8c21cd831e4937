/*
 * Telling whether a stored row is a dead letter. See letter_rows.h.
 *
 * The letters of an instant are read when a row of that instant is first asked about.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/hash_table.h"
#include "catalog/owner.h"
#include "merge/letter_rows.h"
#include "state/letters.h"
#include "storage/letters.h"

struct WmLetterRows
{
	const WmStream *stream;
	Snapshot snapshot;
	int32 lacking;
	const WmLetterRows *before;
	MemoryContext home;
	WmRowForm *form;
	HTAB *taken; /* ids */

	WmWindow gap;   /* no letter has one of these times */
	HTAB *instants; /* of Instant */

	/* For one set of columns. */
	Bitmapset *columns;
	HTAB *read_times;
	HTAB *equals;
	List *known; /* of Bitmapset: those of the columns that each letter has, since some are newer */
};

typedef struct Instant
{
	TimestampTz time;
	bool has_future;
} Instant;

typedef struct Equals
{
	WmDigest row;
	List *letters;
} Equals;

typedef struct Reading
{
	WmLetterRows *letters;
	WmLetterRow letter;
	Bitmapset *known;
	WmDigest row;
} Reading;

WmLetterRows *
wm_letter_rows(const WmStream *stream, Snapshot snapshot, int32 lacking, const WmLetterRows *before)
{
	WmLetterRows *letters = palloc(sizeof(WmLetterRows));

	*letters = (WmLetterRows){stream, snapshot, lacking, before, CurrentMemoryContext};
	return letters;
}

static bool
is_taken(const WmLetterRows *letters, int64 id)
{
	return letters != NULL &&
		   ((letters->taken != NULL && hash_search(letters->taken, &id, HASH_FIND, NULL) != NULL) ||
			is_taken(letters->before, id));
}

/* One look at the index tells of all the times up to the next letter's. */
bool
wm_any_letter_at(WmLetterRows *letters, TimestampTz time)
{
	WmLetterRow next = {.event_time = WM_NEVER};
	WmScan *scan;

	if (time >= letters->gap.start && time < letters->gap.end)
		return false;
	scan = wm_scan_letters_by_time(letters->stream->id, letters->snapshot, time, WM_NEVER);
	(void) wm_scan_next(scan, &next);
	wm_scan_end(scan);
	if (next.event_time == time)
		return true;
	letters->gap = (WmWindow){time, next.event_time};
	return false;
}

bool
wm_any_future_letter_at(WmLetterRows *letters, TimestampTz time)
{
	Instant *instant;
	WmLetterRow letter;
	WmScan *scan;
	bool found;

	if (letters->instants == NULL)
		letters->instants = wm_hash_table("watermark letter rows", sizeof(TimestampTz),
										  sizeof(Instant), letters->home);
	instant = hash_search(letters->instants, &time, HASH_ENTER, &found);
	if (found)
		return instant->has_future;
	scan = wm_scan_letters_by_time(letters->stream->id, letters->snapshot, time, time + 1);
	while (!found && wm_scan_next(scan, &letter))
		found = letter.stored && letter.reason != NULL &&
				strcmp(text_to_cstring(letter.reason), wm_verdict_name(WM_FUTURE)) == 0;
	wm_scan_end(scan);
	instant->has_future = found;
	return found;
}

static WmDigest
digest_at(const WmLetterRows *letters, TimestampTz time, const Bitmapset *columns,
		  const Datum *values, const bool *nulls)
{
	WmDigest digest = wm_row_digest(letters->form, columns, values, nulls);

	digest.words[0] ^= (uint64) time;
	return digest;
}

static void
read_values(void *arg)
{
	Reading *reading = arg;
	const WmLetterRows *letters = reading->letters;
	TupleDesc columns = letters->stream->columns;
	Datum *values = palloc(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	/* Reading a value runs its domain's checks, which the stream's owner chose. */
	WmSavedRole saved =
		wm_enter_role(wm_relation_owner(letters->stream->relid), WM_SAFE_SEARCH_PATH);

	reading->known = NULL;
	for (int i = -1; (i = bms_next_member(letters->columns, i)) >= 0;)
	{
		if (wm_get_event_value(&reading->letter, TupleDescAttr(columns, i), &values[i], &nulls[i]))
			reading->known = bms_add_member(reading->known, i);
	}
	wm_leave_role(saved);
	reading->row = digest_at(letters, reading->letter.event_time, reading->known, values, nulls);
}

static ArrayType *
copy_ids(const ArrayType *ids)
{
	return ids == NULL ? NULL : DatumGetArrayTypePCopy(PointerGetDatum(ids));
}

static void
add_letter(WmLetterRows *letters, const Reading *reading)
{
	MemoryContext caller = MemoryContextSwitchTo(letters->home);
	const WmLetterRow *letter = &reading->letter;
	WmLetterRow *kept = palloc(sizeof(WmLetterRow));
	bool found;
	Equals *equals = hash_search(letters->equals, &reading->row, HASH_ENTER, &found);
	bool is_listed = false;
	ListCell *cell;

	*kept = (WmLetterRow){.id = letter->id,
						  .rollup_ids = copy_ids(letter->rollup_ids),
						  .everywhere = letter->everywhere,
						  .counted_in = copy_ids(letter->counted_in)};
	equals->letters = lappend(found ? equals->letters : NIL, kept);
	foreach(cell, letters->known)
		is_listed |= bms_equal(lfirst(cell), reading->known);
	if (!is_listed)
		letters->known = lappend(letters->known, bms_copy(reading->known));
	MemoryContextSwitchTo(caller);
}

/* A letter whose values no longer fit their columns equals no row. */
static void
read_letters_at(WmLetterRows *letters, TimestampTz time)
{
	WmScan *scan = wm_scan_letters_by_time(letters->stream->id, letters->snapshot, time, time + 1);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Reading reading = {letters};
	const WmLetterRow *letter = &reading.letter;

	for (; wm_scan_next(scan, &reading.letter); MemoryContextReset(scratch))
	{
		if (letter->stored &&
			(letters->lacking == 0 || wm_letter_lacks(letter, letters->lacking)) &&
			!is_taken(letters, letter->id) && wm_attempt(read_values, &reading) == NULL)
			add_letter(letters, &reading);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
}

static void
compare_by(WmLetterRows *letters, const Bitmapset *columns)
{
	MemoryContext caller = MemoryContextSwitchTo(letters->home);

	if (letters->form == NULL)
	{
		letters->form = wm_row_form(letters->stream);
		letters->taken =
			wm_hash_table("watermark letter rows", sizeof(int64), sizeof(int64), letters->home);
	}
	hash_destroy(letters->read_times);
	hash_destroy(letters->equals);
	letters->columns = bms_copy(columns);
	letters->read_times = wm_hash_table("watermark letter rows", sizeof(TimestampTz),
										sizeof(TimestampTz), letters->home);
	letters->equals =
		wm_hash_table("watermark letter rows", sizeof(WmDigest), sizeof(Equals), letters->home);
	letters->known = NIL;
	MemoryContextSwitchTo(caller);
}

const WmLetterRow *
wm_take_letter_row(WmLetterRows *letters, TimestampTz time, const Bitmapset *columns,
				   const Datum *values, const bool *nulls)
{
	bool was_read;
	ListCell *cell;

	if (letters->form == NULL || !bms_equal(columns, letters->columns))
		compare_by(letters, columns);
	(void) hash_search(letters->read_times, &time, HASH_ENTER, &was_read);
	if (!was_read)
		read_letters_at(letters, time);

	foreach(cell, letters->known)
	{
		WmDigest row = digest_at(letters, time, lfirst(cell), values, nulls);
		Equals *equals = hash_search(letters->equals, &row, HASH_FIND, NULL);
		const WmLetterRow *letter;

		if (equals == NULL || equals->letters == NIL)
			continue;
		letter = llast(equals->letters);
		equals->letters = list_delete_last(equals->letters);
		(void) hash_search(letters->taken, &letter->id, HASH_ENTER, NULL);
		return letter;
	}
	return NULL;
}
