/*
 * Where a rollup's panes or sessions begin. See fronts.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/snapmgr.h"

#include "storage/arrays.h"
#include "storage/fronts.h"
#include "time/instant.h"

#define FIELDS ((int) (sizeof(WmFront) / sizeof(int64)))

static WmFronts *in_use;

WmFronts *
wm_load_fronts(ArrayType *stored)
{
	WmFronts *fronts = palloc0(sizeof(WmFronts));
	int length;
	const int64 *values = wm_array_values(stored, &length);

	fronts->count = length / FIELDS;
	fronts->all = palloc(fronts->count * sizeof(WmFront));
	if (fronts->count > 0)
		memcpy(fronts->all, values, fronts->count * sizeof(WmFront));
	return fronts;
}

ArrayType *
wm_fronts_array(const WmFront *all, int count)
{
	return count > 0 ? wm_make_array((const int64 *) all, count * FIELDS, INT8OID) : NULL;
}

WmFronts *
wm_use_fronts(WmFronts *fronts)
{
	WmFronts *before = in_use;

	in_use = fronts;
	return before;
}

static WmFront *
find_front(int32 rollup_id)
{
	for (int i = 0; in_use != NULL && i < in_use->count; i++)
	{
		if (in_use->all[i].rollup_id == rollup_id)
			return &in_use->all[i];
	}
	return NULL;
}

WmFront
wm_front(int32 rollup_id, Snapshot snapshot)
{
	const WmFront *front =
		snapshot == NULL || snapshot == SnapshotSelf ? find_front(rollup_id) : NULL;

	return front != NULL ? *front : (WmFront){rollup_id, WM_NO_TIME, WM_NO_TIME};
}

void
wm_lower_front(int32 rollup_id, TimestampTz due, TimestampTz kept)
{
	WmFront *front = find_front(rollup_id);

	if (in_use == NULL)
		elog(ERROR, "the state of rollup %d cannot be saved outside a flush", rollup_id);
	if (front == NULL || (due >= front->due && kept >= front->kept))
		return;
	front->due = Min(front->due, due);
	front->kept = Min(front->kept, kept);
	in_use->lowered = true;
}
