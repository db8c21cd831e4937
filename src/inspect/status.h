/*
 * The status of a stream or a trigger.
 */
#ifndef WM_STATUS_H
#define WM_STATUS_H

#include "fmgr.h"

/* Each sentence is NULL unless its status fits, and otherwise says why and what to do. */
typedef struct WmFindings
{
	bool automatic;
	const char *failing;
	const char *behind;
	const char *dropping;
	const char *manual;
	const char *idle;
	const char *remark; /* added to any status */
	int blocker;        /* as from wm_lock_blocker */
	TimestampTz last_run_at;
} WmFindings;

/* The row (status, status_detail, blocked_by_pid, last_run_at) that the SQL function returns. */
extern Datum wm_status_row(FunctionCallInfo fcinfo, const WmFindings *findings);

extern bool wm_is_idle(TimestampTz last_event_at, TimestampTz clock);

/* "process 123" or "a prepared transaction". */
extern const char *wm_describe_blocker(int blocker);

#endif
