/*
 * Judging an event and counting it: the one path that every event takes.
 */
#ifndef WM_WRITER_H
#define WM_WRITER_H

#include "ingest/batch.h"

/* Fill in the first three fields and zero the rest. */
typedef struct WmWriter
{
	Oid relid;
	bool stored;           /* the events are rows of the stream's table */
	TupleTableSlot *event; /* virtual, with the table's columns */

	WmBatch *batch;
	uint64 generation; /* of the buffer, when "batch" was found */

	/*
	 * In a parallel plan the caller also sets "batch", which is its own and keeps its marks, and
	 * this. An event's dead letter is then only noted here, for wm_record_noted_letter.
	 */
	StringInfo letter;
} WmWriter;

/* Has the next event judged by the clock and the watermark of its own moment. */
static inline void
wm_writer_begin_statement(WmWriter *writer)
{
	writer->generation = 0;
}

extern WmVerdict wm_write_event(WmWriter *writer);

/*
 * What wm_write_event tries first. It takes an event that needs no memory and runs no code of the
 * user's: each rollup has a plain queue, and has counted an event of the same pane under the same
 * marks, whose verdict this one shares. Otherwise it counts nothing, and is false.
 */
extern bool wm_write_plain_event(WmWriter *writer, const Datum *values, const bool *nulls,
								 WmVerdict *verdict);

extern void wm_record_noted_letter(const WmStream *stream, const TupleTableSlot *event,
								   WmReader note);

/*
 * Tries a bad event again in these rollups (a list of ids), and leaves in the list those that
 * still do not count it. Changes no total and makes no dead letter. "holds_id" is the letter's, and
 * is set if the event now gains its id.
 */
extern WmVerdict wm_rewrite_event(WmWriter *writer, List **rollup_ids, bool *holds_id);

/* Counts an UPDATE or DELETE that reaches no result. These are the row's valid times, old and new.
 */
extern void wm_ignore_change(WmWriter *writer, const TimestampTz *times, int count);

/* For follow.c. Between these two, memory is the batch's scratch space. */
extern MemoryContext wm_enter_batch(WmWriter *writer);
extern void wm_leave_batch(WmWriter *writer, MemoryContext caller);

/* Judges the batch's row in one rollup, and counts nothing. Gives a group of it alone, or NULL. */
extern WmVerdict wm_try_event(WmBatch *batch, int rollup, TimestampTz time, WmGroup **group);

/* Deals with a stored row as on_bad_event says. "missed" is NIL if its time is at fault. */
extern void wm_set_row_aside(const WmWriter *writer, WmVerdict verdict, TimestampTz time,
							 List *missed);

#endif
