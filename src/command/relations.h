/*
 * A rollup's result table and live view. They are made as the current role, or adopted where a
 * schema-only dump has left them.
 */
#ifndef WM_RELATIONS_H
#define WM_RELATIONS_H

#include "nodes/parsenodes.h"

/* The ColumnDefs of a result row. Refuses those that a table cannot have. */
extern List *wm_result_column_definitions(const Query *query);

/* Only their names, with no check. */
extern List *wm_result_column_names(const Query *query);

extern Oid wm_make_result_table(Oid schema, const char *name, const Query *query);
extern Oid wm_make_live_view(Oid result, const Query *query);

/* Does nothing if the table has its unique index. */
extern void wm_make_result_index(Oid result, Oid live_view);

#endif
