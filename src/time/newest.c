/*
 * The few newest event times. See newest.h.
 */
#include "postgres.h"

#include "time/instant.h"
#include "time/newest.h"

WmNewest *
wm_newest_create(int capacity)
{
	int room = 3 * capacity;
	WmNewest *newest = palloc(offsetof(WmNewest, space) + room * sizeof(TimestampTz));

	newest->count = 0;
	newest->capacity = capacity;
	newest->times = newest->space;
	newest->space_end = newest->space + room;
	return newest;
}

void
wm_newest_insert(WmNewest *newest, TimestampTz time)
{
	TimestampTz *times = newest->times;
	int at;

	if (times + newest->capacity == newest->space_end)
		times = newest->times = memmove(newest->space, times, newest->count * sizeof(TimestampTz));

	if (newest->count < newest->capacity)
	{
		for (at = newest->count++; at > 0 && times[at - 1] > time; at--)
			times[at] = times[at - 1];
	}
	else
	{
		for (at = 0; at + 1 < newest->count && times[at + 1] < time; at++)
			times[at] = times[at + 1];
	}
	times[at] = time;
}

TimestampTz
wm_jump_limit(const WmNewest *newest, int64 max_jump)
{
	return max_jump == 0 || newest->count == 0 ? WM_NEVER : wm_time_add(newest->times[0], max_jump);
}

TimestampTz
wm_newest_within(const WmNewest *newest, TimestampTz limit)
{
	for (int i = newest->count - 1; i >= 0; i--)
	{
		if (newest->times[i] <= limit)
			return newest->times[i];
	}
	return WM_NO_TIME;
}

void
wm_newest_cap(WmNewest *newest, TimestampTz limit)
{
	for (int i = 0; i < newest->count; i++)
		newest->times[i] = Min(newest->times[i], limit);
}
