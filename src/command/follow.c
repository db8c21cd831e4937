/*
 * The event trigger through which streams, rollups and polling triggers follow ordinary DDL.
 * PostgreSQL's own dependencies do the rest: see table_triggers.c and relations.c. protect.c
 * refuses what is left, and catalog/basis.h notices it while event triggers are off.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/locks.h"
#include "catalog/shape.h"
#include "catalog/table_triggers.h"
#include "command/attach.h"
#include "command/delete.h"
#include "command/follow.h"
#include "command/functions.h"
#include "command/grants.h"
#include "command/ids.h"
#include "command/joined.h"
#include "command/labels.h"
#include "command/lost.h"
#include "command/protect.h"
#include "command/publications.h"
#include "command/results.h"
#include "command/stack.h"
#include "command/widen.h"
#include "flush/frame.h"
#include "ingest/buffer.h"
#include "state/letters.h"
#include "storage/installation.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "trigger/follow.h"

/* False when there is no such stream, or no longer. */
static bool
lock_stream(Oid relid, WmStreamRow *stream)
{
	if (!wm_find_stream_row(relid, stream))
		return false;
	wm_refuse_during_flush(relid);
	wm_lock_stream(relid, WM_DEFINE_LOCK);
	return wm_find_stream_row(relid, stream);
}

void
wm_rename_in_letters(int32 stream_id, const char *from, const char *to)
{
	WmScan *scan = wm_scan_stream_letters(stream_id, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmLetterRow letter;

	for (; wm_scan_next(scan, &letter); MemoryContextReset(scratch))
	{
		if (letter.withheld_by == 0)
			wm_rename_in_letter(&letter, from, to);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
	CommandCounterIncrement();
}

static void
refuse_column_drop(Oid relid)
{
	ereport(
		ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
		errmsg("cannot drop a column of \"%s\" that a stream or rollup uses", get_rel_name(relid)),
		errhint("Call wm_drop_rollup() or wm_drop_stream() first."));
}

static bool
is_named(const NameData *column, const char *name)
{
	return column != NULL && strcmp(NameStr(*column), name) == 0;
}

static void
follow_rollup_drop(const WmDdl *ddl, WmRollupRow *rollup)
{
	const List *columns = ddl->dropped_columns;
	WmStreamRow stream;

	if (!wm_find_stream_row_by_id(rollup->stream_id, &stream) ||
		!lock_stream(stream.relid, &stream) || !wm_find_rollup_row(rollup->relid, rollup))
		return;
	if (wm_find_dropped(columns, stream.relid) != NULL && get_rel_name(rollup->relid) != NULL)
		refuse_column_drop(stream.relid);
	if (wm_find_dropped(columns, rollup->relid) != NULL)
		refuse_column_drop(rollup->relid);

	wm_follow_drop_beneath(ddl, &stream, rollup);
	wm_warn_of_lost_events(rollup);
	wm_delete_rollup(&stream, rollup);
	if (get_rel_name(rollup->relid) != NULL)
		ereport(NOTICE,
				errmsg("rollup \"%s\" was dropped with its live view", get_rel_name(rollup->relid)),
				errdetail("Its table stays, and is no longer kept current."));
}

/* Kept rows are read by name, so a column that later takes this one must not find its values. */
static void
follow_column_drop(Oid relid, const char *column)
{
	WmStreamRow stream;

	if (!lock_stream(relid, &stream))
		return;
	if (is_named(stream.time_column, column) || is_named(stream.source_column, column))
		refuse_column_drop(relid);
	wm_rename_in_letters(stream.id, column, NULL);
}

static void
follow_table_drop(const WmDdl *ddl, Oid relid)
{
	WmStreamRow stream;
	ListCell *cell;

	if (!lock_stream(relid, &stream))
		return;
	foreach(cell, wm_rollup_rows(stream.id))
	{
		wm_follow_drop_beneath(ddl, &stream, lfirst(cell));
		wm_warn_of_lost_events(lfirst(cell));
	}
	wm_delete_stream(&stream);
}

/* A result table cannot be dropped without its live view. */
static void
follow_drops(const WmDdl *ddl)
{
	ListCell *cell;

	foreach(cell, ddl->dropped_columns)
		follow_column_drop(((WmDropped *) lfirst(cell))->relid,
						   ((WmDropped *) lfirst(cell))->column);
	foreach(cell, ddl->dropped_relations)
		follow_table_drop(ddl, ((WmDropped *) lfirst(cell))->relid);
	foreach(cell, ddl->dropped_relations == NIL ? NIL : wm_all_rollup_rows())
	{
		if (wm_find_dropped(ddl->dropped_relations, ((WmRollupRow *) lfirst(cell))->live_view) !=
			NULL)
			follow_rollup_drop(ddl, lfirst(cell));
	}
}

static void
rename_column(Name column, const WmDdl *ddl)
{
	if (is_named(column, ddl->old_column))
		namestrcpy(column, ddl->new_column);
}

static void
follow_renames(const WmDdl *ddl)
{
	const AlterEnumStmt *labels = (const AlterEnumStmt *) ddl->statement;
	WmStreamRow stream;
	ListCell *cell;

	foreach(cell, ddl->renamed_in)
	{
		if (!lock_stream(lfirst_oid(cell), &stream))
			continue;
		rename_column(stream.time_column, ddl);
		rename_column(stream.source_column, ddl);
		wm_save_stream_row(&stream);
		wm_rename_in_letters(stream.id, ddl->old_column, ddl->new_column);
		wm_announce_definition(&stream);
	}
	if (IsA(labels, AlterEnumStmt) && labels->oldVal != NULL)
	{
		Oid type = typenameTypeId(NULL, makeTypeNameFromNameList(labels->typeName));

		wm_protect_label(type, labels->oldVal, labels->newVal);
		wm_follow_label(type, labels->oldVal, labels->newVal);
	}
}

/* The command has locked the table, which tells it from one of that name in another schema. */
static void
advise_on_rename(const RenameStmt *rename)
{
	ListCell *cell;

	foreach(cell, wm_stream_rows())
	{
		Oid relid = ((WmStreamRow *) lfirst(cell))->relid;

		if (get_relname_relid(rename->newname, get_rel_namespace(relid)) == relid &&
			wm_may_have_altered(relid))
			ereport(
				NOTICE,
				errmsg("stream \"%s\" is now \"%s\"; wm_move_stream() moves it to another table",
					   rename->relation->relname, rename->newname));
	}
}

/* A parent that is a stream has been refused by now. */
static void
advise_on_attach(const RangeVar *parent, const PartitionCmd *attach)
{
	Oid relid = RangeVarGetRelid(attach->name, NoLock, true);
	ListCell *cell;

	foreach(cell, get_rel_relispartition(relid) ? find_all_inheritors(relid, NoLock, NULL) : NIL)
	{
		if (wm_find_stream_row(lfirst_oid(cell), NULL))
			ereport(NOTICE,
					errmsg("stream \"%s\" counts only its own part of \"%s\"; wm_move_stream() "
						   "moves it to the whole table",
						   get_rel_name(lfirst_oid(cell)), parent->relname));
	}
}

/* These often begin a swap or a conversion, after which new rows would go past the stream. */
static void
advise_moving(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	ListCell *cell;

	if (IsA(statement, RenameStmt) &&
		((const RenameStmt *) statement)->renameType == OBJECT_TABLE && wm_is_updated())
		advise_on_rename((const RenameStmt *) statement);
	foreach(cell, IsA(statement, AlterTableStmt) ? alter->cmds : NIL)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AttachPartition && wm_is_updated())
			advise_on_attach(alter->relation, castNode(PartitionCmd, command->def));
	}
}

