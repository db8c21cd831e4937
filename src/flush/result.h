/*
 * Writing a rollup's result table, as its owner. The user's triggers, constraints, indexes and
 * added columns all work. A row that the table refuses is withheld, and the rest are written; only
 * a trigger's error fails them all.
 */
#ifndef WM_RESULT_H
#define WM_RESULT_H

#include "flush/frame.h"

typedef struct WmResults WmResults;

/* Costs nothing until the first row. */
extern WmResults *wm_results_open(WmFlush *flush, const WmRollup *rollup);
extern WmFlush *wm_results_flush(const WmResults *results);
extern const WmRollup *wm_results_rollup(const WmResults *results);

/*
 * Queues the group's row, or writes a result_error dead letter and returns false. Spoils the group.
 * "is_new" says that no flush has published the window yet. A group that is to have no row loses
 * the one that it had.
 */
extern bool wm_put_result(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home,
						  bool is_new);

/* The same, but writes nothing if the table has that very row. */
extern void wm_revise_result(WmResults *results, WmWindow window, WmGroup *group,
							 MemoryContext home);

/* Writes a result_error dead letter for a group that could not be computed. */
extern void wm_withhold_result(WmResults *results, WmWindow window, const WmGroup *group,
							   const char *failure);

/*
 * As wm_put_result, for a session, which replaces the group's rows in these windows. Its revision
 * is greater than theirs and than "revision".
 */
extern bool wm_put_session_result(WmResults *results, WmWindow window, WmGroup *group,
								  MemoryContext home, const WmWindow *replaced, int count,
								  int64 revision);

/* 0 when there is no such row. */
extern int64 wm_result_revision(WmResults *results, WmWindow window, WmKey key);
extern void wm_remove_result(WmResults *results, WmWindow window, WmKey key);

/* Writes what is buffered, counts it in the flush, notifies, and tells the rollups above. */
extern void wm_results_close(WmResults *results);

#endif
