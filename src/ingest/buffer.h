/*
 * The transaction buffer: a transaction's events until they are written to the journal, which is
 * at pre-commit, or sooner when they outgrow work_mem.
 */
#ifndef WM_BUFFER_H
#define WM_BUFFER_H

#include "ingest/batch.h"

/* A pointer to a batch is good while this stays the same. */
extern uint64 wm_buffer_generation;

/* The current subtransaction's batch for the stream. */
extern WmBatch *wm_buffer_batch(Oid relid);

/* Notes that a stored row of that time may not be counted, in any of the stream's rollups. */
extern void wm_buffer_unclean(Oid relid, TimestampTz time);

/* Closes the batch. The next event begins another. */
extern void wm_buffer_close_batch(WmBatch *batch);

/* Closes the current subtransaction's batches, and writes what it can, if they are too large. */
extern void wm_buffer_limit(void);

/* Adds journal records that were packed elsewhere. Call wm_buffer_batch first. */
extern void wm_buffer_add(const WmStream *stream, WmReader records);

/* Writes all of the transaction's events to the journal, where its next snapshot sees them. */
extern void wm_buffer_write(void);

/* Visits the stream's journal records that this transaction has not yet written. False if none. */
extern bool wm_buffer_visit(int32 stream_id, void (*visit)(WmReader records, void *arg), void *arg);

#endif
