/*
 * Finding the statement that has fired a stream's trigger.
 *
 * PostgreSQL tells a trigger's condition nothing of who evaluates it, and a trigger nothing of the
 * views that its row came through. The executor's entry for the table being written has both.
 *
 * An extension that routes rows itself, as TimescaleDB does, keeps its entries from the executor.
 * The row then tells its table, and an entry is made up for it.
 */
#ifndef WM_INGEST_TARGET_H
#define WM_INGEST_TARGET_H

#include "commands/trigger.h"
#include "nodes/execnodes.h"

typedef struct WmInsertTarget
{
	EState *executor;
	ResultRelInfo *table;
	const Trigger *trigger;
	bool is_routed; /* by an extension */
} WmInsertTarget;

/* False unless this call is the whole WHEN condition of a trigger. */
extern bool wm_target_of_condition(const FmgrInfo *call, WmInsertTarget *target);

/* For a BEFORE ROW trigger's function, before it has changed the memory context. */
extern WmInsertTarget wm_target_of_trigger(const TriggerData *event);

#endif
