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

#include "base/role.h"
#include "command/erase_polled.h"
#include "repair/kept_row.h"
#include "storage/letters.h"
#include "storage/triggers.h"
#include "trigger/polled.h"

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

static void
erase_rows_of(const WmTriggerRow *trigger, const WmStream *stream, const WmMatch *match)
{
	TupleDesc columns = polled_columns(trigger);
	WmScan *retries = wm_scan_retries(trigger->id, WM_NO_TIME, WM_NEVER);
	WmScan *letters = wm_scan_stream_letters(0, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmRetryRow retry;
	WmLetterRow letter;

	for (; wm_scan_next_kept(retries, &retry); MemoryContextReset(scratch))
	{
		if (wm_kept_row_matches(match, &(WmKeptRow){stream, retry.image, NULL, columns}))
			wm_delete_retry(&retry);
	}
	for (; wm_scan_next(letters, &letter); MemoryContextReset(scratch))
	{
		if (letter.trigger_name != NULL &&
			strcmp(text_to_cstring(letter.trigger_name), trigger->name) == 0 &&
			wm_kept_row_matches(match, &(WmKeptRow){stream, letter.exact, NULL, columns}))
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
		WmSavedRole caller;
		Oid creator;

		if (wm_resolve_relation(&trigger->stream) != stream->relid ||
			(trigger = wm_lock_trigger(trigger)) == NULL)
			continue;

		/* The source's types and casts are code that its creator chose, not the stream's owner. */
		creator = wm_trigger_creator(trigger->id);
		if (!OidIsValid(creator))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot erase the rows that trigger \"%s\" has kept", trigger->name),
					errdetail("Its creator is not known."),
					errhint("Let the restore finish, or drop the trigger."));
		caller = wm_enter_role(creator, trigger->search_path);
		erase_rows_of(trigger, stream, match);
		wm_leave_role(caller);
	}
}
