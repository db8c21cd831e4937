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

#endif
