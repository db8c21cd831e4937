/*
 * The few newest event times of a stream or a source, from which its watermark follows.
 *
 * jump_quorum of them are kept. Under max_jump, an event counts for the watermark only while it is
 * within that of the oldest of them.
 */
#ifndef WM_NEWEST_H
#define WM_NEWEST_H

#define WM_MAX_JUMP_QUORUM 1000

typedef struct WmNewest
{
	int count;
	int capacity;
	TimestampTz
		*times; /* oldest first; it slides through "space", so that adding the newest is quick */
	TimestampTz *space_end;
	TimestampTz space[FLEXIBLE_ARRAY_MEMBER];
} WmNewest;

extern WmNewest *wm_newest_create(int capacity);
extern void wm_newest_insert(WmNewest *newest, TimestampTz time);

static inline void
wm_newest_add(WmNewest *newest, TimestampTz time)
{
	TimestampTz *end = newest->times + newest->count;

	if (newest->count >= newest->capacity && time >= end[-1] && end < newest->space_end)
	{
		*end = time;
		newest->times++;
	}
	else if (newest->count < newest->capacity || time > newest->times[0])
		wm_newest_insert(newest, time);
}

/* The latest time that may move the watermark. */
extern TimestampTz wm_jump_limit(const WmNewest *newest, int64 max_jump);

/* The newest time up to "limit", or WM_NO_TIME. */
extern TimestampTz wm_newest_within(const WmNewest *newest, TimestampTz limit);

/* Takes every time back to at most "limit". */
extern void wm_newest_cap(WmNewest *newest, TimestampTz limit);

#endif
