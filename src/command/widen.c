/*
 * The steps of widening a column in use. See widen.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "lib/ilist.h"
#include "parser/parse_type.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/basis.h"
#include "catalog/ids.h"
#include "catalog/live_view.h"
#include "catalog/owner.h"
#include "catalog/query.h"
#include "catalog/shape.h"
#include "catalog/structure.h"
#include "catalog/table_triggers.h"
#include "command/delete.h"
#include "command/move.h"
#include "command/widen.h"
#include "flush/frame.h"
#include "state/letters.h"
#include "storage/arrays.h"
#include "storage/installation.h"
#include "storage/letters.h"
#include "storage/streams.h"

typedef struct Rollup
{
	int32 id;
	const WmPlan *plan; /* as it was */
	const char *text;   /* its query */
	List *columns;      /* the retyped ones that it names */
} Rollup;

/* One stream that a command under way is altering. */
typedef struct Widening
{
	dlist_node link;
	MemoryContextCallback forget;
	const Node *statement;
	Oid relid;
	List *columns; /* of WmRetyping */
	List *rollups; /* of Rollup */
	bool remakes_triggers;
} Widening;

/* Commands nest, since a result table may be a stream. */
static dlist_head under_way = DLIST_STATIC_INIT(under_way);

static Oid
view_rule(const WmRollupRow *rollup)
{
	return get_rewrite_oid(rollup->live_view, ViewSelectRuleName, true);
}

static bool
is_named_by(const WmRetyping *column, const WmRollupRow *rollup)
{
	return list_member_oid(wm_column_dependents(column->relid, column->number, RewriteRelationId),
						   view_rule(rollup));
}

/* The first of the stream's rollups that names the column, or InvalidOid. */
static Oid
rollup_naming(const WmRetyping *column, const WmStreamRow *stream)
{
	ListCell *cell;

	foreach(cell, wm_rollup_rows(stream->id))
	{
		if (is_named_by(column, lfirst(cell)))
			return ((WmRollupRow *) lfirst(cell))->relid;
	}
	return InvalidOid;
}

static bool
is_time_or_source(const WmRetyping *column, const WmStreamRow *stream)
{
	return namestrcmp(stream->time_column, column->name) == 0 ||
		   (stream->source_column != NULL && namestrcmp(stream->source_column, column->name) == 0);
}

/* Those of the stream's columns in use that the statement retypes. */
static List *
retypings(const AlterTableStmt *statement, const WmStreamRow *stream)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);
		ColumnDef *wanted = (ColumnDef *) command->def;
		WmRetyping column = {stream->relid, command->name};

		if (command->subtype == AT_AlterColumnType)
			column.number = get_attnum(stream->relid, column.name);
		if (column.number <= 0 ||
			!(is_time_or_source(&column, stream) || wm_has_name(stream->id_columns, column.name) ||
			  OidIsValid(rollup_naming(&column, stream))))
			continue;
		column.name = pstrdup(column.name);
		column.from = wm_column_type(stream->relid, column.number);
		typenameTypeIdAndMod(NULL, wanted->typeName, &column.to.type, &column.to.typmod);
		column.to.collation = GetColumnDefCollation(NULL, wanted, column.to.type);
		column.has_using = wanted->raw_default != NULL;
		columns = lappend(columns, memcpy(palloc(sizeof(column)), &column, sizeof(column)));
	}
	return columns;
}

/* For a column that is used only in id_columns, command/ids.c judges the new type. */
static void
check_column(const WmRetyping *column, const WmStreamRow *stream)
{
	bool is_the_streams = is_time_or_source(column, stream);
	Oid rollup = is_the_streams ? InvalidOid : rollup_naming(column, stream);

	if (!is_the_streams && !OidIsValid(rollup))
	{
		if (column->has_using)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot change id column \"%s\" of stream \"%s\" with USING",
						   column->name, get_rel_name(column->relid)),
					errhint("Leave out USING, or set id_columns to '{}' first."));
	}
	else if (!wm_is_widening(column->from, column->to))
		wm_refuse_retyping(column, rollup,
						   "A column in use can only become a longer varchar or text of the same "
						   "collation, a more precise numeric, or a larger integer.");
	else if (column->has_using)
		wm_refuse_retyping(column, rollup, "USING could change values that have been counted.");
}

/* As when the view was made: reading a constant may run its owner's code. */
static WmSavedRole
act_as_author(const WmRollupRow *row)
{
	return wm_enter_role(wm_relation_owner(row->live_view), text_to_cstring(row->search_path));
}

