/*
 * The stored record of which rows a trigger has taken. All of it needs the poll lock.
 */
#ifndef WM_TRIGGER_DELIVERED_H
#define WM_TRIGGER_DELIVERED_H

#include "storage/trigger_rows.h"
#include "trigger/identity.h"

typedef enum WmMatching
{
	WM_MATCH_KEYS,    /* an identity covers every row that has it */
	WM_MATCH_REPEATS, /* it covers as many rows as the times that it was recorded */
	WM_MATCH_TIMES    /* likewise, but only its time is compared */
} WmMatching;

/* Tells the new rows of one scan from those that were taken before. */
typedef struct WmSieve WmSieve;

/* With "sees_own", it also matches the identities that are recorded during its own scan. */
extern WmSieve *wm_make_sieve(const WmPolled *polled, const WmProgressRow *progress,
							  WmMatching matching, bool sees_own);

/* Sets the novelty of the scan's next rows. */
extern void wm_sift(WmSieve *sieve, WmFoundRow *rows, int count);

/*
 * The same for identities that stand for stretches of time: the first half of the digest is a key,
 * the second the start, and the time the end. A row is taken if a recorded stretch of its key
 * overlaps it. The rows of one key must not overlap each other.
 */
extern void wm_sift_stretches(WmSieve *sieve, WmFoundRow *rows, int count);

typedef struct WmRecorder WmRecorder;

extern WmRecorder *wm_make_recorder(WmProgressRow *progress);

/*
 * Identities of different kinds never share a block. A block is kept until the floor passes its
 * last time, so one row from the far future would otherwise keep its neighbours for years.
 */
extern void wm_record(WmRecorder *recorder, const WmIdentity *identity, int kind);
extern void wm_flush_recorder(WmRecorder *recorder);

/* Deletes the blocks that end in [from, before), among those with an id up to "last_id". */
extern void wm_forget_delivered(WmProgressRow *progress, TimestampTz from, TimestampTz before,
								int64 last_id);

/* Gives one or two new times for a recorded one, and returns how many. */
typedef int (*WmTimeMover)(TimestampTz time, TimestampTz *times, void *arg);

/* Rewrites the blocks that end at or after "from", with new times and the same digests. */
extern void wm_move_delivered(const WmTriggerRow *trigger, WmProgressRow *progress,
							  TimestampTz from, WmTimeMover move, void *arg);

#endif
