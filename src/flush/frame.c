/*
 * The frame around a flush and its kin. See frame.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/error_text.h"
#include "base/settings.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "flush/early.h"
#include "flush/frame.h"
#include "flush/lag.h"
#include "flush/methods.h"
#include "ingest/buffer.h"
#include "state/cache.h"
#include "state/cuts.h"
#include "state/marks.h"
#include "state/wake.h"
#include "storage/arrays.h"
#include "storage/fronts.h"
#include "storage/installation.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "time/clock.h"
#include "time/instant.h"

static WmFlush *innermost;

WmFlush *
wm_running_flush(Oid relid)
{
	WmFlush *flush = innermost;

	while (flush != NULL && flush->stream->relid != relid)
		flush = flush->outer;
	return flush;
}

void
wm_refuse_during_flush(Oid relid)
{
	if (wm_running_flush(relid) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("stream \"%s\" is being flushed by this session", get_rel_name(relid)),
				errhint("A trigger on a result table cannot flush, change or drop its stream."));
}

WmNewest *
wm_load_newest(const WmStream *stream, ArrayType *times)
{
	WmNewest *newest = wm_newest_create(stream->newest_count);
	int count;
	const int64 *values = wm_array_values(times, &count);

	for (int i = 0; i < count; i++)
		wm_newest_add(newest, values[i]);
	return newest;
}

ArrayType *
wm_newest_array(const WmNewest *newest)
{
	return wm_make_array(newest->times, newest->count, TIMESTAMPTZOID);
}

static WmSavedRole
enter_stream_owner(const WmStream *stream)
{
	return wm_enter_role(wm_relation_owner(stream->relid), stream->rollup_count > 0
															   ? stream->rollups[0].search_path
															   : WM_SAFE_SEARCH_PATH);
}

void
wm_act_for(WmFlush *flush, const WmRollup *rollup)
{
	const WmRollup *previous = flush->acting_for;
	Oid owner;

	if (rollup == previous)
		return;
	flush->acting_for = rollup;
	owner = wm_relation_owner(rollup->relid);
	if (previous != NULL && owner == GetUserId() &&
		strcmp(previous->search_path, rollup->search_path) == 0)
		return;
	wm_leave_role(flush->caller);
	flush->caller = wm_enter_role(owner, rollup->search_path);
}

void
wm_act_for_stream(WmFlush *flush)
{
	const WmStream *stream = flush->stream;

	if (flush->acting_for == NULL)
		return;
	flush->acting_for = NULL;
	wm_leave_role(flush->caller);
	flush->caller = enter_stream_owner(stream);
}

typedef struct Isolated
{
	WmFlush *flush;
	const WmRollup *rollup;
	WmRollupWork work;
	void *arg;
} Isolated;

/* A role is left in the subtransaction in which it was entered. */
static void
work_in_own_role(void *arg)
{
	const Isolated *isolated = arg;
	WmFlush *flush = isolated->flush;

	flush->acting_for = isolated->rollup;
	flush->caller =
		wm_enter_role(wm_relation_owner(isolated->rollup->relid), isolated->rollup->search_path);
	isolated->work(flush, isolated->rollup, isolated->arg);
	wm_leave_role(flush->caller);
}

/* The others are not the rollup's fault, and the same flush may succeed the next time. */
static bool
is_lasting(int code)
{
	return wm_is_not_interrupt(code) && ERRCODE_TO_CATEGORY(code) != ERRCODE_TRANSACTION_ROLLBACK &&
		   code != ERRCODE_LOCK_NOT_AVAILABLE;
}

static bool
is_lasting_and_plain(int code)
{
	return is_lasting(code) && code != ERRCODE_DATA_CORRUPTED && wm_triggers_behind_error() == 0;
}

