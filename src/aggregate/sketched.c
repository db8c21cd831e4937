/*
 * wm_percentile and wm_sketch_agg inside a rollup: the fraction belongs to the aggregate and not to
 * the state, so that all those of one value share a sketch.
 */
#include "postgres.h"

#include "aggregate/aggregate.h"
#include "aggregate/sketch.h"

static WmSketch *
sketch_in(void *data, MemoryContext home)
{
	WmSketch **sketch = data;

	if (*sketch == NULL)
		*sketch = wm_sketch_create(home);
	return *sketch;
}

static void
sketched_add(const WmAggState *state, void *data, const NullableDatum *arguments,
			 MemoryContext home)
{
	wm_sketch_add(sketch_in(data, home), DatumGetFloat8(arguments[0].value));
}

static void
sketched_save(const WmAggState *state, const void *data, StringInfo out)
{
	const WmSketch *sketch = *(WmSketch *const *) data;

	wm_put_uint(out, sketch != NULL);
	if (sketch != NULL)
		wm_sketch_save(sketch, out);
}

static void
sketched_merge(const WmAggState *state, void *data, WmReader *in, MemoryContext home)
{
	if (wm_get_uint(in) != 0)
		wm_sketch_merge_saved(sketch_in(data, home), in);
}

static const char *
sketched_finish(const WmAggregate *aggregate, void *data, NullableDatum *result, MemoryContext home)
{
	const WmSketch *sketch = *(WmSketch **) data;
	double value;

	if (sketch != NULL && wm_sketch_percentile(sketch, aggregate->fraction, &value))
		*result = (NullableDatum){Float8GetDatum(value), false};
	return NULL;
}

static const char *
sketched_value(const WmAggregate *aggregate, void *data, NullableDatum *result, MemoryContext home)
{
	const WmSketch *sketch = *(WmSketch **) data;

	if (sketch != NULL)
		*result = (NullableDatum){wm_sketch_value(sketch), false};
	return NULL;
}

const WmAggStateKind wm_sketched_kind = {
	'p', 1, sizeof(WmSketch *), false, sketched_add, sketched_save, sketched_merge};

bool
wm_choose_sketch(const Aggref *call, WmAggState *state, WmAggregate *aggregate)
{
	if (wm_is_own_aggregate(call, "wm_sketch_agg"))
		aggregate->finish = sketched_value;
	else if (wm_is_own_aggregate(call, "wm_percentile"))
	{
		aggregate->fraction = wm_constant_fraction(call);
		aggregate->finish = sketched_finish;
	}
	else
		return false;

	state->kind = &wm_sketched_kind;
	state->argument_count = 1;
	return true;
}
