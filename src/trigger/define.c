/*
 * The SQL functions of polling triggers: create, alter and drop.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "base/arguments.h"
#include "base/settings.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "compat.h"
#include "flush/due.h"
#include "state/wake.h"
#include "storage/installation.h"
#include "storage/triggers.h"
#include "time/zone_rules.h"
#include "trigger/anchor.h"
#include "trigger/define.h"
#include "trigger/floor.h"
#include "trigger/identity.h"
#include "trigger/loop.h"
#include "trigger/memo.h"
#include "trigger/rekey.h"
#include "trigger/retry.h"
#include "trigger/rezone.h"
#include "trigger/status.h"
#include "trigger/trigger.h"
#include "trigger/windows.h"

#define LONGEST_NAME 1000

/* The arguments of wm_create_trigger. */
enum
{
	ARG_NAME,
	ARG_SOURCE,
	ARG_TIME_COLUMN,
	ARG_HANDLER,
	ARG_STREAM,
	ARG_LOOKBACK,
	ARG_MAX_SKEW,
	ARG_POLL_INTERVAL,
	ARG_POLL_LIMIT,
	ARG_KEY_COLUMNS,
	ARG_START_AT,
	ARG_HANDLER_TIMEOUT,
	ARG_TIME_UNIT,
	ARG_TIME_ZONE,
	ARG_IF_NOT_EXISTS,
	ARG_FIRE_ON,
	ARG_COUNT
};

static const struct
{
	const char *name;
	bool may_be_null;
	int in_alter; /* its position in wm_alter_trigger, or 0 */
} arguments[ARG_COUNT] = {
	[ARG_NAME] = {"name"},
	[ARG_SOURCE] = {"source"},
	[ARG_TIME_COLUMN] = {"time_column"},
	[ARG_HANDLER] = {"handler", true, 1},
	[ARG_STREAM] = {"stream", true, 2},
	[ARG_LOOKBACK] = {"lookback", false, 3},
	[ARG_MAX_SKEW] = {"max_skew", false, 4},
	[ARG_POLL_INTERVAL] = {"poll_interval", false, 5},
	[ARG_POLL_LIMIT] = {"poll_limit", false, 6},
	[ARG_KEY_COLUMNS] = {"key_columns", true, 7},
	[ARG_START_AT] = {"start_at", true},
	[ARG_HANDLER_TIMEOUT] = {"handler_timeout", false, 8},
	[ARG_TIME_UNIT] = {"time_unit", false, 9},
	[ARG_TIME_ZONE] = {"time_zone", false, 10},
	[ARG_IF_NOT_EXISTS] = {"if_not_exists"},
	[ARG_FIRE_ON] = {"fire_on"},
};

PG_FUNCTION_INFO_V1(wm_sql_create_trigger);
PG_FUNCTION_INFO_V1(wm_sql_alter_trigger);
PG_FUNCTION_INFO_V1(wm_sql_drop_trigger);

static void
begin_command(const char *function)
{
	wm_begin_command(function);
	wm_refuse_in_poll(function);
}

static void
set_handler(WmTriggerRow *trigger, text *name)
{
	Oid source = wm_resolve_relation(&trigger->source);
	Oid row_type = get_rel_type_id(source);
	Oid handler = InvalidOid;
	List *parts;

	if (SplitIdentifierString(text_to_cstring(name), '.', &parts) && parts != NIL)
		handler = LookupFuncName(textToQualifiedNameList(name), 1, &row_type, true);
	if (!OidIsValid(handler))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("there is no function \"%s\" with one argument of type %s",
				   text_to_cstring(name), format_type_be(row_type)),
			errhint("A handler takes one argument, of the source's row type. Give only its name."));
	if (get_func_prokind(handler) != PROKIND_FUNCTION || get_func_retset(handler) ||
		isAnyTempNamespace(get_func_namespace(handler)))
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("function \"%s\" cannot be a handler", text_to_cstring(name)),
			errhint("Use an ordinary function that is not temporary and does not return a set."));
	trigger->handler_schema = get_namespace_name(get_func_namespace(handler));
	trigger->handler_name = get_func_name(handler);
	trigger->stream = (WmRelationRef){0};
}

static WmRelationRef
existing_relation(Oid relid)
{
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return wm_relation_ref(relid);
}

