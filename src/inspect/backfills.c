/*
 * What wm_rollups shows of a concurrent backfill.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/timestamp.h"

#include "storage/backfills.h"

static const WmBackfill *
backfill_argument(FunctionCallInfo fcinfo)
{
	return PG_ARGISNULL(0) || PG_ARGISNULL(1)
			   ? NULL
			   : wm_find_backfill(PG_GETARG_ARRAYTYPE_P(0), PG_GETARG_INT32(1));
}

PG_FUNCTION_INFO_V1(wm_sql_backfill_progress);
Datum
wm_sql_backfill_progress(PG_FUNCTION_ARGS)
{
	const WmBackfill *backfill = backfill_argument(fcinfo);

	PG_RETURN_FLOAT8(backfill == NULL ? 1 : (double) backfill->progress / WM_PROGRESS_UNITS);
}

PG_FUNCTION_INFO_V1(wm_sql_whole_through);
Datum
wm_sql_whole_through(PG_FUNCTION_ARGS)
{
	const WmBackfill *backfill = backfill_argument(fcinfo);

	PG_RETURN_TIMESTAMPTZ(backfill == NULL ? WM_NEVER : backfill->pending.start);
}
