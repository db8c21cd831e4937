/*
 * What a rollup and those stacked on it owe each other. See catalog/stack.h.
 *
 * A stacked rollup's panes hold no groups. One is made due when rows beneath it change, in the same
 * transaction, and from there its windows are published like any others. Stacked rollups come last
 * in a stream, each after the one beneath, so a change reaches the top within one flush.
 *
 * Retention beneath is a purge: it leaves a caveat, and such windows are never computed again.
 */
#ifndef WM_FLUSH_STACK_H
#define WM_FLUSH_STACK_H

#include "flush/frame.h"
#include "time/spans.h"

/* Why a stacked rollup's window does not follow the rows beneath. */
typedef enum WmFixture
{
	WM_FOLLOWS,
	WM_FIXED_BY_PURGE,    /* retention has deleted rows beneath it */
	WM_FIXED_BY_IMPORT,   /* its rows were put in by hand */
	WM_FIXED_BY_RETENTION /* its own has deleted it */
} WmFixture;

extern WmFixture wm_fixture_of(const WmStreamStateRow *state, const WmRollup *rollup,
							   Snapshot snapshot, WmWindow window, bool has_record);

/* Whether retention has deleted rows beneath some window that overlaps the span. */
extern bool wm_is_purged_beneath(const WmRollup *rollup, WmWindow span);

/* The WmRollups that are stacked directly on this one. */
extern List *wm_stacked_on(const WmStream *stream, const WmRollup *rollup);
extern const WmRollup *wm_beneath(const WmStream *stream, const WmRollup *rollup);

/* Makes the stacked rollup's panes in that span due. */
extern void wm_make_due(WmFlush *flush, const WmRollup *rollup, WmWindow span);

/* Whether the pane of that time is due already, for all of its windows. */
extern bool wm_is_due(const WmRollup *rollup, TimestampTz time, int64 last_flush_id);

/* Makes its windows in that range due, where they have rows beneath or have been published. */
extern void wm_make_history_due(WmFlush *flush, const WmRollup *rollup, WmWindow range);

/* Some rows of a result table that have been written or deleted. Starts as zeros. */
typedef struct WmChangedRows
{
	WmSpans times;
	int64 count;
	List *rows; /* their windows and keys, while they are few */
} WmChangedRows;

extern void wm_add_changed_row(const WmFlush *flush, WmChangedRows *changed, WmWindow window,
							   WmKey key);

/* Tells the rollups above. Warns of any that cannot follow. */
extern void wm_note_changed_rows(WmFlush *flush, const WmRollup *rollup, WmChangedRows *changed);

/*
 * The groups of a published window that this flush has changed, in the current memory context. NULL
 * if any may have. So a late event costs the rows of its own group, at each level.
 */
extern const WmGroups *wm_revised_groups(const WmFlush *flush, const WmRollup *rollup,
										 WmWindow window);

/* Tells the rollups above that any of its rows in the range may have changed. */
extern void wm_note_changed_history(WmFlush *flush, const WmRollup *rollup, WmWindow range);

/* Whether something beneath the stacked rollup's window awaits publishing. */
extern bool wm_awaits_beneath(const WmFlush *flush, const WmRollup *rollup, WmWindow window);

/* Holds a time behind the end of each window with a result withheld, here or at a level beneath. */
extern TimestampTz wm_hold_for_withheld(const WmFlush *flush, const WmRollup *rollup,
										TimestampTz through);

/*
 * Retention would delete rows through that time. Returns it, or an earlier one if a window above
 * still needs some of them.
 */
extern TimestampTz wm_hold_for_stacks(const WmFlush *flush, const WmRollup *rollup,
									  TimestampTz through);

/* Before retention deletes the rollup's rows that end by then. */
extern void wm_note_expiring_rows(const WmFlush *flush, const WmRollup *rollup,
								  TimestampTz through);

/* Adds to a list of WmExpired the windows, anywhere above the rollup, that are fixed by a purge. */
extern List *wm_add_purged_above(List *spans, const WmStream *stream, const WmRollup *rollup);

#endif
