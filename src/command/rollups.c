/*
 * wm_create_rollup, wm_alter_rollup and wm_drop_rollup.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "base/arguments.h"
#include "base/attempt.h"
#include "catalog/compile.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/parts.h"
#include "catalog/results.h"
#include "catalog/stack.h"
#include "command/advice.h"
#include "command/alter.h"
#include "command/claim.h"
#include "command/delete.h"
#include "command/joined.h"
#include "command/protect.h"
#include "command/publications.h"
#include "command/relations.h"
#include "command/rollups.h"
#include "command/stack.h"
#include "compat.h"
#include "flush/advance.h"
#include "ingest/buffer.h"
#include "repair/backfill.h"
#include "repair/letters.h"
#include "repair/refresh.h"
#include "repair/rescan.h"
#include "state/checks.h"
#include "state/cuts.h"
#include "state/marks.h"
#include "storage/backfills.h"
#include "storage/caveats.h"
#include "storage/installation.h"
#include "storage/journal.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/streams.h"
#include "time/zone_rules.h"
#include "trigger/trigger.h"

typedef struct Creation
{
	WmRollupRow row;
	bool backfill;
	bool concurrently; /* only with backfill */
	Oid beneath;       /* if it is stacked */
} Creation;

static bool
check_function(Oid function, void *context)
{
	if (wm_function_aclcheck(function, GetUserId()) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(function));
	if (isAnyTempNamespace(get_func_namespace(function)))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("temporary function %s cannot be used in a rollup", get_func_name(function)),
				errhint("Create it in another schema."));
	return false;
}

static bool
check_functions(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, check_function, context) ||
							expression_tree_walker(node, check_functions, context));
}

static void
check_definition(const WmRollupRow *row, Query *query)
{
	WmRollup rollup;

	wm_compile_window(&rollup, row);
	(void) query_tree_walker(query, check_functions, NULL, 0);
	wm_plan_query(&rollup.plan, copyObject(query), row);
}

static const char *
setting_text(const Interval *setting)
{
	return setting == NULL ? "NULL" : psprintf("'%s'", wm_interval_text(setting));
}

/* Months, days and time are compared apart, since '1 month' is another window than '30 days'. */
static void
note_difference(StringInfo differences, const char *name, const Interval *has,
				const Interval *given)
{
	if (has == NULL || given == NULL
			? has != given
			: has->month != given->month ||
				  !DatumGetBool(DirectFunctionCall2(interval_eq, PointerGetDatum(has),
													PointerGetDatum(given))))
		appendStringInfo(differences, " Its %s is %s, not %s.", name, setting_text(has),
						 setting_text(given));
}

typedef struct Comparison
{
	const char *sql;
	Oid live_view;
	bool same;
} Comparison;

static void
compare_queries(void *arg)
{
	Comparison *comparison = arg;
	Oid table;
	const char *given = pg_get_querydef(wm_parse_query(comparison->sql, &table), true);
	const char *has = wm_rollup_query_text(comparison->live_view);

	comparison->same = has != NULL && strcmp(has, given + strspn(given, " ")) == 0;
}

/* Sentences that say how the rollup differs from the one that was asked for; else empty. */
static const char *
differences_of(const WmRollupRow *has, const WmRollupRow *given, const char *sql)
{
	StringInfo differences = makeStringInfo();
	Comparison comparison = {sql, has->live_view};

	(void) wm_attempt(compare_queries, &comparison);
	if (!comparison.same)
		appendStringInfoString(differences, " It has another query, which wm_rollups shows.");
	note_difference(differences, "size", has->size, given->size);
	note_difference(differences, "slide", has->slide, given->slide);
	note_difference(differences, "step", has->step, given->step);
	note_difference(differences, "gap", has->gap, given->gap);
	note_difference(differences, "shift", has->shift, given->shift);
	if (pg_strcasecmp(text_to_cstring(has->time_zone), text_to_cstring(given->time_zone)) != 0)
		appendStringInfo(differences, " Its time_zone is '%s', not '%s'.",
						 text_to_cstring(has->time_zone), text_to_cstring(given->time_zone));
	if (has->count_partly_late != given->count_partly_late)
		appendStringInfo(differences, " Its count_partly_late is %s.",
						 has->count_partly_late ? "true" : "false");
	return differences->data + (differences->len > 0);
}

