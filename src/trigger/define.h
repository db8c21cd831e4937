/*
 * Defining triggers. What other folders need of this is in trigger.h.
 */
#ifndef WM_TRIGGER_DEFINE_H
#define WM_TRIGGER_DEFINE_H

#include "storage/trigger_rows.h"

/* Checks no rights. Needs both of the trigger's locks, but no shared memory. */
extern void wm_remove_trigger(const WmTriggerRow *trigger);

#endif
