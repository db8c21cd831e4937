/*
 * How long work may wait for the worker.
 */
#ifndef WM_TIME_PATIENCE_H
#define WM_TIME_PATIENCE_H

#include "datatype/timestamp.h"

/* Ten flush or poll intervals, and at least 10 seconds. After that, the status is "behind". */
static inline int64
wm_patience(int64 interval)
{
	return 10 * Max(Min(interval, PG_INT64_MAX / 100), USECS_PER_SEC);
}

#endif
