/*
 * count, sum, avg, min and max of fixed-width types, on states that need no memory and no calls.
 *
 * Integer sums have 128 bits. The table at the end lists every native aggregate.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "aggregate/native.h"
#include "compat.h"
#include "time/instant.h"

typedef struct IntegerSum
{
	int64 count;
	int128 sum;
} IntegerSum;

typedef struct FloatSum
{
	int64 count;
	double sum;
	bool overflowed;
} FloatSum;

typedef struct IntervalSum
{
	int64 count;
	int128 parts[3]; /* microseconds, days, months */
	int infinities;  /* 1: one was infinity; 2: one was -infinity */
} IntervalSum;

typedef struct Extreme
{
	union
	{
		int64 integer;
		double real;
	};
	bool is_set;
} Extreme;

static inline int64
integer_of(Oid type, Datum value)
{
	if (type == INT4OID || type == DATEOID)
		return DatumGetInt32(value);
	if (type == BOOLOID)
		return DatumGetBool(value);
	return type == INT2OID ? DatumGetInt16(value) : DatumGetInt64(value);
}

void
wm_put_wide(StringInfo out, int128 value)
{
	wm_put_int(out, (int64) value);
	wm_put_int(out, (int64) (((uint128) value - (uint128) (int64) value) >> 64));
}

/* Unsigned, so that damaged state wraps around where it would be undefined. */
int128
wm_get_wide(WmReader *in, int128 total)
{
	int128 low = wm_get_int(in);

	return (int128) ((uint128) total + (uint128) low + ((uint128) wm_get_int(in) << 64));
}

/* count */

static inline void
ADD(count_add)
{
	(*(int64 *) data)++;
}

static void
SAVE(count_save)
{
	wm_put_uint(out, *(const int64 *) data);
}

static void
MERGE(count_merge)
{
	*(int64 *) data = wm_get_signed_count(in, *(int64 *) data);
}

static bool
NEGATE(count_negate)
{
	*(int64 *) data = (int64) - *(uint64 *) data;
	return true;
}

static const char *
FINISH(count_finish)
{
	return wm_give(result, Int64GetDatum(*(int64 *) data));
}

/* sum and avg of integers and money */

static inline void
ADD(integer_sum_add)
{
	IntegerSum *sum = data;

	sum->count++;
	sum->sum += integer_of(state->type, arguments[0].value);
}

static void
SAVE(integer_sum_save)
{
	const IntegerSum *sum = data;

	wm_put_uint(out, sum->count);
	wm_put_wide(out, sum->sum);
}

static void
MERGE(integer_sum_merge)
{
	IntegerSum *sum = data;

	sum->count = wm_get_signed_count(in, sum->count);
	sum->sum = wm_get_wide(in, sum->sum);
}

static bool
NEGATE(integer_sum_negate)
{
	IntegerSum *sum = data;

	*sum = (IntegerSum){(int64) - (uint64) sum->count, (int128) - (uint128) sum->sum};
	return true;
}

Datum
wm_wide_to_numeric(int128 value)
{
	const int64 base = INT64CONST(1000000000000000000);

	if (value == (int64) value)
		return NumericGetDatum(int64_to_numeric((int64) value));
	return DirectFunctionCall2(numeric_add,
							   DirectFunctionCall2(numeric_mul, wm_wide_to_numeric(value / base),
												   wm_wide_to_numeric(base)),
							   wm_wide_to_numeric(value % base));
}

static const char *
FINISH(integer_sum_finish)
{
	const IntegerSum *sum = data;

	if (sum->count == 0)
		return NULL;
	if (aggregate->state->type == INT8OID)
		return wm_give(result, wm_wide_to_numeric(sum->sum));
	if (sum->sum != (int64) sum->sum)
		return "sum out of range";
	return wm_give(result, Int64GetDatum((int64) sum->sum));
}

static const char *
FINISH(integer_avg_finish)
{
	const IntegerSum *sum = data;

	if (sum->count == 0)
		return NULL;
	return wm_give(result, DirectFunctionCall2(numeric_div, wm_wide_to_numeric(sum->sum),
											   wm_wide_to_numeric(sum->count)));
}

/* sum and avg of floats */

static inline void
float_sum_take(FloatSum *sum, double value)
{
	double total = sum->sum + value;

	if (unlikely(isinf(total)) && !isinf(sum->sum) && !isinf(value))
		sum->overflowed = true;
	sum->sum = total;
}

