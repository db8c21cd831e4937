/*
 * Keeping a trigger's stored zone rules in step with tzdata. See time/zone_rules.h.
 */
#ifndef WM_TRIGGER_REZONE_H
#define WM_TRIGGER_REZONE_H

#include "storage/trigger_rows.h"

/*
 * For a new trigger, or a new time_zone: sets zone_rules to the installed rules, or to NULL if the
 * time column needs no zone. The caller saves the row.
 */
extern void wm_choose_zone_rules(WmTriggerRow *trigger);

/*
 * Takes up the installed rules if they differ from the stored ones, and that can be done now.
 * Returns the definition to poll by. Needs the poll lock.
 */
extern const WmTriggerRow *wm_rezone_trigger(const WmTriggerRow *trigger);

#endif