static void
set_target(WmTriggerRow *trigger, NullableDatum handler, NullableDatum stream)
{
	if (handler.isnull == stream.isnull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("trigger \"%s\" must have either a handler or a stream", trigger->name),
				errhint("Give exactly one of the arguments handler and stream."));
	trigger->fed_columns = NIL;
	if (!handler.isnull)
	{
		set_handler(trigger, DatumGetTextPP(handler.value));
		return;
	}
	trigger->stream = existing_relation(DatumGetObjectId(stream.value));
	trigger->handler_schema = trigger->handler_name = NULL;
	(void) wm_note_fed_columns(trigger);
	wm_refuse_double_count(trigger);
}

static void
set_length(Interval **setting, const NullableDatum *given, int argument)
{
	if (given[argument].isnull)
		return;
	*setting = DatumGetIntervalP(given[argument].value);
	(void) wm_interval_length(*setting, arguments[argument].name);
}

static List *
key_names(ArrayType *names)
{
	if (array_contains_nulls(names))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("key_columns must not contain a null"));
	return wm_name_list(names);
}

/* Takes in and checks the settings that are not NULL. */
static void
apply_settings(WmTriggerRow *trigger, const NullableDatum *given)
{
	set_length(&trigger->lookback, given, ARG_LOOKBACK);
	set_length(&trigger->max_skew, given, ARG_MAX_SKEW);
	set_length(&trigger->poll_interval, given, ARG_POLL_INTERVAL);
	set_length(&trigger->handler_timeout, given, ARG_HANDLER_TIMEOUT);
	if (!given[ARG_POLL_LIMIT].isnull)
		trigger->poll_limit = DatumGetInt32(given[ARG_POLL_LIMIT].value);
	if (!given[ARG_KEY_COLUMNS].isnull)
		trigger->key_columns = key_names(DatumGetArrayTypeP(given[ARG_KEY_COLUMNS].value));
	if (!given[ARG_TIME_UNIT].isnull)
		trigger->time_unit = TextDatumGetCString(given[ARG_TIME_UNIT].value);
	if (!given[ARG_TIME_ZONE].isnull)
		trigger->time_zone = TextDatumGetCString(given[ARG_TIME_ZONE].value);

	wm_refuse_window_key(trigger);
	if (trigger->poll_limit < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("poll_limit must be at least 1, not %d", trigger->poll_limit));
	if (wm_interval_length(trigger->handler_timeout, "handler_timeout") == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("handler_timeout must be greater than zero"),
				errdetail("Without it, one row could stop the trigger for good."),
				errhint("Use a long timeout, such as '1 hour'."));
}

/* Whether the creator can deliver to the handler or stream. */
static void
check_target(const WmPolled *polled, Oid creator)
{
	WmSavedRole saved = wm_enter_role(creator, polled->trigger->search_path);

	(void) wm_open_target(polled);
	wm_leave_role(saved);
}

static bool
is_time_index(Oid index, AttrNumber time_column)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	Form_pg_index form;
	bool fits;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_index) GETSTRUCT(tuple);
	fits = form->indisvalid && form->indkey.values[0] == time_column &&
		   heap_attisnull(tuple, Anum_pg_index_indpred, NULL);
	ReleaseSysCache(tuple);

	/* A hash index serves no range. */
	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(index));
	if (!HeapTupleIsValid(tuple))
		return false;
	fits = fits && ((Form_pg_class) GETSTRUCT(tuple))->relam != HASH_AM_OID;
	ReleaseSysCache(tuple);
	return fits;
}

static void
suggest_index(const WmPolled *polled)
{
	char kind = polled->relation->rd_rel->relkind;
	List *indexes = RelationGetIndexList(polled->relation);
	const char *column = quote_identifier(polled->trigger->time_column);
	ListCell *cell;

	if (kind == RELKIND_VIEW || kind == RELKIND_FOREIGN_TABLE)
		return;
	foreach(cell, indexes)
	{
		if (is_time_index(lfirst_oid(cell), polled->time_column))
			return;
	}
	ereport(NOTICE,
			errmsg("every poll will read all of \"%s\" until you run: CREATE INDEX ON %s (%s)",
				   RelationGetRelationName(polled->relation),
				   wm_qualified_name(RelationGetRelid(polled->relation)), column));
}

/* Holds the name until the transaction ends. Returns false if it is taken, and that is allowed. */
static bool
claim_name(const char *name, bool if_not_exists)
{
	if (name[0] == '\0' || strlen(name) > LONGEST_NAME)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("a trigger's name must have 1 to %d bytes, not %zu", LONGEST_NAME,
					   strlen(name)));
	wm_lock_trigger_name(name);
	if (wm_trigger_by_name(name) == NULL)
		return true;
	if (!if_not_exists)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("polling trigger \"%s\" already exists", name),
				errhint("Change it with wm_alter_trigger, or pass if_not_exists => true."));
	ereport(NOTICE, errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("polling trigger \"%s\" already exists, skipping", name));
	return false;
}

