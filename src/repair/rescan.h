/*
 * Counting the rows of a stream's table for one rollup, as a backfill and a refresh do.
 */
#ifndef WM_REPAIR_RESCAN_H
#define WM_REPAIR_RESCAN_H

#include "tcop/dest.h"
#include "utils/hsearch.h"

#include "flush/frame.h"
#include "time/spans.h"

typedef struct WmRescan
{
	/* Set by the caller. */
	WmFlush *flush;
	const WmRollup *rollup;
	Snapshot snapshot;
	TimestampTz clock; /* by which rows are future */
	bool force;
	WmWindow pending;     /* its rows are left to a concurrent backfill, and not read */
	bool defers_warnings; /* of rows that are left out, to a later range if there is one */

	int64 rows;
	int64 failed_rows; /* under on_error => 'keep' */
	int64 unmatched_rows;
	bool has_failed_row;  /* or one whose key is too long, in any range so far */
	WmSpans future;       /* around the rows that were left out as future */
	HTAB *letter_times;   /* those of the stored dead letters, and whether a row had each */
	WmWindow letter_span; /* holds all of them */

	/* Set by wm_find_newcomers. */
	HTAB *newcomers; /* the times of the dead letters whose rows were read, by group */
	WmSpans purged;
	WmSpans doubted; /* may hold rows that are neither counted nor dead letters */
} WmRescan;

extern WmRescan wm_rescan(WmFlush *flush, const WmRollup *rollup, Snapshot snapshot, bool force);

/* Adds the rows of that range to the stored panes or sessions of "into": the rollup, or a copy. */
extern void wm_rescan_range(WmRescan *rescan, const WmRollup *into, WmWindow range);

/* Whether the row's time is valid, in the range, and neither future nor pending. */
extern bool wm_row_is_within(const WmRescan *rescan, const TupleTableSlot *row, WmWindow range,
							 TimestampTz *time);

/* Whether it is left out only for being future. */
extern bool wm_row_is_future(const WmRescan *rescan, const TupleTableSlot *row, WmWindow range,
							 TimestampTz *time);

/* Adds to "rows", with a NOTICE for each million. */
extern void wm_note_rows_read(WmRescan *rescan, int64 count);

/* Whether an event that was scanned has been left out after all. */
typedef bool (*WmLeftOut)(const WmRescan *rescan, WmKey key, TimestampTz time);

/* Notes in the dead letters of stored events that the rollup has counted them now, and in
 * its caveats that it has passed over future rows. */
extern void wm_note_recounted(const WmRescan *rescan, WmLeftOut left_out);

/*
 * Visits the time of each stored row that is a dead letter of the rollup, and that a scan counts.
 */
typedef void (*WmTimeVisitor)(TimestampTz time, void *arg);
extern void wm_visit_letter_times(const WmRescan *rescan, WmTimeVisitor visit, void *arg);

/*
 * Rows that a refresh counts for the first time must not pass for those that have gone. Call this
 * after its scan, before wm_require_no_fewer, and while letters and caveats are as they were.
 */
extern void wm_find_newcomers(WmRescan *rescan, WmWindow range);

/* A "group" is the hash of a session's key, or for other windows this. */
#define WM_ALL_GROUPS 0

/* Unless forced, these refuse to lose the events that a window has counted. */
extern void wm_require_stored(const WmRescan *rescan, WmWindow window, bool unstored);
extern void wm_require_no_fewer(const WmRescan *rescan, WmWindow window, int64 group, int64 before,
								int64 after);

/* The same for a window that retention has deleted, and for one that has imported rows. */
extern void wm_require_unchanged(const WmRescan *rescan, WmWindow window, bool unstored);
extern void wm_require_no_import(const WmRescan *rescan, WmWindow window, bool has_import);

/* A backfill or refresh publishes each window that it computes and that ends by this time. */
extern TimestampTz wm_ended_by(const WmFlush *flush);

/* Whether the stream's table, or a partition of it, takes any space. */
extern bool wm_has_stored_rows(const WmStream *stream);

/* Notes that the rows which the table holds now, if any, may not be counted in the rollup. */
extern void wm_doubt_stored_rows(const WmFlush *flush, int32 rollup_id);

#endif
