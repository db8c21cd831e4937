/*
 * What the files of native states share. Adding and merging never fail: a state notes an overflow,
 * and finishing reports it.
 */
#ifndef WM_NATIVE_H
#define WM_NATIVE_H

#include "catalog/pg_type_d.h"

#include "aggregate/aggregate.h"

#define ADD(name)                                                                                  \
	name(const WmAggState *state, void *data, const NullableDatum *arguments, MemoryContext home)
#define SAVE(name) name(const WmAggState *state, const void *data, StringInfo out)
#define MERGE(name) name(const WmAggState *state, void *data, WmReader *in, MemoryContext home)
#define NEGATE(name) name(void *data, MemoryContext home)
#define FINISH(name)                                                                               \
	name(const WmAggregate *aggregate, void *data, NullableDatum *result, MemoryContext home)

/* Defines NAME_many. With a copy of the state, the compiler knows that adding does not change it.
 */
#define DEFINE_ADD_MANY(name)                                                                      \
	static void name##_many(const WmAggState *state, char *const *states,                          \
							const NullableDatum *arguments, int count, MemoryContext home)         \
	{                                                                                              \
		const WmAggState own = *state;                                                             \
                                                                                                   \
		for (int i = 0; i < count; i++)                                                            \
		{                                                                                          \
			if (likely(!arguments[i].isnull))                                                      \
				name(&own, states[i] + own.offset, &arguments[i], home);                           \
		}                                                                                          \
	}                                                                                              \
	extern int no_such_variable

static inline const char *
wm_give(NullableDatum *result, Datum value)
{
	*result = (NullableDatum){value, false};
	return NULL;
}

static inline double
wm_real_of(Oid type, Datum value)
{
	return type == FLOAT8OID ? DatumGetFloat8(value) : DatumGetFloat4(value);
}

extern void wm_put_wide(StringInfo out, int128 value);

/* Adds a stored number to a total. */
extern int128 wm_get_wide(WmReader *in, int128 total);
extern Datum wm_wide_to_numeric(int128 value);

/* decimal.c: sum and avg of numeric. */
extern const WmAggStateKind wm_decimal_kind;
extern const char *FINISH(wm_decimal_sum);
extern const char *FINISH(wm_decimal_avg);

/* variance.c: of floats. */
extern const WmAggStateKind wm_variance_kind;
extern const char *FINISH(wm_var_pop);
extern const char *FINISH(wm_var_samp);
extern const char *FINISH(wm_stddev_pop);
extern const char *FINISH(wm_stddev_samp);

#endif
