/*
 * Compiling the rows of a stream and its rollups. See compile.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/settings.h"
#include "catalog/compile.h"
#include "catalog/joins.h"
#include "catalog/owner.h"
#include "catalog/stack.h"
#include "storage/backfills.h"
#include "storage/ids.h"
#include "storage/installation.h"
#include "storage/streams.h"
#include "time/newest.h"
#include "time/zone_rules.h"

static uint64 last_serial;

static int
choice(const char *setting, const text *value, const char *first, const char *second,
	   const char *third)
{
	const char *const names[] = {first, second, third};
	const char *given = text_to_cstring(value);

	for (int i = 0; i < (int) lengthof(names) && names[i] != NULL; i++)
	{
		if (strcmp(given, names[i]) == 0)
			return i;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for %s: \"%s\"", setting, given),
			third == NULL ? errhint("Use \"%s\" or \"%s\".", first, second)
						  : errhint("Use \"%s\", \"%s\" or \"%s\".", first, second, third));
}

static Form_pg_attribute
column_named(const WmStream *stream, const char *name)
{
	AttrNumber number = get_attnum(stream->relid, name);

	if (number <= 0 && wm_find_stream_row(stream->relid, NULL))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" no longer fits its table", get_rel_name(stream->relid)),
			errdetail("Column \"%s\" has been renamed or dropped.", name),
			errhint(
				"Undo the change. Or drop the stream with wm_drop_stream(), which keeps its tables."));
	if (number <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of table \"%s\" does not exist", name,
					   get_rel_name(stream->relid)),
				errhint("Give the column's name as the table has it, without quotes."));
	return TupleDescAttr(stream->columns, number - 1);
}

static void
compile_source(WmStream *stream, const char *name)
{
	Form_pg_attribute column = column_named(stream, name);

	stream->source_column = column->attnum - 1;
	stream->sources = (WmLayout){.keys = wm_key_layout(1), .states_size = sizeof(void *)};
	if (stream->source_column == stream->time_column ||
		wm_value_type(column->atttypid).form == WM_FORM_TEXT ||
		!wm_key_add_column(&stream->sources.keys, column->atttypid, column->attcollation))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("column \"%s\" cannot be the source_column", name),
			errhint(
				"Choose a column other than the time column, of a plain type that can be sorted."));
}

void
wm_compile_settings(WmStream *stream, const WmStreamRow *row)
{
	Relation table = table_open(row->relid, NoLock);
	Form_pg_attribute time;

	*stream = (WmStream){.id = row->id, .relid = row->relid, .source_column = -1};
	stream->columns = CreateTupleDescCopyConstr(RelationGetDescr(table));
	table_close(table, NoLock);

	time = column_named(stream, NameStr(*row->time_column));
	stream->time_column = time->attnum - 1;
	wm_time_reader(&stream->time, NameStr(time->attname), time->atttypid,
				   text_to_cstring(row->time_unit), text_to_cstring(row->time_zone));
	stream->time_reading = wm_time_reading(&stream->time);
	if (row->source_column != NULL)
		compile_source(stream, NameStr(*row->source_column));
	stream->id_count = list_length(row->id_columns);
	stream->ids = wm_compile_ids(row);

#define LENGTH_OF(setting) wm_interval_length(row->setting, #setting)
	stream->delay = LENGTH_OF(delay);
	stream->allowed_lateness = LENGTH_OF(allowed_lateness);
	stream->max_skew = LENGTH_OF(max_skew);
	stream->idle_timeout = LENGTH_OF(idle_timeout);
	stream->dead_letter_retention = LENGTH_OF(dead_letter_retention);
	stream->source_timeout = LENGTH_OF(source_timeout);
	stream->max_jump = LENGTH_OF(max_jump);
	stream->flush_interval = LENGTH_OF(flush_interval);
	stream->max_lag = row->max_lag == NULL ? 0 : LENGTH_OF(max_lag);

	if (row->jump_quorum < 1 || row->jump_quorum > WM_MAX_JUMP_QUORUM)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for jump_quorum: %d", row->jump_quorum),
				errhint("Use a number from 1 to %d.", WM_MAX_JUMP_QUORUM));
	stream->newest_count = row->jump_quorum;
	stream->on_insert = choice("on_insert", row->on_insert, "store", "consume", "ignore");
	stream->on_bad_event = choice("on_bad_event", row->on_bad_event, "keep", "error", "discard");
	stream->keeps_errors =
		row->on_error != NULL && choice("on_error", row->on_error, "raise", "keep", NULL) == 1;
	if (row->on_change != NULL)
		stream->on_change = choice("on_change", row->on_change, "ignore", "error", "follow");
	if (stream->on_change == WM_CHANGES_FOLLOWED && stream->on_insert != WM_STORE)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("on_change cannot be \"follow\" while on_insert is \"%s\"",
				   text_to_cstring(row->on_insert)),
			errhint(
				"Set on_insert to \"store\": only rows that are stored and counted can be followed."));
}

static WmWindowSpec
window_under(const WmRollupRow *row, const WmZoneRules *zone)
{
	WmWindowSpec spec;

	wm_window_spec(&spec, row->size, row->slide, row->step, row->gap, zone, row->shift);
	return spec;
}

/* Three days cover what a zone's clock changes, or a shift of unequal months, can add. */
static int64
longest_window(const WmRollupRow *row)
{
	const Interval *size = row->size;
	bool is_plain;

	if (size == NULL)
		return 0;
	is_plain = size->month == 0 && strcmp(text_to_cstring(row->time_zone), "UTC") == 0;
	return (size->month * INT64CONST(31) + size->day + (is_plain ? 0 : 3)) * USECS_PER_DAY +
		   size->time;
}