/* The worker tries again each time, and logs only what is news. */
static void
report_failure(const WmFlush *flush, const WmRollup *rollup, const ErrorData *error)
{
	WmSlotKey key = wm_slot_key(rollup->id);

	if (flush->isolation != WM_ISOLATE_ALL || wm_health(key).failures == 0)
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("could not flush rollup \"%s\": %s", get_rel_name(rollup->relid),
					   error->message),
				errdetail("Its events wait, and the stream's other rollups go on."),
				error->hint != NULL ? errhint("%s", error->hint) : 0);
	wm_health_fail(key, flush->clock, wm_error_text(error));
}

void
wm_work_on_rollup(WmFlush *flush, int position, WmRollupWork work, void *arg)
{
	const WmRollup *rollup = &flush->stream->rollups[position];
	WmFlush before = *flush;
	const ErrorData *error;

	/* If the rollup beneath has failed, this one would publish a part of a window as the whole. */
	if (wm_is_stacked(rollup) && list_member_int(flush->failed, rollup->beneath_id))
		flush->failed = list_append_unique_int(flush->failed, rollup->id);
	if (list_member_int(flush->failed, rollup->id))
		return;
	if (flush->isolation == WM_ISOLATE_NONE || wm_all_rollups(flush->stream) == 1)
	{
		work(flush, rollup, arg);
		return;
	}

	wm_leave_role(flush->caller);
	error =
		wm_attempt_catching(work_in_own_role, &(Isolated){flush, rollup, work, arg},
							flush->isolation == WM_ISOLATE_ALL ? is_lasting : is_lasting_and_plain);
	if (error != NULL)
	{
		*flush = before;
		flush->failed = lappend_int(flush->failed, rollup->id);
		report_failure(flush, rollup, error);
	}
	flush->acting_for = NULL;
	flush->caller = enter_stream_owner(flush->stream);
}

WmWindow
wm_times_of_stored_rows(const WmFlush *flush)
{
	return (WmWindow){WM_NO_TIME, wm_first_future_time(flush->clock, flush->stream->max_skew)};
}

WmStore
wm_flush_store(const WmFlush *flush, const WmRollup *rollup)
{
	return (WmStore){flush->stream, rollup, SnapshotSelf, flush->state.watermark};
}

void
wm_flush_redefined(WmFlush *flush)
{
	/* The next flush may find work under the new settings. */
	flush->look_again_at = WM_NO_TIME;
	wm_wake_for_definition();
	flush->state.version++;
	flush->changed = true;
	CacheInvalidateRelcacheByRelid(flush->stream->relid);
	CommandCounterIncrement();
	flush->stream = wm_get_stream(flush->stream->relid);
}

static void
load_state(WmFlush *flush, Oid relid)
{
	WmScan *scan;

	flush->stream = wm_get_stream(relid);
	scan = wm_scan_stream_state(flush->stream->id, NULL);
	if (!wm_scan_next(scan, NULL))
		wm_damaged("no state row");
	wm_scan_keep(scan, &flush->state);
	flush->state_is_ours = wm_scan_row_is_ours(scan);
	wm_scan_end(scan);

	flush->newest = wm_load_newest(flush->stream, flush->state.newest);
	flush->flush_id = flush->state.flush_id + 1;
	flush->look_again_at = flush->stream->source_column < 0 ? WM_NEVER : WM_NO_TIME;
	flush->clock = wm_clock();
	flush->first_flush_at = wm_health_begin(wm_stream_key(flush->stream), flush->clock);
	wm_cache_note_watermark(wm_stream_key(flush->stream), flush->state.watermark, false);
}

/* Notes each rollup's fronts, and the end of the first window that awaits publishing in any. */
static void
note_fronts(WmFlush *flush)
{
	int count = wm_all_rollups(flush->stream);
	WmFront *all = palloc(count * sizeof(WmFront));

	flush->state.next_close = WM_NEVER;
	for (int i = 0; i < count; i++)
	{
		const WmRollup *rollup = &flush->stream->rollups[i];

		all[i] = (WmFront){rollup->id, wm_methods(rollup)->next_end(rollup),
						   wm_methods(rollup)->first_kept(rollup)};
		flush->state.next_close = Min(flush->state.next_close, all[i].due);
	}
	if (wm_is_updated())
		flush->state.fronts = wm_fronts_array(all, count);
}

