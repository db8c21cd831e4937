/*
 * The SQL aggregate wm_heavy_hitters: a summary in the manner of Misra and Gries, which merges.
 *
 * A counter has the events that it has seen of one value, and a bound on those that it has missed
 * because the value had no counter then. Their sum is the value's "most". A value without a counter
 * has had at most "floor" events.
 *
 * With k = 100 n, the counters are thinned out once there are over 2k: the floor rises until at
 * most k stand above it, and the rest go. Each step of the floor thus takes one off at least k + 1
 * counters' height above it, and only an event adds one. So the floor, and with it every error, is
 * at most the events over k + 1. Merging adds floors and heights, which keeps that true.
 *
 * Serial form: the version, n, the events, the floor, the number of counters, and each one's packed
 * value, events seen and events missed. The combine function decodes it, as wm_top's does.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "aggregate/groups.h"
#include "aggregate/ranking.h"
#include "aggregate/support.h"
#include "base/role.h"

#define HITTERS_VERSION 1

/*
 * Kept from call to call. A counter is a group: its events are those seen, its state those missed.
 */
typedef struct Setup
{
	WmLayout layout;
	StringInfoData packed;
} Setup;

typedef struct Summary
{
	Setup *setup;
	MemoryContext context;
	int n;
	int64 events;
	int64 floor;
	WmGroups *counters; /* in a context of their own, once they have been thinned out */
} Summary;

typedef struct Hitter
{
	WmGroup *counter;
	Datum value;
} Hitter;

PG_FUNCTION_INFO_V1(wm_heavy_hitters_add);
PG_FUNCTION_INFO_V1(wm_heavy_hitters_combine);
PG_FUNCTION_INFO_V1(wm_heavy_hitters_serial);
PG_FUNCTION_INFO_V1(wm_heavy_hitters_final);

static inline int64 *
missed_by(WmGroup *counter)
{
	return (int64 *) counter->data;
}

static Setup *
setup_of(FunctionCallInfo fcinfo)
{
	FmgrInfo *function = fcinfo->flinfo;

	if (function->fn_extra == NULL)
	{
		Oid type = wm_support_argument_type(fcinfo, 0);
		MemoryContext caller;
		Setup *setup;

		wm_check_hitters_type(type, PG_GET_COLLATION());
		caller = MemoryContextSwitchTo(function->fn_mcxt);
		setup = palloc0(sizeof(Setup));
		setup->layout.keys = wm_key_layout(1);
		setup->layout.states_size = sizeof(int64);
		(void) wm_key_add_column(&setup->layout.keys, type, PG_GET_COLLATION());
		initStringInfo(&setup->packed);
		MemoryContextSwitchTo(caller);
		function->fn_extra = setup;
	}
	return function->fn_extra;
}

static inline Summary *
state_for(FunctionCallInfo fcinfo, int n)
{
	Summary *summary = wm_support_state(fcinfo, 0);
	MemoryContext context;
	Setup *setup;

	if (likely(summary != NULL && summary->n == n))
		return summary;
	wm_check_n("wm_heavy_hitters", n, summary == NULL ? 0 : summary->n, WM_MAX_HITTERS);
	context = wm_support_context(fcinfo);
	setup = setup_of(fcinfo);
	summary = MemoryContextAlloc(context, sizeof(Summary));
	*summary =
		(Summary){setup, context, n, .counters = wm_groups_create(&setup->layout, context, 0)};
	return summary;
}

