/*
 * Writing a rollup's result table, as its owner. The user's triggers, constraints, indexes and
 * added columns all work.
 */
#ifndef WM_RESULT_H
#define WM_RESULT_H

#include "flush/frame.h"

typedef struct WmResults WmResults;

/* Costs nothing until the first row. */
extern WmResults *wm_results_open(WmFlush *flush, const WmRollup *rollup);

/*
 * Writes the group's row, or a result_error dead letter and returns false. Spoils the group.
 * "is_new" promises that the window has no rows yet.
 */
extern bool wm_put_result(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home,
						  bool is_new);

/* The same for a session, which replaces the group's rows in these windows. Its revision is greater
 * than theirs and than "revision". */
extern bool wm_put_session_result(WmResults *results, WmWindow window, WmGroup *group,
								  MemoryContext home, const WmWindow *replaced, int count,
								  int64 revision);

/* 0 when there is no such row. */
extern int64 wm_result_revision(WmResults *results, WmWindow window, WmKey key);
extern void wm_remove_result(WmResults *results, WmWindow window, WmKey key);

/* Writes what is buffered, counts it in the run, and notifies. */
extern void wm_results_close(WmResults *results);

/* Deletes the rows of the windows that end by then. */
extern void wm_delete_results_through(const WmRollup *rollup, TimestampTz end);

/* Deletes the rows of one window that an earlier flush wrote. */
extern void wm_delete_results_before(const WmRollup *rollup, WmWindow window, int64 flush_id);

#endif
