/*
 * Where a rollup's panes or sessions begin, in the indexes that a flush reads as queues.
 *
 * While any old snapshot is open, the rows that flushes have deleted or changed stay in those
 * indexes, ahead of the live ones. So the state row keeps the first live key of each, its front,
 * and the next flush begins its scans there. Saving a row lowers the fronts to its keys. Only the
 * end of a flush raises them, so a subtransaction that is rolled back leaves them merely too low.
 *
 * Panes and sessions can therefore be saved only while their stream's fronts are in use.
 */
#ifndef WM_STORAGE_FRONTS_H
#define WM_STORAGE_FRONTS_H

#include "datatype/timestamp.h"
#include "utils/array.h"
#include "utils/snapshot.h"

/*
 * One rollup's two fronts. Stored as three bigints; a rollup that has none is scanned from the
 * beginning.
 */
typedef struct WmFront
{
	int64 rollup_id;
	TimestampTz due;  /* the least next_end */
	TimestampTz kept; /* the least start of a pane, or forget_at of a session that has state */
} WmFront;

typedef struct WmFronts
{
	WmFront *all;
	int count;
	bool lowered;
} WmFronts;

extern WmFronts *wm_load_fronts(ArrayType *stored);
extern ArrayType *wm_fronts_array(const WmFront *all, int count);

/* For the holder of the stream's flush lock; NULL for none. Returns those that were in use. */
extern WmFronts *wm_use_fronts(WmFronts *fronts);

/* For the named stores. An older snapshot may see rows before the fronts, and so gets none. */
extern WmFront wm_front(int32 rollup_id, Snapshot snapshot);
extern void wm_lower_front(int32 rollup_id, TimestampTz due, TimestampTz kept);

#endif
