/*
 * Working out what the journal's changes do to the rollups. A flush and a live read both go this
 * way, once they have added up the journal's events, and nothing here writes.
 *
 * First the changes are settled for the whole stream: a DELETE and the INSERT that puts its row
 * back cancel out, and a row that is a dead letter has nothing to subtract. What is left of a
 * change in one rollup is up to two "halves": the removal of the old row, and the addition of the
 * new one. Each is applied or refused with the rest of its pane or session.
 */
#ifndef WM_MERGE_CHANGES_H
#define WM_MERGE_CHANGES_H

#include "utils/hsearch.h"

#include "catalog/stored_rows.h"
#include "ingest/accumulate.h"
#include "merge/letter_rows.h"
#include "state/blocks.h"
#include "state/changes.h"

#define WM_NOT_CLEAN "Its window has stored rows that were not counted as they stand."

typedef struct WmSettlement
{
	/* Set by the caller. The snapshot is the one that read the journal. */
	const WmStream *stream;
	const WmStreamStateRow *state;
	Snapshot snapshot;
	WmPendingChanges *pending;

	int64 changes; /* for changes_total */
	WmLetterRows *letters;
	HTAB *letter_rows; /* of WmLetterRowChange; NULL while there is none */
	HTAB *put_back;
	uint8 *cancelled; /* a bit for each change; NULL while none is */

	/*
	 * Tidy: the times of old rows that equal no letter, where a future row has one. They may yet be
	 * that row, changed while a column was not in use. Other letters' rows are never subtracted.
	 */
	WmSpans doubtful;
} WmSettlement;

/* A change whose old row is a dead letter. */
typedef struct WmLetterRowChange
{
	int64 number;
	const WmLetterRow *letter;
	bool is_future; /* even now, so that no equal row can have been counted */
	bool is_deleted;
	WmDigest digest; /* of a deleted row */
} WmLetterRowChange;

extern void wm_settle_changes(WmSettlement *settlement);

typedef struct WmHalf
{
	const WmRowChange *change;
	WmSide side;
	TimestampTz time;
	int flags;
	bool has_entry; /* see WmChangePart */
	WmEntry entry;

	/*
	 * The old row equals a dead letter, and so there is nothing to remove. But the letter's own row
	 * may have gone unseen, and this one been counted since, which a recount of its group will
	 * show.
	 */
	bool is_check;
} WmHalf;

/* In events. */
static inline int
wm_gain_of(const WmHalf *half)
{
	return !half->has_entry || half->is_check ? 0 : half->side == WM_OLD ? -1 : 1;
}

/* A session, with the halves that touch it and the sessions that those join it to. */
typedef struct WmIsland
{
	WmKey key;
	WmWindow bounds;
	List *stored;        /* the WmSessionRows in it */
	int64 expected;      /* its events once the halves are applied */
	int64 rows;          /* as found in the table */
	WmLocalPane pieces;  /* made from those */
	const char *refusal; /* NULL if it is applied */
} WmIsland;

/* Follows the changes in one rollup. */
typedef struct WmFollower
{
	/* Set by the caller, who has become the rollup's owner. */
	WmSettlement *settlement;
	const WmStore *store;
	const List *unflushed; /* of WmPane: a live read's events */
	void *arg;

	/* For panes: groups to be merged in like any others, although their counts may be negative. */
	void (*add)(const WmPaneSet *set, void *arg);

	/* And groups that take the place of their pane's groups of the same keys. Some may be empty. */
	void (*replace_groups)(const WmLocalPane *pane, void *arg);

	/* The island's pieces take the place of its sessions. It lasts as long as the follower. */
	void (*replace_sessions)(const WmIsland *island, void *arg);

	WmSpans unclean; /* tidy: as the journal has it, beside the caveats */

	MemoryContext home;

	WmWindow pending;      /* times that a concurrent backfill has yet to read */
	HTAB *panes;           /* of WmChangedPane, by start */
	WmGroups *island_keys; /* a group's state is the List of its key's islands */
	const char *(*refusal_of)(const struct WmFollower *follower, const WmHalf *half);
	bool any_refused;
	const char *failure; /* if set, no half has been applied */
} WmFollower;

typedef struct WmChangedPane
{
	TimestampTz start;
	WmPaneBounds bounds;
	int64 gain; /* in events */
	int64 halves;
	int64 unmatched; /* old rows that today's joined rows keep out, and so are not in "gain" */
	int64 excluded;  /* stored rows that fail a part of the WHERE that reads those */
	bool has_stranded_row; /* a stored row that they make invalid, and that is no dead letter */
	bool is_recounted;
	int64 surplus;             /* of stored rows over events, where its groups are not compared */
	const char *refusal;       /* NULL if it is applied */
	TimestampTz final_through; /* see wm_pane_takes */
} WmChangedPane;

/* Comes first. The follower keeps what it finds in the current memory context. */
extern void wm_begin_following(WmFollower *follower);

/* One for each kind of store. */
extern void wm_follow_panes(WmFollower *follower);
extern void wm_follow_sessions(WmFollower *follower);

/* False when the change has no such half in the follower's rollup. */
extern bool wm_half_of(const WmFollower *follower, const WmRowChange *change, WmSide side,
					   WmHalf *half);

typedef void (*WmHalfVisitor)(const WmHalf *half, void *arg);
extern void wm_visit_halves(const WmFollower *follower, WmHalfVisitor visit, void *arg);

/* Afterwards: NULL if the half has been applied, or a sentence that says why not. */
extern const char *wm_refusal_of(const WmFollower *follower, const WmHalf *half);
/* That sentence when count_partly_late has had it applied in all but its final windows. */
extern const char wm_partly_applied[];
/* A sentence that says what to do about such a refusal. */
extern const char *wm_remedy_for(const char *refusal);

/* The island of that key that overlaps the window, or NULL. */
extern WmIsland *wm_find_island(const WmFollower *follower, WmKey key, WmWindow window);

/* For the two kinds of store. Each of these three gives NULL, or such a sentence. */
extern const char *wm_refusal_at(const WmFollower *follower, const WmHalf *half,
								 const WmPaneBounds *pane);
extern const char *wm_refusal_to_recount(const WmFollower *follower, WmWindow window,
										 bool unstored);
extern const char *wm_refusal_of_count(int64 rows, int64 expected);

/* If the half misses only the pane's windows that end by some time, that time. Else WM_NO_TIME. */
extern TimestampTz wm_final_through_of(const WmFollower *follower, const WmHalf *half,
									   const WmPaneBounds *pane);

extern bool wm_has_caveat(const WmFollower *follower, int kind, WmWindow window);

/*
 * Visits the stored rows that the rollup counts, each with its key packed in the accumulator. Dead
 * letters are left out. "miss", if any, gets those that are excluded by their joined rows, or are
 * invalid. An error in reading them is returned as a sentence.
 */
typedef void (*WmRecountVisitor)(WmAccumulator *accumulator, WmKey key, TimestampTz time,
								 void *arg);
typedef void (*WmMissVisitor)(bool is_excluded, TimestampTz time, void *arg);
extern const char *wm_recount(const WmFollower *follower, WmRowSearch search, WmPaneSet *into,
							  WmRecountVisitor visit, WmMissVisitor miss, void *arg);

#endif
