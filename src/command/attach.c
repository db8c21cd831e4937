/*
 * Rows that join a stream unseen. See attach.h.
 *
 * The windows of those rows are no longer clean. That is recorded in the journal, as a writer would
 * record it, so the command waits for no flush.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/parts.h"
#include "catalog/restore.h"
#include "catalog/shape.h"
#include "catalog/structure.h"
#include "catalog/table_triggers.h"
#include "command/attach.h"
#include "compat.h"
#include "ingest/buffer.h"
#include "repair/rescan.h"
#include "storage/installation.h"
#include "storage/streams.h"
#include "time/clock.h"
#include "time/rules.h"

typedef struct Move
{
	TransactionId xid;
	Oid from;
	Oid target;
} Move;

/* The moves of the last transaction that made any. */
static List *moves;

void
wm_note_move(Oid from, Oid target)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Move *move = palloc(sizeof(Move));
	ListCell *cell;

	*move = (Move){GetCurrentTransactionId(), from, target};
	foreach(cell, moves)
	{
		Move *earlier = lfirst(cell);

		if (TransactionIdIsCurrentTransactionId(earlier->xid))
			continue;
		moves = foreach_delete_current(moves, cell);
		pfree(earlier);
	}
	moves = lappend(moves, move);
	MemoryContextSwitchTo(caller);
}

/* The move has kept other writers out of that table ever since. */
static bool
has_just_moved(Oid from, Oid stream)
{
	ListCell *cell;

	foreach(cell, moves)
	{
		const Move *move = lfirst(cell);

		if (move->from == from && move->target == stream &&
			TransactionIdIsCurrentTransactionId(move->xid))
			return true;
	}
	return false;
}

/* For a table whose times cannot be read here. */
static void
spoil_the_past(Oid relid)
{
	WmBatch *batch = wm_buffer_batch(relid);
	WmWindow past = {WM_TIME_MIN, wm_first_future_time(wm_clock(), batch->stream->max_skew)};

	for (int i = 0; i < batch->stream->rollup_count; i++)
		wm_spans_add(&batch->tally.unclean[i], past, batch->home);
}

/* Returns whether any has a valid time. */
static bool
note_rows(const WmStream *stream, Relation table, AttrNumber time_column)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
	TupleTableSlot *row = table_slot_create(table, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark row", ALLOCSET_DEFAULT_SIZES);
	bool any = false;

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		bool is_null;
		Datum value = slot_getattr(row, time_column, &is_null);
		TimestampTz time;

		CHECK_FOR_INTERRUPTS();
		if (!is_null && wm_read_time(&stream->time, value, &time))
		{
			wm_buffer_unclean(stream->relid, time);
			any = true;
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	return any;
}

/* Returns whether it may have rows. */
static bool
note_table(const WmStream *stream, Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	AttrNumber time_column = get_attnum(relid, wm_column_name(stream, stream->time_column));
	char generated = get_attgenerated(relid, time_column);
	bool any = table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE;

	if (table->rd_rel->relkind == RELKIND_RELATION &&
		(generated == '\0' || generated == ATTRIBUTE_GENERATED_STORED))
		any = note_rows(stream, table, time_column);
	else if (any)
		spoil_the_past(stream->relid);
	table_close(table, NoLock);
	return any;
}

/* The command has locked the table against writers. */
static void
follow_rows(Oid relid, bool with_heirs)
{
	Oid above = OidIsValid(relid) ? wm_stream_above(relid) : InvalidOid;
	const WmStream *stream;
	bool any = false;
	ListCell *cell;

	if (!OidIsValid(above) || has_just_moved(relid, above))
		return;
	LockRelationOid(above, WM_WRITE_LOCK);
	stream = wm_find_stream(above);
	if (stream == NULL || stream->rollup_count == 0)
		return;
	foreach(cell, with_heirs ? find_all_inheritors(relid, ShareLock, NULL) : list_make1_oid(relid))
	{
		if (wm_is_part_of(lfirst_oid(cell), above))
			any |= note_table(stream, lfirst_oid(cell));
	}
	if (any && stream->on_insert == WM_STORE)
		ereport(WARNING,
				errmsg("stream \"%s\" may not have counted the rows that are in \"%s\"",
					   get_rel_name(above), get_rel_name(relid)),
				errhint("Call wm_refresh() over their times."));
}

/* A query of the stream's table reads such a child, and wm_verify does not. */
static void
warn_if_left_out(Oid relid)
{
	Oid above = OidIsValid(relid) ? wm_stream_above(relid) : InvalidOid;

	if (OidIsValid(above) && !wm_is_part_of(relid, above))
		ereport(WARNING,
				errmsg("stream \"%s\" does not count the rows of its child \"%s\"",
					   get_rel_name(above), get_rel_name(relid)),
				errhint("Give it the stream's row triggers, or use declarative partitioning."));
}

/* The name is looked up a second time, and may no longer be that of the caller's table. */
static void
follow_child(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	if (!OidIsValid(relid) || !wm_owns_relation(relid))
		return;
	warn_if_left_out(relid);
	if (!wm_find_stream_row(relid, NULL))
		follow_rows(relid, true);
}

/* IF NOT EXISTS may have skipped the command, before any check of rights on that table. */
static void
follow_new_table(const CreateStmt *create)
{
	Oid relid = RangeVarGetRelid(create->relation, NoLock, true);
	Relation table;
	bool is_new;

	if (!OidIsValid(relid) || !wm_may_have_altered(relid))
		return;
	table = relation_open(relid, NoLock);
	is_new = table->rd_createSubid != InvalidSubTransactionId;
	relation_close(table, NoLock);
	if (is_new && IsA(create, CreateForeignTableStmt))
		follow_child(create->relation);
	else if (is_new)
		warn_if_left_out(relid);
}

/* A generated column's new expression changes every row, and fires no trigger. */
static void
follow_expression(const RangeVar *name, const char *column)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	ListCell *cell;

	foreach(cell, OidIsValid(relid) ? find_all_inheritors(relid, NoLock, NULL) : NIL)
	{
		Oid above = wm_stream_above(lfirst_oid(cell));
		AttrNumber number = OidIsValid(above) ? get_attnum(above, column) : InvalidAttrNumber;
		const WmStream *stream;

		if (number <= 0 || !wm_is_part_of(lfirst_oid(cell), above))
			continue;
		LockRelationOid(above, WM_WRITE_LOCK);
		stream = wm_find_stream(above);
		if (stream == NULL || !bms_is_member(number - 1, stream->columns_in_use))
			continue;
		if (stream->on_change != WM_CHANGES_IGNORED)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change the expression of column \"%s\" of stream \"%s\"", column,
					   get_rel_name(above)),
				errdetail("That would change values that have been counted."),
				errhint(
					"Set on_change to \"ignore\" for the command, and then call wm_refresh()."));
		spoil_the_past(above);
	}
}

