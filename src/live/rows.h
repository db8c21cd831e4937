/*
 * What a live view adds to its result table: the rows that a forced flush would write if it ran
 * with the reader's snapshot, and the rows that those would replace. Nothing is written, and no
 * privilege is checked.
 */
#ifndef WM_LIVE_ROWS_H
#define WM_LIVE_ROWS_H

#include "merge/survey.h"
#include "merge/unpublished.h"

/* The values that one key may have. A count of 0 stands for NULL. */
typedef struct WmKeyValues
{
	Datum *values;
	int count;
} WmKeyValues;

/* One of their combinations, numbered from 0. It points into "packed". */
extern WmKey wm_chosen_key(const WmKeyLayout *layout, const WmKeyValues *keys, int choice,
						   StringInfo packed);

typedef struct WmLiveRows
{
	/* Set by the caller. The values are the view's columns. Both run as the rollup's owner. */
	void (*add)(Datum *values, bool *nulls, void *arg);
	void (*replace)(ItemPointer stored, void *arg);
	void *arg;
	bool is_read_once; /* probably: this saves work on the journal */

	bool has_failed_group; /* a read has left out a result that cannot be computed */

	WmUnpublished reader;
	struct WmFinisher *finisher;
	MemoryContext context;
	bool has_read_journal;
} WmLiveRows;

/* The stream of a result table, with that rollup alone. */
extern const WmStream *wm_open_live_rollup(Oid result);

/* Refuses "columns", from "first" on, unless they are the live view's in number and type. */
extern void wm_check_live_columns(const WmRollup *rollup, TupleDesc columns, int first);

extern void wm_live_rows_begin(WmLiveRows *rows, const WmStream *stream, Snapshot snapshot);

/*
 * Gives at least the rows whose window is within the bounds and, unless "keys" is NULL, that have
 * one of those values in each key. It may be called again, and then need not read the journal.
 */
extern void wm_live_rows_read(WmLiveRows *rows, WmWindowBounds bounds, const WmKeyValues *keys);

extern void wm_live_rows_end(WmLiveRows *rows);

#endif