static void
save_layouts(WmRollupRow *row, const Rollup *rollup, const WmPlan *plan, const bytea *basis)
{
	row->layouts =
		wm_retype_layouts(row->layouts != NULL ? row->layouts : wm_describe_plan(rollup->plan),
						  &plan->layout, plan->aggregates, plan->aggregate_count, basis);
	if (row->layouts == NULL)
		wm_refuse_retyping(linitial(rollup->columns), row->relid,
						   psprintf("The keys or aggregates of rollup \"%s\" would no longer fit "
									"its stored state.",
									get_rel_name(row->relid)));
	wm_save_rollup_row(row);
	CommandCounterIncrement();
}

static void
suspend_rollup(Widening *widening, const WmRollup *compiled)
{
	Rollup *rollup = palloc(sizeof(Rollup));
	WmRollupRow row;
	WmSavedRole saved;
	ListCell *cell;
	int level;

	*rollup = (Rollup){compiled->id, &compiled->plan};
	(void) wm_find_rollup_row_by_id(rollup->id, &row);
	foreach(cell, widening->columns)
	{
		if (wm_release_column(widening->relid, ((WmRetyping *) lfirst(cell))->number,
							  RewriteRelationId, view_rule(&row)))
			rollup->columns = lappend(rollup->columns, lfirst(cell));
	}
	if (rollup->columns == NIL)
		return;

	saved = act_as_author(&row);
	level = wm_use_portable_text();
	rollup->text = pg_get_querydef(wm_rollup_query(row.live_view), false);
	wm_check_widened_rollup(&row, rollup->text, rollup->columns);
	AtEOXact_GUC(true, level);
	wm_leave_role(saved);

	save_layouts(&row, rollup, rollup->plan, cstring_to_text(""));
	widening->rollups = lappend(widening->rollups, rollup);
}

static void
resume_rollup(const Rollup *rollup)
{
	WmRollupRow row;
	WmSavedRole saved;
	WmPlan plan;
	Query *query;
	Oid table;
	int level;

	/* The same command may have dropped it, with another column. */
	if (!wm_find_rollup_row_by_id(rollup->id, &row))
		return;
	saved = act_as_author(&row);
	level = wm_use_portable_text();
	query = wm_parse_query(rollup->text, &table);
	AtEOXact_GUC(true, level);
	wm_widen_results(&row, query);
	wm_redefine_live_view(row.live_view, row.relid, query);
	wm_leave_role(saved);

	query = wm_rollup_query(row.live_view);
	saved = wm_enter_role(wm_relation_owner(row.relid), text_to_cstring(row.search_path));
	wm_plan_changed_query(&plan, query, &row, rollup->plan);
	wm_leave_role(saved);
	save_layouts(&row, rollup, &plan, wm_save_basis(query));
}

static void
forget(void *widening)
{
	dlist_delete(&((Widening *) widening)->link);
}

static void
suspend_stream(Widening *widening, const WmStreamRow *row)
{
	const char *obstacle = wm_stream_not_ready(row);
	const WmStream *stream;
	ListCell *cell;

	if (obstacle != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the columns of stream \"%s\" cannot be changed now", get_rel_name(row->relid)),
			errhint("%s", obstacle));

	/* Each basis is about to be taken again, and this shows that it holds so far. */
	stream = wm_get_stream(row->relid);
	for (int i = 0; i < stream->rollup_count; i++)
		suspend_rollup(widening, &stream->rollups[i]);
	foreach(cell, widening->columns)
		widening->remakes_triggers |=
			wm_release_column(row->relid, ((WmRetyping *) lfirst(cell))->number, TriggerRelationId,
							  get_trigger_oid(row->relid, WM_COLUMNS_TRIGGER, true));
	wm_announce_definition(row);
}

