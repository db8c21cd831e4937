/*
 * Triggers that fire on a rollup's windows: their definition, and the rollup as their polls see it.
 */
#ifndef WM_TRIGGER_WINDOWS_H
#define WM_TRIGGER_WINDOWS_H

#include "catalog/stream.h"
#include "trigger/polled.h"

/* For a new trigger: the value for its row, and a check of its source and time column. */
extern text *wm_parse_fire_on(text *given);
extern void wm_check_fire_on(const WmTriggerRow *trigger);

/* For a new trigger that fires on rows: a NOTICE if they are a rollup's, and go to a handler. */
extern void wm_advise_on_fire_on(const WmTriggerRow *trigger);

/* Raises an error if such a trigger has key_columns: the rollup's keys tell its rows apart. */
extern void wm_refuse_window_key(const WmTriggerRow *trigger);

/* NULL, or sentences that say that the source is no rollup any more. No locks. */
extern char *wm_rollup_problem(const WmTriggerRow *trigger);

/*
 * Takes the locks of wm_stream_of_polled and of beneath.h, which come before the source's. A NULL
 * "try_lock" waits. Does nothing for a trigger that fires on rows.
 */
extern bool wm_lock_polled_rollup(const WmTriggerRow *trigger, WmTryLock try_lock);

/* The source's stream, as if the source were its only rollup; and that rollup. */
extern const WmStream *wm_stream_of_polled(const WmPolled *polled);
extern const WmRollup *wm_rollup_of_polled(const WmStream *stream, const WmPolled *polled);

/* The names of the result table's columns for the rollup's keys. */
extern List *wm_key_column_names(const WmRollup *rollup);

/* Raises an error unless the trigger tells rows apart by the rollup's keys. */
extern void wm_require_same_keys(const WmTriggerRow *trigger, const WmRollup *rollup);

/* Windows that end by these times are closed, and final, and past their retention. */
typedef struct WmBounds
{
	TimestampTz closed;
	TimestampTz final;
	TimestampTz expired;
} WmBounds;

extern WmBounds wm_bounds_of(const WmStream *stream, const WmRollup *rollup, Snapshot snapshot);

/* Those that the trigger fires on. */
extern TimestampTz wm_firing_bound(const WmTriggerRow *trigger, WmBounds bounds);

/*
 * Whether a result row stands for less than its group has counted: its new result is withheld, or
 * its session has grown since. It is written again, or removed, before it is final.
 */
extern bool wm_row_is_outdated(const WmPolled *polled, const WmRollup *rollup, HeapTuple row,
							   WmWindow window, Snapshot snapshot);

/* False if that holds for no row, which saves asking for each. */
extern bool wm_rows_may_be_outdated(const WmRollup *rollup, Snapshot snapshot);

#endif