void
wm_compile_window(WmRollup *rollup, const WmRollupRow *row)
{
	*rollup = (WmRollup){
		.id = row->id,
		.base_id = row->id,
		.relid = row->relid,
		.live_view = row->live_view,
		.search_path = text_to_cstring(row->search_path),
		.retention = wm_interval_length(row->retention, "retention"),
		.seal = {row->sealed_before, row->sealed_from, row->sealed_to},
		.zone = wm_load_zone_rules(text_to_cstring(row->time_zone), row->zone_rules),
		.imported_before = row->imported_before,
		.longest_import = row->longest_import,
		.is_described = row->layouts != NULL && row->zone_rules != NULL,
		.has_own_lateness = row->allowed_lateness != NULL,
		.counts_partly_late = row->count_partly_late,
	};
	if (rollup->has_own_lateness)
		rollup->allowed_lateness = wm_interval_length(row->allowed_lateness, "allowed_lateness");
	if (row->publish_every != NULL)
		rollup->publish_every = wm_interval_length(row->publish_every, "publish_every");
	rollup->window = window_under(row, rollup->zone);
	rollup->longest_window = longest_window(row);
	if (row->count_partly_late && row->slide == NULL && row->step == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("count_partly_late cannot be set for %s",
					   row->gap != NULL ? "sessions" : "tumbling windows"),
				errdetail("Each event is in only one of them."),
				errhint("Leave it out, or give a slide or a step."));

	/* Sessions do not depend on a zone. */
	if (row->gap == NULL && row->zone_rules != NULL &&
		wm_tzdata_differs_at(rollup->zone) != WM_NEVER)
	{
		WmWindowSpec *coming = palloc(sizeof(WmWindowSpec));

		*coming = window_under(row, wm_follow_tzdata(rollup->zone, WM_NO_TIME));
		rollup->coming = coming;
	}
}

bool
wm_zone_may_change(const WmRollup *rollup)
{
	return rollup->coming != NULL ||
		   (!rollup->is_described && rollup->window.gap == 0 && rollup->window.zone.rules != NULL);
}

static Bitmapset *
add_input(Bitmapset *columns, WmInput input)
{
	return input.column < 0 ? columns : bms_add_member(columns, input.column);
}

static Bitmapset *
columns_read(const WmPlan *plan)
{
	Bitmapset *columns = add_input(NULL, plan->where);
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) plan->event_expressions, 0))
	{
		if (lfirst_node(Var, cell)->varno != INNER_VAR)
			columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno - 1);
	}
	for (int i = 0; wm_has_joins(plan) && i < plan->joins->count; i++)
	{
		const WmJoin *join = &plan->joins->all[i];

		columns = add_input(add_input(columns, join->rest_of_on_input), join->where_input);
		foreach(cell, join->probes)
			columns = add_input(columns, ((WmProbe *) lfirst(cell))->input);
	}
	for (int i = 0; i < plan->layout.keys.count; i++)
		columns = add_input(columns, plan->keys[i]);
	for (const WmAggState *state = plan->layout.states;
		 state < plan->layout.states + plan->layout.state_count; state++)
	{
		columns = add_input(columns, state->filter);
		for (int i = 0; i < state->argument_count; i++)
			columns = add_input(columns, state->arguments[i]);
	}
	return columns;
}

