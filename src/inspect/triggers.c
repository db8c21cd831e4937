/*
 * What wm_triggers cannot read from the tables.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "inspect/access.h"
#include "inspect/blocker.h"
#include "inspect/status.h"
#include "state/shared.h"
#include "time/clock.h"
#include "time/instant.h"
#include "trigger/trigger.h"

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
	WmTriggerTrouble trouble = wm_trigger_trouble(id);
	WmFindings findings = {
		.automatic = wm_interval_length(PG_GETARG_INTERVAL_P(1), "poll_interval") != 0,
		.failing = trouble.failing,
		.behind = trouble.behind,
		.dropping = trouble.dropping,
		.manual = "poll_interval is 0. Call wm_poll() to deliver rows.",
		.last_run_at = health.has_run ? health.last_run_at : WM_NO_TIME,
	};

	if (trouble.failing != NULL && !wm_acts_as(wm_trigger_creator(id)))
		findings.failing = "A poll or the handler failed. Read this view as the trigger's creator "
						   "to see the error.";
	if (wm_is_idle(PG_GETARG_TIMESTAMPTZ(2), wm_clock()))
		findings.idle = "No row has arrived in the last minute. If some should have, check that "
						"their times are within the lookback.";
	if (findings.automatic && health.blocked_by_pid != WM_NO_BLOCKER)
	{
		findings.blocker = health.blocked_by_pid;
		findings.remark = psprintf("The next poll is held up by %s: let it finish, or end it.",
								   wm_describe_blocker(findings.blocker));
	}
	PG_RETURN_DATUM(wm_status_row(fcinfo, &findings));
}
