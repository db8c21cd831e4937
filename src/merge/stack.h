/*
 * The groups of a stacked rollup's window, from the rows beneath it. A flush and a live read both
 * go this way, and nothing here writes. The rows take the place of events: they go through the same
 * accumulator, and the groups through the same finisher.
 */
#ifndef WM_MERGE_STACK_H
#define WM_MERGE_STACK_H

#include "executor/tuptable.h"
#include "utils/hsearch.h"

#include "catalog/results.h"
#include "state/blocks.h"

/* "failure" is NULL, or why a row could not be added to the group, which then has no result. */
typedef void (*WmStackedVisitor)(WmWindow window, WmGroup *group, MemoryContext home,
								 const char *failure, void *arg);

typedef struct WmStacker
{
	/* Set by the caller, who has become the rollup's owner. */
	const WmRollup *rollup;
	const WmRollup *beneath;
	Snapshot snapshot; /* an MVCC one */
	WmStackedVisitor visit;
	void *arg;

	/* If set, only the groups of these keys are wanted, and their rows are found by the index. */
	const WmGroups *only;

	/* For a live read: the tids of the stored rows beneath that do not count, or NULL. */
	HTAB *replaced;

	/* And the rows that count besides, with the live view's columns. NULL after the last. */
	TupleTableSlot *(*next_unpublished)(WmWindow window, bool is_first, void *arg);
} WmStacker;

/*
 * Visits the window's groups. A group that has a result row or a
 * withheld result, and no row beneath, comes with no events. A row beneath whose keys cannot be
 * evaluated fails the group whose keys are all NULL. What does not fit in memory is done a range of
 * hashes at a time.
 */
extern void wm_visit_stacked_groups(const WmStacker *stacker, WmWindow window);

#endif
