/*
 * What wm_triggers cannot read from the tables.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "catalog/owner.h"
#include "inspect/access.h"
#include "inspect/blocker.h"
#include "inspect/status.h"
#include "state/shared.h"
#include "storage/triggers.h"
#include "time/clock.h"
#include "time/instant.h"
#include "trigger/polled.h"
#include "trigger/status.h"
#include "trigger/trigger.h"

/* Beyond this, the rows set aside are not counted. */
#define MOST_RETRIES_COUNTED 10000

typedef struct Subject
{
	const WmTriggerRow *trigger;
	WmHealth health;
} Subject;

static char *
unreadable(const WmTriggerRow *trigger)
{
	Oid source = wm_resolve_relation(&trigger->source);
	Oid creator = wm_trigger_creator(trigger->id);
	const char *name = GetUserNameFromId(creator, true);

	if (name == NULL || get_rel_name(source) == NULL || wm_may_read_source(source, creator))
		return NULL;
	return psprintf(
		"Its creator has no permission to read the source. Run GRANT SELECT ON %s TO %s.",
		wm_qualified_name(source), quote_identifier(name));
}

static char *
rows_set_aside(int32 id)
{
	WmScan *scan = wm_scan_retries(id, WM_NO_TIME, WM_NEVER);
	WmRetryRow first;
	int count = wm_scan_next_kept(scan, &first);

	while (count > 0 && count < MOST_RETRIES_COUNTED && wm_scan_next_kept(scan, NULL))
		count++;
	wm_scan_end(scan);
	if (count == 0)
		return NULL;
	return psprintf(
		"%s%d %s set aside, to be tried again, after this error: %s. Mend the handler "
		"or stream; a row that keeps failing while others succeed becomes a dead letter.",
		count == MOST_RETRIES_COUNTED ? "At least " : "", count, count == 1 ? "row is" : "rows are",
		first.error);
}

static const char *
find_fault(void *arg)
{
	const Subject *subject = arg;
	const char *fault;

	wm_wait_point("status:trigger read");
	fault = wm_trigger_problem(subject->trigger);
	if (fault == NULL && subject->health.failures > 0)
		fault = psprintf("The last poll failed: %s. No row is lost; mend the cause.",
						 subject->health.error);
	if (fault == NULL)
		fault = unreadable(subject->trigger);
	if (fault == NULL && wm_fires_on_windows(subject->trigger) &&
		wm_scan_first(wm_scan_due(subject->trigger->id, WM_DUE_HALTED, NULL), NULL))
		fault = "Windows wait for a flush of its rollup: the last one failed, or a table beneath "
				"has been truncated since. See wm_streams.";
	return fault != NULL ? fault : rows_set_aside(subject->trigger->id);
}

static const ItemPointerData *
read_again(void *arg)
{
	Subject *subject = arg;

	subject->trigger = wm_trigger_by_id(subject->trigger->id);
	return subject->trigger != NULL ? &subject->trigger->tid : NULL;
}

static const char *
why_behind(const WmProgressRow *progress, const WmHealth *health, int64 interval, TimestampTz clock)
{
	if (interval > 0 && health->blocked_by_pid != WM_NO_BLOCKER &&
		wm_is_overdue(health->blocked_since, interval, clock))
		return health->blocked_by_pid == WM_PREPARED_BLOCKER
				   ? "Polls are waiting for a prepared transaction. Commit or roll it back."
				   : psprintf("Polls are waiting for a lock of process %d. End its transaction.",
							  health->blocked_by_pid);
	if (progress->backlog_since == WM_NO_TIME ||
		!wm_is_overdue(progress->backlog_since, interval, clock))
		return NULL;
	return interval > 0 ? "Every recent poll has left rows waiting. If this lasts, make the "
						  "handler faster, or raise poll_limit."
						: "Rows are waiting. Call wm_poll until it returns 0.";
}

static const char *
why_dropping(const WmProgressRow *progress, TimestampTz clock)
{
	int64 rows;
	int64 bad;

	if (!wm_is_dropping(progress->recent, clock, &rows, &bad))
		return NULL;
	return psprintf("%lld of the last minute's %lld rows were more than max_skew ahead of the "
					"clock, or became dead letters. Check the source's clock, time_unit and "
					"wm_dead_letters.",
					(long long) bad, (long long) rows);
}

PG_FUNCTION_INFO_V1(wm_sql_trigger_creator);
Datum
wm_sql_trigger_creator(PG_FUNCTION_ARGS)
{
	Oid creator = wm_trigger_creator(PG_GETARG_INT32(0));

	if (!OidIsValid(creator))
		PG_RETURN_NULL();
	PG_RETURN_OID(creator);
}

PG_FUNCTION_INFO_V1(wm_sql_owns_trigger);
Datum
wm_sql_owns_trigger(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(wm_acts_as(wm_trigger_creator(PG_GETARG_INT32(0))));
}

/* Takes the trigger's id, poll_interval and last_event_at. */
PG_FUNCTION_INFO_V1(wm_sql_trigger_status);
Datum
wm_sql_trigger_status(PG_FUNCTION_ARGS)
{
	int32 id = PG_GETARG_INT32(0);
	WmHealth health = wm_health(wm_slot_key(id));
	Subject subject = {wm_trigger_by_id(id), health};
	const WmProgressRow *progress = wm_find_progress(id);
	int64 interval = wm_interval_length(PG_GETARG_INTERVAL_P(1), "poll_interval");
	TimestampTz clock = wm_clock();
	WmFindings findings = {
		.automatic = interval != 0,
		.manual = "poll_interval is 0. Call wm_poll() to deliver rows.",
		.last_run_at = health.has_run ? health.last_run_at : WM_NO_TIME,
	};

	if (subject.trigger != NULL)
		findings.failing = wm_lasting_fault(&subject, subject.trigger->tid, find_fault, read_again);
	if (progress != NULL)
	{
		findings.behind = why_behind(progress, &health, interval, clock);
		findings.dropping = why_dropping(progress, clock);
	}

	/* An error can quote a row. */
	if (findings.failing != NULL && !wm_acts_as(wm_trigger_creator(id)))
		findings.failing = "A poll or the handler failed. Read this view as the trigger's creator "
						   "to see the error.";
	if (wm_is_idle(PG_GETARG_TIMESTAMPTZ(2), clock))
		findings.idle =
			subject.trigger != NULL && wm_fires_on_windows(subject.trigger)
				? "No window has fired in the last minute. If one should have, check closed_before and final_before in wm_rollups. A silent stream needs max_lag."
				: "No row has arrived in the last minute. If some should have, check that "
				  "their times are within the lookback.";
	if (findings.automatic && health.blocked_by_pid != WM_NO_BLOCKER)
	{
		findings.blocker = health.blocked_by_pid;
		findings.remark = psprintf("The next poll is held up by %s: let it finish, or end it.",
								   wm_describe_blocker(findings.blocker));
	}
	PG_RETURN_DATUM(wm_status_row(fcinfo, &findings));
}
