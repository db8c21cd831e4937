/*
 * wm_create_stream, wm_alter_stream, wm_reset and wm_drop_stream.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/arguments.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/structure.h"
#include "catalog/table_triggers.h"
#include "command/advice.h"
#include "command/claim.h"
#include "command/delete.h"
#include "command/ids.h"
#include "command/joined.h"
#include "command/protect.h"
#include "command/rollups.h"
#include "command/stream_checks.h"
#include "command/streams.h"
#include "flush/advance.h"
#include "flush/statements.h"
#include "repair/rescan.h"
#include "state/marks.h"
#include "state/wake.h"
#include "storage/backfills.h"
#include "storage/ids.h"
#include "storage/installation.h"
#include "storage/streams.h"
#include "trigger/trigger.h"

/* The arguments of wm_create_stream that are not in the table below. */
#define ARG_SOURCE_COLUMN 12
#define ARG_JUMP_QUORUM 15
#define ARG_IF_NOT_EXISTS 16
#define ARG_ID_COLUMNS 19

/* The same for wm_alter_stream. */
#define ALTER_ARG_JUMP_QUORUM 13
#define ALTER_ARG_ON_CHANGE 15
#define ALTER_ARG_ID_COLUMNS 16

/* The settings that are pointers, with their places among the two functions' arguments. */
static const struct
{
	const char *name;
	Size field;
	int in_create;
	int in_alter;
} settings[] = {
#define SETTING(name, in_create, in_alter)                                                         \
	{                                                                                              \
#name, offsetof(WmStreamRow, name), in_create, in_alter                                    \
	}
	SETTING(delay, 2, 1),
	SETTING(allowed_lateness, 3, 2),
	SETTING(max_skew, 4, 3),
	SETTING(idle_timeout, 5, 4),
	SETTING(flush_interval, 6, 5),
	SETTING(time_unit, 7, 6),
	SETTING(time_zone, 8, 7),
	SETTING(on_insert, 9, 8),
	SETTING(on_bad_event, 10, 9),
	SETTING(dead_letter_retention, 11, 10),
	SETTING(source_timeout, 13, 11),
	SETTING(max_jump, 14, 12),
	SETTING(on_error, 17, 14),
	SETTING(on_change, 18, ALTER_ARG_ON_CHANGE),
	SETTING(max_lag, 20, 17),
};

#define SETTING_COUNT ((int) lengthof(settings))

static void
set_field(WmStreamRow *row, int setting, Datum value)
{
	*(Pointer *) ((char *) row + settings[setting].field) = DatumGetPointer(value);
}

/* NULL also until the extension is updated, when the function lacks the argument. */
static ArrayType *
id_columns_argument(FunctionCallInfo fcinfo, int number)
{
	return number >= PG_NARGS() || PG_ARGISNULL(number) ? NULL : PG_GETARG_ARRAYTYPE_P(number);
}

static WmStreamStateRow
empty_state(int32 stream_id)
{
	return (WmStreamStateRow){.stream_id = stream_id,
							  .watermark = WM_NO_TIME,
							  .common = {WM_NO_TIME, WM_NO_TIME, WM_NO_TIME, WM_NO_TIME},
							  .next_close = WM_NEVER,
							  .due_at = WM_NEVER,
							  .last_event_at = WM_NO_TIME,
							  .last_flush_at = WM_NO_TIME};
}

static bool
exists_already(Oid relid, bool if_not_exists)
{
	if (!wm_find_stream_row(relid, NULL))
		return false;
	ereport(if_not_exists ? NOTICE : ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
			if_not_exists ? errmsg("stream \"%s\" already exists, skipping", get_rel_name(relid))
						  : errmsg("stream \"%s\" already exists", get_rel_name(relid)),
			if_not_exists ? 0 : errhint("Change its settings with wm_alter_stream()."));
	return true;
}

