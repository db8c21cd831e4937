/*
 * The stored progress of concurrent backfills. See backfills.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "base/bytes.h"
#include "storage/arrays.h"
#include "storage/backfills.h"

#define NUMBERS_IN_BACKFILL ((int) (sizeof(WmBackfill) / sizeof(int64)))

const WmBackfill *
wm_backfills(ArrayType *backfills, int *count)
{
	const int64 *numbers = wm_array_values(backfills, count);

	if (*count % NUMBERS_IN_BACKFILL != 0)
		wm_damaged("a part of a backfill's record");
	*count /= NUMBERS_IN_BACKFILL;
	return (const WmBackfill *) numbers;
}

const WmBackfill *
wm_find_backfill(ArrayType *backfills, int32 rollup_id)
{
	int count;
	const WmBackfill *all = wm_backfills(backfills, &count);

	for (int i = 0; i < count; i++)
	{
		if (all[i].rollup_id == rollup_id)
			return &all[i];
	}
	return NULL;
}

static void
replace(WmStreamStateRow *state, int64 rollup_id, const WmBackfill *with)
{
	int count;
	const WmBackfill *all = wm_backfills(state->backfills, &count);
	WmBackfill *kept = palloc((count + 1) * sizeof(WmBackfill));
	int kept_count = 0;

	for (int i = 0; i < count; i++)
	{
		if (all[i].rollup_id != rollup_id)
			kept[kept_count++] = all[i];
	}
	if (with != NULL)
		kept[kept_count++] = *with;
	state->backfills =
		kept_count == 0 ? NULL
						: wm_make_array((int64 *) kept, kept_count * NUMBERS_IN_BACKFILL, INT8OID);
}

void
wm_put_backfill(WmStreamStateRow *state, const WmBackfill *backfill)
{
	replace(state, backfill->rollup_id, backfill);
}

void
wm_remove_backfill(WmStreamStateRow *state, int32 rollup_id)
{
	replace(state, rollup_id, NULL);
}

WmWindow
wm_pending_times(const WmStreamStateRow *state, int32 rollup_id)
{
	const WmBackfill *backfill = wm_find_backfill(state->backfills, rollup_id);

	return backfill == NULL ? (WmWindow){WM_NEVER, WM_NEVER} : backfill->pending;
}

void
wm_refuse_while_backfilling(const WmStreamStateRow *state, int32 rollup_id, Oid relid,
							const char *action)
{
	if (wm_find_backfill(state->backfills, rollup_id) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot %s while rollup \"%s\" is being backfilled", action,
					   get_rel_name(relid)),
				errhint("Wait until its backfill_progress in wm_rollups is 1."));
}
