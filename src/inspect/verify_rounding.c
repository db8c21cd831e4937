/*
 * How far apart two right values of an aggregate can be. See verify.h.
 *
 * A sum of n floats, in any order, is off by at most n times half the precision times the sum of
 * their magnitudes. That holds however much cancels, where a tolerance relative to the result
 * would not. The bounds for statistics follow from that for the mean.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "inspect/verify.h"
#include "storage/installation.h"

/* Two values that are each within 1% of a third. */
#define SKETCH_ERROR (1.01 / 0.99 - 1)

/* The further units of precision that an aggregate we know nothing about may lose. */
#define FLOAT8_SLACK 1e6
#define FLOAT4_SLACK 1e2

/* One of the two variables of a statistic. */
typedef struct Variable
{
	double mean;
	double deviation;
	double error; /* of either */
} Variable;

static bool
is_float(Oid type)
{
	type = getBaseType(type);
	return type == FLOAT4OID || type == FLOAT8OID;
}

static bool
is_built_in(const Aggref *call)
{
	return call->aggfnoid < FirstGenbkiObjectId;
}

static bool
is_ours(const Aggref *call)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	Oid transition;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	transition = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn;
	ReleaseSysCache(tuple);
	return get_func_namespace(transition) == wm_catalog_namespace();
}

static bool
is_sketch(const Aggref *call)
{
	return !is_built_in(call) && is_ours(call) &&
		   strcmp(get_func_name(call->aggfnoid), "wm_percentile") == 0;
}

bool
wm_is_exact(const Aggref *call)
{
	/* Sorted input is added up in one order. */
	if (wm_keeps_input(call))
		return true;
	if (wm_is_own_aggregate(call, "wm_heavy_hitters"))
		return false;
	switch (call->aggfnoid)
	{
		case F_MIN_FLOAT4:
		case F_MIN_FLOAT8:
		case F_MAX_FLOAT4:
		case F_MAX_FLOAT8:
			return true;
		default:
			return !is_float(call->aggtype) || (is_ours(call) && !is_sketch(call));
	}
}

static bool
is_sum_or_mean(const Aggref *call)
{
	return call->aggfnoid == F_SUM_FLOAT4 || call->aggfnoid == F_SUM_FLOAT8 ||
		   call->aggfnoid == F_AVG_FLOAT4 || call->aggfnoid == F_AVG_FLOAT8;
}

/*
 * The measures of a statistic cost nothing for each row: the executor shares their state with its
 * own.
 */
List *
wm_rounding_measures(const WmVerification *check, const Aggref *call)
{
	const char *filter = call->aggfilter == NULL ? ""
												 : psprintf(" FILTER (WHERE %s)",
															wm_verify_sql(check, call->aggfilter));
	const Expr *first = call->args == NIL ? NULL : linitial_node(TargetEntry, call->args)->expr;
	const char *input;
	char *count;

	if (wm_is_own_aggregate(call, "wm_heavy_hitters"))
		return wm_hitters_measures(check, call, filter);
	if (first == NULL || !is_float(exprType((Node *) first)) || is_sketch(call))
		return NIL;
	if (is_built_in(call) && list_length(call->args) == 2)
	{
		input = psprintf("(%s, %s)%s", wm_verify_sql(check, first),
						 wm_verify_sql(check, lsecond_node(TargetEntry, call->args)->expr), filter);
		return list_make5(psprintf("regr_count%s", input), psprintf("regr_avgx%s", input),
						  psprintf("sqrt(regr_sxx%s)", input), psprintf("regr_avgy%s", input),
						  psprintf("sqrt(regr_syy%s)", input));
	}

	input = psprintf("(%s)%s", wm_verify_sql(check, first), filter);
	count = psprintf("count(*)%s", filter);
	if (is_built_in(call) && !is_sum_or_mean(call))
		return list_make3(count, psprintf("avg%s", input), psprintf("stddev_pop%s", input));
	return list_make2(count, psprintf("wm_catalog.verify_magnitude%s", input));
}

static Variable
variable(double count, double mean, double deviation)
{
	return (Variable){mean, deviation, 4 * DBL_EPSILON * count * hypot(mean, deviation)};
}

static double
covariance_error(Variable x, Variable y)
{
	return 2 * (x.deviation * y.error + y.deviation * x.error + x.error * y.error);
}

/* What share of its deviation may be rounding. Dividing by the deviation passes that on. */
static double
noise_of(Variable x)
{
	if (x.error == 0)
		return 0;
	return x.error < x.deviation / 2 ? x.error / x.deviation : INFINITY;
}

static double
slope_error(Variable x, Variable y)
{
	if (isinf(noise_of(x)))
		return INFINITY;
	return x.deviation == 0 ? 0 : 8 * (y.error + y.deviation * noise_of(x)) / x.deviation;
}

static double
regression_error(Oid aggregate, const double *measures)
{
	double count = measures[0];
	Variable x = variable(count, measures[1], measures[2] / sqrt(count));
	Variable y = variable(count, measures[3], measures[4] / sqrt(count));

	switch (aggregate)
	{
		case F_REGR_AVGX:
			return x.error;
		case F_REGR_AVGY:
			return y.error;
		case F_REGR_SXX:
			return count * covariance_error(x, x);
		case F_REGR_SYY:
			return count * covariance_error(y, y);
		case F_REGR_SXY:
			return count * covariance_error(x, y);
		case F_CORR:
		case F_REGR_R2:
			return 8 * (noise_of(x) + noise_of(y));
		case F_REGR_SLOPE:
			return slope_error(x, y);
		case F_REGR_INTERCEPT:
			return y.error + slope_error(x, y) * (fabs(x.mean) + x.deviation);
		default:
			return covariance_error(x, y);
	}
}

static double
spread_error(Oid aggregate, Variable x)
{
	switch (aggregate)
	{
		case F_STDDEV_FLOAT4:
		case F_STDDEV_FLOAT8:
		case F_STDDEV_POP_FLOAT4:
		case F_STDDEV_POP_FLOAT8:
		case F_STDDEV_SAMP_FLOAT4:
		case F_STDDEV_SAMP_FLOAT8:
			return 2 * x.error;
		default:
			return covariance_error(x, x);
	}
}

double
wm_rounding_error(const Aggref *call, double value, const double *measures)
{
	bool is_real = getBaseType(call->aggtype) == FLOAT4OID;
	double precision = is_real ? FLT_EPSILON : DBL_EPSILON;
	double count = measures[0];

	if (!isfinite(value))
		return 0;
	if (is_sketch(call))
		return SKETCH_ERROR * fabs(value);
	if (!is_built_in(call))
		return precision * count * measures[1] +
			   precision * (is_real ? FLOAT4_SLACK : FLOAT8_SLACK) * fabs(value);
	if (count < 2)
		return 0;
	if (call->aggfnoid == F_SUM_FLOAT4 || call->aggfnoid == F_SUM_FLOAT8)
		return precision * count * measures[1];
	if (is_sum_or_mean(call))
		return 2 * precision * measures[1];
	if (list_length(call->args) == 2)
		return regression_error(call->aggfnoid, measures);
	return spread_error(call->aggfnoid, variable(count, measures[1], measures[2]));
}
