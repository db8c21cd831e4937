/*
 * A trigger's anchor: the object through which PostgreSQL keeps track of its creator.
 */
#ifndef WM_TRIGGER_ANCHOR_H
#define WM_TRIGGER_ANCHOR_H

#include "storage/trigger_rows.h"

/* The anchor also answers wm_trigger_creator and wm_trigger_ready, in trigger.h. */
extern void wm_create_anchor(int32 id, Oid creator);
extern void wm_drop_anchor(int32 id);

/* NULL when the trigger can be polled, or else a sentence that says why not, and what to do. */
extern char *wm_anchor_problem(int32 id);

/* Whether the current role has the creator's rights. */
extern bool wm_may_use_trigger(int32 id);

/* The trigger of that name, not locked. Raises an error unless it exists and may be used. */
extern WmTriggerRow *wm_own_trigger(const char *name);

#endif
