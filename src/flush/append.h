/*
 * Appending rows to a result table in bulk, as COPY does, when there is nothing for the executor to
 * do but keep its indexes.
 */
#ifndef WM_FLUSH_APPEND_H
#define WM_FLUSH_APPEND_H

#include "access/htup.h"
#include "utils/rel.h"

/* Whether the table has just this many columns, and no rule, CHECK or trigger of the user's. */
extern bool wm_can_append(Relation table, int width);

extern void wm_append_rows(Relation table, const HeapTuple *rows, int count);

#endif