static Oid
existing_rollup(Oid schema, const char *name, bool if_not_exists, const WmRollupRow *given,
				const char *sql)
{
	Oid relid = get_relname_relid(name, schema);
	const char *differences;
	WmRollupRow row;

	if (!OidIsValid(relid) || !wm_find_rollup_row(relid, &row))
		return InvalidOid;
	if (!if_not_exists)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("rollup \"%s\" already exists", name),
				errhint("Choose another name, or drop it with wm_drop_rollup()."));

	differences = wm_owns_relation(relid) ? differences_of(&row, given, sql) : "";
	if (differences[0] == '\0')
		ereport(NOTICE, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("rollup \"%s\" already exists, skipping", name));
	else
		ereport(WARNING, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("rollup \"%s\" already exists with another definition, skipping", name),
				errdetail("%s", differences),
				errhint("Create the new one under another name, or drop this one first."));
	return relid;
}

/* Stores what the rollup's state will depend on, so that nothing can change it unnoticed. */
static void
describe(WmRollupRow *row)
{
	WmPlan plan;

	wm_plan_query(&plan, wm_rollup_query(row->live_view), row);
	row->layouts = wm_describe_plan(&plan);
	row->zone_rules = wm_save_zone_rules(wm_time_zone(text_to_cstring(row->time_zone)));
	wm_note_tzdata_taken(row->id);
}

static void
add_rollup(WmFlush *flush, void *arg)
{
	Creation *creation = arg;
	const Bitmapset *used_before = bms_copy(flush->stream->columns_in_use);
	const WmRollup *rollup;

	wm_save_rollup_row(&creation->row);
	wm_flush_redefined(flush);
	wm_renew_letters(flush, used_before);
	rollup = wm_stream_rollup(flush->stream, creation->row.id);
	wm_check_joins_can_follow(flush->stream, rollup);
	if (OidIsValid(creation->beneath))
	{
		wm_fill_stacked(flush, rollup);
		return;
	}
	if (creation->row.allowed_lateness != NULL)
		wm_begin_cuts(&flush->state, flush->stream, rollup);
	wm_advise_on_index(flush->stream, rollup);
	if (creation->concurrently)
		wm_begin_backfill(flush, rollup);
	else if (creation->backfill)
		wm_backfill(flush, rollup);
	else
		wm_doubt_stored_rows(flush, creation->row.id);
	wm_note_parts(flush->stream->relid, creation->row.id);
}

/* NULL also until the extension is updated, when the function lacks the later arguments. */
static Interval *
optional_interval(FunctionCallInfo fcinfo, int number)
{
	return number >= PG_NARGS() || PG_ARGISNULL(number) ? NULL : PG_GETARG_INTERVAL_P(number);
}

/* The table that the query begins with, or the stream of the rollup that that is. */
static Oid
stream_to_read(Creation *creation, Oid table)
{
	wm_refuse_live_view(table);
	if (!wm_find_stackable(table, &(WmRollupRow){0}))
		return wm_stream_row(table).relid;
	if (!creation->backfill || creation->concurrently)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot be used in a rollup that is stacked on \"%s\"",
					   creation->concurrently ? "concurrently => true" : "backfill => false",
					   get_rel_name(table)),
				errhint("Leave it out: such a rollup is computed at once, from the rows beneath."));
	creation->beneath = table;
	(void) wm_rollup_row(table, &table);
	return table;
}