PG_FUNCTION_INFO_V1(wm_sql_create_stream);
Datum
wm_sql_create_stream(PG_FUNCTION_ARGS)
{
	WmStreamRow row = {
		.relid = DatumGetObjectId(wm_argument(fcinfo, 0, "stream")),
		.time_column = DatumGetName(wm_argument(fcinfo, 1, "time_column")),
		.source_column = PG_ARGISNULL(ARG_SOURCE_COLUMN) ? NULL : PG_GETARG_NAME(ARG_SOURCE_COLUMN),
		.jump_quorum = DatumGetInt32(wm_argument(fcinfo, ARG_JUMP_QUORUM, "jump_quorum"))};
	bool if_not_exists = DatumGetBool(wm_argument(fcinfo, ARG_IF_NOT_EXISTS, "if_not_exists"));
	ArrayType *id_columns = id_columns_argument(fcinfo, ARG_ID_COLUMNS);
	WmStreamStateRow state;

	/* Until the extension is updated, the function has fewer arguments. */
	for (int i = 0; i < SETTING_COUNT && settings[i].in_create < PG_NARGS(); i++)
		set_field(&row, i, wm_argument(fcinfo, settings[i].in_create, settings[i].name));
	wm_begin_command("wm_create_stream()");
	wm_require_owner(row.relid);
	if (exists_already(row.relid, if_not_exists))
		PG_RETURN_VOID();
	wm_lock_stream(row.relid, WM_DEFINE_LOCK);
	wm_require_owner(row.relid);
	if (exists_already(row.relid, if_not_exists))
		PG_RETURN_VOID();
	wm_check_stream_table(row.relid, InvalidOid);
	wm_check_stream_settings(&row);
	wm_hold_stream_types(&row);

	wm_write_markers();
	if (id_columns != NULL)
		wm_set_id_columns(&row, id_columns);
	row.id = wm_next_object_id();
	state = empty_state(row.id);
	wm_save_stream_row(&row);
	wm_write_stream_state(&state);
	wm_set_table_triggers(&row, true);
	wm_warn_of_uncounted_children(row.relid);
	wm_wake_for_definition();
	PG_RETURN_VOID();
}

static WmStreamRow
altered(WmStreamRow row, FunctionCallInfo fcinfo)
{
	for (int i = 0; i < SETTING_COUNT; i++)
	{
		int number = settings[i].in_alter;

		if (number < PG_NARGS() && !PG_ARGISNULL(number))
			set_field(&row, i, PG_GETARG_DATUM(number));
	}
	if (!PG_ARGISNULL(ALTER_ARG_JUMP_QUORUM))
		row.jump_quorum = PG_GETARG_INT32(ALTER_ARG_JUMP_QUORUM);
	return row;
}

static void
apply_settings(WmFlush *flush, void *row)
{
	WmTimeReader before = flush->stream->time;
	bool was_ignoring = flush->stream->on_insert == WM_IGNORE;
	bool was_following = flush->stream->on_change == WM_CHANGES_FOLLOWED;
	WmStreamRow was = wm_stream_row(flush->stream->relid);
	bool has_lapsed = wm_stream_not_capturing(&was) != NULL ||
					  (wm_is_updated() && !wm_has_change_triggers(was.relid));
	bool reads_otherwise;

	wm_save_stream_row(row);
	wm_flush_redefined(flush);
	reads_otherwise = before.unit != flush->stream->time.unit ||
					  before.zone->installed != flush->stream->time.zone->installed;
	for (int i = 0; i < flush->stream->rollup_count; i++)
	{
		const WmRollup *rollup = &flush->stream->rollups[i];

		if (reads_otherwise)
			wm_refuse_while_backfilling(&flush->state, rollup->id, rollup->relid,
										"change how times are read");
		if (reads_otherwise || has_lapsed ||
			(was_ignoring && flush->stream->on_insert != WM_IGNORE))
			wm_doubt_stored_rows(flush, rollup->id);
		wm_check_joins_can_follow(flush->stream, rollup);
		if (!was_following)
			wm_advise_on_index(flush->stream, rollup);
	}
	wm_follow_lateness(flush);
}

PG_FUNCTION_INFO_V1(wm_sql_alter_stream);
Datum
wm_sql_alter_stream(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(wm_argument(fcinfo, 0, "stream"));
	ArrayType *id_columns = id_columns_argument(fcinfo, ALTER_ARG_ID_COLUMNS);
	WmStreamRow row;
	LOCKMODE mode;

	/* Most settings change without holding up writers. */
	wm_begin_command("wm_alter_stream()");
	row = altered(wm_stream_row(relid), fcinfo);
	mode = wm_table_triggers_lock(&row);
	if (id_columns != NULL && wm_names_other_ids(&row, id_columns))
		mode = Max(mode, WM_DEFINE_LOCK);

	/* An open writer would go on treating changes in the old way. */
	if (PG_NARGS() > ALTER_ARG_ON_CHANGE && !PG_ARGISNULL(ALTER_ARG_ON_CHANGE))
		mode = Max(mode, WM_DEFINE_LOCK);
	row = altered(wm_claim_stream(relid, mode), fcinfo);
	if (id_columns != NULL)
	{
		/* They may have been changed while we waited. */
		if (wm_names_other_ids(&row, id_columns))
			wm_lock_stream(relid, WM_DEFINE_LOCK);
		wm_set_id_columns(&row, id_columns);
	}

	wm_check_stream_settings(&row);
	wm_triggers_check_on_insert(relid, strcmp(text_to_cstring(row.on_insert), "store") == 0);

	/*
	 * Saved first, since the old id_columns may no longer fit the table, and a flush compiles it.
	 */
	if (id_columns != NULL)
	{
		wm_save_stream_row(&row);
		CommandCounterIncrement();
	}
	(void) wm_with_flush(relid, apply_settings, &row);
	wm_set_table_triggers(&row, false);
	PG_RETURN_VOID();
}

