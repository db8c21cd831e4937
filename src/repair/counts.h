/*
 * Numbers that are noted at instants, and added up over any stretch of time.
 */
#ifndef WM_REPAIR_COUNTS_H
#define WM_REPAIR_COUNTS_H

#include "time/window.h"

typedef struct WmCount
{
	TimestampTz time;
	int64 count;
	int64 earlier; /* the sum of those before it */
} WmCount;

typedef struct WmCounts
{
	WmCount *all; /* after wm_counts_tidy: in order, and one for each instant */
	int length;
	int capacity;
} WmCounts;

/* It stays in the current memory context, and its size follows the number of distinct instants. */
extern WmCounts wm_counts(void);

extern void wm_counts_add(WmCounts *counts, TimestampTz time, int64 count);
extern void wm_counts_tidy(WmCounts *counts);

/* The counts must be tidy. */
extern int64 wm_counts_within(const WmCounts *counts, WmWindow range);

#endif
