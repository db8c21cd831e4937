/*
 * sum and avg of numeric, exactly.
 *
 * Amounts of money and the like, under 10^16 and with at most eight decimals, are added as 128-bit
 * integers. Every other value, NaN and the infinities among them, goes into a numeric beside that.
 *
 * A sum has the greatest scale among its values. Values can be subtracted, so they are counted by
 * scale. Usually all have the same, and then that takes no room.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "aggregate/native.h"
#include "aggregate/value.h"
#include "compat.h"

#define UNIT_SCALE 8 /* a unit is ten to minus this */
#define BASE 10000   /* of a numeric's digits */
#define LEAST_WEIGHT (-UNIT_SCALE / 4)
#define GREATEST_WEIGHT 3

/* Far enough from the limit that two sums of units can be added. */
#define MOST_UNITS ((int128) 1 << 125)

/* In the saved flags: the counts by scale follow. */
#define HAS_SCALES 64

#define MOST_SCALE 16383

typedef struct ScaleCount
{
	int scale;
	uint64 count; /* wraps around below zero */
} ScaleCount;

typedef struct DecimalSum
{
	int128 units;
	int64 count;
	Numeric rest;  /* or NULL */
	List *unusual; /* of ScaleCount */
	int16 usual;   /* the scale of all other values */
	int16 scale;   /* the greatest among the values in "units" */
	bool overflowed;
} DecimalSum;

static const WmValueType numeric_type = {NUMERICOID, -1, false, WM_FORM_VARLENA};

/*
 * Reads numeric's short form on disk, which pg_upgrade keeps fixed. It has a 16-bit header: the
 * bits 10, a sign, six bits of scale and seven of weight, which is the power of BASE of the first
 * digit.
 */
static inline bool
read_units(const struct varlena *value, int128 *units, int *scale)
{
	const char *at = VARDATA_ANY(value);
	int digits = (int) VARSIZE_ANY_EXHDR(value) / 2 - 1;
	uint16 word;
	bool negative;
	int weight;

	memcpy(&word, at, sizeof(word));
	negative = word >> 13 & 1;
	*scale = word >> 7 & 0x3F;
	weight = (word & 0x3F) - (word & 0x40);
	if (word >> 14 != 2 || *scale > UNIT_SCALE || weight > GREATEST_WEIGHT ||
		weight - digits + 1 < LEAST_WEIGHT)
		return false;

	*units = 0;
	for (int i = 0; i <= weight - LEAST_WEIGHT; i++)
	{
		word = 0;
		if (i < digits)
			memcpy(&word, at + 2 * (i + 1), sizeof(word));
		*units = *units * BASE + word;
	}
	*units = negative ? -*units : *units;
	return true;
}

static Numeric
numeric_of_units(const DecimalSum *sum)
{
	int64 divisor = 1;

	for (int i = sum->scale; i < UNIT_SCALE; i++)
		divisor *= 10;
	return DatumGetNumeric(
		DirectFunctionCall2(numeric_mul, wm_wide_to_numeric(sum->units / divisor),
							NumericGetDatum(int64_div_fast_to_numeric(1, sum->scale))));
}

static void
take_numeric(DecimalSum *sum, Numeric value, MemoryContext home)
{
	Numeric total =
		sum->rest == NULL ? value : numeric_add_opt_error(sum->rest, value, &(bool){false});

	sum->overflowed |= total == NULL;
	if (total == NULL)
		return;
	total = memcpy(MemoryContextAlloc(home, VARSIZE(total)), total, VARSIZE(total));
	if (sum->rest != NULL)
		pfree(sum->rest);
	sum->rest = total;
}

static inline void
take_units(DecimalSum *sum, int128 units, int scale, MemoryContext home)
{
	sum->units += units;
	sum->scale = (int16) Max(sum->scale, scale);
	if (unlikely(sum->units > MOST_UNITS || sum->units < -MOST_UNITS))
	{
		take_numeric(sum, numeric_of_units(sum), home);
		sum->units = 0;
	}
}

static int
scale_of(Numeric value)
{
	if (value == NULL || numeric_is_nan(value) || numeric_is_inf(value))
		return 0;
	return DatumGetInt32(DirectFunctionCall1(numeric_scale, NumericGetDatum(value)));
}

static void
count_unusual(DecimalSum *sum, int scale, uint64 count, MemoryContext home)
{
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, sum->unusual)
	{
		ScaleCount *found = lfirst(cell);

		if (found->scale == scale)
		{
			found->count += count;
			return;
		}
	}
	caller = MemoryContextSwitchTo(home);
	sum->unusual = lappend(sum->unusual, palloc(sizeof(ScaleCount)));
	*(ScaleCount *) llast(sum->unusual) = (ScaleCount){scale, count};
	MemoryContextSwitchTo(caller);
}

/* Must come before those values are added to sum->count. */
static inline void
count_scale(DecimalSum *sum, int scale, uint64 count, MemoryContext home)
{
	if (likely(scale == sum->usual))
		return;
	if (sum->count == 0 && sum->unusual == NIL)
		sum->usual = (int16) scale;
	else
		count_unusual(sum, scale, count, home);
}

/* Of all values that it has had, subtracted or not. */
static int
widest_scale(const DecimalSum *sum)
{
	return Max(sum->scale, scale_of(sum->rest));
}

static int
present_scale(const DecimalSum *sum)
{
	uint64 usual = sum->count;
	int scale = 0;
	ListCell *cell;

	foreach(cell, sum->unusual)
	{
		const ScaleCount *other = lfirst(cell);

		usual -= other->count;
		scale = other->count == 0 ? scale : Max(scale, other->scale);
	}
	return usual == 0 ? scale : Max(scale, sum->usual);
}

