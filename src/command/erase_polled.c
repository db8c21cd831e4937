/*
 * Erasing undelivered rows. See erase_polled.h.
 *
 * A trigger goes on remembering the rows that it has taken, by their time and a keyed hash, and so
 * does not deliver an erased one again.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/role.h"
#include "command/erase_polled.h"
#include "repair/kept_row.h"
#include "state/image.h"
#include "storage/letters.h"
#include "storage/triggers.h"
#include "trigger/polled.h"
#include "trigger/windows.h"

/* No columns while the source is missing: its values are then read as the stream's types. */
static TupleDesc
polled_columns(const WmTriggerRow *trigger)
{
	Oid relid = wm_resolve_relation(&trigger->source);
	Relation source = OidIsValid(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	TupleDesc columns;

	if (source == NULL)
		return CreateTemplateTupleDesc(0);
	columns = CreateTupleDescCopy(RelationGetDescr(source));
	relation_close(source, NoLock);
	return columns;
}

/* A trigger feeds the stream, or fires on the windows of a rollup of it. */
typedef struct Search
{
	const WmStream *stream;
	const WmMatch *match;
	const WmRollup *rollup; /* with the next: for the second kind */
	const int *keys;        /* see wm_match_keys */
	TupleDesc columns;
	Jsonb *image;
	bool matches;
} Search;

static void
match_result_row(void *arg)
{
	Search *search = arg;

	for (int i = 0; i < search->match->count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(
			search->columns, wm_key_column(&search->rollup->plan, search->keys[i]) - 1);
		NullableDatum value;

		if (!wm_image_value(search->image, column, WM_SAFE_SEARCH_PATH, &value.value,
							&value.isnull) ||
			!wm_term_matches_key(&search->match->terms[i],
								 &search->rollup->plan.layout.keys.columns[search->keys[i]], value))
			return;
	}
	search->matches = true;
}

static bool
matches(Search search, Jsonb *image)
{
	if (search.rollup == NULL)
		return wm_kept_row_matches(search.match,
								   &(WmKeptRow){search.stream, image, NULL, search.columns});
	search.image = image;
	return wm_attempt(match_result_row, &search) == NULL && search.matches;
}

/* False if the trigger keeps no rows that could match. */
static bool
plan_search(Search *search, const WmTriggerRow *trigger)
{
	const WmStream *stream = search->stream;

	for (int i = 0; wm_fires_on_windows(trigger) && i < wm_all_rollups(stream); i++)
	{
		if (stream->rollups[i].relid == trigger->source.relid &&
			(search->keys = wm_match_keys(search->match, stream, &stream->rollups[i])) != NULL)
			search->rollup = &stream->rollups[i];
	}
	return search->rollup != NULL || wm_resolve_relation(&trigger->stream) == stream->relid;
}

static void
erase_rows_of(const WmTriggerRow *trigger, Search search)
{
	TupleDesc columns = polled_columns(trigger);
	WmScan *retries = wm_scan_retries(trigger->id, WM_NO_TIME, WM_NEVER);
	WmScan *letters = wm_scan_stream_letters(0, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmRetryRow retry;
	WmLetterRow letter;

	search.columns = columns;
	for (; wm_scan_next_kept(retries, &retry); MemoryContextReset(scratch))
	{
		if (matches(search, retry.image))
			wm_delete_retry(&retry);
	}
	for (; wm_scan_next(letters, &letter); MemoryContextReset(scratch))
	{
		if (wm_is_letter_of(&letter, trigger->name) && matches(search, letter.exact))
			wm_delete_letter(&letter);
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(letters);
	wm_scan_end(retries);
	MemoryContextDelete(scratch);
	CommandCounterIncrement();
}

void
wm_erase_undelivered(const WmStream *stream, const WmMatch *match)
{
	ListCell *cell;

	foreach(cell, wm_all_triggers())
	{
		const WmTriggerRow *trigger = lfirst(cell);
		Search search = {stream, match};
		WmSavedRole caller;
		Oid creator;

		if (!plan_search(&search, trigger) || (trigger = wm_lock_trigger(trigger)) == NULL)
			continue;

		/* The source's types and casts are code that its creator chose, not the stream's owner. */
		creator = wm_trigger_creator(trigger->id);
		if (!OidIsValid(creator))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot erase the rows that trigger \"%s\" has kept", trigger->name),
					errdetail("Its creator is not known."),
					errhint("Let the restore finish, or drop the trigger."));
		caller = wm_enter_role(creator, trigger->search_path);
		erase_rows_of(trigger, search);
		wm_leave_role(caller);
	}
}
