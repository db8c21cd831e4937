/*
 * What wm_rollups shows of a rollup that has its own allowed_lateness.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/timestamp.h"

#include "state/cuts.h"

PG_FUNCTION_INFO_V1(wm_sql_own_final_before);
Datum
wm_sql_own_final_before(PG_FUNCTION_ARGS)
{
	const WmCuts *cuts = wm_find_own_cuts(PG_GETARG_ARRAYTYPE_P(0), PG_GETARG_INT32(1));

	if (cuts == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(cuts->final_before);
}
