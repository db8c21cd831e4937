/*
 * The part of accumulate.h that is not worth inlining.
 */
#include "postgres.h"

#include "base/attempt.h"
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

/* A few events are not worth a queue. */
void
wm_accumulate_unqueued(WmAccumulator *accumulator, WmLocalPane *pane, TimestampTz time, bool stored)
{
	WmPaneSet *set = &accumulator->panes;

	wm_pane_set_settle(set);
	wm_accumulate(accumulator, pane, time, stored);
	if (++set->unqueued == WM_QUEUE_EVENTS)
		wm_pane_set_start_queue(set);
}

static void
evaluate_all(void *arg)
{
	WmAccumulator *accumulator = arg;
	const WmLayout *layout = &accumulator->plan->layout;

	if (!wm_holds(&accumulator->evaluator, accumulator->plan->where) ||
		!wm_accumulator_key(accumulator))
		return;
	for (const WmAggState *state = layout->states; state < layout->states + layout->state_count;
		 state++)
	{
		if (!wm_holds(&accumulator->evaluator, state->filter))
			continue;
		for (int i = 0; i < state->argument_count; i++)
			(void) wm_evaluate(&accumulator->evaluator, state->arguments[i]);
	}
}

/*
 * A trial comes first, because an error halfway through counting would leave a group half changed.
 */
const char *
wm_evaluation_error(WmAccumulator *accumulator)
{
	const List *expressions = accumulator->plan->event_expressions;
	ExprContext *context = accumulator->evaluator.context;
	const ErrorData *error = expressions == NIL && !wm_has_joins(accumulator->plan)
								 ? NULL
								 : wm_attempt(evaluate_all, accumulator);
	MemoryContext caller;

	if (error == NULL)
		return NULL;

	/* A function's cached state may not survive an error. The new one lasts as long as the old
	 * would. */
	if (accumulator->renewed == NULL)
		accumulator->renewed = AllocSetContextCreate(context->ecxt_per_query_memory,
													 "watermark expressions", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(accumulator->renewed);
	caller = MemoryContextSwitchTo(accumulator->renewed);
	accumulator->evaluator = wm_evaluator(expressions, context);
	MemoryContextSwitchTo(caller);
	return error->message;
}
