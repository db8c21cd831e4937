/*
 * Instants and fixed lengths of time, both in microseconds.
 */
#ifndef WM_INSTANT_H
#define WM_INSTANT_H

#include "common/int.h"
#include "datatype/timestamp.h"
#include "pgtime.h"

/* Before and after every instant. They are stored as -infinity and infinity. */
#define WM_NO_TIME DT_NOBEGIN
#define WM_NEVER DT_NOEND

#define WM_UNIX_EPOCH ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

/* The longest window, gap or shift: 1,000 years. */
#define WM_MAX_WINDOW_LENGTH (INT64CONST(366000) * USECS_PER_DAY)

/* Valid event times: the years 1 to 9999, which leaves room for any window around them. */
#define WM_TIME_MIN (INT64CONST(-730119) * USECS_PER_DAY)
#define WM_TIME_MAX (INT64CONST(2921940) * USECS_PER_DAY - 1)

/* Adds a length, negative too. Infinities stay, and a sum that is no timestamp becomes one. */
static inline TimestampTz
wm_time_add(TimestampTz time, int64 length)
{
	int64 sum;

	if (TIMESTAMP_NOT_FINITE(time))
		return time;
	if (pg_add_s64_overflow(time, length, &sum) || !IS_VALID_TIMESTAMP(sum))
		return length < 0 ? WM_NO_TIME : WM_NEVER;
	return sum;
}

/* The nearest valid event time. */
static inline TimestampTz
wm_valid_time(TimestampTz time)
{
	return Min(Max(time, WM_TIME_MIN), WM_TIME_MAX);
}

/* Division by a positive number, rounded towards minus infinity. */
static inline int64
wm_floor_div(int64 dividend, int64 divisor)
{
	return dividend / divisor - (dividend % divisor < 0);
}

/* For messages. */
extern char *wm_interval_text(const Interval *interval);

/* The length that extract(epoch FROM ...) gives. Refuses a negative, infinite or huge setting. */
extern int64 wm_interval_length(const Interval *interval, const char *setting);

#endif
