/*
 * The result table as a live view's reader may see it.
 *
 * PostgreSQL takes the privileges and the policies of one role for a table in a view. A live view
 * needs the privileges of its owner and the policies of the current user, so it builds its own
 * query of the table.
 */
#ifndef WM_LIVE_POLICIES_H
#define WM_LIVE_POLICIES_H

#include "nodes/parsenodes.h"

/*
 * A rewritten query of the table, with no output yet, under the current user's policies. Running
 * it takes SELECT on the first "width" columns for "caller", or the current user if InvalidOid.
 */
extern Query *wm_stored_rows_query(Oid result, const List *numbers, int width, Oid caller);

/* That query's policies, in the order to test them, as conditions on "columns" (of the view). */
extern List *wm_policies_over(const Query *stored, const List *numbers, List *columns);

#endif