/* The least floor, from the present one up, that leaves at most k of these above it. */
static int64
next_floor(const Summary *summary, const int64 *most, int count)
{
	int64 low = summary->floor;
	int64 high = low;

	for (int i = 0; i < count; i++)
		high = Max(high, most[i]);
	while (low < high)
	{
		int64 middle = low + (high - low) / 2;
		int above = 0;

		for (int i = 0; i < count; i++)
			above += most[i] > middle;
		if (above > summary->n * WM_COUNTERS_PER_HITTER)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
carry_over(Summary *summary, WmGroup *old)
{
	WmGroup *counter =
		wm_groups_find(summary->counters, wm_group_key(&summary->setup->layout, old));

	counter->events = old->events;
	*missed_by(counter) = *missed_by(old);
}

static pg_noinline void
thin_out(Summary *summary)
{
	const WmGroups *old = summary->counters;
	int64 *most = palloc(old->count * sizeof(int64));

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < old->count; i++)
		most[i] = old->all[i]->events + *missed_by(old->all[i]);
	summary->floor = next_floor(summary, most, old->count);
	summary->counters = wm_groups_create(
		old->layout,
		AllocSetContextCreate(summary->context, "watermark counters", ALLOCSET_DEFAULT_SIZES),
		summary->n * WM_EXACT_PER_HITTER + 1);
	for (int i = 0; i < old->count; i++)
	{
		if (most[i] > summary->floor)
			carry_over(summary, old->all[i]);
	}

	/* Where no value stands out, there must still be n to show. */
	for (int i = 0; i < old->count && summary->counters->count < summary->n; i++)
	{
		if (most[i] == summary->floor)
			carry_over(summary, old->all[i]);
	}
	pfree(most);
	if (old->home != summary->context)
		MemoryContextDelete(old->home);
}

static inline void
keep_bounded(Summary *summary)
{
	if (unlikely(summary->counters->count > summary->n * WM_EXACT_PER_HITTER))
		thin_out(summary);
}

Datum
wm_heavy_hitters_add(PG_FUNCTION_ARGS)
{
	Summary *summary;
	Setup *setup;
	WmGroup *counter;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return wm_support_return(fcinfo, wm_support_state(fcinfo, 0));
	summary = state_for(fcinfo, PG_GETARG_INT32(2));
	setup = summary->setup;
	setup->packed.len = 0;
	(void) wm_key_pack(setup->layout.keys.columns, PG_GETARG_DATUM(1), false, &setup->packed);
	counter = wm_groups_find(summary->counters,
							 wm_key(&setup->layout.keys, setup->packed.data, setup->packed.len));
	summary->events++;
	if (counter->events++ == 0)
	{
		*missed_by(counter) = summary->floor;
		keep_bounded(summary);
	}
	PG_RETURN_POINTER(summary);
}

Datum
wm_heavy_hitters_serial(PG_FUNCTION_ARGS)
{
	const Summary *summary = wm_support_state(fcinfo, 0);
	StringInfoData out;

	wm_serial_begin(&out, HITTERS_VERSION);
	wm_put_uint(&out, summary->n);
	wm_put_uint(&out, summary->events);
	wm_put_uint(&out, summary->floor);
	wm_put_uint(&out, summary->counters->count);
	for (int i = 0; i < summary->counters->count; i++)
	{
		WmGroup *counter = summary->counters->all[i];
		WmKey key = wm_group_key(&summary->setup->layout, counter);

		wm_put_string(&out, key.data, (int) key.length);
		wm_put_uint(&out, counter->events);
		wm_put_uint(&out, *missed_by(counter));
	}
	return wm_serial_end(&out);
}

/* "events" and "floor" are those of the summary being read. */
static void
merge_counters(Summary *summary, WmReader *in, int64 events, int64 floor)
{
	/* Each value is first taken to have no counter there. */
	for (int i = 0; floor > 0 && i < summary->counters->count; i++)
		*missed_by(summary->counters->all[i]) += floor;

	for (uint64 count = wm_get_uint(in); count > 0; count--)
	{
		WmReader value = wm_get_string(in);
		int64 seen = wm_get_count(in, 0);
		int64 missed = wm_get_count(in, 0);
		WmGroup *counter;

		CHECK_FOR_INTERRUPTS();
		if (seen == 0 || seen > events || missed > floor || wm_remaining(&value) == 0 ||
			*value.at != 1)
			wm_damaged("an impossible counter of heavy hitters");
		events -= seen;
		counter = wm_groups_find(summary->counters, wm_key(&summary->setup->layout.keys, value.at,
														   wm_remaining(&value)));
		*missed_by(counter) = counter->events == 0 ? summary->floor + missed
												   : Max(*missed_by(counter) - floor, 0) + missed;
		counter->events += seen;
	}
}

Datum
wm_heavy_hitters_combine(PG_FUNCTION_ARGS)
{
	WmReader in;
	uint64 n;
	Summary *summary;
	int64 events;
	int64 floor;

	if (PG_ARGISNULL(1))
		return wm_support_return(fcinfo, wm_support_state(fcinfo, 0));
	in = wm_deserial_begin(PG_GETARG_DATUM(1), HITTERS_VERSION);
	n = wm_get_uint(&in);
	if (n == 0 || n > WM_MAX_HITTERS)
		wm_damaged("an impossible number of heavy hitters");
	summary = state_for(fcinfo, (int) n);
	events = wm_get_count(&in, 0);
	floor = wm_get_count(&in, 0);

	/* Room is left for adding a count and its error. */
	if (events > PG_INT64_MAX / 4 - summary->events ||
		floor > events / ((int64) n * WM_COUNTERS_PER_HITTER))
		wm_damaged("an impossible count");
	merge_counters(summary, &in, events, floor);
	wm_deserial_end(&in);
	summary->events += events;
	summary->floor += floor;
	keep_bounded(summary);
	PG_RETURN_POINTER(summary);
}

static int
compare_hitters(const void *left, const void *right, void *arg)
{
	const WmKeyColumn *column = arg;
	const Hitter *a = left;
	const Hitter *b = right;

	if (a->counter->events != b->counter->events)
		return a->counter->events > b->counter->events ? -1 : 1;
	return DatumGetInt32(FunctionCall2Coll(column->compare, column->collation, a->value, b->value));
}

static void
push_field(JsonbParseState **json, const char *name, JsonbValue value)
{
	JsonbValue key = {jbvString, .val.string = {(int) strlen(name), (char *) name}};

	(void) pushJsonbValue(json, WJB_KEY, &key);
	(void) pushJsonbValue(json, WJB_VALUE, &value);
}

/* The settings are fixed, so that a time or an interval reads the same whoever publishes it. */
static Jsonb *
to_json(const Hitter *hitters, int count, Oid type)
{
	int level = wm_use_canonical_text(WM_SAFE_SEARCH_PATH);
	JsonbParseState *json = NULL;
	FmgrInfo convert;

	fmgr_info(F_TO_JSONB, &convert);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID,
											 list_make1(makeNullConst(type, -1, InvalidOid)),
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &convert);
	(void) pushJsonbValue(&json, WJB_BEGIN_ARRAY, NULL);
	for (const Hitter *hitter = hitters; hitter < hitters + count; hitter++)
	{
		JsonbValue value;

		JsonbToJsonbValue(DatumGetJsonbP(FunctionCall1(&convert, hitter->value)), &value);
		(void) pushJsonbValue(&json, WJB_BEGIN_OBJECT, NULL);
		push_field(&json, "value", value);
		push_field(
			&json, "count",
			(JsonbValue){jbvNumeric, .val.numeric = int64_to_numeric(hitter->counter->events)});
		push_field(
			&json, "error",
			(JsonbValue){jbvNumeric, .val.numeric = int64_to_numeric(*missed_by(hitter->counter))});
		(void) pushJsonbValue(&json, WJB_END_OBJECT, NULL);
	}
	AtEOXact_GUC(true, level);
	return JsonbValueToJsonb(pushJsonbValue(&json, WJB_END_ARRAY, NULL));
}

Datum
wm_heavy_hitters_final(PG_FUNCTION_ARGS)
{
	const Summary *summary = wm_support_state(fcinfo, 0);
	const WmLayout *layout = &summary->setup->layout;
	int count = summary->counters->count;
	Hitter *hitters = palloc(count * sizeof(Hitter));

	for (int i = 0; i < count; i++)
	{
		bool is_null;

		hitters[i].counter = summary->counters->all[i];
		wm_key_unpack(&layout->keys, wm_group_key(layout, hitters[i].counter), &hitters[i].value,
					  &is_null);
	}
	qsort_interruptible(hitters, count, sizeof(Hitter), compare_hitters, layout->keys.columns);
	PG_RETURN_JSONB_P(to_json(hitters, Min(count, summary->n), layout->keys.columns->type.type));
}
