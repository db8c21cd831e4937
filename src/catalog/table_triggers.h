/*
 * The SQL triggers on a stream's table. They are ordinary ones, so that dumps carry them.
 */
#ifndef WM_CATALOG_TABLE_TRIGGERS_H
#define WM_CATALOG_TABLE_TRIGGERS_H

#include "nodes/nodes.h"
#include "storage/lockdefs.h"

#include "storage/rows.h"

/* The lock on the table that wm_set_table_triggers will need. */
extern LOCKMODE wm_table_triggers_lock(const WmStreamRow *stream);

/* Makes those that the settings call for, and drops the rest. "anew" rewrites those that exist. */
extern void wm_set_table_triggers(const WmStreamRow *stream, bool anew);

extern void wm_drop_table_triggers(Oid relid);

/* The two for UPDATE and DELETE, which a stream that 0.1.0 made is given later. */
extern bool wm_has_change_triggers(Oid relid);
extern void wm_make_change_triggers(Oid relid);

/* Whether the CREATE TRIGGER that is running is one of the above. */
extern bool wm_is_making_trigger(void);

/* Whether we give this name to a trigger on a stream's table or on a result table. */
extern bool wm_is_trigger_name(const char *name);

/*
 * For ddl_command_start: lets a restore replace a trigger of ours. A flush cannot tell a dump whose
 * triggers are still to come from one of 0.1.0, and may have made it already.
 */
extern void wm_expect_restored_trigger(Node *statement);

/*
 * For ddl_command_end: keeps ENABLE TRIGGER, or CREATE TRIGGER on a child, from leaving ours off
 * for replicated rows. Returns the table whose triggers the statement enabled, or InvalidOid.
 */
extern Oid wm_follow_table_triggers(const Node *statement);

#endif
