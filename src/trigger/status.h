/*
 * Whether a trigger can be polled. The status that the views show is in inspect/triggers.c.
 */
#ifndef WM_TRIGGER_STATUS_H
#define WM_TRIGGER_STATUS_H

#include "storage/trigger_rows.h"

/* SELECT on the relation, or on each of its columns. */
extern bool wm_may_read_source(Oid relid, Oid role);

/* NULL, or sentences that say why no poll can work, and what to do. Takes no lock on the source. */
extern char *wm_trigger_problem(const WmTriggerRow *trigger);

#endif
