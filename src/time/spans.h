/*
 * A set of instants, held as stretches of time.
 */
#ifndef WM_TIME_SPANS_H
#define WM_TIME_SPANS_H

#include "time/window.h"

/* All zero is the empty set. */
typedef struct WmSpans
{
	WmWindow *all; /* after wm_spans_tidy: in order, and none touches another */
	int count;
	int capacity;
} WmSpans;

/* The array is made in "home". */
extern void wm_spans_add(WmSpans *spans, WmWindow span, MemoryContext home);
extern void wm_spans_tidy(WmSpans *spans);

/* The set must be tidy. */
extern bool wm_spans_overlap(const WmSpans *spans, WmWindow window);

#endif
