/*
 * Numbers by instant. See counts.h.
 */
#include "postgres.h"

#include "repair/counts.h"

#define FIRST_CAPACITY 64

WmCounts
wm_counts(void)
{
	return (WmCounts){palloc(FIRST_CAPACITY * sizeof(WmCount)), 0, FIRST_CAPACITY};
}

void
wm_counts_add(WmCounts *counts, TimestampTz time, int64 count)
{
	if (counts->length == counts->capacity)
	{
		wm_counts_tidy(counts);
		if (counts->length > counts->capacity / 2)
		{
			counts->all = repalloc(counts->all, 2 * sizeof(WmCount) * counts->capacity);
			counts->capacity *= 2;
		}
	}
	counts->all[counts->length++] = (WmCount){time, count};
}

static int
by_time(const void *a, const void *b, void *unused)
{
	const WmCount *x = a;
	const WmCount *y = b;

	return (x->time > y->time) - (x->time < y->time);
}

void
wm_counts_tidy(WmCounts *counts)
{
	int64 total = 0;
	int kept = 0;

	qsort_interruptible(counts->all, counts->length, sizeof(WmCount), by_time, NULL);
	for (int i = 0; i < counts->length; i++)
	{
		WmCount next = counts->all[i];

		if (kept > 0 && counts->all[kept - 1].time == next.time)
			counts->all[kept - 1].count += next.count;
		else
			counts->all[kept++] = (WmCount){next.time, next.count, total};
		total += next.count;
	}
	counts->length = kept;
}

static int64
sum_before(const WmCounts *counts, TimestampTz time)
{
	int low = 0;

	for (int high = counts->length; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (counts->all[middle].time < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low == 0 ? 0 : counts->all[low - 1].earlier + counts->all[low - 1].count;
}

int64
wm_counts_within(const WmCounts *counts, WmWindow range)
{
	return sum_before(counts, range.end) - sum_before(counts, range.start);
}
