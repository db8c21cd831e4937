/*
 * The watermark in shared memory: a copy of the latest committed state row, for writers.
 */
#ifndef WM_MARKS_H
#define WM_MARKS_H

#include "miscadmin.h"

#include "catalog/stream.h"
#include "state/shared.h"

static inline WmSlotKey
wm_stream_key(const WmStream *stream)
{
	return (WmSlotKey){MyDatabaseId, stream->installation, stream->id};
}

/*
 * The marks of the latest committed flush, or of this transaction's own. They hold until
 * wm_marks_generation moves or a subtransaction aborts, unless the result is false: another
 * transaction's flush is then about to commit.
 *
 * A rollup's own final cut usually follows from the watermark. While a stray holds one back, the
 * marks are not shared, and "held_cuts" is a copy of the state row's "own_cuts". Else it is NULL.
 */
extern bool wm_read_marks(const WmStream *stream, WmMarks *marks, ArrayType **held_cuts);

/* The state row, for the holder of the flush lock; and the only way to write it. */
extern WmStreamStateRow wm_load_state(int32 stream_id);
extern void wm_save_state(WmStreamStateRow *state);

#endif
