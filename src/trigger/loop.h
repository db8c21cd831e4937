/*
 * Triggers that deliver a stream's own stored rows to that stream. See also trigger.h.
 */
#ifndef WM_TRIGGER_LOOP_H
#define WM_TRIGGER_LOOP_H

#include "storage/trigger_rows.h"

/* Raises an error if the trigger would count rows that its stream has ingested on insert. */
extern void wm_refuse_double_count(const WmTriggerRow *trigger);

/*
 * For a trigger that is being given its stream: raises an error if it may deliver stored rows that
 * a rollup has counted already. It will deliver none before "since".
 */
extern void wm_refuse_counted_rows(const WmTriggerRow *trigger, TimestampTz since);

#endif
