/*
 * wm_move_stream.
 *
 * A stream's state is stored under its id, so none of it is rewritten. What names the table is: the
 * stream's row, its rollups' queries, the polling triggers that feed it, and its SQL triggers.
 *
 * The flush lock and the writer locks are named after the table, and so become other locks. That is
 * safe because the move waits for every writer and flush of the old table, prepared ones too, and
 * holds both flush locks: nobody works under the new locks until the old ones guard nothing.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "base/arguments.h"
#include "base/columns.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/structure.h"
#include "catalog/table_triggers.h"
#include "command/attach.h"
#include "command/delete.h"
#include "command/follow.h"
#include "command/move.h"
#include "command/stream_checks.h"
#include "flush/frame.h"
#include "ingest/buffer.h"
#include "storage/installation.h"
#include "storage/streams.h"
#include "trigger/polled.h"
#include "catalog/parts.h"

static WmStreamRow
movable_stream(Oid from, Oid target)
{
	WmStreamRow stream;

	wm_require_updated();
	wm_require_owner(from);
	wm_require_owner(target);
	stream = wm_stream_row(from);
	if (wm_find_stream_row(target, NULL))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("\"%s\" is a stream already", get_rel_name(target)),
				from == target ? errhint("Give the table that the stream is to move to.")
							   : errhint("Choose another table, or call wm_drop_stream() for it."));
	return stream;
}

/* A statement that is under way has looked up the table's triggers, and would keep the old ones. */
static void
refuse_if_in_use(Oid relid)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, WM_DEFINE_LOCK, NULL))
	{
		Relation table = relation_open(lfirst_oid(cell), NoLock);

		CheckTableNotInUse(table, "wm_move_stream()");
		relation_close(table, NoLock);
	}
}

/* A result table may be a stream, whose result table may be another, but not in a circle. */
static void
refuse_own_results(const WmStreamRow *stream, Oid target)
{
	WmStreamRow behind = {.relid = target};
	WmRollupRow rollup;

	while (wm_find_rollup_row(behind.relid, &rollup) &&
		   wm_find_stream_row_by_id(rollup.stream_id, &behind))
	{
		CHECK_FOR_INTERRUPTS();
		if (behind.id == stream->id)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("\"%s\" holds results that come from stream \"%s\"",
						   get_rel_name(target), get_rel_name(stream->relid)),
					errhint("Choose a table that holds events."));
	}
}

static void
check_move(const WmStreamRow *stream, Oid target)
{
	const char *obstacle = wm_stream_not_ready(stream);
	WmStreamRow moved = *stream;

	if (obstacle != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" cannot be moved", get_rel_name(stream->relid)),
				errhint("%s", obstacle));

	/* Each rollup's basis is about to be taken again, which must not hide a change to it. */
	(void) wm_get_stream(stream->relid);

	refuse_own_results(stream, target);
	wm_check_stream_table(target, stream->relid);
	refuse_if_in_use(stream->relid);
	refuse_if_in_use(target);
	wm_check_moved_columns(stream, target);
	moved.relid = target;
	wm_check_stream_settings(&moved);
}

/* Takes the columns that the target lacks out of the dead letters, as if they had been dropped. */
static void
move_letters(const WmStreamRow *stream, Oid target)
{
	ListCell *cell;

	foreach(cell, wm_columns_of(stream->relid))
	{
		const char *name = NameStr(((Form_pg_attribute) lfirst(cell))->attname);

		if (get_attnum(target, name) <= 0)
			wm_rename_in_letters(stream->id, name, NULL);
	}
}

PG_FUNCTION_INFO_V1(wm_sql_move_stream);
Datum
wm_sql_move_stream(PG_FUNCTION_ARGS)
{
	Oid from = DatumGetObjectId(wm_argument(fcinfo, 0, "stream"));
	Oid target = DatumGetObjectId(wm_argument(fcinfo, 1, "target"));
	WmStreamRow stream;
	List *triggers;
	ListCell *cell;

	wm_begin_command("wm_move_stream()");
	wm_refuse_in_poll("wm_move_stream()");
	wm_refuse_during_flush(from);

	/* Checked before the locks, so that nobody can hold up another's table, and again after. */
	stream = movable_stream(from, target);
	wm_lock_for_move(&stream, target);
	stream = movable_stream(from, target);
	check_move(&stream, target);

	triggers = wm_hold_feeding_triggers(from, target);
	wm_buffer_write();
	foreach(cell, wm_rollup_rows(stream.id))
		wm_note_parts(from, ((WmRollupRow *) lfirst(cell))->id);
	wm_move_rollups(&stream, target);
	move_letters(&stream, target);

	stream.relid = target;
	wm_save_stream_row(&stream);
	CacheInvalidateRelcacheByRelid(from);
	wm_announce_definition(&stream);

	/* In this order, since the triggers of a partitioned table are also those of its partitions. */
	wm_drop_table_triggers(from);
	wm_set_table_triggers(&stream, true);
	wm_warn_of_uncounted_children(target);
	wm_note_move(from, target);

	/* Undoes the move if a rollup does not fit its state after all. */
	(void) wm_get_stream(target);
	wm_move_feeding_triggers(triggers, from, target);
	PG_RETURN_VOID();
}