/* What is noted goes with the command's subtransaction, if that fails. */
static void
begin_stream(const AlterTableStmt *statement, Oid relid)
{
	MemoryContext home =
		AllocSetContextCreate(CurTransactionContext, "watermark widening", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(home);
	Widening *widening = palloc(sizeof(Widening));
	WmStreamRow stream = wm_stream_row(relid);
	bool needs_work = false;
	ListCell *cell;

	*widening = (Widening){.forget = {forget, widening},
						   .statement = (const Node *) statement,
						   .relid = relid,
						   .columns = retypings(statement, &stream)};
	dlist_push_head(&under_way, &widening->link);
	MemoryContextRegisterResetCallback(home, &widening->forget);
	foreach(cell, widening->columns)
	{
		check_column(lfirst(cell), &stream);
		needs_work |=
			wm_is_widening(((WmRetyping *) lfirst(cell))->from, ((WmRetyping *) lfirst(cell))->to);
	}
	if (needs_work)
		suspend_stream(widening, &stream);
	MemoryContextSwitchTo(caller);
}

void
wm_begin_widening(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	Oid named = wm_alters_table(statement, AT_AlterColumnType) && wm_is_updated()
					? RangeVarGetRelid(alter->relation, NoLock, true)
					: InvalidOid;
	WmStreamRow stream;
	ListCell *cell;

	/* PostgreSQL refuses a role that does not own each table. */
	foreach(cell, OidIsValid(named) && wm_owns_relation(named) ? wm_shaped_by(named) : NIL)
	{
		Oid relid = lfirst_oid(cell);

		if (!wm_find_stream_row(relid, &stream) || !wm_owns_relation(relid))
			continue;
		wm_refuse_during_flush(relid);
		if (retypings(alter, &stream) == NIL)
			continue;
		wm_lock_for_move(&stream, relid);
		if (wm_find_stream_row(relid, NULL) && wm_owns_relation(relid))
			begin_stream(alter, relid);
	}
}

/* A numeric id keeps its stored form, and with its scale also the way in which it is rounded. */
static void
follow_ids(WmStreamRow *stream, const WmRetyping *column)
{
	ListCell *name;
	ListCell *type;

	if (column->from.type != NUMERICOID || !wm_is_widening(column->from, column->to) ||
		wm_changes_scale(column))
		return;
	forboth(name, stream->id_columns, type, stream->id_types)
	{
		if (strcmp(lfirst(name), column->name) == 0)
			lfirst(type) = linitial(wm_id_types(stream->relid, list_make1(lfirst(name))));
	}
}

/* Replaces the column's value, if the row has one. */
static Jsonb *
with_value(Jsonb *row, const char *name, JsonbValue value)
{
	Datum key = CStringGetTextDatum(name);

	return row == NULL
			   ? NULL
			   : DatumGetJsonbP(DirectFunctionCall4(
					 jsonb_set, JsonbPGetDatum(row),
					 PointerGetDatum(construct_array(&key, 1, TEXTOID, -1, false, TYPALIGN_INT)),
					 JsonbPGetDatum(JsonbValueToJsonb(&value)), BoolGetDatum(false)));
}

/* The stored rows have gained decimals, and a dead letter is matched with its row by its text. */
static void
rescale_letters(const WmStreamRow *stream, const WmRetyping *column)
{
	HeapTuple attribute = SearchSysCacheCopyAttNum(column->relid, column->number);
	WmScan *scan = wm_scan_stream_letters(stream->id, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmLetterRow letter;

	for (; wm_scan_next_kept(scan, &letter); MemoryContextReset(scratch))
	{
		Datum value;
		bool is_null;
		char *text;

		if (!letter.stored || letter.withheld_by != 0 ||
			!wm_get_event_value(&letter, (Form_pg_attribute) GETSTRUCT(attribute), &value,
								&is_null) ||
			is_null || numeric_is_nan(DatumGetNumeric(value)))
			continue;
		text = DatumGetCString(DirectFunctionCall1(numeric_out, value));
		letter.event = with_value(letter.event, column->name,
								  (JsonbValue){jbvNumeric, .val.numeric = DatumGetNumeric(value)});
		letter.exact =
			with_value(letter.exact, column->name,
					   (JsonbValue){jbvString, .val.string = {(int) strlen(text), text}});
		wm_save_letter(&letter);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
	CommandCounterIncrement();
}

static void
finish_stream(const Widening *widening)
{
	WmStreamRow stream = wm_stream_row(widening->relid);
	ListCell *cell;

	/* The command looks the table's name up again, and may also drop the column. */
	foreach(cell, widening->columns)
	{
		const WmRetyping *column = lfirst(cell);

		if (get_attnum(column->relid, column->name) != column->number ||
			!wm_same_type(wm_column_type(column->relid, column->number), column->to))
			wm_refuse_retyping(column, InvalidOid, "The command has done something else to it.");
		follow_ids(&stream, column);
		if (wm_is_widening(column->from, column->to) && wm_changes_scale(column) &&
			column->to.typmod >= 0)
			rescale_letters(&stream, column);
	}
	wm_save_stream_row(&stream);
	CommandCounterIncrement();

	foreach(cell, widening->rollups)
		resume_rollup(lfirst(cell));
	if (widening->remakes_triggers)
		wm_set_table_triggers(&stream, true);
	wm_announce_definition(&stream);

	/* Undoes the command if a rollup does not fit its state after all. */
	(void) wm_get_stream(stream.relid);
}

static Widening *
find_widening(const Node *statement)
{
	dlist_iter each;

	dlist_foreach(each, &under_way)
	{
		if (dlist_container(Widening, link, each.cur)->statement == statement)
			return dlist_container(Widening, link, each.cur);
	}
	return NULL;
}

void
wm_finish_widening(const Node *statement)
{
	Widening *widening;

	while ((widening = find_widening(statement)) != NULL)
	{
		finish_stream(widening);
		MemoryContextDelete(GetMemoryChunkContext(widening));
	}
}
