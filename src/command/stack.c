/*
 * Creating and dropping stacked rollups, and following rows changed by hand. See stack.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/restore.h"
#include "catalog/results.h"
#include "catalog/stack.h"
#include "command/claim.h"
#include "command/delete.h"
#include "command/stack.h"
#include "flush/expired.h"
#include "flush/stack.h"
#include "flush/statements.h"
#include "pane/stack.h"
#include "state/marks.h"
#include "storage/backfills.h"
#include "storage/installation.h"
#include "storage/streams.h"

static bool
publishes_open_windows(const WmRollupRow *rollup)
{
	return rollup->publish_every != NULL &&
		   wm_interval_length(rollup->publish_every, "publish_every") > 0;
}

void
wm_advise_on_publishing(const WmRollupRow *row, const WmRollupRow *beneath)
{
	if (publishes_open_windows(row) && !publishes_open_windows(beneath))
		ereport(NOTICE,
				errmsg("publish_every will leave out the open windows of rollup \"%s\"",
					   get_rel_name(beneath->relid)),
				errhint("Give that rollup a publish_every too."));
}

void
wm_prepare_stacking(WmRollupRow *row, const Query *query, Oid table)
{
	WmStreamStateRow state = wm_load_state(row->stream_id);
	WmRollupRow beneath = wm_rollup_row(table, &(Oid){InvalidOid});

	if (beneath.stream_id != row->stream_id)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("rollup \"%s\" was dropped or moved meanwhile", get_rel_name(table)),
				errhint("Try again."));
	wm_check_stacking(row, query, &beneath);
	wm_refuse_while_backfilling(&state, beneath.id, table, "stack a rollup");
	wm_advise_on_publishing(row, &beneath);
	wm_make_stack_trigger(table);
	row->sealed_before = beneath.sealed_before;
	row->sealed_from = beneath.sealed_from;
	row->sealed_to = beneath.sealed_to;
}

static void
warn_of_expired_rows(const WmFlush *flush, const WmRollup *rollup)
{
	const List *spans = wm_expired_spans(&flush->state, wm_beneath(flush->stream, rollup));
	TimestampTz end = spans == NIL ? WM_NO_TIME : ((WmExpired *) llast(spans))->span.end;

	if (spans != NIL)
		ereport(
			WARNING,
			errmsg("retention has deleted rows of \"%s\" up to %s", get_rel_name(rollup->beneath),
				   timestamptz_to_str(end)),
			errdetail("A window of \"%s\" that starts before then has only the rows that remain.",
					  get_rel_name(rollup->relid)));
}

void
wm_fill_stacked(WmFlush *flush, const WmRollup *rollup)
{
	warn_of_expired_rows(flush, rollup);
	wm_refresh_stacked(flush, rollup, WM_ALL_TIME, false);
}

static TimestampTz
start_of(TupleTableSlot *row)
{
	return DatumGetTimestampTz(slot_getattr(row, 1, &(bool){false}));
}

static bool
makes_a_difference(const TriggerData *event, const WmRollup *above)
{
	TupleTableSlot *old = event->tg_trigslot;
	TupleTableSlot *new = event->tg_newslot;

	if (!TRIGGER_FIRED_BY_UPDATE(event->tg_event) || start_of(old) != start_of(new))
		return true;
	slot_getallattrs(old);
	slot_getallattrs(new);
	for (int i = -1; (i = bms_next_member(above->columns, i)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(old->tts_tupleDescriptor, i);

		if (old->tts_isnull[i] != new->tts_isnull[i] ||
			(!old->tts_isnull[i] && !datum_image_eq(old->tts_values[i], new->tts_values[i],
													column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

typedef struct ByHand
{
	int32 above;
	TimestampTz time;
} ByHand;

static void
make_due(WmFlush *flush, void *arg)
{
	const ByHand *change = arg;

	wm_make_due(flush, wm_stream_rollup(flush->stream, change->above),
				(WmWindow){change->time, change->time + 1});
}

static void
follow_row(const WmStream *stream, const WmRollup *above, TupleTableSlot *row, bool is_delete)
{
	ByHand change = {above->id, start_of(row)};
	WmFlush *flush = wm_running_flush(stream->relid);

	if (change.time < WM_TIME_MIN || change.time > WM_TIME_MAX)
		return;
	if (flush != NULL)
	{
		make_due(flush, &change);
		return;
	}

	wm_lock_stream(stream->relid, WM_WRITE_LOCK);
	if (!is_delete && !wm_session_is_restoring() &&
		wm_is_purged_beneath(above, (WmWindow){change.time, change.time + 1}))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("rollup \"%s\" cannot follow a row of \"%s\" at %s",
					   get_rel_name(above->relid), get_rel_name(above->beneath),
					   timestamptz_to_str(change.time)),
				errdetail("Retention has deleted other rows of its window."),
				errhint("Change \"%s\" itself.", get_rel_name(above->relid)));
	if (!wm_is_due(above, change.time, wm_load_state(stream->id).flush_id))
		(void) wm_with_flush(stream->relid, make_due, &change);
}

/* NULL when the table is no rollup's, or while a restore is loading it. */
static const WmStream *
stream_of_results(Oid relid, WmRollupRow *rollup)
{
	WmStreamRow stream;
	Oid locked = InvalidOid;

	/* The stream may move or go while we wait for its table. */
	while (wm_find_rollup_row(relid, rollup) && wm_markers_present() &&
		   wm_find_stream_row_by_id(rollup->stream_id, &stream))
	{
		if (stream.relid == locked)
			return wm_find_stream(locked);
		LockRelationOid(locked = stream.relid, WM_WRITE_LOCK);
	}
	return NULL;
}

