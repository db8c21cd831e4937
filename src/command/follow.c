/*
 * The event trigger through which streams and rollups follow ordinary DDL. PostgreSQL's own
 * dependencies do the rest: see table_triggers.c and relations.c. protect.c refuses what is left.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/locks.h"
#include "catalog/shape.h"
#include "command/erase.h"
#include "command/protect.h"
#include "flush/frame.h"
#include "ingest/buffer.h"
#include "state/letters.h"
#include "storage/installation.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "trigger/trigger.h"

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

/* "to" is NULL for a column that was dropped. */
static void
rename_in_letters(int32 stream_id, const char *from, const char *to)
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

/* The OIDs of the dropped tables and views or, with "columns", of the table of each dropped column.
 */
static List *
dropped_objects(List **columns)
{
	WmSavedRole saved = wm_enter_role(GetUserId(), WM_SAFE_SEARCH_PATH);
	MemoryContext caller = CurrentMemoryContext;
	List *relids = NIL;
	bool is_null;

	SPI_connect();
	SPI_execute(psprintf("SELECT objid, address_names[3] FROM pg_event_trigger_dropped_objects()"
						 " WHERE object_type IN (%s) AND NOT is_temporary",
						 columns != NULL
							 ? "'table column', 'foreign table column', 'composite type column'"
							 : "'table', 'view'"),
				true, 0);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		HeapTuple row = SPI_tuptable->vals[i];
		Oid relid = DatumGetObjectId(SPI_getbinval(row, SPI_tuptable->tupdesc, 1, &is_null));

		/* A cascade may take a column first, and then all of its table. */
		if (columns != NULL && get_rel_name(relid) == NULL)
			continue;
		relids = lappend_oid(relids, relid);
		if (columns != NULL)
			*columns = lappend(*columns, SPI_getvalue(row, SPI_tuptable->tupdesc, 2));
	}
	SPI_finish();
	wm_leave_role(saved);
	return relids;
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
follow_rollup_drop(WmRollupRow *rollup, const List *altered)
{
	WmStreamRow stream;

	if (!wm_find_stream_row_by_id(rollup->stream_id, &stream) ||
		!lock_stream(stream.relid, &stream) || !wm_find_rollup_row(rollup->relid, rollup))
		return;
	if (list_member_oid(altered, stream.relid) && get_rel_name(rollup->relid) != NULL)
		refuse_column_drop(stream.relid);
	if (list_member_oid(altered, rollup->relid))
		refuse_column_drop(rollup->relid);

	wm_erase_rollup(&stream, rollup);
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
	rename_in_letters(stream.id, column, NULL);
}

/* A result table cannot be dropped without its live view. */
static void
follow_drops(void)
{
	List *columns = NIL;
	List *altered = dropped_objects(&columns);
	List *dropped = dropped_objects(NULL);
	WmStreamRow stream;
	ListCell *cell;

	wm_protect_fields_of(altered);
	wm_triggers_forget_columns(altered, columns);
	foreach(cell, altered)
		follow_column_drop(lfirst_oid(cell), list_nth(columns, foreach_current_index(cell)));
	foreach(cell, dropped)
	{
		if (lock_stream(lfirst_oid(cell), &stream))
			wm_erase_stream(&stream);
	}
	foreach(cell, dropped == NIL ? NIL : wm_all_rollup_rows())
	{
		if (list_member_oid(dropped, ((WmRollupRow *) lfirst(cell))->live_view))
			follow_rollup_drop(lfirst(cell), altered);
	}
}

static void
rename_column(Name column, const RenameStmt *rename)
{
	if (is_named(column, rename->subname))
		namestrcpy(column, rename->newname);
}

static void
follow_rename(const RenameStmt *rename)
{
	Oid relid = RangeVarGetRelid(rename->relation, NoLock, true);
	WmStreamRow stream;
	ListCell *cell;

	foreach(cell, OidIsValid(relid) ? wm_shaped_by(relid) : NIL)
	{
		if (!lock_stream(lfirst_oid(cell), &stream))
			continue;
		rename_column(stream.time_column, rename);
		rename_column(stream.source_column, rename);
		wm_save_stream_row(&stream);
		rename_in_letters(stream.id, rename->subname, rename->newname);
		wm_announce_definition(&stream);
	}
}

PG_FUNCTION_INFO_V1(wm_sql_follow_stream_ddl);
Datum
wm_sql_follow_stream_ddl(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;
	Node *statement;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired as an event trigger");

	/* The tables may be halfway between two versions in an update. */
	if (!wm_installed() ||
		(creating_extension && CurrentExtensionObject == get_extension_oid("watermark", true)))
		PG_RETURN_VOID();

	statement = event->parsetree;

	/* Buffered events must be packed while the types and functions that they use are still there.
	 */
	if (strcmp(event->event, "ddl_command_start") == 0)
		wm_buffer_write();
	else if (strcmp(event->event, "sql_drop") == 0)
		follow_drops();
	else if (IsA(statement, RenameStmt) &&
			 (((RenameStmt *) statement)->renameType == OBJECT_COLUMN ||
			  ((RenameStmt *) statement)->renameType == OBJECT_ATTRIBUTE))
		follow_rename((RenameStmt *) statement);
	else
		wm_protect_from(statement);
	PG_RETURN_VOID();
}

extern Datum wm_sql_follow_ddl(PG_FUNCTION_ARGS);

PG_FUNCTION_INFO_V1(wm_sql_ddl_event);
Datum
wm_sql_ddl_event(PG_FUNCTION_ARGS)
{
	(void) wm_sql_follow_stream_ddl(fcinfo);
	if (strcmp(((EventTriggerData *) fcinfo->context)->event, "sql_drop") != 0)
		(void) wm_sql_follow_ddl(fcinfo);
	PG_RETURN_VOID();
}