/* When it was recorded, or WM_NEVER. */
static TimestampTz
oldest_expiring_letter(const WmStream *stream)
{
	WmScan *scan = wm_scan_stream_letters(stream->id, NULL);
	TimestampTz oldest = WM_NEVER;
	WmLetterRow letter;

	while (oldest == WM_NEVER && wm_scan_next(scan, &letter))
		oldest = letter.withheld_by == 0 ? letter.recorded_at : WM_NEVER;
	wm_scan_end(scan);
	return oldest;
}

/* The first reading of the clock at which a flush may have work although no event has come. */
static TimestampTz
due_at(const WmFlush *flush)
{
	const WmStream *stream = flush->stream;
	TimestampTz due = wm_lag_due_at(flush);

	if (wm_finality_lags(&flush->state, stream) || flush->state.backfills != NULL ||
		wm_is_closed(flush->state.next_close, flush->state.watermark))
		return WM_NO_TIME;
	due = Min(due, flush->look_again_at);
	for (int i = 0; i < wm_all_rollups(stream); i++)
	{
		TimestampTz early = wm_early_due_at(flush, &stream->rollups[i]);

		due = Min(due, early);
	}
	if (stream->idle_timeout > 0)
		due = Min(due, wm_time_add(flush->state.next_close, stream->delay));
	if (stream->dead_letter_retention > 0)
	{
		TimestampTz oldest = oldest_expiring_letter(stream);

		due = Min(due, wm_time_add(oldest, stream->dead_letter_retention));
	}
	return due;
}

static void
save_state(WmFlush *flush)
{
	WmSlotKey key = wm_stream_key(flush->stream);

	/* A due_at that asks for a flush at once must be replaced, or the worker keeps coming back. */
	if (flush->state.due_at == WM_NO_TIME && flush->stream->flush_interval > 0 &&
		due_at(flush) != WM_NO_TIME)
		flush->changed = true;
	if (!flush->changed)
		return;
	CommandCounterIncrement();
	flush->state.flush_id = flush->flush_id;
	flush->state.newest = wm_newest_array(flush->newest);
	note_fronts(flush);
	flush->state.due_at = due_at(flush);
	wm_cache_note_watermark(key, flush->state.watermark, false);
	wm_save_state(&flush->state);
	wm_wait_point("flush:saved");
}

int64
wm_with_flush(Oid relid, void (*work)(WmFlush *flush, void *arg), void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "watermark flush", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	WmFlush *flush = palloc0(sizeof(WmFlush));
	Oid outer_stream;
	WmFronts *outer_fronts;
	int64 rows;

	wm_refuse_during_flush(relid);
	wm_lock_stream(relid, WM_WRITE_LOCK);
	wm_wait_point("flush:locked");
	wm_buffer_write();

	flush->outer = innermost;
	outer_stream = wm_reading_state_of(relid);
	outer_fronts = wm_use_fronts(NULL);
	PG_TRY();
	{
		WmFronts *fronts;

		load_state(flush, relid);
		fronts = wm_load_fronts(flush->state.fronts);
		(void) wm_use_fronts(fronts);
		innermost = flush;
		flush->caller = enter_stream_owner(flush->stream);
		work(flush, arg);
		flush->changed |= fronts->lowered;
		save_state(flush);
		wm_leave_role(flush->caller);
	}
	PG_FINALLY();
	{
		innermost = flush->outer;
		(void) wm_use_fronts(outer_fronts);
		(void) wm_reading_state_of(outer_stream);
	}
	PG_END_TRY();

	rows = flush->rows_written;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return rows;
}
