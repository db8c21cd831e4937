/*
 * Triggers that fire on a rollup's windows. See windows.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/locks.h"
#include "catalog/results.h"
#include "catalog/stack.h"
#include "flush/expired.h"
#include "flush/methods.h"
#include "flush/withheld.h"
#include "state/cuts.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "storage/triggers.h"
#include "trigger/windows.h"

static bool
find_rollup(const WmTriggerRow *trigger, WmRollupRow *rollup, WmStreamRow *stream)
{
	Oid relid = wm_resolve_relation(&trigger->source);

	return OidIsValid(relid) && wm_find_rollup_row(relid, rollup) &&
		   wm_find_stream_row_by_id(rollup->stream_id, stream);
}

void
wm_refuse_window_key(const WmTriggerRow *trigger)
{
	if (wm_fires_on_windows(trigger) && trigger->key_columns != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key_columns cannot be used with fire_on \"%s\"",
					   text_to_cstring(trigger->fire_on)),
				errdetail("The window and the rollup's keys tell its rows apart."),
				errhint("Leave key_columns out."));
}

text *
wm_parse_fire_on(text *given)
{
	const char *value = text_to_cstring(given);

	if (strcmp(value, "row") == 0)
		return NULL;
	if (strcmp(value, "closed") != 0 && strcmp(value, "final") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for fire_on: \"%s\"", value),
				errhint("Use 'row', 'closed' or 'final'."));
	return cstring_to_text(value);
}

void
wm_check_fire_on(const WmTriggerRow *trigger)
{
	const char *value;
	const char *window_end;

	if (!wm_fires_on_windows(trigger))
		return;
	value = text_to_cstring(trigger->fire_on);
	if (!wm_find_rollup_row(trigger->source.relid, NULL))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a rollup", trigger->source.name),
				errhint("With fire_on \"%s\", the source must be a rollup's result table.", value));
	window_end = get_attname(trigger->source.relid, WM_WINDOW_COLUMNS, false);
	if (strcmp(trigger->time_column, window_end) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time column \"%s\" cannot be used with fire_on \"%s\"",
					   trigger->time_column, value),
				errhint("Use \"%s\".", window_end));
}

void
wm_advise_on_fire_on(const WmTriggerRow *trigger)
{
	if (trigger->handler_name != NULL && wm_find_rollup_row(trigger->source.relid, NULL))
		ereport(NOTICE,
				errmsg("trigger \"%s\" will take each row of rollup \"%s\" as it first finds it",
					   trigger->name, trigger->source.name),
				errdetail("The row's window may still be open, and revisions are not delivered."),
				errhint("To wait for the window, create the trigger with fire_on => 'closed' or "
						"'final'."));
}

char *
wm_rollup_problem(const WmTriggerRow *trigger)
{
	Oid relid = wm_resolve_relation(&trigger->source);

	if (!wm_fires_on_windows(trigger) || wm_find_rollup_row(relid, NULL))
		return NULL;
	return psprintf("Its source %s is no longer a rollup. Create that again, or drop the trigger.",
					quote_qualified_identifier(trigger->source.schema, trigger->source.name));
}

/*
 * Locks the rollup's live view and those beneath it. A poll reads their withheld results, whose
 * keys must be those of its snapshot. A new query may replace a view while this waits.
 */
static bool
lock_stack(WmRollupRow rollup, WmTryLock try_lock)
{
	for (;;)
	{
		WmRollupRow locked = rollup;

		if (try_lock == NULL)
			LockRelationOid(locked.live_view, AccessShareLock);
		else if (!try_lock(locked.live_view, AccessShareLock))
			return false;
		if (!wm_find_rollup_row_by_id(locked.id, &rollup) ||
			(rollup.live_view == locked.live_view && !wm_find_beneath(&locked, &rollup)))
			return true;
	}
}

