/*
 * What a trigger remembers of the windows that it has fired on. All of it needs the poll lock.
 *
 * A result row's identity is its window and its keys, whatever its figures and revision, and it is
 * kept in the record of delivered rows. Since a refresh can delete a final row and write it again,
 * the record keeps the latest final windows too, up to a number of rows. The floor is the time
 * before which it has forgotten them.
 */
#ifndef WM_TRIGGER_FIRED_H
#define WM_TRIGGER_FIRED_H

#include "trigger/delivered.h"
#include "trigger/windows.h"

typedef struct WmFired
{
	const WmPolled *polled;
	const WmRollup *rollup;
	WmProgressRow *progress;
	WmIdentityKey *key;
	WmSieve *sieve;
	WmRecorder *recorder;
} WmFired;

extern WmFired *wm_open_fired(const WmPolled *polled, const WmRollup *rollup,
							  WmProgressRow *progress);

/* Sets the identity and novelty of result rows. A session is not new if it overlaps a fired one. */
extern void wm_recognize(WmFired *fired, WmFoundRow *rows, int count);

/* Raises the floor if too much is remembered, over windows that end by "through" at most. */
extern void wm_forget_fired(WmFired *fired, TimestampTz through, Snapshot snapshot);

#endif
