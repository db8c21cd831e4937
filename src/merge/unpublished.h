/*
 * The groups that a forced flush would write if it ran with a reader's snapshot. Nothing is
 * written.
 */
#ifndef WM_MERGE_UNPUBLISHED_H
#define WM_MERGE_UNPUBLISHED_H

#include "utils/hsearch.h"

#include "merge/survey.h"
#include "state/blocks.h"

/* "replaced" are the windows of the group's result rows that its new row would replace. */
typedef void (*WmUnpublishedVisitor)(WmWindow window, WmGroup *group, MemoryContext home,
									 const WmWindow *replaced, int count, void *arg);

typedef struct WmUnpublished
{
	/* Set by the caller. */
	WmStore store;
	WmUnpublishedVisitor visit;
	void *arg;

	/* What a visit may be narrowed to. */
	WmWindowBounds bounds;
	WmHashFilter hashes;
	bool visits_once; /* so the journal is narrowed to them too */

	TimestampTz whole_through; /* a window that ends later is not visited, unless it is a session */
	MemoryContext context;
	List *unflushed; /* of WmPane */
	int64 unflushed_bytes;

	/* The windows of the last visit, for a next one with the same bounds. */
	MemoryContext survey_context;
	bool has_survey;
	WmWindowBounds surveyed;
	List *windows;

	struct WmFollower *follower; /* NULL unless the journal holds changes */
	List *islands;               /* of WmIsland: those that it has applied */
	HTAB *absorbed;              /* the tids of stored sessions that unflushed events have joined */
} WmUnpublished;

/* Reads the journal, and this transaction's events that are not yet in it. */
extern void wm_unpublished_begin(WmUnpublished *reader);

/* The visit_unpublished method of each kind of store. Either may be called again, unless
 * visits_once. */
extern void wm_visit_unpublished_windows(WmUnpublished *reader);
extern void wm_visit_unpublished_sessions(WmUnpublished *reader);

extern void wm_unpublished_end(WmUnpublished *reader);

#endif
