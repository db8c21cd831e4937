/*
 * How far each concurrent backfill has got. repair/backfill.h says how one works.
 *
 * This is kept in the stream's state row, so a reader sees it as of the same snapshot as the panes.
 */
#ifndef WM_STORAGE_BACKFILLS_H
#define WM_STORAGE_BACKFILLS_H

#include "storage/rows.h"
#include "time/window.h"

/* The bounds of the pending stretch are multiples of this, and so are those of writers' panes. */
#define WM_BACKFILL_GRAIN USECS_PER_SEC

#define WM_PROGRESS_UNITS 1000000

/* These numbers are stored. */
typedef enum WmBackfillStage
{
	WM_BACKFILL_CREATED = 1,
	WM_BACKFILL_WAITING = 2, /* for the state row's awaited_writers */
	WM_BACKFILL_READING = 3
} WmBackfillStage;

/* Stored as so many bigints. */
typedef struct WmBackfill
{
	int64 rollup_id;
	int64 stage;
	WmWindow pending;   /* the stored rows of these times have yet to be counted */
	TimestampTz newest; /* no row up to this time is future, whatever the clock says later */
	int64 creator;      /* the transaction that made the rollup */
	int64 rows;         /* read so far */
	int64 progress;     /* in WM_PROGRESS_UNITS */
} WmBackfill;

/* All that are in a state row's "backfills". Some may be those of dropped rollups. */
extern const WmBackfill *wm_backfills(ArrayType *backfills, int *count);

/* NULL unless the rollup is being backfilled. */
extern const WmBackfill *wm_find_backfill(ArrayType *backfills, int32 rollup_id);

/* These replace the state's array, and leave the old one as it is. */
extern void wm_put_backfill(WmStreamStateRow *state, const WmBackfill *backfill);
extern void wm_remove_backfill(WmStreamStateRow *state, int32 rollup_id);

/* The stretch whose stored rows the rollup lacks. Without a backfill it is empty, at WM_NEVER. */
extern WmWindow wm_pending_times(const WmStreamStateRow *state, int32 rollup_id);

/* A window that ends after this may lack rows. It is not shown, closed or final. */
static inline TimestampTz
wm_whole_through(const WmStreamStateRow *state, int32 rollup_id)
{
	return wm_pending_times(state, rollup_id).start;
}

/* Raises an error if the rollup is being backfilled. "action" reads as in "cannot refresh". */
extern void wm_refuse_while_backfilling(const WmStreamStateRow *state, int32 rollup_id, Oid relid,
										const char *action);

#endif
