/*
 * Taking hold of a stream for a command: rights, locks, and only then its rows.
 */
#ifndef WM_CLAIM_H
#define WM_CLAIM_H

#include "storage/lockdefs.h"

#include "storage/rows.h"

/*
 * These check the caller's ownership of the stream's table, take its locks with the table's in
 * "mode", and then read the row. The table may be gone, and the definition need not compile.
 */
extern WmStreamRow wm_claim_stream(Oid relid, LOCKMODE mode);
extern WmRollupRow wm_claim_rollup(Oid relid, LOCKMODE mode, WmStreamRow *stream);

/*
 * The same locks, without a check of rights, wherever the stream is once they are held. False if it
 * has been dropped.
 */
extern bool wm_lock_stream_by_id(int32 id, LOCKMODE mode, WmStreamRow *stream);

#endif