/*
 * Our tables may be halfway between two versions in an update or in pg_upgrade. The events of
 * ALTER EXTENSION itself fire while creating_extension is not set.
 */
static bool
must_stand_aside(const Node *statement)
{
	return IsBinaryUpgrade || !wm_installed() ||
		   (creating_extension && CurrentExtensionObject == get_extension_oid("watermark", true)) ||
		   (IsA(statement, AlterExtensionStmt) &&
			strcmp(((const AlterExtensionStmt *) statement)->extname, "watermark") == 0);
}

static const EventTriggerData *
event_of(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function can only be called as an event trigger"));
	return (const EventTriggerData *) fcinfo->context;
}

static bool
is_command_end(const EventTriggerData *event)
{
	return strcmp(event->event, "ddl_command_end") == 0;
}

static void
handle(const EventTriggerData *event)
{
	WmDdl ddl;

	if (must_stand_aside(event->parsetree))
		return;
	if (strcmp(event->event, "ddl_command_start") == 0)
	{
		/* Buffered events must be packed while their types and functions are still there. */
		wm_buffer_write();
		wm_complete_old_signatures(event->parsetree);
		wm_protect_identity_index(event->parsetree);
		wm_protect_from_attaching(event->parsetree);
		wm_expect_restored_trigger(event->parsetree);
		wm_follow_enabling(event->parsetree);
		wm_remember_functions(event->parsetree);
		wm_begin_widening(event->parsetree);
		wm_triggers_before_ddl(event->parsetree);
		return;
	}

	if (is_command_end(event))
		wm_finish_widening(event->parsetree);
	ddl = wm_describe_ddl(event);
	wm_ids_follow_ddl(&ddl, is_command_end(event));
	if (is_command_end(event))
	{
		wm_protect_from(ddl.statement);
		wm_protect_publications(ddl.statement);
		follow_renames(&ddl);
		advise_moving(ddl.statement);
		wm_follow_new_parts(ddl.statement);
		wm_follow_functions(ddl.statement);
		wm_warn_of_lost_keys(ddl.statement);
		wm_follow_enabled_triggers(wm_follow_table_triggers(ddl.statement));
	}
	else
	{
		wm_protect_from_drops(ddl.dropped_columns);
		follow_drops(&ddl);
	}
	wm_triggers_follow_ddl(&ddl);
}

PG_FUNCTION_INFO_V1(wm_sql_ddl_event);
Datum
wm_sql_ddl_event(PG_FUNCTION_ARGS)
{
	handle(event_of(fcinfo));
	PG_RETURN_VOID();
}

/*
 * The event triggers of 0.1.0 call the next two until the update. The first fires at the start of
 * every command and for drops, and the second at every end, so together they meet each event once.
 */
PG_FUNCTION_INFO_V1(wm_sql_follow_stream_ddl);
Datum
wm_sql_follow_stream_ddl(PG_FUNCTION_ARGS)
{
	if (!is_command_end(event_of(fcinfo)))
		handle(event_of(fcinfo));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(wm_sql_follow_ddl);
Datum
wm_sql_follow_ddl(PG_FUNCTION_ARGS)
{
	if (is_command_end(event_of(fcinfo)))
		handle(event_of(fcinfo));
	PG_RETURN_VOID();
}
