/*
 * The variance and standard deviation of floats, by the method of Youngs and Cramer, which is also
 * PostgreSQL's: a count, a sum, and the sum of squared distances from the mean.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"

#include "aggregate/native.h"

typedef struct Moments
{
	int64 count;
	double sum;
	double squares; /* NaN once a value is not finite */
	bool overflowed;
} Moments;

/* "between" is what the distance between the two means adds to the squares. */
static inline void
take(Moments *into, Moments from, double between)
{
	double sum = into->sum + from.sum;
	double squares = into->squares + from.squares + between;

	if (unlikely(isinf(sum) || isinf(squares)) && isfinite(into->sum) && isfinite(from.sum))
		into->overflowed = true;
	*into = (Moments){into->count + from.count, sum, squares, into->overflowed || from.overflowed};
}

static void
ADD(moments_add)
{
	Moments *moments = data;
	double value = wm_real_of(state->type, arguments[0].value);
	double count = (double) moments->count + 1;
	double distance = value * count - (moments->sum + value);

	take(moments, (Moments){1, value, isfinite(value) ? 0 : get_float8_nan()},
		 moments->count == 0 ? 0 : distance * distance / (count * (count - 1)));
}

static void
SAVE(moments_save)
{
	const Moments *moments = data;

	wm_put_uint(out, moments->count);
	wm_put_uint(out, moments->overflowed);
	wm_put_double(out, moments->sum);
	wm_put_double(out, moments->squares);
}

static void
MERGE(moments_merge)
{
	Moments *moments = data;
	Moments from = {wm_get_count(in, moments->count) - moments->count};
	double ours = (double) moments->count;
	double theirs = (double) from.count;
	double between = 0;

	from.overflowed = wm_get_uint(in) != 0;
	from.sum = wm_get_double(in);
	from.squares = wm_get_double(in);
	if (moments->count > 0 && from.count > 0)
	{
		double distance = moments->sum / ours - from.sum / theirs;

		between = ours * theirs * distance * distance / (ours + theirs);
	}
	take(moments, from, between);
}

DEFINE_ADD_MANY(moments_add);

const WmAggStateKind wm_variance_kind = {'m',           1,           sizeof(Moments),
										 false,         moments_add, moments_save,
										 moments_merge, NULL,        moments_add_many};

/* A sample has one degree of freedom fewer than a population. */
static const char *
finish(const Moments *moments, int lost, bool root, NullableDatum *result)
{
	double variance;

	if (moments->overflowed)
		return "value out of range: overflow";
	if (moments->count <= lost)
		return NULL;
	variance = moments->squares / (double) (moments->count - lost);
	return wm_give(result, Float8GetDatum(root ? sqrt(variance) : variance));
}

const char *
FINISH(wm_var_pop)
{
	return finish(data, 0, false, result);
}

const char *
FINISH(wm_var_samp)
{
	return finish(data, 1, false, result);
}

const char *
FINISH(wm_stddev_pop)
{
	return finish(data, 0, true, result);
}

const char *
FINISH(wm_stddev_samp)
{
	return finish(data, 1, true, result);
}
