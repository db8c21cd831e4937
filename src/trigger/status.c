/*
 * What is wrong with a trigger. See status.h.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/settings.h"
#include "compat.h"
#include "state/shared.h"
#include "storage/triggers.h"
#include "time/clock.h"
#include "trigger/anchor.h"
#include "trigger/identity.h"
#include "trigger/status.h"
#include "trigger/tally.h"
#include "trigger/trigger.h"

/* Beyond this, the rows set aside are not counted. */
#define MOST_RETRIES_COUNTED 10000

bool
wm_may_read_source(Oid relid, Oid role)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(relid, role, ACL_SELECT, &is_missing) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(relid, role, ACL_SELECT, ACLMASK_ALL) == ACLCHECK_OK;
}

char *
wm_trigger_problem(const WmTriggerRow *trigger)
{
	char *problem = wm_anchor_problem(trigger->id);

	if (problem == NULL)
		problem = wm_missing_part(trigger);
	return problem != NULL ? problem
						   : wm_key_problem(trigger, wm_resolve_relation(&trigger->source));
}

static char *
unreadable(const WmTriggerRow *trigger)
{
	Oid creator = wm_trigger_creator(trigger->id);
	const char *name = GetUserNameFromId(creator, true);

	if (name == NULL || wm_may_read_source(wm_resolve_relation(&trigger->source), creator))
		return NULL;
	return psprintf(
		"Its creator has no permission to read the source. Run GRANT SELECT ON %s TO %s.",
		quote_qualified_identifier(trigger->source.schema, trigger->source.name),
		quote_identifier(name));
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

static char *
find_fault(const WmTriggerRow *trigger, const WmHealth *health)
{
	char *detail = wm_trigger_problem(trigger);

	if (detail == NULL && health->failures > 0)
		detail =
			psprintf("The last poll failed: %s. No row is lost; mend the cause.", health->error);
	if (detail == NULL)
		detail = unreadable(trigger);
	return detail != NULL ? detail : rows_set_aside(trigger->id);
}

/* A fault is none if the trigger was dropped or altered while its parts were looked up. */
static char *
failing(WmTriggerRow *trigger, const WmHealth *health)
{
	while (trigger != NULL)
	{
		ItemPointerData before = trigger->tid;
		char *fault;

		wm_wait_point("status:trigger read");
		fault = find_fault(trigger, health);
		if (fault == NULL)
			break;
		trigger = wm_trigger_by_id(trigger->id);
		if (trigger != NULL && ItemPointerEquals(&before, &trigger->tid))
			return fault;
	}
	return NULL;
}

static char *
behind(const WmTriggerRow *trigger, const WmProgressRow *progress, const WmHealth *health,
	   TimestampTz clock)
{
	int64 interval = wm_interval_length(trigger->poll_interval, "poll_interval");
	TimestampTz overdue = wm_time_add(clock, -wm_trigger_patience(interval));

	if (interval > 0 && health->blocked_by_pid != 0 && health->blocked_since <= overdue)
		return health->blocked_by_pid < 0
				   ? pstrdup(
						 "Polls are waiting for a prepared transaction. Commit or roll it back.")
				   : psprintf("Polls are waiting for a lock of process %d. End its transaction.",
							  health->blocked_by_pid);
	if (progress->backlog_since != WM_NO_TIME && progress->backlog_since <= overdue)
		return pstrdup(interval > 0
						   ? "Every recent poll has left rows waiting. If this lasts, make "
							 "the handler faster, or raise poll_limit."
						   : "Rows are waiting. Call wm_poll until it returns 0.");
	return NULL;
}

static char *
dropping(const WmProgressRow *progress, TimestampTz clock)
{
	int64 rows;
	int64 bad;

	wm_recent_sum(wm_recent_rows(progress), clock, &rows, &bad);
	bad = Min(bad, rows);
	if (bad <= rows - bad)
		return NULL;
	return psprintf(INT64_FORMAT " of the last minute's " INT64_FORMAT " rows were more than "
								 "max_skew ahead of the clock, or became dead letters. Check the "
								 "source's clock, time_unit and wm_dead_letters.",
					bad, rows);
}

WmTriggerTrouble
wm_trigger_trouble(int32 id)
{
	WmTriggerRow *trigger = wm_trigger_by_id(id);
	WmProgressRow *progress = wm_find_progress(id);
	WmHealth health = wm_health(wm_slot_key(id));
	TimestampTz clock = wm_clock();
	WmTriggerTrouble trouble = {0};

	if (trigger == NULL)
		return trouble;
	trouble.failing = failing(trigger, &health);
	if (progress != NULL)
	{
		trouble.behind = behind(trigger, progress, &health, clock);
		trouble.dropping = dropping(progress, clock);
	}
	return trouble;
}
