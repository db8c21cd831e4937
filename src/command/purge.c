/*
 * wm_purge: deleting old stored rows, and keeping their results.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/settings.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "flush/flush.h"
#include "flush/frame.h"
#include "ingest/changes.h"
#include "merge/fold.h"
#include "state/changes.h"
#include "state/marks.h"
#include "storage/backfills.h"
#include "storage/caveats.h"
#include "storage/streams.h"
#include "trigger/trigger.h"

PG_FUNCTION_INFO_V1(wm_sql_is_before);
Datum
wm_sql_is_before(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	const WmStream *stream = fcinfo->flinfo->fn_extra;
	TimestampTz time;

	if (stream == NULL || stream->relid != relid)
	{
		wm_require_owner(relid);
		LockRelationOid(relid, WM_WRITE_LOCK);
		stream = wm_get_stream(relid);
		if (getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 1)) != stream->time.type)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("the time column of stream \"%s\" is of type %s", get_rel_name(relid),
						   format_type_be(stream->time.type)));
		fcinfo->flinfo->fn_extra = (void *) stream;
	}
	PG_RETURN_BOOL(wm_read_time(&stream->time, PG_GETARG_DATUM(1), &time) &&
				   time < PG_GETARG_TIMESTAMPTZ(2));
}

/* The first condition serves an index, and may hold for more rows than the second. */
static char *
delete_sql(const WmStream *stream, TimestampTz before)
{
	const char *column = quote_identifier(wm_column_name(stream, stream->time_column));

	return psprintf("DELETE FROM %s WHERE %s AND %s AND wm_catalog.is_before($1, %s, $2)",
					wm_stream_table_sql(stream->relid), wm_stream_rows_sql(stream->relid),
					wm_time_range_sql(&stream->time, column, WM_NO_TIME, before), column);
}

static void
note_purged(WmFlush *flush, void *times)
{
	for (int i = 0; i < flush->stream->rollup_count; i++)
		wm_add_caveat(flush->stream->rollups[i].id, WM_PURGED, *(WmWindow *) times);
}

/* Rows that a rollup has yet to count would be missing from its results. */
static void
refuse_pending_rows(const WmStream *stream, TimestampTz before)
{
	WmStreamStateRow state = wm_load_state(stream->id);

	for (const WmRollup *rollup = stream->rollups; rollup < stream->rollups + stream->rollup_count;
		 rollup++)
	{
		if (before > wm_whole_through(&state, rollup->id))
			wm_refuse_while_backfilling(&state, rollup->id, rollup->relid, "purge uncounted rows");
	}
}

static void
find_earliest(const WmRowChange *change, void *arg)
{
	TimestampTz *earliest = arg;

	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		if (change->times[side] != WM_NO_TIME)
			*earliest = Min(*earliest, change->times[side]);
	}
}

static bool
wants_no_pane(const WmPaneBounds *pane, void *unused)
{
	return false;
}

static void
ignore_panes(const WmPaneSet *set, void *unused)
{
}

/* The earliest time of a row whose change waits for a flush, or WM_NEVER. */
static TimestampTz
earliest_change(const WmStream *stream)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	WmStreamStateRow state = {.stream_id = stream->id};
	WmFold fold = {.state = &state, .spill = ignore_panes, .wants_pane = wants_no_pane};
	TimestampTz earliest = WM_NEVER;

	(void) wm_find_stream_state(stream->id, snapshot, &state);
	(void) wm_fold_unflushed(&fold, stream, snapshot);
	wm_visit_changes(fold.changes, find_earliest, &earliest);
	wm_close_changes(fold.changes);
	UnregisterSnapshot(snapshot);
	return earliest;
}

/* A change that the live view shows could not be applied once its window had lost rows. */
static bool
may_spoil_changes(const WmStream *stream, TimestampTz before)
{
	TimestampTz earliest = earliest_change(stream);

	for (int i = 0; earliest != WM_NEVER && i < stream->rollup_count; i++)
	{
		if (wm_pane_of(&stream->rollups[i].window, earliest).start < before)
			return true;
	}
	return false;
}

/*
 * Unless changes must be flushed first, the flush lock is taken last, so that a long DELETE holds
 * up no flush.
 */
PG_FUNCTION_INFO_V1(wm_sql_purge);
Datum
wm_sql_purge(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(wm_argument(fcinfo, 0, "stream"));
	TimestampTz before = DatumGetTimestampTz(wm_argument(fcinfo, 1, "before"));
	Snapshot snapshot;
	WmWindow times;
	int64 rows;

	wm_require_read_committed("wm_purge()");
	wm_require_owner(relid);
	wm_refuse_during_flush(relid);
	LockRelationOid(relid, WM_WRITE_LOCK);
	wm_require_owner(relid);
	refuse_pending_rows(wm_get_stream(relid), before);

	/* A row that is committed after this poll must stay for the next. */
	snapshot = RegisterSnapshot(GetTransactionSnapshot());
	wm_triggers_deliver_own_rows(relid, "a purge of this stream");
	wm_wait_point("purge:polled");
	if (may_spoil_changes(wm_get_stream(relid), before))
		(void) wm_flush_stream(relid, (WmFlushOptions){0});

	rows = wm_remove_stored_rows(
		relid, delete_sql(wm_get_stream(relid), before), 2, (Oid[]){REGCLASSOID, TIMESTAMPTZOID},
		(Datum[]){ObjectIdGetDatum(relid), TimestampTzGetDatum(before)}, snapshot, &times);
	UnregisterSnapshot(snapshot);
	times.end = Min(times.end, before);
	if (times.start < times.end)
		(void) wm_with_flush(relid, note_purged, &times);
	PG_RETURN_INT64(rows);
}
