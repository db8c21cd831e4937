/*
 * The sketch behind wm_percentile: a count for each occupied bucket of a fixed, logarithmic scale.
 *
 * A bucket holds the doubles that share a sign, an exponent and their first seven significant bits.
 * It is at most 1/64 as wide as its values are large, so its middle is within 0.79% of them all.
 * Keys come from integer operations alone, and are the same on every machine. Buckets are never
 * folded together: the error bound holds for any input, and the scale itself bounds the space.
 *
 * Stored form: the version; the number of buckets; each bucket in order, as the distance from the
 * previous key and a count; the least finite value if there is one, and the greatest if there are
 * more.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bitutils.h"
#include "utils/float.h"

#include "aggregate/sketch.h"

#define SKETCH_VERSION 1

#define SIGN_BIT (UINT64CONST(1) << 63)
#define FRACTION_BITS 52
#define KEPT_BITS 6
#define DROPPED_BITS (FRACTION_BITS - KEPT_BITS)

/* Keys sort as their values do in SQL. Zero has key 0, and the denormals come next. */
#define DENORMAL_KEYS (DROPPED_BITS << KEPT_BITS)
#define INFINITY_KEY (DENORMAL_KEYS + (0x7FF << KEPT_BITS))
#define NAN_KEY (INFINITY_KEY + 1)

#define FIRST_SLOTS 4

typedef struct Bucket
{
	int32 key;
	int64 count; /* zero in a free slot */
} Bucket;

struct WmSketch
{
	MemoryContext context;
	int64 count;
	double least; /* of the finite values; they make the extremes exact */
	double greatest;
	uint32 used;
	uint32 size;   /* a power of two */
	Bucket *slots; /* a hash table with linear probing */
	Bucket first_slots[FIRST_SLOTS];
};

#define ST_SORT sort_buckets
#define ST_ELEMENT_TYPE Bucket
#define ST_COMPARE(a, b) ((a)->key - (b)->key)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static inline int32
key_of(double value)
{
	uint64 bits;
	uint64 magnitude;
	int32 key;

	if (unlikely(isnan(value)))
		return NAN_KEY;
	memcpy(&bits, &value, sizeof(bits));
	magnitude = bits & ~SIGN_BIT;
	if (likely(magnitude >> FRACTION_BITS != 0))
		key = DENORMAL_KEYS + (int32) (magnitude >> DROPPED_BITS);
	else
	{
		int dropped = pg_leftmost_one_pos64(magnitude | (1 << KEPT_BITS)) - KEPT_BITS;

		key = (dropped << KEPT_BITS) + (int32) (magnitude >> dropped);
	}
	return (bits & SIGN_BIT) != 0 ? -key : key;
}

static bool
is_finite_key(int32 key)
{
	return abs(key) < INFINITY_KEY;
}

static double
middle_of(int32 key)
{
	int dropped = Min(Max((abs(key) >> KEPT_BITS) - 1, 0), DROPPED_BITS);
	uint64 bits = (uint64) (abs(key) - (dropped << KEPT_BITS)) << dropped;
	double value;

	if (key == NAN_KEY)
		return get_float8_nan();
	if (is_finite_key(key))
		bits += (UINT64CONST(1) << dropped) / 2;
	memcpy(&value, &bits, sizeof(value));
	return key < 0 ? -value : value;
}

WmSketch *
wm_sketch_create(MemoryContext context)
{
	WmSketch *sketch = MemoryContextAllocZero(context, sizeof(WmSketch));

	sketch->context = context;
	sketch->least = get_float8_infinity();
	sketch->greatest = -get_float8_infinity();
	sketch->size = FIRST_SLOTS;
	sketch->slots = sketch->first_slots;
	return sketch;
}

/* Most keys are neighbours, and Fibonacci hashing spreads those with hardly a collision. */
static inline Bucket *
slot_of(const WmSketch *sketch, int32 key)
{
	uint32 mask = sketch->size - 1;
	uint32 hash = (uint32) key * 0x9E3779B9U;
	uint32 at = (uint32) ((uint64) hash * sketch->size >> 32);

	while (sketch->slots[at].count != 0 && sketch->slots[at].key != key)
		at = (at + 1) & mask;
	return &sketch->slots[at];
}

static pg_noinline void
grow(WmSketch *sketch)
{
	Bucket *old = sketch->slots;
	uint32 old_size = sketch->size;

	sketch->slots = MemoryContextAllocZero(sketch->context, sizeof(Bucket) * old_size * 2);
	sketch->size = old_size * 2;
	for (uint32 i = 0; i < old_size; i++)
		if (old[i].count != 0)
			*slot_of(sketch, old[i].key) = old[i];
	if (old != sketch->first_slots)
		pfree(old);
}

static inline void
add_count(WmSketch *sketch, int32 key, int64 count)
{
	Bucket *slot = slot_of(sketch, key);

	if (unlikely(slot->count == 0))
	{
		if (sketch->used >= sketch->size / 4 * 3)
		{
			grow(sketch);
			slot = slot_of(sketch, key);
		}
		slot->key = key;
		sketch->used++;
	}
	slot->count += count;
	sketch->count += count;
}

static inline void
widen(WmSketch *sketch, double least, double greatest)
{
	sketch->least = Min(sketch->least, least);
	sketch->greatest = Max(sketch->greatest, greatest);
}

