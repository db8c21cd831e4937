/*
 * Kept rows hold their values as text, so a renamed enum label must be replaced in them. See
 * labels.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "aggregate/value.h"
#include "base/columns.h"
#include "catalog/locks.h"
#include "command/claim.h"
#include "command/labels.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "storage/triggers.h"
#include "trigger/polled.h"

typedef struct Relabeling
{
	Oid type;
	const char *from;
	const char *to;
	List *columns; /* of the table at hand, those whose values may hold the label */
} Relabeling;

static bool
is_type(Oid type, Oid collation, void *wanted)
{
	return type == *(Oid *) wanted;
}

static bool
find_columns(Relabeling *work, Oid relid)
{
	ListCell *cell;

	work->columns = NIL;
	foreach(cell, wm_columns_of(relid))
	{
		if (wm_any_part(((Form_pg_attribute) lfirst(cell))->atttypid, InvalidOid, is_type,
						&work->type))
			work->columns = lappend(work->columns, lfirst(cell));
	}
	return work->columns != NIL;
}

static Jsonb *
with_string(Jsonb *row, char *name, const char *value)
{
	Datum pair[] = {CStringGetTextDatum(name), CStringGetTextDatum(value)};
	ArrayType *array = construct_array(pair, 2, TEXTOID, -1, false, TYPALIGN_INT);

	return DatumGetJsonbP(
		DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(row),
							DirectFunctionCall1(jsonb_object, PointerGetDatum(array))));
}

/* Returns whether it has changed the row. */
static bool
relabel(const Relabeling *work, Jsonb **row)
{
	bool changed = false;
	ListCell *cell;

	foreach(cell, *row == NULL || !JB_ROOT_IS_OBJECT(*row) ? NIL : work->columns)
	{
		Form_pg_attribute column = lfirst(cell);
		char *name = NameStr(column->attname);
		const JsonbValue *field =
			getKeyJsonValueFromContainer(&(*row)->root, name, (int) strlen(name), NULL);
		const char *value;

		if (field == NULL || field->type != jbvString)
			continue;
		value = pnstrdup(field->val.string.val, field->val.string.len);
		if (getBaseType(column->atttypid) != work->type)
		{
			/* Inside another value, a quote or a backslash in the label has been escaped. */
			if (strstr(value, pnstrdup(work->from, strcspn(work->from, "\"\\"))) != NULL)
				ereport(
					ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg(
						"cannot rename enum label \"%s\" because a kept row of \"%s\" may hold it",
						work->from, get_rel_name(column->attrelid)),
					errdetail("A dead letter, or a row that a trigger has set aside, keeps "
							  "column \"%s\" as text.",
							  name),
					errhint(
						"Let the row be delivered, or call wm_redrive() or wm_discard() first."));
		}
		else if (strcmp(value, work->from) == 0)
		{
			*row = with_string(*row, name, work->to);
			changed = true;
		}
	}
	return changed;
}

/* A stream's letters, or under stream 0 those of the named trigger. */
static void
relabel_letters(const Relabeling *work, int32 stream_id, const char *trigger, MemoryContext scratch)
{
	WmScan *scan = wm_scan_stream_letters(stream_id, NULL);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmLetterRow letter;

	for (; wm_scan_next_kept(scan, &letter); MemoryContextReset(scratch))
	{
		bool changed;

		if (letter.withheld_by != 0 || (trigger != NULL && !wm_is_letter_of(&letter, trigger)))
			continue;
		changed = relabel(work, &letter.event);
		if (relabel(work, &letter.exact) || changed)
			wm_save_letter(&letter);
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(scan);
	CommandCounterIncrement();
}

static void
relabel_retries(const Relabeling *work, int32 trigger_id, MemoryContext scratch)
{
	WmScan *scan = wm_scan_retries(trigger_id, WM_NO_TIME, WM_NEVER);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmRetryRow retry;

	for (; wm_scan_next_kept(scan, &retry); MemoryContextReset(scratch))
	{
		if (relabel(work, &retry.image))
			wm_save_retry(&retry);
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(scan);
}

/* The locks wait for polls and writers, whose kept rows cannot be seen until they commit. */
void
wm_follow_label(Oid type, const char *from, const char *to)
{
	Relabeling work = {type, from, to};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark kept row", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	foreach(cell, wm_all_triggers())
	{
		const WmTriggerRow *trigger = lfirst(cell);

		if (!find_columns(&work, wm_resolve_relation(&trigger->source)))
			continue;
		wm_lock_polls(trigger->id);
		relabel_retries(&work, trigger->id, scratch);
		relabel_letters(&work, 0, trigger->name, scratch);
	}
	foreach(cell, wm_stream_rows())
	{
		WmStreamRow *stream = lfirst(cell);

		if (find_columns(&work, stream->relid) &&
			wm_lock_stream_by_id(stream->id, WM_DEFINE_LOCK, stream) &&
			find_columns(&work, stream->relid))
			relabel_letters(&work, stream->id, NULL, scratch);
	}
	MemoryContextDelete(scratch);
}
