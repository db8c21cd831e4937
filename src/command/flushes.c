/*
 * wm_flush, and the commands that flush: wm_advance, wm_rewind and wm_refresh.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/error_text.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/structure.h"
#include "command/claim.h"
#include "flush/advance.h"
#include "flush/flush.h"
#include "pane/stack.h"
#include "repair/backfill.h"
#include "repair/refresh.h"
#include "state/shared.h"
#include "storage/streams.h"
#include "time/clock.h"
#include "trigger/trigger.h"

typedef struct Refresh
{
	int32 rollup_id;
	WmWindow range;
	bool force;
} Refresh;

typedef const char *(*FindObstacle)(const WmStreamRow *stream);

static bool
is_ready(const WmStreamRow *stream, FindObstacle find_obstacle, int level)
{
	const char *obstacle = find_obstacle(stream);

	if (obstacle != NULL)
		ereport(level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" cannot be flushed", get_rel_name(stream->relid)),
				errhint("%s", obstacle));
	return obstacle == NULL;
}

static WmStreamRow
claim_ready(Oid relid, FindObstacle find_obstacle)
{
	WmStreamRow stream = wm_claim_stream(relid, WM_WRITE_LOCK);

	(void) is_ready(&stream, find_obstacle, ERROR);
	return stream;
}

/* The outcome shows in wm_streams. A flush that the caller interrupts has not failed. */
static int64
flush_one(const WmStreamRow *stream, WmFlushOptions options)
{
	MemoryContext context = CurrentMemoryContext;
	WmSlotKey key = wm_slot_key(stream->id);
	volatile int64 rows = 0;

	options.backfill = wm_take_in_and_backfill;
	PG_TRY();
	{
		rows = wm_flush_stream(stream->relid, options);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (geterrcode() != ERRCODE_QUERY_CANCELED && geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
			wm_health_fail(key, wm_clock(), wm_error_text(CopyErrorData()));
		PG_RE_THROW();
	}
	PG_END_TRY();
	wm_health_succeed(key);
	return rows;
}

static int64
flush_all(WmFlushOptions options)
{
	int64 rows = 0;
	ListCell *cell;

	foreach(cell, wm_stream_rows())
	{
		WmStreamRow *stream = lfirst(cell);

		if (wm_owns_relation(stream->relid) &&
			wm_lock_stream_by_id(stream->id, WM_WRITE_LOCK, stream) &&
			wm_owns_relation(stream->relid) && is_ready(stream, wm_stream_not_flushable, WARNING))
			rows += flush_one(stream, options);
	}
	return rows;
}

PG_FUNCTION_INFO_V1(wm_sql_flush);
Datum
wm_sql_flush(PG_FUNCTION_ARGS)
{
	WmFlushOptions options = {.force = DatumGetBool(wm_argument(fcinfo, 1, "force"))};
	WmStreamRow stream;

	wm_require_read_committed("wm_flush()");
	if (PG_ARGISNULL(0))
		PG_RETURN_INT64(flush_all(options));
	stream = claim_ready(PG_GETARG_OID(0), wm_stream_not_flushable);
	PG_RETURN_INT64(flush_one(&stream, options));
}

PG_FUNCTION_INFO_V1(wm_sql_advance);
Datum
wm_sql_advance(PG_FUNCTION_ARGS)
{
	TimestampTz watermark = DatumGetTimestampTz(wm_argument(fcinfo, 1, "watermark"));
	WmStreamRow stream;

	wm_require_read_committed("wm_advance()");
	stream =
		claim_ready(DatumGetObjectId(wm_argument(fcinfo, 0, "stream")), wm_stream_not_flushable);
	if (wm_is_future(watermark, wm_clock(), 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("watermark %s is ahead of the clock", timestamptz_to_str(watermark)),
				errhint("To publish open windows, use wm_flush() with force."));
	PG_RETURN_INT64(flush_one(&stream, (WmFlushOptions){.advance = true, .advance_to = watermark}));
}

/* Waiting events are taken in first, so that they cannot move the watermark on again. */
static void
take_back(WmFlush *flush, void *arg)
{
	TimestampTz watermark = *(TimestampTz *) arg;

	UnregisterSnapshot(wm_flush_take_in(flush, (WmFlushOptions){0}));
	if (watermark > flush->state.watermark)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is ahead of the watermark of stream \"%s\"",
					   timestamptz_to_str(watermark), get_rel_name(flush->stream->relid)),
				errhint("To move it forward, use wm_advance()."));
	wm_rewind_watermark(flush, watermark);
	wm_flush_give_out(flush, false);
}

PG_FUNCTION_INFO_V1(wm_sql_rewind);
Datum
wm_sql_rewind(PG_FUNCTION_ARGS)
{
	TimestampTz watermark = DatumGetTimestampTz(wm_argument(fcinfo, 1, "watermark"));
	WmStreamRow stream;

	wm_require_read_committed("wm_rewind()");
	stream = claim_ready(DatumGetObjectId(wm_argument(fcinfo, 0, "stream")), wm_stream_not_ready);
	(void) wm_with_flush(stream.relid, take_back, &watermark);
	PG_RETURN_VOID();
}

static void
refresh(WmFlush *flush, void *arg)
{
	const Refresh *request = arg;

	if (!wm_is_stacked(wm_stream_rollup(flush->stream, request->rollup_id)))
	{
		wm_refresh(flush, request->rollup_id, request->range, request->force);
		wm_settle_stack(flush, wm_stream_rollup(flush->stream, request->rollup_id), request->range);
		return;
	}
	UnregisterSnapshot(wm_flush_take_in(flush, (WmFlushOptions){0}));
	wm_flush_give_out(flush, false);
	if (request->range.start < request->range.end)
		wm_refresh_stacked(flush, wm_stream_rollup(flush->stream, request->rollup_id),
						   request->range, request->force);
}

PG_FUNCTION_INFO_V1(wm_sql_refresh);
Datum
wm_sql_refresh(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(wm_argument(fcinfo, 0, "rollup"));
	Refresh request = {.range = {DatumGetTimestampTz(wm_argument(fcinfo, 1, "since")),
								 DatumGetTimestampTz(wm_argument(fcinfo, 2, "until"))},
					   .force = DatumGetBool(wm_argument(fcinfo, 3, "force"))};
	WmStreamRow stream;
	Oid table;

	wm_require_read_committed("wm_refresh()");
	if (request.range.start > request.range.end)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since (%s) is after until", timestamptz_to_str(request.range.start)),
				errhint("Give the earlier time first."));
	(void) wm_rollup_row(relid, &table);
	wm_require_owner(table);
	wm_triggers_catch_up(table);
	request.rollup_id = wm_claim_rollup(relid, WM_WRITE_LOCK, &stream).id;
	(void) is_ready(&stream, wm_stream_not_ready, ERROR);
	PG_RETURN_INT64(wm_with_flush(stream.relid, refresh, &request));
}
