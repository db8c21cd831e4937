/*
 * A batch: the events that one subtransaction has ingested into one stream, added up in memory.
 *
 * An error while a batch is being changed aborts the subtransaction that owns it, which discards
 * it, so a half-counted event is never seen.
 */
#ifndef WM_BATCH_H
#define WM_BATCH_H

#include "lib/ilist.h"

#include "ingest/accumulate.h"
#include "state/changes.h"
#include "state/cuts.h"
#include "state/shared.h"
#include "state/tally.h"

/* How many events may pass between looks at the size of the buffer, and at marks in doubt. */
#define WM_CHECK_INTERVAL 512

typedef struct WmBatch
{
	dlist_node link;
	SubTransactionId owner;
	MemoryContext home; /* holds all of it */
	bool busy;          /* user code is being run for it */

	const char *why[WM_VERDICTS]; /* the event at hand is bad, where the usual cause is not it */
	WmIdRow claim;                /* the id that the event at hand has claimed */
	const WmStream *stream;
	WmMarks marks;
	ArrayType *held_cuts; /* see wm_read_marks */
	uint64 marks_generation;
	uint64 marks_reading; /* counts the times that they were read */
	bool marks_settled;
	TimestampTz clock;
	int until_check;
	bool is_plain; /* see wm_write_plain_event */

	ExprContext *context;
	StringInfoData key;
	WmTally tally;
	List *changes;       /* records of followed changes */
	WmRowForm *row_form; /* NULL until the first */
	WmAccumulator rollups[FLEXIBLE_ARRAY_MEMBER];
} WmBatch;

static inline TimestampTz
wm_batch_final_cut(const WmBatch *batch, const WmRollup *rollup)
{
	const WmCuts *held;

	if (likely(!rollup->has_own_lateness))
		return batch->marks.final_cut;
	held = batch->held_cuts == NULL ? NULL : wm_find_own_cuts(batch->held_cuts, rollup->id);
	return held != NULL ? held->final_cut
						: wm_final_cut(batch->marks.watermark, rollup->allowed_lateness);
}

/* Takes the writers' locks. Lives under TopTransactionContext. */
extern WmBatch *wm_batch_create(Oid relid);

/* Replaces a batch that is in no buffer by an empty one, with the same definition and marks. */
extern WmBatch *wm_batch_renew(WmBatch *old);

/* Reads the marks again. False when the stream's definition has changed since the batch began. */
extern bool wm_batch_refresh(WmBatch *batch);

/* Its journal records, as a list of StringInfo in the batch's own memory. */
extern List *wm_batch_pack(WmBatch *batch);

extern bool wm_batch_may_close_window(const WmBatch *batch);

#endif
