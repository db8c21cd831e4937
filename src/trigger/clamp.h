/*
 * The load-time clamp: repairing the times in a trigger's progress that are ahead of the clock.
 */
#ifndef WM_TRIGGER_CLAMP_H
#define WM_TRIGGER_CLAMP_H

#include "storage/trigger_rows.h"

/* Needs the poll lock. Returns whether it changed the progress, which the caller saves. */
extern bool wm_clamp_trigger(const WmTriggerRow *trigger, WmProgressRow *progress,
							 TimestampTz clock);

#endif
