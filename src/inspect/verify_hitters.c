/*
 * Whether two results of wm_heavy_hitters can both be right. See verify.h.
 *
 * A value's true count lies between its count and that plus its error, so those ranges must overlap
 * where both lists have the value. A list may leave out any value that it has counted no more often
 * than its last, which is then short of the truth by at most the bound on errors.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgrprotos.h"
#include "utils/jsonb.h"

#include "aggregate/ranking.h"
#include "inspect/verify.h"

enum Measure
{
	EVENTS,
	VALUES,
	N
};

typedef struct Hitter
{
	Jsonb *value;
	double least;
	double most;
} Hitter;

typedef struct Hitters
{
	int count;
	Hitter *all;
} Hitters;

List *
wm_hitters_measures(const WmVerification *check, const Aggref *call, const char *filter)
{
	const char *value = wm_verify_sql(check, linitial_node(TargetEntry, call->args)->expr);

	return list_make3(
		psprintf("count(%s)%s", value, filter), psprintf("count(DISTINCT %s)%s", value, filter),
		psprintf("max(%s)", wm_verify_sql(check, lsecond_node(TargetEntry, call->args)->expr)));
}

bool
wm_hitters_are_exact(const double *measures)
{
	return measures[VALUES] <= measures[N] * WM_EXACT_PER_HITTER;
}

static bool
read_number(JsonbContainer *object, const char *name, double *number)
{
	const JsonbValue *field = getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL);

	if (field == NULL || field->type != jbvNumeric)
		return false;
	*number =
		DatumGetFloat8(DirectFunctionCall1(numeric_float8, NumericGetDatum(field->val.numeric)));
	return true;
}

/* False for what no wm_heavy_hitters with that bound on errors gives. */
static bool
read_hitters(Datum datum, double bound, Hitters *list)
{
	Jsonb *json = DatumGetJsonbP(datum);

	if (!JB_ROOT_IS_ARRAY(json))
		return false;
	list->count = (int) JB_ROOT_COUNT(json);
	list->all = palloc(list->count * sizeof(Hitter));
	for (int i = 0; i < list->count; i++)
	{
		const JsonbValue *element = getIthJsonbValueFromContainer(&json->root, i);
		JsonbContainer *object = element->val.binary.data;
		Hitter *hitter = &list->all[i];
		JsonbValue *value;
		double error;

		if (element->type != jbvBinary || !JsonContainerIsObject(object) ||
			(value = getKeyJsonValueFromContainer(object, "value", 5, NULL)) == NULL ||
			!read_number(object, "count", &hitter->least) ||
			!read_number(object, "error", &error) || error < 0 || error > bound ||
			(i > 0 && hitter->least > hitter[-1].least))
			return false;
		hitter->value = JsonbValueToJsonb(value);
		hitter->most = hitter->least + error;
	}
	return list->count > 0;
}

static bool
overlap(const Hitter *a, const Hitter *b)
{
	return a->least <= b->most && b->least <= a->most;
}

/*
 * "by_value" is false where equal values may be spelled differently, as 'A' and 'a' are in citext.
 */
static bool
fits(const Hitter *hitter, Hitters other, double bound, bool by_value)
{
	bool has_like = false;

	CHECK_FOR_INTERRUPTS();
	for (const Hitter *rival = other.all; rival < other.all + other.count; rival++)
	{
		if (compareJsonbContainers(&hitter->value->root, &rival->value->root) == 0)
			return overlap(hitter, rival);
		has_like |= !by_value && overlap(hitter, rival);
	}
	return has_like || (bound > 0 && hitter->least <= other.all[other.count - 1].least + bound);
}

bool
wm_hitters_agree(const Aggref *call, Datum expected, Datum actual, const double *measures)
{
	double bound = wm_hitters_are_exact(measures)
					   ? 0
					   : measures[EVENTS] / (measures[N] * WM_COUNTERS_PER_HITTER);
	WmKeyLayout keys = wm_key_layout(1);
	Hitters a;
	Hitters b;

	(void) wm_key_add_column(&keys, linitial_oid(call->aggargtypes), call->inputcollid);
	if (!read_hitters(expected, bound, &a) || !read_hitters(actual, bound, &b) ||
		a.count != b.count)
		return false;
	for (int i = 0; i < a.count; i++)
	{
		if (!fits(&a.all[i], b, bound, keys.bytewise) || !fits(&b.all[i], a, bound, keys.bytewise))
			return false;
	}
	return true;
}
