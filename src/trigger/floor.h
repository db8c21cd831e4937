/*
 * The floor: the time below which a trigger looks no more, and remembers nothing.
 */
#ifndef WM_TRIGGER_FLOOR_H
#define WM_TRIGGER_FLOOR_H

#include "storage/trigger_rows.h"
#include "trigger/polled.h"

extern WmFloor wm_floor_at(TimestampTz time);

/*
 * Call this before taking the snapshot of a scan from the floor. Returns how far the floor may
 * rise over the time that the scan then covers. It updates the floor's "next" and "writers".
 */
extern TimestampTz wm_floor_limit(const WmPolled *polled, WmProgressRow *progress,
								  TimestampTz clock);

#endif