/* A stack is as final as its base. */
static void
compile_stacking(WmRollup *rollup, const WmRollupRow *beneath)
{
	WmRollupRow base = wm_base_of(beneath);

	rollup->beneath = beneath->relid;
	rollup->beneath_id = beneath->id;
	rollup->base_id = base.id;
	rollup->has_own_lateness = base.allowed_lateness != NULL;
	if (rollup->has_own_lateness)
		rollup->allowed_lateness = wm_interval_length(base.allowed_lateness, "allowed_lateness");
}

static void
compile_rollup(WmRollup *rollup, const WmRollupRow *row, Oid stream)
{
	const Query *query = wm_rollup_query(row->live_view);
	Oid table = query == NULL ? InvalidOid : linitial_node(RangeTblEntry, query->rtable)->relid;
	WmRollupRow beneath;
	WmSavedRole saved;

	wm_compile_window(rollup, row);
	if (table != stream && wm_find_beneath(row, &beneath))
		compile_stacking(rollup, &beneath);
	else if (table != stream)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a rollup of stream \"%s\" has lost its live view", get_rel_name(stream)),
				errhint("Drop it with wm_drop_rollup(%u).", row->relid));

	/* Planning runs the query's functions on its constants. */
	saved = wm_enter_role(wm_relation_owner(row->relid), rollup->search_path);
	wm_plan_stored_query(&rollup->plan, query, row);
	wm_leave_role(saved);
	rollup->columns = columns_read(&rollup->plan);
}

static Bitmapset *
columns_in_use(const WmStream *stream)
{
	Bitmapset *columns = bms_make_singleton(stream->time_column);

	if (stream->source_column >= 0)
		columns = bms_add_member(columns, stream->source_column);
	for (int i = 0; i < stream->rollup_count && !wm_is_stacked(&stream->rollups[i]); i++)
		columns = bms_add_members(columns, stream->rollups[i].columns);
	return columns;
}

static void
put_stacked_last(WmStream *stream)
{
	const WmRollup *compiled = stream->rollups;
	int count = stream->rollup_count;

	stream->rollups = palloc(count * sizeof(WmRollup));
	stream->rollup_count = 0;
	for (int i = 0; i < count; i++)
	{
		if (!wm_is_stacked(&compiled[i]))
			stream->rollups[stream->rollup_count++] = compiled[i];
	}
	stream->stacked = stream->rollups + stream->rollup_count;
	for (int i = 0; i < count; i++)
	{
		if (wm_is_stacked(&compiled[i]))
			stream->stacked[stream->stacked_count++] = compiled[i];
	}
}

WmStream *
wm_compile_stream(Oid relid, int32 only_rollup)
{
	WmStream *stream = palloc(sizeof(WmStream));
	WmStreamRow row;
	WmStreamStateRow state;
	List *rollups;
	ListCell *cell;

	/* The version is read before the rest, so that it is never newer than they are. */
	if (!wm_find_stream_row(relid, &row) || !wm_find_stream_state(row.id, NULL, &state) ||
		!wm_find_stream_row(relid, &row))
		return NULL;
	if (!wm_markers_present() || (row.id_columns != NIL && !wm_id_marker_present()))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is not fully restored", get_rel_name(relid)),
				errhint("Let the restore finish. It must include every table of wm_catalog."));

	wm_compile_settings(stream, &row);
	stream->installation = wm_catalog_namespace();
	stream->version = state.version;
	stream->serial = ++last_serial;

	stream->only_rollup = only_rollup;
	rollups = wm_rollup_rows(row.id);
	foreach(cell, rollups)
	{
		if (only_rollup != 0 && ((WmRollupRow *) lfirst(cell))->id != only_rollup)
			rollups = foreach_delete_current(rollups, cell);
	}
	wm_wait_point("definition:listed");
	stream->rollup_count = list_length(rollups);
	stream->rollups = palloc(stream->rollup_count * sizeof(WmRollup));
	for (int i = 0; i < stream->rollup_count; i++)
	{
		WmRollup *rollup = &stream->rollups[i];

		compile_rollup(rollup, list_nth(rollups, i), relid);
		if (!rollup->has_own_lateness)
			rollup->allowed_lateness = stream->allowed_lateness;
		rollup->is_backfilling = wm_find_backfill(state.backfills, rollup->id) != NULL;
	}
	if (only_rollup == 0)
		put_stacked_last(stream);
	stream->columns_in_use = columns_in_use(stream);
	return stream;
}
