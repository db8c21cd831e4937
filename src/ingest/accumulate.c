/*
 * The part of accumulate.h that is not worth inlining.
 */
#include "postgres.h"

#include "ingest/accumulate.h"

void
wm_add_evaluated(WmAccumulator *accumulator, const WmAggState *state, WmGroup *group,
				 TimestampTz time)
{
	NullableDatum arguments[FUNC_MAX_ARGS];

	if (!wm_holds(&accumulator->evaluator, state->filter))
		return;

	/* A state without arguments is given the event's time, which is what a span needs. */
	arguments[0] = (NullableDatum){TimestampTzGetDatum(time), false};
	for (int j = 0; j < state->argument_count; j++)
		arguments[j] = wm_evaluate(&accumulator->evaluator, state->arguments[j]);
	if (!arguments[0].isnull || state->kind->takes_nulls)
		state->kind->add(state, group->data + state->offset, arguments, accumulator->panes.home);
}
