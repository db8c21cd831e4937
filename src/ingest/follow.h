/*
 * Recording the changes of a stream that follows them, in the writer's batch.
 */
#ifndef WM_INGEST_FOLLOW_H
#define WM_INGEST_FOLLOW_H

#include "ingest/writer.h"

/* The rows are the old and the new one, as events. A DELETE has no new one. */
extern void wm_follow_change(WmWriter *writer, TupleTableSlot *old, TupleTableSlot *new);

/*
 * For an inserted row: true if it puts back one that this transaction has deleted. It is then
 * recorded as a change, and must not be ingested.
 */
extern bool wm_put_back(WmWriter *writer, TupleTableSlot *row);

/* Whether two events are the same, to the byte, in these columns. */
extern bool wm_same_in(const Bitmapset *columns, const TupleTableSlot *a, const TupleTableSlot *b);

#endif
