/*
 * What wm_rollups shows of a rollup that has its own allowed_lateness.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/timestamp.h"

#include "catalog/stack.h"
#include "state/cuts.h"
#include "storage/streams.h"

PG_FUNCTION_INFO_V1(wm_sql_own_final_before);
Datum
wm_sql_own_final_before(PG_FUNCTION_ARGS)
{
	const WmCuts *cuts = NULL;
	WmRollupRow rollup;

	if (wm_find_rollup_row_by_id(PG_GETARG_INT32(1), &rollup))
		cuts = wm_find_own_cuts(PG_GETARG_ARRAYTYPE_P(0), wm_base_of(&rollup).id);
	if (cuts == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(cuts->final_before);
}
