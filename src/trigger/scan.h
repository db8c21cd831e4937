/*
 * Reading a source's rows from some time on, oldest first, a chunk at a time.
 *
 * Everything here needs a connection to SPI, and runs as the trigger's creator.
 */
#ifndef WM_TRIGGER_SCAN_H
#define WM_TRIGGER_SCAN_H

#include "trigger/identity.h"
#include "trigger/memo.h"

#define WM_MAX_CHUNK_ROWS 32768

typedef struct WmPolledScan WmPolledScan;

/* Reads under the active snapshot. Unless "timeout" is 0, it limits each wait for the source. */
extern WmPolledScan *wm_begin_polled_scan(const WmPolled *polled, WmMemo *memo, TimestampTz since,
										  int64 timeout);

/* Call this first, to read only rows at the very time "since", and not the first "ties" of them. */
extern void wm_resume_among_ties(WmPolledScan *scan, int64 ties);

/*
 * Returns up to "wanted" rows, fewer if they are wide, and 0 at the end. It sets their tuple,
 * time and ties. They last until the next call.
 */
extern int wm_read_chunk(WmPolledScan *scan, int wanted, WmFoundRow **rows);
extern void wm_end_polled_scan(WmPolledScan *scan);

/* The parts of a scan, for a reader with a query of its own. */

/* SELECT and the columns, in the polled layout. */
extern char *wm_select_polled(const WmPolled *polled);

/* Changes the planner's settings, until AtEOXact_GUC is given the level returned. */
extern int wm_plan_for_polling(const WmPolled *polled);

/* Checks a new cursor's columns, and pins it, so that a handler's CLOSE ALL cannot close it. */
extern void wm_hold_polled_cursor(const WmPolled *polled, Portal portal);

#endif
