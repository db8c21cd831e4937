/*
 * The frame around everything that changes a stream's state: its locks, its state row, and the
 * role that user code runs as.
 */
#ifndef WM_FLUSH_FRAME_H
#define WM_FLUSH_FRAME_H

#include "base/role.h"
#include "state/blocks.h"
#include "time/newest.h"

/* Which errors in the work on one rollup leave the stream's others to go on. */
typedef enum WmIsolation
{
	WM_ISOLATE_NONE,
	WM_ISOLATE_MOST, /* not a trigger's, nor damage: for a caller who can be told */
	WM_ISOLATE_ALL
} WmIsolation;

typedef struct WmFlush
{
	const WmStream *stream;
	WmStreamStateRow state; /* saved at the end if "changed" */
	WmNewest *newest;       /* stands for state.newest */
	bool changed;
	bool state_is_ours; /* this transaction wrote it, so other writers cannot see it yet */
	int64 flush_id;
	TimestampTz clock;
	TimestampTz first_flush_at; /* since the server started */
	TimestampTz look_again_at;  /* when the watermark may move although no event has come */
	TimestampTz *safe_cuts;     /* see wm_find_safe_cuts */
	int64 rows_written;
	WmIsolation isolation;
	List *failed;    /* the ids of the rollups whose work has failed */
	List *revisions; /* see wm_revised_groups */
	List *warned_of; /* the ids of the stacked rollups that could not follow a change */

	struct WmFlush *outer;
	WmSavedRole caller;
	const WmRollup *acting_for; /* NULL: the stream */
} WmFlush;

/*
 * Locks the stream, writes this transaction's events to the journal, and does the work in a memory
 * context of its own. If nothing changed, nothing is written. Returns rows_written.
 */
extern int64 wm_with_flush(Oid relid, void (*work)(WmFlush *flush, void *arg), void *arg);

/*
 * Does some work on the stream's rollup at that position, unless earlier work on it has failed. An
 * error that the flush isolates undoes this work alone, and shows in the stream's status.
 */
typedef void (*WmRollupWork)(WmFlush *flush, const WmRollup *rollup, void *arg);
extern void wm_work_on_rollup(WmFlush *flush, int position, WmRollupWork work, void *arg);

/* From here on, user code runs as the owner of that rollup's table. */
extern void wm_act_for(WmFlush *flush, const WmRollup *rollup);

/* And as the stream's owner again, with its first rollup's search_path, as when the flush began. */
extern void wm_act_for_stream(WmFlush *flush);

/* The times that a stored row may have been counted with so far. */
extern WmWindow wm_times_of_stored_rows(const WmFlush *flush);

extern WmStore wm_flush_store(const WmFlush *flush, const WmRollup *rollup);

/*
 * Tells every backend that the stream's or a rollup's row has changed, and reloads flush->stream.
 */
extern void wm_flush_redefined(WmFlush *flush);

/* The flush that this session is in the middle of for that stream, or NULL. */
extern WmFlush *wm_running_flush(Oid relid);

/* Refuses to come back into a stream from user code that its flush is running. */
extern void wm_refuse_during_flush(Oid relid);

extern WmNewest *wm_load_newest(const WmStream *stream, ArrayType *times);
extern ArrayType *wm_newest_array(const WmNewest *newest);

#endif
