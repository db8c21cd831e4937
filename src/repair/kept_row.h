/*
 * Matching the rows that are kept as text: dead letters, and the rows that a trigger has set aside.
 *
 * Only the columns of the match are read, since another one may be why the row was not counted.
 */
#ifndef WM_REPAIR_KEPT_ROW_H
#define WM_REPAIR_KEPT_ROW_H

#include "executor/tuptable.h"

#include "repair/match.h"

typedef struct WmKeptRow
{
	const WmStream *stream;
	Jsonb *exact; /* see state/letters.h; either may be NULL */
	Jsonb *event;
	TupleDesc polled; /* the columns of the relation that a trigger read it from; else NULL */
} WmKeptRow;

/*
 * Whether the event that the row would give the stream matches. A value that does not fit its
 * column matches nothing. May allocate in the current memory context.
 */
extern bool wm_kept_row_matches(const WmMatch *match, const WmKeptRow *row);

/* Puts these columns of that event into a virtual slot. False if one cannot be had. */
extern bool wm_read_kept_row(const WmKeptRow *row, const Bitmapset *columns, TupleTableSlot *event);

#endif
