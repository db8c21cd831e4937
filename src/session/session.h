/*
 * The store of sessions: what its files share. Everything else goes through flush/methods.h.
 */
#ifndef WM_SESSION_SESSION_H
#define WM_SESSION_SESSION_H

#include "catalog/pg_type.h"

#include "flush/result.h"
#include "merge/changes.h"
#include "merge/join.h"
#include "merge/unpublished.h"
#include "repair/history.h"
#include "repair/rescan.h"
#include "storage/arrays.h"

/* Sets the windows of the result rows that stand for the session. */
static inline void
wm_set_session_results(WmSessionRow *row, const WmWindow *windows, int count)
{
	row->published =
		count == 0 ? NULL : wm_make_array((const int64 *) windows, 2 * count, TIMESTAMPTZOID);
}

/* layers.c: sets the row's data and layers. It takes the layers away from the absorbed rows. */
extern void wm_set_session_state(WmSessionRow *row, const WmLayout *layout,
								 const WmSession *session);

/* publish.c */
extern void wm_publish_sessions(WmFlush *flush, const WmStore *store, WmResults *results,
								TimestampTz horizon, bool force);
extern void wm_retry_session(const WmStore *store, WmResults *results, const WmLetterRow *letter);
extern void wm_give_up_session(const WmStore *store, WmResults *results, const WmLetterRow *letter);
extern void wm_forget_sessions(WmFlush *flush, const WmStore *store, TimestampTz through);

/* Writes its result, with a revision above the given one, and updates the row. */
extern void wm_publish_session(const WmRollup *rollup, WmResults *results, WmSessionRow *row,
							   int64 revision);

/* read.c */
extern const WmReadMethods wm_session_read_methods;

/* history.c */
extern void wm_judge_sessions(WmChange *change, WmRescan *rescan);
extern void wm_change_sessions(WmChange *change, WmRescan *rescan);

/* refresh.c */
extern void wm_refresh_sessions(WmRescan *rescan, WmWindow range);

extern void wm_follow_in_sessions(WmFlush *flush, WmFollower *follower);

#endif
