/*
 * sum and avg of numeric, exactly.
 *
 * Amounts of money and the like, under 10^16 and with at most eight decimals, are added as 128-bit
 * integers. Every other value, NaN and the infinities among them, goes into a numeric beside that.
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

typedef struct DecimalSum
{
	int128 units;
	int64 count;
	Numeric rest; /* or NULL */
	int scale;    /* the greatest among the values in "units" */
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
	sum->scale = Max(sum->scale, scale);
	if (unlikely(sum->units > MOST_UNITS || sum->units < -MOST_UNITS))
	{
		take_numeric(sum, numeric_of_units(sum), home);
		sum->units = 0;
	}
}

static void
ADD(decimal_add)
{
	DecimalSum *sum = data;
	int128 units;
	int scale;

	sum->count++;
	if (read_units(PG_DETOAST_DATUM_PACKED(arguments[0].value), &units, &scale))
		take_units(sum, units, scale, home);
	else
		take_numeric(sum, DatumGetNumeric(arguments[0].value), home);
}

static void
SAVE(decimal_save)
{
	const DecimalSum *sum = data;

	wm_put_uint(out, sum->count);
	wm_put_uint(out, sum->scale << 2 | (sum->rest != NULL) << 1 | sum->overflowed);
	wm_put_wide(out, sum->units);
	if (sum->rest != NULL)
		wm_value_save(&numeric_type, NumericGetDatum(sum->rest), out);
}

static void
MERGE(decimal_merge)
{
	DecimalSum *sum = data;
	uint64 flags;
	int128 units;

	sum->count = wm_get_count(in, sum->count);
	flags = wm_get_uint(in);
	units = wm_get_wide(in, 0);
	if (flags >> 2 > UNIT_SCALE || units > MOST_UNITS || units < -MOST_UNITS)
		wm_damaged("an impossible sum");
	take_units(sum, units, (int) (flags >> 2), home);
	sum->overflowed |= flags & 1;
	if (flags & 2)
		take_numeric(sum, DatumGetNumeric(wm_value_load(&numeric_type, in)), home);
}

const WmAggStateKind wm_decimal_kind = {
	'n', 1, sizeof(DecimalSum), false, decimal_add, decimal_save, decimal_merge};

const char *
FINISH(wm_decimal_sum)
{
	DecimalSum *sum = data;
	Numeric total = numeric_of_units(sum);

	if (sum->rest != NULL)
		total = numeric_add_opt_error(sum->rest, total, &(bool){false});
	if (total == NULL || sum->overflowed)
		return "value overflows numeric format";
	return sum->count == 0 ? NULL : wm_give(result, NumericGetDatum(total));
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