PG_FUNCTION_INFO_V1(wm_sql_create_rollup);
Datum
wm_sql_create_rollup(PG_FUNCTION_ARGS)
{
	RangeVar *name = makeRangeVarFromNameList(
		textToQualifiedNameList(DatumGetTextPP(wm_argument(fcinfo, 0, "name"))));
	const char *sql = TextDatumGetCString(wm_argument(fcinfo, 1, "query"));
	Creation creation = {
		.row = {.size = optional_interval(fcinfo, 2),
				.slide = optional_interval(fcinfo, 3),
				.step = optional_interval(fcinfo, 4),
				.gap = optional_interval(fcinfo, 5),
				.time_zone = DatumGetTextP(wm_argument(fcinfo, 6, "time_zone")),
				.shift = DatumGetIntervalP(wm_argument(fcinfo, 7, "shift")),
				.retention = DatumGetIntervalP(wm_argument(fcinfo, 8, "retention")),
				.allowed_lateness = optional_interval(fcinfo, 13),
				.sealed_before = WM_NO_TIME,
				.sealed_from = WM_NO_TIME,
				.sealed_to = WM_NO_TIME,
				.imported_before = WM_NO_TIME,
				.search_path = cstring_to_text(wm_current_search_path())},
		.backfill = DatumGetBool(wm_argument(fcinfo, 9, "backfill"))};
	bool if_not_exists = DatumGetBool(wm_argument(fcinfo, 10, "if_not_exists"));
	WmRollupRow *row = &creation.row;
	Query *query;
	Oid schema;
	Oid table;

	/* Until the extension is updated, the function has no such argument. */
	creation.concurrently = PG_NARGS() > 11 &&
							DatumGetBool(wm_argument(fcinfo, 11, "concurrently")) &&
							creation.backfill;
	row->count_partly_late =
		PG_NARGS() > 14 && DatumGetBool(wm_argument(fcinfo, 14, "count_partly_late"));
	if (PG_NARGS() > 12)
		row->publish_every = DatumGetIntervalP(wm_argument(fcinfo, 12, "publish_every"));
	wm_begin_command("wm_create_rollup()");
	schema = RangeVarGetCreationNamespace(name);
	if (OidIsValid(row->relid = existing_rollup(schema, name->relname, if_not_exists, row, sql)))
		PG_RETURN_OID(row->relid);
	if (creation.backfill && !creation.concurrently)
		wm_require_read_committed("backfill");
	query = wm_parse_query(sql, &table);
	wm_require_owner(table);
	table = stream_to_read(&creation, table);
	check_definition(row, query);

	if (creation.backfill && !creation.concurrently && !OidIsValid(creation.beneath))
		wm_triggers_catch_up(table);
	row->stream_id =
		wm_claim_stream(table, creation.concurrently ? WM_WRITE_LOCK : WM_DEFINE_LOCK).id;
	if (creation.concurrently)
		wm_triggers_refuse_backfill(table);
	if (OidIsValid(row->relid = existing_rollup(schema, name->relname, if_not_exists, row, sql)))
		PG_RETURN_OID(row->relid);
	if (OidIsValid(creation.beneath))
		wm_prepare_stacking(row, query, creation.beneath);
	wm_hold_rollup_types(query);
	row->id = wm_next_object_id();
	row->relid = wm_make_result_table(schema, name->relname, query);
	row->live_view = wm_make_live_view(row->relid, query);
	wm_make_result_index(row->relid, row->live_view);
	wm_check_results_are_logged(row->relid);
	wm_check_publications(row->relid);
	if (wm_is_updated())
	{
		describe(row);
		wm_make_result_triggers(row);
	}
	(void) wm_with_flush(table, add_rollup, &creation);
	PG_RETURN_OID(row->relid);
}

static void
update_rollup(WmFlush *flush, void *row)
{
	wm_save_rollup_row(row);
	wm_flush_redefined(flush);
	wm_follow_lateness(flush);
}

