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

struct WmFollower;
struct WmUnpublished;

/* The part of flush/methods.h that a reader uses. It needs no lock of the flush's. */
typedef struct WmReadMethods
{
	/* Whether the journal's events of a pane can matter within the reader's bounds. May be NULL. */
	bool (*wants_pane)(const WmPaneBounds *pane, void *reader);

	/* Works out what the journal's changes do: see changes.h. */
	void (*follow)(struct WmFollower *follower);

	/* Visits the groups. It may be called again, unless the reader has visits_once. */
	void (*visit)(struct WmUnpublished *reader);

	/* For the planner: about how many there are, from a sample of the flushed state. */
	double (*estimate)(const WmStream *stream, const WmRollup *rollup);
} WmReadMethods;

typedef struct WmUnpublished
{
	/* Set by the caller. */
	const WmReadMethods *methods;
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

extern void wm_unpublished_end(WmUnpublished *reader);

#endif