void
wm_follow_row_by_hand(const TriggerData *event)
{
	Oid relid = RelationGetRelid(event->tg_relation);
	const WmStream *stream;
	WmRollupRow rollup;

	if (wm_is_own_statement(relid) || (wm_session_is_restoring() && wm_state_is_being_restored()) ||
		(stream = stream_of_results(relid, &rollup)) == NULL)
		return;
	for (const WmRollup *above = stream->stacked; above < stream->stacked + stream->stacked_count;
		 above++)
	{
		if (above->beneath != relid || !makes_a_difference(event, above))
			continue;
		follow_row(stream, above, event->tg_trigslot, TRIGGER_FIRED_BY_DELETE(event->tg_event));
		if (TRIGGER_FIRED_BY_UPDATE(event->tg_event))
			follow_row(stream, above, event->tg_newslot, false);
	}
}

static void
refuse_drop(const WmRollupRow *rollup, const WmRollupRow *above)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot drop rollup \"%s\" because rollup \"%s\" is stacked on it",
				   get_rel_name(rollup->relid), get_rel_name(above->relid)),
			errhint("Drop that one first, with wm_drop_rollup()."));
}

void
wm_refuse_drop_beneath(const WmRollupRow *rollup)
{
	const List *above = wm_rollups_on(rollup);

	if (above != NIL)
		refuse_drop(rollup, linitial(above));
}

void
wm_follow_drop_beneath(const WmDdl *ddl, const WmStreamRow *stream, const WmRollupRow *rollup)
{
	ListCell *cell;

	foreach(cell, wm_rollups_on(rollup))
	{
		const WmRollupRow *above = lfirst(cell);

		if (IsA(ddl->statement, DropStmt) &&
			((const DropStmt *) ddl->statement)->behavior != DROP_CASCADE)
			refuse_drop(rollup, above);
		wm_follow_drop_beneath(ddl, stream, above);
		wm_delete_rollup(stream, above);
		performDeletion(&(ObjectAddress){RelationRelationId, above->live_view}, DROP_CASCADE, 0);
		CommandCounterIncrement();
		ereport(NOTICE,
				errmsg("rollup \"%s\" was dropped with the rollup beneath it",
					   get_rel_name(above->relid)),
				errdetail("Its table stays, and is no longer kept current."));
	}
}
