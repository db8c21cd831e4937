/*
 * What wm_streams, wm_rollups and wm_sources cannot read from the tables.
 *
 * Anyone may call these functions, so each checks the caller's rights. A status takes no lock on a
 * table of the user's: it is most needed while one is locked.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "catalog/joins.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/query.h"
#include "catalog/structure.h"
#include "catalog/writers.h"
#include "flush/withheld.h"
#include "inspect/access.h"
#include "inspect/blocker.h"
#include "inspect/status.h"
#include "state/cuts.h"
#include "state/shared.h"
#include "state/unread.h"
#include "storage/arrays.h"
#include "storage/backfills.h"
#include "storage/streams.h"
#include "time/clock.h"
#include "time/newest.h"
#include "time/rules.h"

/* Enough to tell that old work is waiting, however much there is. */
#define JOURNAL_SAMPLE 1000

typedef struct Subject
{
	WmStreamRow stream;
	WmStreamStateRow state;
	bool has_state; /* not yet, during a restore */
	WmHealth health;
	TimestampTz clock;
	int64 interval;
} Subject;

/* False when there is no such stream, or not for this role. */
static bool
load_subject(Subject *subject, int32 id)
{
	if (id <= 0 || !wm_find_stream_row_by_id(id, &subject->stream) ||
		!wm_may_see(subject->stream.relid))
		return false;
	subject->has_state = wm_find_stream_state(id, NULL, &subject->state);
	subject->health = wm_health(wm_slot_key(id));
	subject->clock = wm_clock();
	subject->interval = wm_interval_length(subject->stream.flush_interval, "flush_interval");
	return true;
}

static const char *
find_rollup_fault(const Subject *subject)
{
	bool is_owner = wm_acts_as(wm_relation_owner(subject->stream.relid));
	List *rollups = wm_rollup_rows(subject->stream.id);
	ListCell *cell;

	foreach(cell, rollups)
	{
		const WmRollupRow *rollup = lfirst(cell);
		WmHealth health = wm_health(wm_slot_key(rollup->id));

		if (health.failures > 0)
			return psprintf(
				"The last flush of rollup \"%s\" failed: %s. Its events wait, and the other rollups go on. Remove the cause.",
				get_rel_name(rollup->relid),
				is_owner ? health.error : "the stream's owner can see the error here");
	}
	foreach(cell, rollups)
	{
		const WmRollupRow *rollup = lfirst(cell);

		if (wm_any_withheld(rollup->id, NULL))
			return psprintf(
				"A result of rollup \"%s\" is withheld, so its row is missing or out of date. See result_error in wm_dead_letters. Remove the cause and call wm_redrive(), or give the result up with wm_discard().",
				get_rel_name(rollup->relid));
	}
	return NULL;
}

static const char *
find_fault(void *arg)
{
	const Subject *subject = arg;
	const char *not_ready;

	wm_wait_point("status:read");
	not_ready = wm_stream_not_ready(&subject->stream);

	if (not_ready != NULL)
		return not_ready;
	if (!subject->has_state)
		return "Its row in wm_catalog.stream_state is missing. Restore it from a backup.";
	if (subject->health.failures == 0)
	{
		const char *fault = wm_stream_not_capturing(&subject->stream);

		return fault != NULL ? fault : find_rollup_fault(subject);
	}
	if (!wm_acts_as(wm_relation_owner(subject->stream.relid)))
		return "The last flush failed. Read this view as the stream's owner to see the error.";
	return psprintf(
		"The last flush failed: %s. No event is lost; remove the cause%s.", subject->health.error,
		subject->interval == 0 ? ", and call wm_flush()" : ", and the worker will carry on");
}

static const ItemPointerData *
read_again(void *arg)
{
	Subject *subject = arg;

	return load_subject(subject, subject->stream.id) ? &subject->stream.tid : NULL;
}

/* WM_NEVER when there is none. */
static TimestampTz
oldest_unflushed(const WmStreamStateRow *state)
{
	WmUnread unread = wm_unread_begin(state, NULL);
	TimestampTz oldest = WM_NEVER;
	WmJournalRow row;

	for (int i = 0; i < JOURNAL_SAMPLE && wm_unread_next(&unread, &row); i++)
		oldest = Min(oldest, row.written_at);
	wm_unread_end(&unread);
	return oldest;
}

static bool
is_behind(const Subject *subject, TimestampTz unflushed)
{
	/* What a flush did not take in had not been committed by then. */
	TimestampTz since = Max(unflushed, subject->state.last_flush_at);

	/* A flush that finds it too early after all does not write a new due_at. */
	if (subject->health.has_run)
		since = Min(since, Max(subject->state.due_at, subject->health.last_run_at));
	return subject->interval != 0 && wm_is_overdue(since, subject->interval, subject->clock);
}

static int
find_blocker(LOCKTAG tag)
{
	int holders;

	/* Much the cheaper test, and usually enough. */
	(void) GetLockConflicts(&tag, ExclusiveLock, &holders);
	return holders == 0 ? WM_NO_BLOCKER : wm_lock_blocker(&tag, ExclusiveLock);
}

