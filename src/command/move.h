/*
 * The parts of wm_move_stream.
 */
#ifndef WM_COMMAND_MOVE_H
#define WM_COMMAND_MOVE_H

#include "nodes/pg_list.h"
#include "storage/rows.h"

/* move_locks.c */

/* Both tables with their partitions, the live views, and both flush locks. All below need these. */
extern void wm_lock_for_move(const WmStreamRow *stream, Oid target);

/* move_rollups.c */

/* Raises an error unless the target has each column in use, exactly as the stream's table does. */
extern void wm_check_moved_columns(const WmStreamRow *stream, Oid target);

/* Makes each rollup's query read the target. */
extern void wm_move_rollups(const WmStreamRow *stream, Oid target);

/* move_triggers.c */

/*
 * While the stream is still at its table: locks the polling triggers that feed it, and returns
 * their WmTriggerRows. Those that read the table itself deliver what is waiting there.
 */
extern List *wm_hold_feeding_triggers(Oid from, Oid target);

/* Once the stream's row names the target. */
extern void wm_move_feeding_triggers(const List *triggers, Oid from, Oid target);

#endif