/* Until now the table lacked the trigger, or may have had it disabled. */
static void
follow_new_trigger(const CreateTrigStmt *create)
{
	Oid relid = RangeVarGetRelid(create->relation, NoLock, true);

	if (wm_is_row_trigger(create->trigname) && !wm_is_making_trigger())
		follow_rows(relid, get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE);
}

static void
follow_dropped_trigger(const List *name)
{
	if (wm_is_row_trigger(strVal(llast(name))))
		warn_if_left_out(RangeVarGetRelid(
			makeRangeVarFromNameList(list_truncate(list_copy(name), list_length(name) - 1)), NoLock,
			true));
}

void
wm_follow_new_parts(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	const CreateStmt *create = (const CreateStmt *) statement;
	const DropStmt *drop = (const DropStmt *) statement;
	ListCell *cell;

	/* A dump's state has counted the dump's rows. */
	if (!wm_is_updated() || wm_session_is_restoring())
		return;
	if (IsA(statement, CreateTrigStmt))
		follow_new_trigger((const CreateTrigStmt *) statement);
	else if ((IsA(statement, CreateStmt) || IsA(statement, CreateForeignTableStmt)) &&
			 create->inhRelations != NIL)
		follow_new_table(create);
	foreach(cell,
			IsA(statement, DropStmt) && drop->removeType == OBJECT_TRIGGER ? drop->objects : NIL)
		follow_dropped_trigger(lfirst(cell));
	foreach(cell, IsA(statement, AlterTableStmt) ? alter->cmds : NIL)
	{
		const AlterTableCmd *command = lfirst(cell);

		/* IF EXISTS may have skipped the command. */
		if (command->subtype == AT_AttachPartition && alter->objtype != OBJECT_INDEX &&
			OidIsValid(RangeVarGetRelid(alter->relation, NoLock, true)))
			follow_child(castNode(PartitionCmd, command->def)->name);
		else if (command->subtype == AT_AddInherit)
			follow_child(alter->relation);
		else if (wm_sets_expression(command))
			follow_expression(alter->relation, command->name);
	}
}

static bool
enables(const AlterTableCmd *command, const char *trigger)
{
	if (command->subtype == AT_EnableTrig || command->subtype == AT_EnableAlwaysTrig)
		return strcmp(command->name, trigger) == 0;
	return command->subtype == AT_EnableTrigAll || command->subtype == AT_EnableTrigUser;
}

/* The table, if the command enables a row trigger that is off there or beneath. Else InvalidOid. */
static Oid
lapsed_table(const AlterTableCmd *command, const RangeVar *table)
{
	const char *const names[] = {WM_STORE_TRIGGER, WM_UPDATE_TRIGGER, WM_DELETE_TRIGGER};
	ListCell *cell;

	for (size_t i = 0; i < lengthof(names); i++)
	{
		Oid relid = enables(command, names[i]) ? RangeVarGetRelid(table, NoLock, true) : InvalidOid;

		if (!OidIsValid(relid) || !wm_owns_relation(relid))
			continue;
		foreach(cell, find_all_inheritors(relid, NoLock, NULL))
		{
			if (wm_trigger_is_off(lfirst_oid(cell), names[i]))
				return relid;
		}
	}
	return InvalidOid;
}

static void
doubt_rows(WmFlush *flush, void *unused)
{
	for (int i = 0; i < flush->stream->rollup_count; i++)
		wm_doubt_stored_rows(flush, flush->stream->rollups[i].id);
}

/*
 * Often nothing was written while the trigger was off, so the windows are marked as unchecked and
 * not as unclean. That takes the flush lock.
 */
void
wm_follow_enabling(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	WmStreamRow stream;
	ListCell *cell;

	foreach(cell, IsA(statement, AlterTableStmt) ? alter->cmds : NIL)
	{
		Oid relid = lapsed_table(lfirst(cell), alter->relation);

		if (!OidIsValid(relid) || !wm_is_updated() || wm_session_is_restoring())
			continue;

		/* The command's own lock, which must not be waited for under the flush lock. */
		LockRelationOid(relid, WM_DEFINE_LOCK);
		relid = wm_stream_above(relid);
		if (OidIsValid(relid) && wm_find_stream_row(relid, &stream) &&
			wm_stream_not_ready(&stream) == NULL)
			(void) wm_with_flush(relid, doubt_rows, NULL);
	}
}
