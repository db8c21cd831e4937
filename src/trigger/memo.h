/*
 * What this process remembers of a trigger from one poll to the next. Any of it may be forgotten.
 */
#ifndef WM_TRIGGER_MEMO_H
#define WM_TRIGGER_MEMO_H

#include "executor/spi.h"

#include "state/shared.h"
#include "storage/trigger_rows.h"

typedef struct WmMemo
{
	int32 id;
	int64 salt; /* tells it from an earlier trigger of the same id */
	WmSlotKey slot;

	char *query;
	Oid bound_type;
	SPIPlanPtr plan;

	/*
	 * A floor that idle polls have raised but not saved. It holds for this version of the progress
	 * only.
	 */
	int64 version;
	WmFloor floor;

	/* A hash of the stored zone rules that were last found to agree with tzdata, or 0. */
	uint64 zone_checked;

	struct WmTies *ties; /* see ties.h; may be NULL */

	int64 sweep_due; /* in wm_ticks: when the worker is next to scan from the floor */

	/* For wm_trigger_skip_poll: the poll's "completed" when a scan last found nothing, or 0. */
	uint64 head_empty_at;
	uint64 sweep_empty_at;
	TimestampTz watermark;
} WmMemo;

extern WmMemo *wm_memo(const WmTriggerRow *trigger);

/* May return NULL. Needs no transaction. */
extern WmMemo *wm_find_memo(int32 id);

extern void wm_memo_set_plan(WmMemo *memo, const char *query, Oid bound_type, SPIPlanPtr plan);
extern WmFloor wm_memo_floor(const WmMemo *memo); /* a copy */
extern void wm_memo_set_floor(WmMemo *memo, const WmProgressRow *progress);

/* Forgets every trigger that is not among these WmTriggerRows. */
extern void wm_keep_memos(const List *triggers);

#endif
