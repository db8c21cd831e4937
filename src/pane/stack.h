/*
 * Publishing, refreshing and repairing the windows of stacked rollups. See flush/stack.h.
 */
#ifndef WM_PANE_STACK_H
#define WM_PANE_STACK_H

#include "flush/result.h"
#include "merge/survey.h"

/* Writes the rows that differ from the query over the rows beneath. False for a fixed window. */
extern bool wm_publish_stacked(WmResults *results, const WmSurveyedWindow *window);

/* The same for the group of a result_error letter. */
extern void wm_retry_stacked(WmResults *results, const WmLetterRow *letter);

/*
 * After a repair of a rollup, publishes the changed windows above it, and its own if it is stacked:
 * those that are closed or were published before, and those in the range that have ended by the
 * clock.
 */
extern void wm_settle_stack(WmFlush *flush, const WmRollup *rollup, WmWindow range);

#define WM_NO_RANGE ((WmWindow){WM_NO_TIME, WM_NO_TIME})

/* Computes the windows that overlap the range again. Fixed ones take "force". */
extern void wm_refresh_stacked(WmFlush *flush, const WmRollup *rollup, WmWindow range, bool force);

#endif
