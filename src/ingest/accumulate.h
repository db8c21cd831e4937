/*
 * Evaluating events for one rollup, and adding them to its panes. Used for each event, in ingest
 * and in refresh alike, and so inline.
 */
#ifndef WM_ACCUMULATE_H
#define WM_ACCUMULATE_H

#include "aggregate/groups.h"
#include "catalog/evaluate.h"
#include "ingest/lookup.h"
#include "state/pane_set.h"
#include "time/clock.h"

typedef struct WmAccumulator
{
	const WmPlan *plan;
	WmEvaluator evaluator;
	WmPaneSet panes;
	StringInfo key;
	MemoryContext renewed; /* holds the evaluator once an error has had it made again */
	WmLookup lookup;
} WmAccumulator;

/* The event is the scan tuple of "context". "key" is scratch space, and may be shared. */
static inline WmAccumulator
wm_accumulator(const WmRollup *rollup, ExprContext *context, StringInfo key, MemoryContext home)
{
	return (WmAccumulator){&rollup->plan, wm_evaluator(rollup->plan.event_expressions, context),
						   wm_pane_set(rollup, home), key};
}

/*
 * Looks up the event's joined rows, and packs its key. False when that is too long, or as
 * lookup.outcome says.
 */
static pg_attribute_always_inline bool
wm_accumulator_key(WmAccumulator *accumulator)
{
	const WmPlan *plan = accumulator->plan;
	Size size = 0;

	if (unlikely(wm_has_joins(plan)) &&
		!wm_look_up(plan->joins, &accumulator->lookup, &accumulator->evaluator))
		return false;
	accumulator->key->len = 0;
	for (int i = 0; i < plan->layout.keys.count; i++)
	{
		NullableDatum value = wm_evaluate(&accumulator->evaluator, plan->keys[i]);

		size +=
			wm_key_pack(&plan->layout.keys.columns[i], value.value, value.isnull, accumulator->key);
	}
	return size <= WM_MAX_KEY_BYTES;
}

/* Adds the event to one state, whatever its filter and arguments. */
extern void wm_add_evaluated(WmAccumulator *accumulator, const WmAggState *state, WmGroup *group,
							 TimestampTz time);

/* Counts the event, under the key just packed. */
static pg_attribute_always_inline void
wm_accumulate(WmAccumulator *accumulator, WmLocalPane *pane, TimestampTz time, bool stored)
{
	const WmLayout *layout = &accumulator->plan->layout;
	const TupleTableSlot *event = accumulator->evaluator.context->ecxt_scantuple;
	const WmAggState *end = layout->states + layout->state_count;
	WmKey key = wm_key(&layout->keys, accumulator->key->data, accumulator->key->len);
	WmGroup *group = wm_pane_set_group(&accumulator->panes, pane, key, time, time);

	/* A concurrent backfill will read the stored events itself, and cannot read the others. */
	if (unlikely(accumulator->panes.grain > 0) && group->events > 0 && group->unstored == stored)
		group = wm_groups_renew(pane->groups, key);
	group->events++;
	group->unstored |= !stored;
	for (const WmAggState *state = layout->states; state < end; state++)
	{
		if (likely(state->column >= 0 && !event->tts_isnull[state->column]))
			state->kind->add(state, group->data + state->offset,
							 &(NullableDatum){event->tts_values[state->column], false},
							 accumulator->panes.home);
		else
			wm_add_evaluated(accumulator, state, group, time);
	}
}

extern void wm_accumulate_unqueued(WmAccumulator *accumulator, WmLocalPane *pane, TimestampTz time,
								   bool stored);

/* The argument of a state that takes at most one; NULL if its filter does not hold. */
static inline NullableDatum
wm_only_argument(const WmEvaluator *evaluator, const WmAggState *state)
{
	if (!wm_holds(evaluator, state->filter))
		return (NullableDatum){0, true};
	return state->argument_count == 0 ? (NullableDatum){0, false}
									  : wm_evaluate(evaluator, state->arguments[0]);
}

/* As wm_accumulate, but the event may wait in a queue until wm_pane_set_settle. */
static pg_attribute_always_inline void
wm_accumulate_soon(WmAccumulator *accumulator, WmLocalPane *pane, TimestampTz time, bool stored)
{
	const TupleTableSlot *event = accumulator->evaluator.context->ecxt_scantuple;
	WmQueue *queue = accumulator->panes.queue;
	bool fits = queue != NULL && pane->groups != NULL;

	for (WmQueueColumn *column = fits ? queue->columns : NULL; fits && column < queue->columns_end;
		 column++)
		fits = wm_queue_argument(queue, column, queue->count,
								 likely(column->source >= 0)
									 ? (NullableDatum){event->tts_values[column->source],
													   event->tts_isnull[column->source]}
									 : wm_only_argument(&accumulator->evaluator, column->state));
	if (!fits ||
		!wm_queue_event(queue, pane->groups, accumulator->key->data, accumulator->key->len, stored))
		wm_accumulate_unqueued(accumulator, pane, time, stored);
}

static inline bool
wm_is_plain(const WmAccumulator *accumulator)
{
	return accumulator->panes.queue != NULL && accumulator->panes.queue->is_plain;
}

/* Counts a stored row that needs no verdict, if it passes WHERE. False as wm_accumulator_key is. */
static pg_attribute_always_inline bool
wm_accumulate_stored(WmAccumulator *accumulator, const TupleTableSlot *row, TimestampTz time)
{
	if (wm_is_plain(accumulator))
	{
		WmGroups *table = wm_pane_set_find(&accumulator->panes, time)->groups;

		if (likely(table != NULL && wm_queue_offer(accumulator->panes.queue, table, row->tts_values,
												   row->tts_isnull, true)))
		{
			wm_queue_accept(accumulator->panes.queue);
			return true;
		}
	}
	if (!wm_holds(&accumulator->evaluator, accumulator->plan->where))
		return true;
	if (!wm_accumulator_key(accumulator))
		return false;
	wm_accumulate_soon(accumulator, wm_pane_set_find(&accumulator->panes, time), time, true);
	return true;
}

/* The event's time, and WM_ON_TIME unless that makes it invalid or future. May read the clock. */
static inline WmVerdict
wm_event_time(const WmStream *stream, const TupleTableSlot *event, TimestampTz *clock,
			  TimestampTz *time)
{
	if (event->tts_isnull[stream->time_column] ||
		!wm_read_time(&stream->time, event->tts_values[stream->time_column], time))
		return WM_INVALID;

	/* An old reading of the clock can wrong only an event that is ahead of it. */
	if (likely(*time <= *clock))
		return WM_ON_TIME;
	*clock = wm_clock();
	return wm_is_future(*time, *clock, stream->max_skew) ? WM_FUTURE : WM_ON_TIME;
}

/* Evaluates all that counting the event would, and returns NULL, or the message of the error. */
extern const char *wm_evaluation_error(WmAccumulator *accumulator);

#endif
