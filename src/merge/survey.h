/*
 * From panes that have changed to the windows that hold them, and on to those windows' groups.
 * A flush and a live read both go this way. The work follows the occupied panes alone.
 */
#ifndef WM_MERGE_SURVEY_H
#define WM_MERGE_SURVEY_H

#include "state/blocks.h"

typedef struct WmPane
{
	WmPaneRow row;     /* without a tid for events that are still in the journal */
	List *blocks;      /* given with those; listed when needed for a stored pane */
	bool hides_stored; /* it has the stored pane's groups too, with some of them replaced */
} WmPane;

typedef struct WmSurveyedWindow
{
	WmWindow bounds;
	WmPane *panes; /* in order, in an array that all the survey's windows share */
	int pane_count;

	int64 events;
	bool unstored;
	int64 changed_by;
	TimestampTz changed_at;
	WmWindowRow published; /* all zero if it never was */
	int64 since;           /* only groups that a later flush has changed are wanted */
} WmSurveyedWindow;

/*
 * The windows that hold one of the "due" WmPaneRows and end from its next_end to "horizon", in
 * order. "unflushed" are WmPanes to be counted beside the stored ones.
 */
extern List *wm_survey_windows(const WmStore *store, List *due, const List *unflushed,
							   TimestampTz horizon);

typedef struct WmTimeBounds
{
	TimestampTz least;
	TimestampTz most;
} WmTimeBounds;

typedef struct WmWindowBounds
{
	WmTimeBounds start;
	WmTimeBounds end;
} WmWindowBounds;

#define WM_ALL_WINDOWS ((WmWindowBounds){{WM_NO_TIME, WM_NEVER}, {WM_NO_TIME, WM_NEVER}})

static inline bool
wm_is_within(WmWindow window, WmWindowBounds bounds)
{
	return window.start >= bounds.start.least && window.start <= bounds.start.most &&
		   window.end >= bounds.end.least && window.end <= bounds.end.most;
}

/* False if none of a pane's windows is within the bounds. */
static inline bool
wm_pane_may_serve(TimestampTz start, TimestampTz first_end, TimestampTz last_end,
				  WmWindowBounds bounds)
{
	return start >= bounds.start.least && first_end <= bounds.end.most &&
		   last_end >= bounds.end.least;
}

/*
 * As wm_survey_windows, for the windows within these bounds. No pane of any other window is looked
 * up.
 */
extern List *wm_survey_within(const WmStore *store, List *due, const List *unflushed,
							  WmWindowBounds bounds);

static inline bool
wm_awaits_publishing(const WmSurveyedWindow *window)
{
	return window->changed_by > window->published.published_by;
}

/*
 * Lists, in the current memory context, the blocks of those of these windows' panes that lack them.
 */
extern void wm_list_blocks(const WmStore *store, const List *windows);

typedef void (*WmGroupVisitor)(const WmSurveyedWindow *window, WmGroup *group, MemoryContext home,
							   void *arg);

/* Visits the wanted groups of some of a survey's windows, which must be in order. */
extern void wm_merge_windows(const WmStore *store, const List *windows, WmHashFilter filter,
							 WmGroupVisitor visit, void *arg);

#endif