PG_FUNCTION_INFO_V1(wm_sql_alter_rollup);
Datum
wm_sql_alter_rollup(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(wm_argument(fcinfo, 0, "rollup"));

	/* Until the extension is updated, the function has no such argument. */
	const char *sql =
		PG_NARGS() > 2 && !PG_ARGISNULL(2) ? text_to_cstring(PG_GETARG_TEXT_PP(2)) : NULL;
	WmStreamRow stream;
	WmRollupRow row;
	WmRollupRow beneath;
	bool is_stacked;

	wm_begin_command("wm_alter_rollup()");
	if (sql != NULL)
	{
		wm_require_read_committed("changing a rollup's query");
		(void) wm_rollup_row(relid, &stream.relid);
		wm_require_owner(stream.relid);
		wm_require_owner(relid);
		wm_triggers_catch_up(stream.relid);
	}
	row = wm_claim_rollup(relid, sql != NULL ? WM_DEFINE_LOCK : WM_WRITE_LOCK, &stream);
	if (!PG_ARGISNULL(1))
		row.retention = PG_GETARG_INTERVAL_P(1);
	if (optional_interval(fcinfo, 3) != NULL)
		row.publish_every = PG_GETARG_INTERVAL_P(3);
	if (optional_interval(fcinfo, 4) != NULL)
		row.allowed_lateness = PG_GETARG_INTERVAL_P(4);
	is_stacked = wm_find_beneath(&row, &beneath);
	if (is_stacked)
		wm_check_stacking(&row, wm_rollup_query(row.live_view), &beneath);
	if (is_stacked && optional_interval(fcinfo, 3) != NULL)
		wm_advise_on_publishing(&row, &beneath);
	(void) wm_with_flush(stream.relid, update_rollup, &row);
	wm_make_result_index(row.relid, row.live_view);
	if (sql != NULL)
	{
		Oid table;
		Query *query = wm_parse_query(sql, &table);
		WmStreamStateRow state = wm_load_state(stream.id);

		wm_refuse_while_backfilling(&state, row.id, row.relid, "change the query");
		if (is_stacked && table != beneath.relid)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("rollup \"%s\" cannot be changed to read \"%s\"",
						   get_rel_name(row.relid), get_rel_name(table)),
					errhint("Select from \"%s\", on which it is stacked, or create another rollup.",
							get_rel_name(beneath.relid)));
		if (is_stacked)
		{
			wm_require_owner(beneath.relid);
			wm_check_stacking(&row, query, &beneath);
		}
		else if (table != stream.relid)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("rollup \"%s\" cannot be changed to read \"%s\"",
						   get_rel_name(row.relid), get_rel_name(table)),
					errhint("Select from its stream, \"%s\", or create another rollup.",
							get_rel_name(stream.relid)));
		check_definition(&row, query);
		wm_hold_rollup_types(query);
		wm_change_query(&stream, row.id, query);
	}
	PG_RETURN_VOID();
}

static bool
has_unpublished(const WmRollupRow *rollup)
{
	wm_buffer_write();
	return wm_scan_first(wm_scan_due_panes(rollup->id, NULL, WM_NO_TIME, WM_NEVER), NULL) ||
		   wm_scan_first(wm_scan_due_sessions(rollup->id, NULL, WM_NEVER), NULL) ||
		   !wm_journal_is_empty(rollup->stream_id);
}

void
wm_drop_rollup(const WmStreamRow *stream, const WmRollupRow *rollup, bool drop_table)
{
	ObjectAddress view = {RelationRelationId, rollup->live_view};
	const char *name = get_rel_name(rollup->relid);

	if (name != NULL && !drop_table && has_unpublished(rollup))
		ereport(NOTICE,
				errmsg("table \"%s\" stays without the events that were not yet published", name),
				errhint("To keep such events, call wm_flush() with force before dropping."));
	wm_delete_rollup(stream, rollup);

	/* The stream's owner may do this, whoever has come to own the view. */
	LockRelationOid(view.objectId, AccessExclusiveLock);
	if (wm_rollup_query(view.objectId) != NULL)
		performDeletion(&view, DROP_RESTRICT, 0);
	CommandCounterIncrement();
	if (name != NULL)
		wm_drop_result_triggers(rollup->relid);
	if (name != NULL && drop_table)
		wm_execute_sql("DROP TABLE %s", wm_qualified_name(rollup->relid));
}

PG_FUNCTION_INFO_V1(wm_sql_drop_rollup);
Datum
wm_sql_drop_rollup(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(wm_argument(fcinfo, 0, "rollup"));
	bool drop_table = DatumGetBool(wm_argument(fcinfo, 1, "drop_table"));
	WmStreamRow stream;
	WmRollupRow row;

	wm_begin_command("wm_drop_rollup()");
	row = wm_claim_rollup(relid, WM_DEFINE_LOCK, &stream);
	wm_refuse_drop_beneath(&row);
	wm_drop_rollup(&stream, &row, drop_table);
	PG_RETURN_VOID();
}