static inline void
ADD(float_sum_add)
{
	((FloatSum *) data)->count++;
	float_sum_take(data, wm_real_of(state->type, arguments[0].value));
}

static void
SAVE(float_sum_save)
{
	const FloatSum *sum = data;

	wm_put_uint(out, (uint64) sum->count << 1 | sum->overflowed);
	wm_put_double(out, sum->sum);
}

static void
MERGE(float_sum_merge)
{
	FloatSum *sum = data;
	uint64 head = wm_get_uint(in);

	if (pg_add_s64_overflow(sum->count, (int64) (head >> 1), &sum->count))
		wm_damaged("an impossible count");
	sum->overflowed |= head & 1;
	float_sum_take(sum, wm_get_double(in));
}

static const char *
FINISH(float_sum_finish)
{
	const FloatSum *sum = data;
	bool narrow = aggregate->state->type == FLOAT4OID;

	if (sum->overflowed || (narrow && isinf((float) sum->sum) && !isinf(sum->sum)))
		return "value out of range: overflow";
	if (sum->count == 0)
		return NULL;
	return wm_give(result, narrow ? Float4GetDatum((float) sum->sum) : Float8GetDatum(sum->sum));
}

static const char *
FINISH(float_avg_finish)
{
	const FloatSum *sum = data;

	if (sum->overflowed)
		return "value out of range: overflow";
	return sum->count == 0 ? NULL : wm_give(result, Float8GetDatum(sum->sum / (double) sum->count));
}

/* sum and avg of intervals */

static inline void
ADD(interval_sum_add)
{
	const Interval *value = DatumGetIntervalP(arguments[0].value);
	IntervalSum *sum = data;

	sum->count++;
	if (wm_interval_is_infinite(value))
	{
		sum->infinities |= value->month > 0 ? 1 : 2;
		return;
	}
	sum->parts[0] += value->time;
	sum->parts[1] += value->day;
	sum->parts[2] += value->month;
}

static void
SAVE(interval_sum_save)
{
	const IntervalSum *sum = data;

	wm_put_uint(out, sum->count);
	wm_put_uint(out, sum->infinities);
	for (int i = 0; i < 3; i++)
		wm_put_wide(out, sum->parts[i]);
}

static void
MERGE(interval_sum_merge)
{
	IntervalSum *sum = data;

	sum->count = wm_get_count(in, sum->count);
	sum->infinities |= (int) (wm_get_uint(in) & 3);
	for (int i = 0; i < 3; i++)
		sum->parts[i] = wm_get_wide(in, sum->parts[i]);
}

static const char *
FINISH(interval_sum_finish)
{
	const IntervalSum *sum = data;
	Interval *total = palloc(sizeof(Interval));

	*total = (Interval){(int64) sum->parts[0], (int32) sum->parts[1], (int32) sum->parts[2]};
	if (sum->infinities == 3 || total->time != sum->parts[0] || total->day != sum->parts[1] ||
		total->month != sum->parts[2])
		return "interval out of range";
	if (sum->infinities == 1)
		*total = (Interval){PG_INT64_MAX, PG_INT32_MAX, PG_INT32_MAX};
	else if (sum->infinities == 2)
		*total = (Interval){PG_INT64_MIN, PG_INT32_MIN, PG_INT32_MIN};
	return sum->count == 0 ? NULL : wm_give(result, IntervalPGetDatum(total));
}

static const char *
FINISH(interval_avg_finish)
{
	const char *failure = interval_sum_finish(aggregate, data, result, home);

	if (failure != NULL || result->isnull)
		return failure;
	return wm_give(result,
				   DirectFunctionCall2(interval_div, result->value,
									   Float8GetDatum((double) ((IntervalSum *) data)->count)));
}

/* min and max */

/* Stands for no value. A float never begins with this byte, so only an integer needs another. */
#define NO_EXTREME '\xFF'

static inline bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

static inline bool
extreme_follows(const WmAggState *state, WmReader *in)
{
	bool follows = *wm_get_bytes(in, 1) != NO_EXTREME;

	in->at -= follows && is_float(state->type);
	return follows;
}

