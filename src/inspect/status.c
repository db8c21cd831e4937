/*
 * The status of a stream or a trigger. See status.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "inspect/blocker.h"
#include "inspect/status.h"
#include "state/wake.h"
#include "storage/arrays.h"
#include "time/clock.h"
#include "time/instant.h"
#include "time/patience.h"
#include "time/rules.h"

typedef struct Status
{
	const char *name;
	const char *detail;
} Status;

/* A standby needs no worker: its figures are the primary's. */
static const char *
why_stopped(bool automatic)
{
	WmHealth launch;

	if (!wm_enabled)
		return "watermark.enabled is off. Turn it on, and call pg_reload_conf().";
	if (!automatic || RecoveryInProgress())
		return NULL;
	if (wm_max_workers == 0)
		return "watermark.max_workers is 0. Raise it, and restart the server.";
	if (wm_launcher_latch() == NULL)
		return "The launcher is not running. Look for the reason in the server's log, and check "
			   "max_worker_processes.";
	launch = wm_health(wm_launch_key(MyDatabaseId));
	return launch.failures > 0 ? pstrdup(launch.error) : NULL;
}

static Status
first_that_fits(const WmFindings *findings)
{
	const Status statuses[] = {
		{"stopped", why_stopped(findings->automatic)},
		{"failing", findings->failing},
		{"behind", findings->behind},
		{"dropping", findings->dropping},
		{"manual", findings->automatic ? NULL : findings->manual},
		{"idle", findings->idle},
	};

	for (size_t i = 0; i < lengthof(statuses); i++)
	{
		if (statuses[i].detail != NULL)
			return statuses[i];
	}
	return (Status){"ok", "Events are flowing."};
}

Datum
wm_status_row(FunctionCallInfo fcinfo, const WmFindings *findings)
{
	Status status = first_that_fits(findings);
	const char *detail = findings->remark == NULL
							 ? status.detail
							 : psprintf("%s %s", status.detail, findings->remark);
	Datum values[] = {
		CStringGetTextDatum(status.name), CStringGetTextDatum(detail),
		Int32GetDatum(findings->blocker == WM_PREPARED_BLOCKER ? 0 : findings->blocker),
		TimestampTzGetDatum(findings->last_run_at)};
	bool nulls[] = {false, false, findings->blocker == WM_NO_BLOCKER,
					findings->last_run_at == WM_NO_TIME};
	TupleDesc columns;

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE ||
		columns->natts != lengthof(values))
		elog(ERROR, "a status function must return %zu columns", lengthof(values));
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}

const char *
wm_lasting_fault(void *subject, ItemPointerData version, const char *(*find_fault)(void *subject),
				 const ItemPointerData *(*read_again)(void *subject))
{
	for (;;)
	{
		const char *fault = find_fault(subject);
		const ItemPointerData *latest = fault != NULL ? read_again(subject) : NULL;
		ItemPointerData before = version;

		if (latest == NULL)
			return NULL;
		version = *latest;
		if (ItemPointerEquals(&before, &version))
			return fault;
		CHECK_FOR_INTERRUPTS();
	}
}

bool
wm_is_overdue(TimestampTz since, int64 interval, TimestampTz clock)
{
	return since <= wm_time_add(clock, -wm_patience(interval));
}

bool
wm_is_dropping(ArrayType *recent, TimestampTz clock, int64 *events, int64 *bad)
{
	const int64 *figures;
	int length;

	/* Damage is for a flush or poll to report: it must not fail the whole view. */
	*events = *bad = 0;
	if (recent == NULL || ARR_HASNULL(recent))
		return false;
	figures = wm_array_values(recent, &length);
	if (length == WM_RECENT_LENGTH)
		wm_recent_sum(figures, clock, events, bad);

	/* A trigger's row can become a dead letter more than a minute after it arrived. */
	*bad = Min(*bad, *events);
	return *bad > *events - *bad;
}

bool
wm_is_idle(TimestampTz last_event_at, TimestampTz clock)
{
	return wm_time_add(last_event_at, USECS_PER_MINUTE) <= clock;
}

const char *
wm_describe_blocker(int blocker)
{
	return blocker == WM_PREPARED_BLOCKER ? "a prepared transaction (see pg_prepared_xacts)"
										  : psprintf("process %d", blocker);
}

PG_FUNCTION_INFO_V1(wm_sql_view_clock);
Datum
wm_sql_view_clock(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMPTZ(wm_clock());
}