static WmRelationRef
readable_source(Oid relid, text *fire_on)
{
	WmRelationRef source = existing_relation(relid);

	if (!wm_may_read_source(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relid)), source.name);
	(void) wm_lock_polled_rollup(&(WmTriggerRow){.source = source, .fire_on = fire_on}, NULL);
	LockRelationOid(relid, AccessShareLock);
	return existing_relation(relid);
}

static TimestampTz
start_time(NullableDatum given)
{
	TimestampTz time = given.isnull ? WM_NO_TIME : DatumGetTimestampTz(given.value);

	if (time > WM_TIME_MAX)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("start_at \"%s\" is out of range", timestamptz_to_str(time)),
				errhint("Use a time before the year 10000, or NULL to start from the oldest row."));
	return time < WM_TIME_MIN ? WM_NO_TIME : time;
}

static void
save_new_trigger(WmTriggerRow *trigger)
{
	const int64 nothing_recent[WM_RECENT_LENGTH] = {0};
	WmProgressRow progress = {.trigger_name = trigger->name,
							  .watermark = WM_NO_TIME,
							  .last_event_at = WM_NO_TIME,
							  .recent = wm_make_array(nothing_recent, WM_RECENT_LENGTH, INT8OID),
							  .reached = WM_NO_TIME,
							  .reached_before = WM_NO_TIME,
							  .floor = wm_floor_at(trigger->start_at),
							  .resume_at = WM_NO_TIME,
							  .backlog_since = WM_NO_TIME};

	if (!pg_strong_random(&trigger->salt, sizeof(trigger->salt)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a random number"));
	wm_write_markers();
	progress.trigger_id = trigger->id = wm_next_object_id();
	wm_create_anchor(trigger->id, GetUserId());
	wm_choose_zone_rules(trigger);
	wm_save_trigger(trigger);
	wm_save_progress(&progress);
	if (wm_fires_on_windows(trigger))
		wm_insert_due(wm_everything_due(trigger->id, WM_DUE_CREATED));
	wm_wake_for_definition();
}

Datum
wm_sql_create_trigger(PG_FUNCTION_ARGS)
{
	WmTriggerRow trigger = {0};
	WmPolled *polled;

	begin_command("wm_create_trigger()");
	for (int i = 0; i < PG_NARGS(); i++)
	{
		if (!arguments[i].may_be_null)
			(void) wm_argument(fcinfo, i, arguments[i].name);
	}
	trigger.name = text_to_cstring(PG_GETARG_TEXT_PP(ARG_NAME));
	if (PG_NARGS() > ARG_FIRE_ON)
		trigger.fire_on = wm_parse_fire_on(PG_GETARG_TEXT_PP(ARG_FIRE_ON));
	trigger.source = readable_source(PG_GETARG_OID(ARG_SOURCE), trigger.fire_on);
	if (!claim_name(trigger.name, PG_GETARG_BOOL(ARG_IF_NOT_EXISTS)))
		PG_RETURN_VOID();

	trigger.time_column = NameStr(*PG_GETARG_NAME(ARG_TIME_COLUMN));
	trigger.start_at = start_time(fcinfo->args[ARG_START_AT]);
	trigger.search_path = wm_current_search_path();
	apply_settings(&trigger, fcinfo->args);
	wm_check_fire_on(&trigger);
	polled = wm_open_polled(&trigger);
	set_target(&trigger, fcinfo->args[ARG_HANDLER], fcinfo->args[ARG_STREAM]);
	check_target(polled, GetUserId());
	wm_choose_key(polled, &trigger);
	save_new_trigger(&trigger);
	wm_refuse_counted_rows(&trigger, trigger.start_at);
	if (!wm_fires_on_windows(&trigger))
	{
		wm_advise_on_fire_on(&trigger);
		suggest_index(polled);
	}
	wm_close_polled(polled);
	PG_RETURN_VOID();
}

/* The trigger named in the call, with its source, its polls and its definition locked. */
static WmTriggerRow *
lock_own_trigger(FunctionCallInfo fcinfo)
{
	const char *name = TextDatumGetCString(wm_argument(fcinfo, ARG_NAME, "name"));

	for (;;)
	{
		WmTriggerRow *unlocked = wm_own_trigger(name);
		WmTriggerRow *trigger;

		(void) wm_lock_trigger(unlocked);
		wm_lock_trigger_definition(unlocked->id);
		trigger = wm_own_trigger(name);
		if (trigger->id == unlocked->id)
			return trigger;
	}
}

static void
alter_identity(const WmTriggerRow *old, WmTriggerRow *trigger, WmProgressRow *progress,
			   bool new_key)
{
	WmPolled *after = wm_open_polled(trigger);
	const char *problem = wm_anchor_problem(trigger->id);

	if (new_key)
		wm_choose_key(after, trigger);
	if (problem == NULL)
		problem = wm_key_problem(trigger, RelationGetRelid(after->relation));
	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("trigger \"%s\" cannot be altered in this way", trigger->name),
				errhint("%s", problem));
	wm_rekey(old, after, progress);
	wm_close_polled(after);
}

Datum
wm_sql_alter_trigger(PG_FUNCTION_ARGS)
{
	NullableDatum given[ARG_COUNT];
	WmTriggerRow *old;
	WmTriggerRow trigger;
	WmProgressRow *progress;

	begin_command("wm_alter_trigger()");
	for (int i = 0; i < ARG_COUNT; i++)
		given[i] = arguments[i].in_alter != 0 ? fcinfo->args[arguments[i].in_alter]
											  : (NullableDatum){.isnull = true};

	old = lock_own_trigger(fcinfo);
	progress = wm_load_progress(old);
	trigger = *old;
	apply_settings(&trigger, given);
	if (wm_time_zone(old->time_zone)->installed != wm_time_zone(trigger.time_zone)->installed)
		wm_choose_zone_rules(&trigger);
	if (!given[ARG_HANDLER].isnull || !given[ARG_STREAM].isnull)
	{
		WmPolled *polled = wm_open_polled(&trigger);

		set_target(&trigger, given[ARG_HANDLER], given[ARG_STREAM]);
		check_target(polled, wm_trigger_creator(trigger.id));
		wm_close_polled(polled);
	}
	if (!wm_fires_on_windows(old) &&
		(!given[ARG_KEY_COLUMNS].isnull || strcmp(old->time_unit, trigger.time_unit) != 0 ||
		 strcmp(old->time_zone, trigger.time_zone) != 0))
	{
		wm_require_read_committed("wm_alter_trigger()");
		alter_identity(old, &trigger, progress, !given[ARG_KEY_COLUMNS].isnull);
	}

	/*
	 * Saving the progress gives it a new version. Other processes then drop the higher floor in
	 * their memos, which a longer lookback may no longer allow.
	 */
	wm_save_trigger(&trigger);
	wm_save_progress(progress);
	if (wm_resolve_relation(&trigger.stream) != wm_resolve_relation(&old->stream))
		wm_refuse_counted_rows(&trigger, progress->floor.time);
	wm_wake_for_definition();
	PG_RETURN_VOID();
}

void
wm_remove_trigger(const WmTriggerRow *trigger)
{
	wm_delete_trigger(trigger->id);
	if (wm_fires_on_windows(trigger))
		wm_delete_orphaned_due();
	wm_delete_trigger_letters(trigger->name);
	wm_drop_anchor(trigger->id);
	if (!wm_preloaded)
		return;
	wm_slot_forget(wm_slot_key(trigger->id));
	wm_wake_for_definition();
}

Datum
wm_sql_drop_trigger(PG_FUNCTION_ARGS)
{
	begin_command("wm_drop_trigger()");
	wm_remove_trigger(lock_own_trigger(fcinfo));
	wm_keep_memos(wm_all_triggers());
	PG_RETURN_VOID();
}

void
wm_trigger_drop(const char *name)
{
	WmTriggerRow *trigger = wm_trigger_by_name(name);

	wm_refuse_in_poll("wm_drop_stream()");
	if (trigger == NULL || (trigger = wm_lock_trigger(trigger)) == NULL)
		return;
	wm_lock_trigger_definition(trigger->id);
	wm_remove_trigger(trigger);
}

List *
wm_triggers_feeding(Oid stream_relid)
{
	List *triggers = wm_all_triggers();
	List *names = NIL;
	ListCell *cell;

	foreach(cell, triggers)
	{
		const WmTriggerRow *trigger = lfirst(cell);

		if (trigger->stream.name != NULL && trigger->stream.relid == stream_relid)
			names = lappend(names, trigger->name);
	}
	return names;
}