bool
wm_lock_polled_rollup(const WmTriggerRow *trigger, WmTryLock try_lock)
{
	WmRollupRow rollup;
	WmStreamRow stream;

	if (!wm_fires_on_windows(trigger) || !find_rollup(trigger, &rollup, &stream))
		return true;
	if (try_lock == NULL)
		wm_lock_both(stream.relid, rollup.live_view);
	else if (!try_lock(stream.relid, AccessShareLock))
		return false;
	return lock_stack(rollup, try_lock);
}

const WmStream *
wm_stream_of_polled(const WmPolled *polled)
{
	WmRollupRow rollup;
	WmStreamRow row;
	const WmStream *stream =
		find_rollup(polled->trigger, &rollup, &row) ? wm_open_rollup(row.relid, &rollup) : NULL;

	if (stream == NULL)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("rollup \"%s\" was dropped or moved meanwhile",
					   RelationGetRelationName(polled->relation)),
				errhint("Try again."));
	return stream;
}

const WmRollup *
wm_rollup_of_polled(const WmStream *stream, const WmPolled *polled)
{
	const WmRollup *rollup = stream->rollups;

	while (rollup->relid != RelationGetRelid(polled->relation))
		rollup++;
	return rollup;
}

List *
wm_key_column_names(const WmRollup *rollup)
{
	List *names = NIL;

	for (int i = 0; i < rollup->plan.layout.keys.count; i++)
		names = lappend(names, get_attname(rollup->relid, wm_key_column(&rollup->plan, i), false));
	return names;
}

void
wm_require_same_keys(const WmTriggerRow *trigger, const WmRollup *rollup)
{
	Bitmapset *known = NULL;
	Bitmapset *keys = NULL;
	ListCell *cell;

	foreach(cell, trigger->identity_columns)
		known = bms_add_member(known, get_attnum(rollup->relid, lfirst(cell)));
	for (int i = 0; i < rollup->plan.layout.keys.count; i++)
		keys = bms_add_member(keys, wm_key_column(&rollup->plan, i));
	if (!bms_equal(known, keys))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("rollup \"%s\" has other keys than trigger \"%s\" has fired on",
					   get_rel_name(rollup->relid), trigger->name),
				errhint("Drop the trigger and create it again, with start_at."));
}

WmBounds
wm_bounds_of(const WmStream *stream, const WmRollup *rollup, Snapshot snapshot)
{
	WmStreamStateRow state;

	if (!wm_find_stream_state(stream->id, snapshot, &state))
		return (WmBounds){WM_NO_TIME, WM_NO_TIME, WM_NO_TIME};
	return (WmBounds){
		state.watermark,
		Min(Max(wm_final_before(&state, rollup), rollup->seal.before), state.watermark),
		wm_retention_cut(&state, rollup)};
}

TimestampTz
wm_firing_bound(const WmTriggerRow *trigger, WmBounds bounds)
{
	return strcmp(text_to_cstring(trigger->fire_on), "final") == 0 ? bounds.final : bounds.closed;
}

static bool
is_withheld(const WmRollup *rollup, WmWindow window, WmKey key, Snapshot snapshot)
{
	WmScan *scan = wm_scan_withheld(rollup->id, snapshot, window.end - 1, window.end);
	WmLetterRow letter;
	bool found = false;

	while (!found && wm_scan_next(scan, &letter))
		found =
			letter.group_hash == key.hash && letter.event_time == window.start &&
			wm_key_equal(&rollup->plan.layout.keys, key, wm_stored_key(letter.group_key, key.hash));
	wm_scan_end(scan);
	return found;
}

bool
wm_rows_may_be_outdated(const WmRollup *rollup, Snapshot snapshot)
{
	return wm_methods(rollup)->has_moved != NULL || wm_any_withheld(rollup->id, snapshot);
}

bool
wm_row_is_outdated(const WmPolled *polled, const WmRollup *rollup, HeapTuple row, WmWindow window,
				   Snapshot snapshot)
{
	const WmStoreMethods *methods = wm_methods(rollup);
	WmKey key = wm_key_of_result(&rollup->plan, row, polled->columns);

	return (methods->has_moved != NULL && methods->has_moved(rollup, window, key, snapshot)) ||
		   is_withheld(rollup, window, key, snapshot);
}
