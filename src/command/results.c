/*
 * The triggers through which a rollup follows what is done to its result table by hand.
 *
 * They check no rights: whoever may INSERT into the table or TRUNCATE it may do this.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "catalog/locks.h"
#include "catalog/restore.h"
#include "command/claim.h"
#include "command/delete.h"
#include "command/results.h"
#include "command/stack.h"
#include "flush/due.h"
#include "flush/flush.h"
#include "flush/methods.h"
#include "flush/stack.h"
#include "flush/statements.h"
#include "ingest/imports.h"
#include "repair/rescan.h"
#include "state/marks.h"
#include "storage/installation.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "storage/windows.h"

/* False when the table is no rollup's, as after a drop, or while a restore is loading it. */
static bool
lock_rollup(Oid relid, LOCKMODE mode, WmRollupRow *rollup, WmStreamRow *stream)
{
	return wm_find_rollup_row(relid, rollup) && wm_markers_present() &&
		   wm_lock_stream_by_id(rollup->stream_id, mode, stream) &&
		   wm_find_rollup_row(relid, rollup);
}

static int64
longest_inserted(const TriggerData *event)
{
	TupleTableSlot *row;
	int64 longest = 0;

	if (event->tg_newtable == NULL)
		return 0;
	row = MakeSingleTupleTableSlot(RelationGetDescr(event->tg_relation), &TTSOpsMinimalTuple);
	tuplestore_select_read_pointer(
		event->tg_newtable, tuplestore_alloc_read_pointer(event->tg_newtable, EXEC_FLAG_REWIND));
	tuplestore_rescan(event->tg_newtable);
	while (tuplestore_gettupleslot(event->tg_newtable, true, false, row))
	{
		int64 length;

		CHECK_FOR_INTERRUPTS();
		slot_getsomeattrs(row, WM_WINDOW_COLUMNS);
		length = wm_window_length((WmWindow){DatumGetTimestampTz(row->tts_values[0]),
											 DatumGetTimestampTz(row->tts_values[1])});
		longest = Max(longest, length);
	}
	ExecDropSingleTupleTableSlot(row);
	return longest;
}

static void
follow_import(const TriggerData *event)
{
	Oid relid = RelationGetRelid(event->tg_relation);
	WmRollupRow rollup;
	WmStreamRow stream;
	WmStreamStateRow state;
	int64 longest;

	if (wm_is_writing_results(relid) || !wm_find_rollup_row(relid, &rollup) ||
		!wm_find_stream_state(rollup.stream_id, NULL, &state))
		return;
	wm_note_written_by_hand(relid);

	/* The lock holds up flushes until the transaction ends, so take it only if there is news. */
	longest = longest_inserted(event);
	if (!wm_note_imports(&rollup, state.watermark, longest) ||
		!lock_rollup(relid, WM_WRITE_LOCK, &rollup, &stream))
		return;
	(void) wm_note_imports(&rollup, wm_load_state(stream.id).watermark, longest);
	wm_save_rollup_row(&rollup);
	wm_announce_definition(&stream);
}

static void
look_for_imports(WmFlush *flush, void *row)
{
	const WmRollup *rollup = wm_stream_rollup(flush->stream, ((WmRollupRow *) row)->id);

	wm_act_for(flush, rollup);
	if (!wm_find_imports(rollup, row, flush->state.watermark))
		return;
	wm_save_rollup_row(row);
	wm_flush_redefined(flush);
}

void
wm_follow_enabled_triggers(Oid relid)
{
	WmRollupRow rollup;
	WmStreamRow stream;

	if (OidIsValid(relid) && wm_is_updated() && !wm_session_is_restoring() &&
		lock_rollup(relid, WM_WRITE_LOCK, &rollup, &stream))
		(void) wm_with_flush(stream.relid, look_for_imports, &rollup);
}

/* Waiting events are taken in first, so that those of the forgotten windows go too. */
static void
forget_results(WmFlush *flush, void *id)
{
	const WmRollup *rollup;
	WmStore store;
	int64 withheld;

	UnregisterSnapshot(wm_flush_take_in(flush, (WmFlushOptions){0}));
	rollup = wm_stream_rollup(flush->stream, *(int32 *) id);
	store = wm_flush_store(flush, rollup);
	withheld = wm_scan_delete_all(wm_scan_withheld(rollup->id, NULL, WM_NO_TIME, WM_NEVER));
	wm_note_changed_history(flush, rollup, WM_ALL_TIME);
	if (wm_is_stacked(rollup))
	{
		wm_delete_windows(rollup->id);
		wm_make_history_due(flush, rollup, WM_ALL_TIME);
	}
	else
	{
		wm_methods(rollup)->truncate(flush, &store);
		wm_doubt_stored_rows(flush, rollup->id);
	}
	flush->changed = true;

	/* Only those letters told that rows above are partial. They stay so until the next flush. */
	if (withheld > 0)
	{
		wm_halt_triggers_above(flush, rollup);
		wm_flush_redefined(flush);
	}
}

static void
follow_truncate(Oid relid)
{
	WmRollupRow rollup;
	WmStreamRow stream;

	if (lock_rollup(relid, WM_DEFINE_LOCK, &rollup, &stream))
		(void) wm_with_flush(stream.relid, forget_results, &rollup.id);
}

PG_FUNCTION_INFO_V1(wm_sql_follow_results);
Datum
wm_sql_follow_results(PG_FUNCTION_ARGS)
{
	const TriggerData *event = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(event->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("wm_catalog.follow_results must be fired after a change"));
	if (TRIGGER_FIRED_FOR_ROW(event->tg_event))
		wm_follow_row_by_hand(event);
	else if (TRIGGER_FIRED_BY_TRUNCATE(event->tg_event))
		follow_truncate(RelationGetRelid(event->tg_relation));
	else
		follow_import(event);
	return PointerGetDatum(NULL);
}