void
wm_sketch_add(WmSketch *sketch, double value)
{
	int32 key = key_of(value);

	add_count(sketch, key, 1);
	if (key == 0)
		widen(sketch, 0, 0); /* never -0, or the order of arrival would show */
	else if (is_finite_key(key))
		widen(sketch, value, value);
}

/* A copy of the occupied buckets, for the caller to free. */
static Bucket *
sorted_buckets(const WmSketch *sketch)
{
	Bucket *buckets = palloc(sizeof(Bucket) * sketch->used);
	uint32 found = 0;

	for (uint32 i = 0; i < sketch->size; i++)
		if (sketch->slots[i].count != 0)
			buckets[found++] = sketch->slots[i];
	sort_buckets(buckets, found);
	return buckets;
}

static inline void
require_room(const WmSketch *sketch, int64 count)
{
	if (unlikely(count > PG_INT64_MAX - sketch->count))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("a sketch cannot hold more than " INT64_FORMAT " values", PG_INT64_MAX),
				errhint("Merge fewer sketches."));
}

void
wm_sketch_merge(WmSketch *sketch, const WmSketch *other)
{
	require_room(sketch, other->count);

	/* Keys that come in the order of a larger table's slots would pile up in a smaller one. */
	while (sketch->size < other->size)
		grow(sketch);
	for (uint32 i = 0; i < other->size; i++)
		if (other->slots[i].count != 0)
			add_count(sketch, other->slots[i].key, other->slots[i].count);
	widen(sketch, other->least, other->greatest);
}

void
wm_sketch_save(const WmSketch *sketch, StringInfo out)
{
	Bucket *buckets = sorted_buckets(sketch);
	int32 previous = -NAN_KEY;
	int64 finite = 0;

	wm_put_uint(out, SKETCH_VERSION);
	wm_put_uint(out, sketch->used);
	for (uint32 i = 0; i < sketch->used; i++)
	{
		wm_put_uint(out, buckets[i].key - previous);
		wm_put_uint(out, buckets[i].count);
		previous = buckets[i].key;
		if (is_finite_key(previous))
			finite += buckets[i].count;
	}
	if (finite > 0)
		wm_put_double(out, sketch->least);
	if (finite > 1)
		wm_put_double(out, sketch->greatest);
	pfree(buckets);
}

/* In stored state, a count that overflows is damage. Users' values may well add up to one. */
static pg_attribute_always_inline void
merge_bytes(WmSketch *sketch, WmReader *in, bool is_value)
{
	int32 key = -NAN_KEY;
	int32 first_finite = NAN_KEY;
	int32 last_finite = NAN_KEY;
	int64 finite = 0;

	if (wm_get_uint(in) != SKETCH_VERSION)
		wm_damaged("a sketch of an unknown version");
	for (uint64 left = wm_get_uint(in); left > 0; left--)
	{
		uint64 distance = wm_get_uint(in);
		int64 before = is_value ? 0 : sketch->count;
		int64 count = wm_get_count(in, before) - before;

		if (distance == 0 || distance > (uint64) (NAN_KEY - key) || count == 0)
			wm_damaged("an impossible bucket in a sketch");
		if (is_value)
			require_room(sketch, count);
		key += (int32) distance;
		add_count(sketch, key, count);
		if (!is_finite_key(key))
			continue;
		finite += count;
		first_finite = Min(first_finite, key);
		last_finite = key;
	}
	if (finite > 0)
	{
		double least = wm_get_double(in);
		double greatest = finite > 1 ? wm_get_double(in) : least;

		if (key_of(least) != first_finite || key_of(greatest) != last_finite || least > greatest)
			wm_damaged("impossible extremes in a sketch");
		widen(sketch, least, greatest);
	}
}

void
wm_sketch_merge_saved(WmSketch *sketch, WmReader *in)
{
	merge_bytes(sketch, in, false);
}

void
wm_sketch_merge_value(WmSketch *sketch, WmReader value)
{
	merge_bytes(sketch, &value, true);
}

void
wm_sketch_check_fraction(double fraction)
{
	if (isnan(fraction) || fraction < 0 || fraction > 1)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("percentile value %g is not between 0 and 1", fraction),
				errhint("Give a fraction, such as 0.99 for the 99th percentile."));
}

/* The position, from 1, of the value that percentile_disc returns. */
static int64
rank_of(double fraction, int64 count)
{
	double rank = ceil(fraction * (double) count);

	return rank >= (double) count ? count : Max((int64) rank, 1);
}

bool
wm_sketch_percentile(const WmSketch *sketch, double fraction, double *result)
{
	Bucket *buckets;
	const Bucket *bucket;
	int64 rank;
	int64 seen = 0;

	wm_sketch_check_fraction(fraction);
	if (sketch->count == 0)
		return false;

	rank = rank_of(fraction, sketch->count);
	buckets = sorted_buckets(sketch);
	for (bucket = buckets; seen + bucket->count < rank; bucket++)
		seen += bucket->count;

	*result = middle_of(bucket->key);
	if (is_finite_key(bucket->key))
	{
		if (rank == sketch->count || *result > sketch->greatest)
			*result = sketch->greatest;
		if (rank == 1 || *result < sketch->least)
			*result = sketch->least;
	}
	pfree(buckets);
	return true;
}