#define DEFINE_EXTREME(name, field, read, load, is_better)                                         \
	static inline void name##_take(Extreme *extreme, Extreme other)                                \
	{                                                                                              \
		if (!extreme->is_set || is_better(other.field, extreme->field))                            \
			*extreme = other;                                                                      \
	}                                                                                              \
	static inline void ADD(name##_add)                                                             \
	{                                                                                              \
		name##_take(data, (Extreme){.field = read(state->type, arguments[0].value), true});        \
	}                                                                                              \
	static void MERGE(name##_merge)                                                                \
	{                                                                                              \
		if (extreme_follows(state, in))                                                            \
			name##_take(data, (Extreme){.field = load(in), true});                                 \
	}                                                                                              \
	extern int no_such_variable

#define LESS(a, b) ((a) < (b))
#define GREATER(a, b) ((a) > (b))

DEFINE_EXTREME(integer_min, integer, integer_of, wm_get_int, LESS);
DEFINE_EXTREME(integer_max, integer, integer_of, wm_get_int, GREATER);
DEFINE_EXTREME(real_min, real, wm_real_of, wm_get_double, float8_lt);
DEFINE_EXTREME(real_max, real, wm_real_of, wm_get_double, float8_gt);

static void
SAVE(extreme_save)
{
	const Extreme *extreme = data;

	if (!extreme->is_set)
		wm_put_bytes(out, &(char){NO_EXTREME}, 1);
	else if (is_float(state->type))
		wm_put_double(out, extreme->real);
	else
	{
		wm_put_uint(out, 0);
		wm_put_int(out, extreme->integer);
	}
}

static const char *
FINISH(extreme_finish)
{
	const Extreme *extreme = data;

	if (!extreme->is_set)
		return NULL;
	if (aggregate->state->type == FLOAT4OID)
		return wm_give(result, Float4GetDatum((float) extreme->real));
	return wm_give(result, aggregate->state->type == FLOAT8OID ? Float8GetDatum(extreme->real)
															   : Int64GetDatum(extreme->integer));
}

/* a session's span */

static void
span_take(WmSpan *span, int64 first, int64 last)
{
	*span = span->is_set ? (WmSpan){Min(span->first, first), Max(span->last, last), true}
						 : (WmSpan){first, last, true};
}

static inline void
ADD(span_add)
{
	span_take(data, DatumGetInt64(arguments[0].value), DatumGetInt64(arguments[0].value));
}

static void
SAVE(span_save)
{
	const WmSpan *span = data;

	wm_put_int(out, span->first);
	wm_put_uint(out, span->last - span->first);
}

static void
MERGE(span_merge)
{
	int64 first = wm_get_int(in);
	uint64 length = wm_get_uint(in);

	if (first < WM_TIME_MIN || first > WM_TIME_MAX || length > (uint64) (WM_TIME_MAX - first))
		wm_damaged("a session outside the range of time");
	span_take(data, first, first + (int64) length);
}

DEFINE_ADD_MANY(count_add);
DEFINE_ADD_MANY(integer_sum_add);
DEFINE_ADD_MANY(float_sum_add);
DEFINE_ADD_MANY(interval_sum_add);
DEFINE_ADD_MANY(integer_min_add);
DEFINE_ADD_MANY(integer_max_add);
DEFINE_ADD_MANY(real_min_add);
DEFINE_ADD_MANY(real_max_add);

#define KIND(tag, type, ...)                                                                       \
	{                                                                                              \
		tag, 1, sizeof(type), false, __VA_ARGS__                                                   \
	}

const WmAggStateKind wm_span_kind = KIND('t', WmSpan, span_add, span_save, span_merge);

static const WmAggStateKind count_kind =
	KIND('c', int64, count_add, count_save, count_merge, count_negate, count_add_many);
static const WmAggStateKind integer_sum_kind =
	KIND('i', IntegerSum, integer_sum_add, integer_sum_save, integer_sum_merge, integer_sum_negate,
		 integer_sum_add_many);
static const WmAggStateKind float_sum_kind =
	KIND('f', FloatSum, float_sum_add, float_sum_save, float_sum_merge, NULL, float_sum_add_many);
static const WmAggStateKind interval_sum_kind =
	KIND('v', IntervalSum, interval_sum_add, interval_sum_save, interval_sum_merge, NULL,
		 interval_sum_add_many);
static const WmAggStateKind integer_min_kind = KIND('<', Extreme, integer_min_add, extreme_save,
													integer_min_merge, NULL, integer_min_add_many);
static const WmAggStateKind integer_max_kind = KIND('>', Extreme, integer_max_add, extreme_save,
													integer_max_merge, NULL, integer_max_add_many);
static const WmAggStateKind real_min_kind =
	KIND('(', Extreme, real_min_add, extreme_save, real_min_merge, NULL, real_min_add_many);
static const WmAggStateKind real_max_kind =
	KIND(')', Extreme, real_max_add, extreme_save, real_max_merge, NULL, real_max_add_many);

#define INTEGERS INT2OID, INT4OID, INT8OID, MONEYOID
#define TIMES DATEOID, TIMEOID, TIMESTAMPOID, TIMESTAMPTZOID

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order suits the table below. */
static const struct
{
	const char *name;
	Oid types[9]; /* none: any */
	const WmAggStateKind *kind;
	const char *FINISH((*finish));
	bool added; /* after 0.1.0, whose rollups keep a generic state for it */
} natives[] = {
	{"count", {0}, &count_kind, count_finish},
	{"sum", {INTEGERS}, &integer_sum_kind, integer_sum_finish},
	{"avg", {INTEGERS}, &integer_sum_kind, integer_avg_finish},
	{"sum", {FLOAT4OID, FLOAT8OID}, &float_sum_kind, float_sum_finish},
	{"avg", {FLOAT4OID, FLOAT8OID}, &float_sum_kind, float_avg_finish},
	{"sum", {NUMERICOID}, &wm_decimal_kind, wm_decimal_sum},
	{"avg", {NUMERICOID}, &wm_decimal_kind, wm_decimal_avg},
	{"var_pop", {FLOAT4OID, FLOAT8OID}, &wm_variance_kind, wm_var_pop},
	{"var_samp", {FLOAT4OID, FLOAT8OID}, &wm_variance_kind, wm_var_samp},
	{"variance", {FLOAT4OID, FLOAT8OID}, &wm_variance_kind, wm_var_samp},
	{"stddev_pop", {FLOAT4OID, FLOAT8OID}, &wm_variance_kind, wm_stddev_pop},
	{"stddev_samp", {FLOAT4OID, FLOAT8OID}, &wm_variance_kind, wm_stddev_samp},
	{"stddev", {FLOAT4OID, FLOAT8OID}, &wm_variance_kind, wm_stddev_samp},
	{"sum", {INTERVALOID}, &interval_sum_kind, interval_sum_finish},
	{"avg", {INTERVALOID}, &interval_sum_kind, interval_avg_finish},
	{"min", {INTEGERS, TIMES}, &integer_min_kind, extreme_finish},
	{"max", {INTEGERS, TIMES}, &integer_max_kind, extreme_finish},
	{"min", {FLOAT4OID, FLOAT8OID}, &real_min_kind, extreme_finish},
	{"max", {FLOAT4OID, FLOAT8OID}, &real_max_kind, extreme_finish},
	{"bool_and", {BOOLOID}, &integer_min_kind, extreme_finish, true},
	{"every", {BOOLOID}, &integer_min_kind, extreme_finish, true},
	{"bool_or", {BOOLOID}, &integer_max_kind, extreme_finish, true},
};

static bool
takes_type(const Oid *types, Oid type)
{
	for (const Oid *candidate = types; OidIsValid(*candidate); candidate++)
	{
		if (*candidate == type)
			return true;
	}
	return !OidIsValid(types[0]);
}

bool
wm_choose_native(const Aggref *call, bool as_first_release, WmAggState *state,
				 WmAggregate *aggregate)
{
	const char *name = get_func_name(call->aggfnoid);
	Oid type = call->aggargtypes == NIL ? InvalidOid : getBaseType(linitial_oid(call->aggargtypes));

	if (get_func_namespace(call->aggfnoid) != PG_CATALOG_NAMESPACE)
		return false;
	for (size_t i = 0; i < lengthof(natives); i++)
	{
		if (strcmp(natives[i].name, name) == 0 && takes_type(natives[i].types, type) &&
			!(as_first_release && natives[i].added))
		{
			state->kind = natives[i].kind;

			state->type = state->kind == &count_kind ? InvalidOid : type;
			aggregate->finish = natives[i].finish;
			aggregate->may_raise = aggregate->finish == interval_avg_finish;
			return true;
		}
	}
	return false;
}

const WmAggStateKind *
wm_native_kind(char tag)
{
	for (size_t i = 0; i < lengthof(natives); i++)
	{
		if (natives[i].kind->tag == tag)
			return natives[i].kind;
	}
	return NULL;
}
