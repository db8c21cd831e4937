/*
 * What is wrong with a trigger. The views' part is in trigger.h.
 */
#ifndef WM_TRIGGER_STATUS_H
#define WM_TRIGGER_STATUS_H

#include "storage/trigger_rows.h"

/* How long a row may wait: ten intervals, and 10 seconds. */
static inline int64
wm_trigger_patience(int64 poll_interval)
{
	return 10 * Max(Min(poll_interval, PG_INT64_MAX / 100), USECS_PER_SEC);
}

/* SELECT on the relation, or on each of its columns. */
extern bool wm_may_read_source(Oid relid, Oid role);

/* NULL, or sentences that say why no poll can work, and what to do. Takes no lock on the source. */
extern char *wm_trigger_problem(const WmTriggerRow *trigger);

#endif
