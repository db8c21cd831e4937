/*
 * What a process keeps while its polls work through many rows of one time.
 *
 * Each such poll would have to step over the rows that earlier ones took, and compare its own with
 * all of their identities, so the whole would cost the square of their number. Two aids spare it
 * that: where the rows are in the table, and a fingerprint of each identity. They only save work,
 * and may be lost or out of date.
 */
#ifndef WM_TRIGGER_TIES_H
#define WM_TRIGGER_TIES_H

#include "trigger/identity.h"
#include "trigger/memo.h"

/* Beyond so many rows of one time, an aid would take too much memory. */
#define WM_MOST_AIDED_TIES (8 * 1024 * 1024)

typedef struct WmTies
{
	MemoryContext memory;
	TimestampTz time;
	int polls; /* that have resumed among them; the aids repay their making from the second */

	/* In the order of the table. NULL until they are listed. */
	ItemPointerData *tids;
	int64 tid_count;

	/* An open hash table, in which 0 is an empty slot. It covers the blocks up to last_block. */
	uint32 *fingerprints;
	uint32 slots;
	TimestampTz fingerprinted_time;
	int64 last_block;
	int64 entries;    /* of those blocks */
	uint64 rollbacks; /* see wm_fingerprints_are_of */
} WmTies;

/* Notes that a poll resumes among the rows of that time. */
extern void wm_resume_ties(WmMemo *memo, TimestampTz time);
extern void wm_forget_ties(WmMemo *memo);

/* NULL unless the aids are worth having now. */
extern WmTies *wm_aided_ties(const WmMemo *memo);

/*
 * Lists the rows whose time column has that value, unless that has been done. False if the source
 * is not a plain table that the current role may read by tid. Needs a connection to SPI.
 */
extern bool wm_list_ties(WmTies *ties, const WmPolled *polled, Datum value);

/*
 * False also after a rollback that may have undone some of the blocks, whose ids are then reused.
 */
extern bool wm_fingerprints_are_of(const WmTies *ties, TimestampTz time);

/* Notes that they now cover that time's blocks, as this transaction sees them. */
extern void wm_finish_fingerprints(WmTies *ties, TimestampTz time);

/* Empties the table of fingerprints, and makes room for twice as many. */
extern void wm_clear_fingerprints(WmTies *ties, int64 count);
extern void wm_add_fingerprints(WmTies *ties, const WmIdentity *identities, int count);
extern int wm_count_without_fingerprint(const WmTies *ties, const WmFoundRow *rows, int count);

#endif
