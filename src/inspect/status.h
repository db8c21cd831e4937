/*
 * The status of a stream or a trigger.
 */
#ifndef WM_STATUS_H
#define WM_STATUS_H

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "storage/itemptr.h"
#include "utils/array.h"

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

/*
 * A status takes no locks, so a part may seem to be missing only because the stream or trigger was
 * dropped or altered meanwhile. This returns the sentence of "find_fault" only if the definition is
 * still the row version that it was found in, and otherwise looks again.
 *
 * "version" is the tid of the definition in "subject". "read_again" reloads that, and returns its
 * tid, or NULL if it is gone.
 */
extern const char *wm_lasting_fault(void *subject, ItemPointerData version,
									const char *(*find_fault)(void *subject),
									const ItemPointerData *(*read_again)(void *subject));

/* Whether work that has waited since then is "behind", at this flush or poll interval. */
extern bool wm_is_overdue(TimestampTz since, int64 interval, TimestampTz clock);

/* Whether most events of the last minute were bad. "recent" is as for wm_recent_add, or NULL. */
extern bool wm_is_dropping(ArrayType *recent, TimestampTz clock, int64 *events, int64 *bad);

extern bool wm_is_idle(TimestampTz last_event_at, TimestampTz clock);

/* "process 123" or "a prepared transaction". */
extern const char *wm_describe_blocker(int blocker);

#endif
