/*
 * A set of instants. See spans.h.
 */
#include "postgres.h"

#include "time/spans.h"

static int
by_start(const void *a, const void *b)
{
	const WmWindow *x = a;
	const WmWindow *y = b;

	return (x->start > y->start) - (x->start < y->start);
}

void
wm_spans_tidy(WmSpans *spans)
{
	int last = 0;

	if (spans->count == 0)
		return;
	qsort(spans->all, spans->count, sizeof(WmWindow), by_start);
	for (int i = 1; i < spans->count; i++)
	{
		if (spans->all[i].start > spans->all[last].end)
			spans->all[++last] = spans->all[i];
		else
			spans->all[last].end = Max(spans->all[last].end, spans->all[i].end);
	}
	spans->count = last + 1;
}

void
wm_spans_add(WmSpans *spans, WmWindow span, MemoryContext home)
{
	if (spans->all == NULL)
		spans->all = MemoryContextAlloc(home, (spans->capacity = 8) * sizeof(WmWindow));
	else if (span.start >= spans->all[spans->count - 1].start &&
			 span.end <= spans->all[spans->count - 1].end)
		return;

	if (spans->count == spans->capacity)
	{
		wm_spans_tidy(spans);
		if (spans->count > spans->capacity / 2)
			spans->all = repalloc_huge(spans->all, (spans->capacity *= 2) * sizeof(WmWindow));
	}
	spans->all[spans->count++] = span;
}

bool
wm_spans_overlap(const WmSpans *spans, WmWindow window)
{
	int low = 0;

	for (int high = spans->count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (spans->all[middle].end <= window.start)
			low = middle + 1;
		else
			high = middle;
	}
	return low < spans->count && spans->all[low].start < window.end;
}
