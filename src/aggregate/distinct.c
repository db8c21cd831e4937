/*
 * count(DISTINCT x), exactly: the state is the set of values, kept as a table of empty groups.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"

#include "aggregate/distinct.h"

void
wm_set_add(const WmSetConfig *config, WmGroups **set, const char *data, Size length,
		   MemoryContext home)
{
	if (*set == NULL)
		*set = wm_groups_create(&config->layout, home, 0);
	(void) wm_groups_find(*set, wm_key(&config->layout.keys, data, length));
}

static void
distinct_add(const WmAggState *state, void *data, const NullableDatum *arguments,
			 MemoryContext home)
{
	WmSetConfig *config = state->config;

	config->packed.len = 0;
	(void) wm_key_pack(config->layout.keys.columns, arguments[0].value, false, &config->packed);
	wm_set_add(config, data, config->packed.data, config->packed.len, home);
}

static int
count_of(const void *data)
{
	const WmGroups *set = *(WmGroups *const *) data;

	return set == NULL ? 0 : set->count;
}

void
wm_set_save(const WmAggState *state, const void *data, StringInfo out)
{
	const WmGroups *set = *(WmGroups *const *) data;

	wm_put_uint(out, count_of(data));
	for (int i = 0; i < count_of(data); i++)
		wm_put_state_string(out, set->all[i]->data, set->all[i]->key_length);
}

void
wm_set_merge(const WmAggState *state, void *data, WmReader *in, MemoryContext home)
{
	for (uint64 count = wm_get_uint(in); count > 0; count--)
	{
		WmReader value = wm_get_string(in);

		CHECK_FOR_INTERRUPTS();
		if (state->config != NULL)
			wm_set_add(state->config, data, value.at, wm_remaining(&value), home);
	}
}

static const char *
distinct_finish(const WmAggregate *aggregate, void *data, NullableDatum *result, MemoryContext home)
{
	*result = (NullableDatum){Int64GetDatum(count_of(data)), false};
	return NULL;
}

const WmAggStateKind wm_distinct_kind = {'d',          1,           sizeof(WmGroups *), false,
										 distinct_add, wm_set_save, wm_set_merge};

bool
wm_choose_distinct(const Aggref *call, WmAggState *state, WmAggregate *aggregate)
{
	WmSetConfig *config;

	if (call->aggfnoid != F_COUNT_ANY || call->aggdistinct == NIL)
		return false;

	config = palloc0(sizeof(WmSetConfig));
	config->layout.keys = wm_key_layout(1);
	initStringInfo(&config->packed);
	if (linitial_oid(call->aggargtypes) == RECORDOID ||
		!wm_key_add_column(&config->layout.keys, linitial_oid(call->aggargtypes),
						   call->inputcollid))
		wm_refuse_aggregate(call, "The distinct values must be of a named type that can be sorted.",
							"Cast them to text or to a composite type.");

	state->kind = &wm_distinct_kind;
	state->type = config->layout.keys.columns[0].type.type;
	state->config = config;
	aggregate->finish = distinct_finish;
	return true;
}
