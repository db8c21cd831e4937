/*
 * Followed changes, as the journal holds them: its 'C' records.
 *
 * A writer cannot tell whether its change can be applied. So it records the old and the new row,
 * and what each of them is in each rollup, and leaves the rest to whoever reads the journal.
 *
 * A record begins with the table's OID, its columns, and the rollups' ids and signatures. Then each
 * change has its kind, a digest unless it is an update, its rows, and a part for each rollup.
 */
#ifndef WM_STATE_CHANGES_H
#define WM_STATE_CHANGES_H

#include "executor/tuptable.h"

#include "aggregate/groups.h"
#include "catalog/stream.h"

/* These numbers are stored, as are the flags below. */
typedef enum WmChangeKind
{
	WM_UPDATED,
	WM_DELETED,
	WM_PUT_BACK /* an INSERT of a row that its transaction had deleted */
} WmChangeKind;

typedef enum WmSide
{
	WM_OLD,
	WM_NEW,
	WM_SIDES
} WmSide;

#define WM_COUNTS(side) (1 << (side))      /* that row is one for the rollup */
#define WM_IS_TOO_LATE(side) (4 << (side)) /* and the writer found a window of it final */
#define WM_MAKES_NO_DIFFERENCE 16          /* the two rows are the same to the rollup */
#define WM_CANNOT_SUBTRACT 32
#define WM_IS_PARTLY_LATE(side) (64 << (side)) /* the writer found only some windows final */

/* A change as one rollup has it. */
typedef struct WmChangePart
{
	int flags;
	WmReader entries[WM_SIDES]; /* of that row alone; empty if too late, or if a join left it out */
	const WmStoredLayout *written_in;
} WmChangePart;

typedef struct WmDigest
{
	uint64 words[2];
} WmDigest;

typedef struct WmRowChange
{
	WmChangeKind kind;
	WmDigest digest;             /* the same in a DELETE and in what puts its row back */
	TimestampTz times[WM_SIDES]; /* WM_NO_TIME without a valid one */
	WmChangePart *parts;         /* by the rollup's position in the stream */

	/* Only when it is read. */
	int64 number; /* from 0 */
	const struct WmChangedTable *table;
	WmReader rows[WM_SIDES];
} WmRowChange;

static inline bool
wm_has_side(const WmRowChange *change, WmSide side)
{
	return change->kind != (side == WM_OLD ? WM_PUT_BACK : WM_DELETED);
}

/* How rows are turned into bytes. It lives in the memory context in which it was made. */
typedef struct WmRowForm WmRowForm;
extern WmRowForm *wm_row_form(const WmStream *stream);

/* Of these columns, from 0, in a row of the stream. Only this process can compare two digests. */
extern WmDigest wm_row_digest(const WmRowForm *form, const Bitmapset *columns, const Datum *values,
							  const bool *nulls);

/* Appends to a list of records, each a StringInfo in "home". */
extern void wm_pack_change(List **records, MemoryContext home, const WmRowForm *form,
						   const WmRowChange *change, TupleTableSlot *const *rows);

/* The records that a reading of the journal has found. They spill to disk beyond work_mem. */
typedef struct WmPendingChanges WmPendingChanges;

/* It must be closed in the subtransaction that opened it. */
extern WmPendingChanges *wm_open_changes(const WmStream *stream);
extern void wm_keep_changes(WmPendingChanges *pending, WmReader record);
extern bool wm_any_changes(const WmPendingChanges *pending);
extern void wm_close_changes(WmPendingChanges *pending);

/* Always in the same order. The visitor runs in a memory context that is reset now and then. */
typedef void (*WmChangeVisitor)(const WmRowChange *change, void *arg);
extern void wm_visit_changes(WmPendingChanges *pending, WmChangeVisitor visit, void *arg);

/*
 * Reads a row back by the stream's columns. It lacks long values that were not in use, and columns
 * that have been added since, or retyped other than by widening, and gives NULL for those. May run
 * input functions and domains' checks, so the caller must have become the stream's owner.
 */
extern void wm_changed_row(const WmRowChange *change, WmSide side, bool only_compared,
						   Datum *values, bool *nulls);

/* The columns, from 0, that were in use when it was recorded and can still be read. */
extern const Bitmapset *wm_compared_columns(const WmRowChange *change);

#endif
