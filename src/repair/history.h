/*
 * What a new query does to a rollup's history. command/alter.h has the steps, and each kind of
 * store does its part through flush/methods.h.
 */
#ifndef WM_REPAIR_HISTORY_H
#define WM_REPAIR_HISTORY_H

#include "repair/rescan.h"
#include "time/spans.h"

/* How much of the history a change reaches. Each level includes those before it. */
typedef enum WmReach
{
	WM_REACH_NOTHING,
	WM_REACH_NOT_FINAL, /* these windows are published again */
	WM_REACH_COMPLETE,  /* these are computed again */
	WM_REACH_ALL        /* and every window must be complete */
} WmReach;

typedef struct WmChange
{
	int32 rollup_id;
	MemoryContext home;
	const WmPlan *old;
	WmPlan plan; /* what it kept of the old one comes first, in the old order */
	WmLineage lineage;
	WmReach reach;
	bool adds_key;
	bool drops_key;
	bool changes_joins;
	bool changes_where; /* or the joins */
	List *old_outputs;  /* for each output, the old one of its name, or -1 */
	List *redefined;    /* the outputs whose old values have lost their meaning */

	/* What the first flush has found. */
	WmSpans kept;                /* the panes that are not computed again */
	WmSpans incomplete;          /* of those, the ones that may still have a window published */
	List *complete_final;        /* of WmWindow, in order of end and then start */
	TimestampTz expired_through; /* retention has deleted the windows that end by then */
	int64 events;                /* in what is to be computed again */
	Bitmapset *used_before;      /* the stream's columns in use */
	bool old_query_fails;        /* on some stored row */
} WmChange;

/* The stretches in which the stored rows are known to differ from those that were counted. */
extern WmSpans wm_spoiled_spans(const WmRollup *rollup);

/* Refuses the change if it needs every window to be complete. */
extern void wm_note_incomplete(const WmChange *change, const WmRollup *rollup, WmWindow window);

/* The same, for a window that has results or state, which then lack what the change adds. */
extern void wm_keep_incomplete(WmChange *change, const WmRollup *rollup, WmWindow window);

/* Refuses the change if the new query has lost events, though it has the old WHERE. */
extern void wm_require_same_events(const WmChange *change, const WmRescan *rescan, int64 events);

/* A copy, under whose id rows can be counted without touching the rollup's own state. */
extern WmRollup *wm_draft_of(const WmRollup *rollup);

#endif
