/*
 * The one interface to the two kinds of store: panes (pane/) and sessions (session/).
 *
 * Tumbling, hopping and cumulative windows are merged from panes. Each session is stored by itself.
 * The flush, repair and live reads do their work through these methods, and ask for no kind.
 */
#ifndef WM_FLUSH_METHODS_H
#define WM_FLUSH_METHODS_H

#include "flush/result.h"
#include "merge/unpublished.h"

struct WmChange;
struct WmErasure;
struct WmFollower;
struct WmRescan;

typedef struct WmStoreMethods
{
	const WmReadMethods *read;

	/*
	 * Whether later events have changed the window of a result row, which a flush has yet to
	 * replace. NULL where a window's bounds never change.
	 */
	bool (*has_moved)(const WmRollup *rollup, WmWindow window, WmKey key, Snapshot snapshot);

	/* Raises an error if the rollup could miss a followed change. May be NULL. */
	void (*check_can_follow)(const WmStream *stream, const WmRollup *rollup);

	/* The rest need the flush lock. */

	/* Adds the groups of one pane of a WmPaneSet, as changed by this flush. */
	void (*add)(WmFlush *flush, const WmStore *store, const WmLocalPane *pane);

	/* Applies the journal's changes: see merge/changes.h. */
	void (*follow)(WmFlush *flush, struct WmFollower *follower);

	/* Publishes the changed windows that end by "horizon" and are ready, or with "force" all. */
	void (*publish)(WmFlush *flush, const WmStore *store, WmResults *results, TimestampTz horizon,
					bool force);

	/* Publishes the group of a result_error letter again. */
	void (*retry)(const WmStore *store, WmResults *results, const WmLetterRow *letter);

	/* Removes the rows that such a letter says are out of date. */
	void (*give_up)(const WmStore *store, WmResults *results, const WmLetterRow *letter);

	/* The end of the first window that awaits publishing, or WM_NEVER. */
	TimestampTz (*next_end)(const WmRollup *rollup);

	/* The front of what has state (see storage/fronts.h), or WM_NEVER. */
	TimestampTz (*first_kept)(const WmRollup *rollup);

	/* The first end after that time among the windows that have state, or WM_NEVER. */
	TimestampTz (*first_end_after)(const WmRollup *rollup, TimestampTz time);

	/* Drops the state of the windows that end by then, unless they have a withheld result. */
	void (*forget)(WmFlush *flush, const WmStore *store, TimestampTz through);

	/* Drops the record of the windows that end by then, and adds them to a list of WmExpired. */
	bool (*expire)(const WmRollup *rollup, TimestampTz through, List **spans);

	/* Forgets the windows that had results, after the result table was truncated. */
	void (*truncate)(WmFlush *flush, const WmStore *store);

	/* Visits the published windows whose state is gone and that end after that time, in order. */
	void (*visit_forgotten)(const WmFlush *flush, const WmRollup *rollup, TimestampTz after,
							WmWindowVisitor visit, void *arg);

	/* Moves each group that is stored under another hash than its key has now. See mend.h. */
	void (*rehash)(WmFlush *flush, const WmStore *store);

	/* Brings the rollup's zone rules, and its stored windows, up to date. May be NULL. */
	void (*follow_zone)(WmFlush *flush, int32 rollup_id);

	/* Drops, unread, the state that a forced refresh of the range will replace. May be NULL. */
	void (*discard)(struct WmRescan *rescan, WmWindow range);

	/* Computes the windows that overlap the range again from the stored rows. */
	void (*refresh)(struct WmRescan *rescan, WmWindow range);

	/* Removes the matching groups from the state, and their events from the records of windows. */
	void (*erase)(struct WmErasure *erasure);

	/* For a new query (repair/history.h): finds the complete windows, and later computes them. */
	void (*judge_history)(struct WmChange *change, struct WmRescan *rescan);
	void (*change_history)(struct WmChange *change, struct WmRescan *rescan);
} WmStoreMethods;

extern const WmStoreMethods wm_pane_methods;
extern const WmStoreMethods wm_session_methods;

static inline const WmStoreMethods *
wm_methods(const WmRollup *rollup)
{
	return rollup->window.kind == WM_SESSION ? &wm_session_methods : &wm_pane_methods;
}

#endif
