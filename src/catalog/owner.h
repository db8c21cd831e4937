/*
 * Owners and their rights.
 */
#ifndef WM_OWNER_H
#define WM_OWNER_H

#include "executor/spi.h"

#include "base/role.h"

/* wm_enter_role as the owner of wm_catalog. No user code may run meanwhile. */
extern WmSavedRole wm_enter_catalog_role(void);

/* InvalidOid when the relation is gone. */
extern Oid wm_relation_owner(Oid relid);
extern bool wm_owns_relation(Oid relid);
extern void wm_require_owner(Oid relid);

/* Refuses a read-only transaction, a standby, and isolation above READ COMMITTED. */
extern void wm_require_read_committed(const char *function);

/* The relation's name, quoted and with its schema. */
extern char *wm_qualified_name(Oid relid);

/*
 * A stream's stored rows are those FROM the first of these WHERE the second holds. That leaves out
 * the inheritance children that are no parts of it: see parts.h.
 */
extern char *wm_stream_table_sql(Oid relid);
extern char *wm_stream_rows_sql(Oid relid);

/* Runs one statement as the current role, without parameters. Returns the rows processed. */
extern uint64 wm_execute_sql(const char *format, ...) pg_attribute_printf(1, 2);

#endif