static void
find_delays(WmFindings *findings, const Subject *subject, bool behind)
{
	Oid relid = subject->stream.relid;
	const WmStreamStateRow *state = &subject->state;

	if (findings->automatic)
		findings->blocker = subject->health.blocked_by_pid;
	if (behind && findings->blocker == WM_NO_BLOCKER)
		findings->blocker = find_blocker(wm_lock_tag(WM_FLUSH_LOCK, relid));
	if (findings->blocker != WM_NO_BLOCKER)
		findings->remark = psprintf("The next flush is held up by %s: let it finish, or end it.",
									wm_describe_blocker(findings->blocker));
	else if (state->awaited_writers != NULL && state->backfills != NULL && !RecoveryInProgress() &&
			 !wm_none_is_open(state->awaited_writers, wm_open_writers(list_make1_oid(relid))))
		findings->remark =
			"A backfill waits for transactions that were writing to the stream when its rollup was made. See pg_locks, and let them finish.";
	else if (wm_finality_waits(state))
	{
		findings->blocker =
			find_blocker(wm_lock_tag(WM_WRITER_LOCK + ((state->writer_epoch - 1) & 1), relid));
		if (findings->blocker != WM_NO_BLOCKER)
			findings->remark = psprintf("final_before waits for %s, which is still ingesting.",
										wm_describe_blocker(findings->blocker));
	}

	if (behind && findings->blocker != WM_NO_BLOCKER)
		findings->behind = "Work has waited too long for a flush.";
	else if (behind)
		findings->behind = RecoveryInProgress()
							   ? "Work has waited too long for a flush. This is a standby: check "
								 "its replication lag, and the status on the primary."
							   : "Work has waited too long for a flush. See in wm_workers what "
								 "this database's worker is doing.";
}

static const char *
why_dropping(const Subject *subject)
{
	int64 events;
	int64 bad;

	if (!wm_is_dropping(subject->state.recent, subject->clock, &events, &bad))
		return NULL;
	return psprintf("%lld of the %lld events of the last minute were too late, from the future or "
					"invalid. %s",
					(long long) bad, (long long) events,
					strcmp(text_to_cstring(subject->stream.on_bad_event), "keep") == 0
						? "See wm_dead_letters, remove the cause, and call wm_redrive()."
						: "Set on_bad_event to 'keep' to see them in wm_dead_letters.");
}

PG_FUNCTION_INFO_V1(wm_sql_stream_status);
Datum
wm_sql_stream_status(PG_FUNCTION_ARGS)
{
	Subject subject;
	WmFindings findings;
	const char *failing;

	if (!load_subject(&subject, PG_GETARG_INT32(0)))
		PG_RETURN_NULL();
	failing = wm_lasting_fault(&subject, subject.stream.tid, find_fault, read_again);
	findings = (WmFindings){
		.automatic = subject.interval != 0,
		.failing = failing,
		.manual = "flush_interval is 0. Call wm_flush() to publish results.",
		.last_run_at = subject.health.has_run ? subject.health.last_run_at : WM_NO_TIME,
	};
	if (subject.has_state)
	{
		TimestampTz unflushed = oldest_unflushed(&subject.state);

		find_delays(&findings, &subject, is_behind(&subject, unflushed));
		findings.dropping = why_dropping(&subject);
		if (unflushed == WM_NEVER && wm_is_idle(subject.state.last_event_at, subject.clock))
			findings.idle = "No event has arrived in the last minute. If some should have, check "
							"that their writers commit.";
	}
	PG_RETURN_DATUM(wm_status_row(fcinfo, &findings));
}

static WmNewest *
load_newest(ArrayType *array)
{
	int count;
	const int64 *times = wm_array_values(array, &count);
	WmNewest *newest = wm_newest_create(Max(count, 1));

	for (int i = 0; i < count; i++)
		wm_newest_add(newest, times[i]);
	return newest;
}

static TimestampTz
source_watermark(const Subject *subject, ArrayType *newest)
{
	TimestampTz limit = wm_jump_limit(load_newest(subject->state.newest),
									  wm_interval_length(subject->stream.max_jump, "max_jump"));

	return wm_watermark_of(wm_newest_within(load_newest(newest), limit),
						   wm_interval_length(subject->stream.delay, "delay"));
}

static bool
source_is_idle(const Subject *subject, TimestampTz seen_at)
{
	TimestampTz first_flush_at = subject->health.first_run_at;

	if (!subject->health.has_run)
		first_flush_at = RecoveryInProgress() ? Min(seen_at, subject->clock) : subject->clock;
	return subject->clock >=
		   wm_quiet_at(seen_at, first_flush_at, subject->clock,
					   wm_interval_length(subject->stream.source_timeout, "source_timeout"));
}

PG_FUNCTION_INFO_V1(wm_sql_source_status);
Datum
wm_sql_source_status(PG_FUNCTION_ARGS)
{
	Subject subject;
	TupleDesc columns;
	Datum values[2];
	bool nulls[2] = {false};

	if (!load_subject(&subject, PG_GETARG_INT32(0)) || !subject.has_state)
		PG_RETURN_NULL();
	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	values[0] = TimestampTzGetDatum(source_watermark(&subject, PG_GETARG_ARRAYTYPE_P(1)));
	values[1] = BoolGetDatum(source_is_idle(&subject, PG_GETARG_TIMESTAMPTZ(2)));
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls)));
}

/* No check of rights: pg_get_viewdef shows the same to anyone. */
PG_FUNCTION_INFO_V1(wm_sql_rollup_query);
Datum
wm_sql_rollup_query(PG_FUNCTION_ARGS)
{
	const Query *query = wm_rollup_query(PG_GETARG_OID(0));
	const char *printed = NULL;

	/* Printing it opens the stream's table, which may be dropped until it is locked. */
	if (query != NULL)
	{
		LockRelationOid(linitial_node(RangeTblEntry, query->rtable)->relid, AccessShareLock);
		wm_lock_joined_tables(wm_find_joins(query));
		printed = wm_rollup_query_text(PG_GETARG_OID(0));
	}
	if (printed == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(printed));
}
