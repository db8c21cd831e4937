/*
 * Refusing a plan that gives wm_ingest_agg the same rows twice.
 *
 * The planner takes every aggregate to be free of side effects. So it may run one again for each
 * row on the other side of a join, or copy it along with a view or a subquery. A run is one pass
 * over the aggregate's input, and is known by the call's place in the query, the tables that it
 * reads, and the values that it takes from outer queries. No run may come twice in a statement.
 */
#ifndef WM_INGEST_RERUN_H
#define WM_INGEST_RERUN_H

#include "fmgr.h"

/*
 * For the final function, at each group; it uses fn_extra. Its error undoes the statement's events.
 */
extern void wm_refuse_rerun(FunctionCallInfo fcinfo, bool took_rows);

#endif
