/*
 * Turning a group into a result row, and finding the row that stands for it now.
 */
#ifndef WM_MERGE_FINISH_H
#define WM_MERGE_FINISH_H

#include "utils/snapshot.h"

#include "aggregate/groups.h"
#include "catalog/evaluate.h"
#include "catalog/results.h"
#include "catalog/stream.h"

typedef struct WmFinisher
{
	const WmRollup *rollup;
	WmEvaluator evaluator;
	TupleTableSlot *group_row; /* the keys, then the aggregates */

	/* The result row, with room for revision and flush_id. It lasts until the next one. */
	Datum *values;
	bool *nulls;
	bool has_row; /* false, with only the window set, for an empty group or one that fails HAVING */

	WmResultIndex results;
	Relation result;     /* its table */
	bool checks_domains; /* a column of it is of a domain that has constraints */
} WmFinisher;

extern WmFinisher *wm_finisher_open(const WmRollup *rollup, LOCKMODE mode);
extern void wm_finisher_close(WmFinisher *finisher);

/* Starts a row with its window and keys, which is all that wm_find_result needs. */
extern void wm_begin_row(WmFinisher *finisher, WmWindow window, WmKey key);

/* Completes it. Returns NULL, or why its result is withheld. Spoils the group. */
extern const char *wm_finish_row(WmFinisher *finisher, WmGroup *group, MemoryContext home);

/* The result table's row for the present keys in that window. "revision" may be NULL. */
extern bool wm_find_result(WmFinisher *finisher, WmWindow window, Snapshot snapshot,
						   ItemPointer tid, int64 *revision);

/* Whether the result table has the completed row already, bit for bit. */
extern bool wm_row_is_stored(WmFinisher *finisher, WmWindow window, Snapshot snapshot);

#endif