static void
ADD(decimal_add)
{
	DecimalSum *sum = data;
	int128 units;
	int scale;

	if (read_units(PG_DETOAST_DATUM_PACKED(arguments[0].value), &units, &scale))
		take_units(sum, units, scale, home);
	else
	{
		Numeric value = DatumGetNumeric(arguments[0].value);

		scale = scale_of(value);
		take_numeric(sum, value, home);
	}
	count_scale(sum, scale, 1, home);
	sum->count++;
}

static void
SAVE(decimal_save)
{
	const DecimalSum *sum = data;
	bool has_scales = sum->unusual != NIL || sum->usual != widest_scale(sum);
	ListCell *cell;

	wm_put_uint(out, sum->count);
	wm_put_uint(out, (has_scales ? HAS_SCALES : 0) | sum->scale << 2 | (sum->rest != NULL) << 1 |
						 sum->overflowed);
	wm_put_wide(out, sum->units);
	if (sum->rest != NULL)
		wm_value_save(&numeric_type, NumericGetDatum(sum->rest), out);
	if (!has_scales)
		return;
	wm_put_uint(out, sum->usual);
	wm_put_uint(out, list_length(sum->unusual));
	foreach(cell, sum->unusual)
	{
		wm_put_uint(out, ((ScaleCount *) lfirst(cell))->scale);
		wm_put_uint(out, ((ScaleCount *) lfirst(cell))->count);
	}
}

static int
read_scale(WmReader *in)
{
	uint64 scale = wm_get_uint(in);

	if (scale > MOST_SCALE)
		wm_damaged("an impossible scale");
	return (int) scale;
}

static void
merge_scales(DecimalSum *sum, uint64 count, WmReader *in, MemoryContext home)
{
	int usual = read_scale(in);

	count_scale(sum, usual, count, home);
	for (uint64 left = wm_get_uint(in); left > 0; left--)
	{
		int scale = read_scale(in);
		uint64 unusual = wm_get_uint(in);

		if (usual != sum->usual)
			count_unusual(sum, usual, -unusual, home);
		if (scale != sum->usual)
			count_unusual(sum, scale, unusual, home);
	}
}

static void
MERGE(decimal_merge)
{
	DecimalSum *sum = data;
	int64 total = wm_get_signed_count(in, sum->count);
	uint64 count = (uint64) total - (uint64) sum->count;
	uint64 flags = wm_get_uint(in);
	uint64 scale = (flags & ~(uint64) HAS_SCALES) >> 2;
	int128 units = wm_get_wide(in, 0);
	Numeric rest = flags & 2 ? DatumGetNumeric(wm_value_load(&numeric_type, in)) : NULL;

	if (scale > UNIT_SCALE || units > MOST_UNITS || units < -MOST_UNITS)
		wm_damaged("an impossible sum");
	take_units(sum, units, (int) scale, home);
	sum->overflowed |= flags & 1;
	if (rest != NULL)
		take_numeric(sum, rest, home);
	if (flags & HAS_SCALES)
		merge_scales(sum, count, in, home);
	else
		count_scale(sum, Max((int) scale, scale_of(rest)), count, home);
	sum->count = total;
}

static bool
NEGATE(decimal_negate)
{
	DecimalSum *sum = data;
	Numeric rest = sum->rest;
	ListCell *cell;

	sum->count = (int64) - (uint64) sum->count;
	sum->units = -sum->units;
	foreach(cell, sum->unusual)
		((ScaleCount *) lfirst(cell))->count = -((ScaleCount *) lfirst(cell))->count;
	if (rest == NULL)
		return true;
	sum->rest = NULL;
	take_numeric(sum, DatumGetNumeric(DirectFunctionCall1(numeric_uminus, NumericGetDatum(rest))),
				 home);
	pfree(rest);
	return !numeric_is_nan(sum->rest) && !numeric_is_inf(sum->rest);
}

DEFINE_ADD_MANY(decimal_add);

const WmAggStateKind wm_decimal_kind = {'n',
										1,
										sizeof(DecimalSum),
										false,
										decimal_add,
										decimal_save,
										decimal_merge,
										decimal_negate,
										decimal_add_many};

const char *
FINISH(wm_decimal_sum)
{
	DecimalSum *sum = data;
	Numeric total = numeric_of_units(sum);

	if (sum->rest != NULL)
		total = numeric_add_opt_error(sum->rest, total, &(bool){false});
	if (total == NULL || sum->overflowed)
		return "value overflows numeric format";
	if (sum->count == 0)
		return NULL;
	if (present_scale(sum) >= widest_scale(sum))
		return wm_give(result, NumericGetDatum(total));

	/*
	 * Only zeros go. The counts by scale cannot be trusted with that: once its column has gained
	 * decimals, a value is subtracted under another scale than it was added.
	 */
	total = DatumGetNumeric(DirectFunctionCall1(numeric_trim_scale, NumericGetDatum(total)));
	return wm_give(result,
				   DirectFunctionCall2(numeric_round, NumericGetDatum(total),
									   Int32GetDatum(Max(present_scale(sum), scale_of(total)))));
}

const char *
FINISH(wm_decimal_avg)
{
	const char *failure = wm_decimal_sum(aggregate, data, result, home);

	if (failure != NULL || result->isnull)
		return failure;
	return wm_give(result, DirectFunctionCall2(numeric_div, result->value,
											   wm_wide_to_numeric(((DecimalSum *) data)->count)));
}