static void
reset(WmFlush *flush, void *arg)
{
	WmStreamStateRow state = empty_state(flush->stream->id);
	ListCell *cell;

	for (int i = 0; i < wm_all_rollups(flush->stream); i++)
	{
		wm_act_for(flush, &flush->stream->rollups[i]);
		wm_delete_results_through(&flush->stream->rollups[i], WM_NEVER);
	}
	wm_delete_stream_state(state.stream_id);
	if (flush->stream->id_count > 0)
		(void) wm_delete_ids(state.stream_id);
	foreach(cell, wm_rollup_rows(state.stream_id))
	{
		WmRollupRow *rollup = lfirst(cell);

		rollup->imported_before = WM_NO_TIME;
		rollup->sealed_before = rollup->sealed_from = rollup->sealed_to = WM_NO_TIME;
		wm_save_rollup_row(rollup);
	}
	for (int i = 0; i < flush->stream->rollup_count; i++)
		wm_doubt_stored_rows(flush, flush->stream->rollups[i].id);

	state.tid = flush->state.tid;
	state.version = flush->state.version;
	state.writer_epoch = flush->state.writer_epoch;
	flush->state = state;
	flush->newest->count = 0;
	wm_flush_redefined(flush);
}

void
wm_reset_stream(Oid relid)
{
	WmStreamRow row;
	WmStreamStateRow state;

	wm_require_read_committed("wm_reset()");
	row = wm_claim_stream(relid, WM_DEFINE_LOCK);

	/* The one part of the state that a flush decodes before it starts, and it may be damaged. */
	state = wm_load_state(row.id);
	state.newest = NULL;
	wm_save_state(&state);
	(void) wm_with_flush(row.relid, reset, NULL);
	wm_health_succeed(wm_slot_key(row.id));
}

PG_FUNCTION_INFO_V1(wm_sql_reset);
Datum
wm_sql_reset(PG_FUNCTION_ARGS)
{
	wm_reset_stream(DatumGetObjectId(wm_argument(fcinfo, 0, "stream")));
	PG_RETURN_VOID();
}

static void
refuse_dependent(const WmStreamRow *stream, const char *kind, const char *name)
{
	ereport(
		ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
		errmsg("cannot drop stream \"%s\" because %s \"%s\" depends on it",
			   get_rel_name(stream->relid), kind, name),
		errhint("Use cascade => true to drop its rollups, and the triggers that feed it. Result "
				"tables stay."));
}

PG_FUNCTION_INFO_V1(wm_sql_drop_stream);
Datum
wm_sql_drop_stream(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(wm_argument(fcinfo, 0, "stream"));
	bool cascade = DatumGetBool(wm_argument(fcinfo, 1, "cascade"));
	WmStreamRow row;
	ListCell *cell;

	wm_begin_command("wm_drop_stream()");
	row = wm_claim_stream(relid, WM_DEFINE_LOCK);
	foreach(cell, wm_triggers_feeding(relid))
	{
		if (!cascade)
			refuse_dependent(&row, "trigger", lfirst(cell));
		wm_trigger_drop(lfirst(cell));
	}

	/* From the top of each stack down. */
	for (List *rollups = wm_rollup_rows(row.id); rollups != NIL;
		 rollups = list_delete_last(rollups))
	{
		const WmRollupRow *rollup = llast(rollups);

		if (!cascade && get_rel_name(rollup->relid) != NULL && get_rel_name(relid) != NULL)
			refuse_dependent(&row, "rollup",
							 get_rel_name(((WmRollupRow *) linitial(rollups))->relid));
		wm_drop_rollup(&row, rollup, false);
	}
	wm_delete_stream_ids(&row);
	wm_delete_stream(&row);
	wm_drop_table_triggers(relid);
	PG_RETURN_VOID();
}
