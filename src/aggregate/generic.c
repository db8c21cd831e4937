/*
 * Any aggregate with a combine function, run through PostgreSQL's own support functions.
 *
 * Merging only collects saved states, as "parts". They are combined when the state is saved or
 * finished, or has collected many. If that fails the parts are kept, so nothing is lost, and the
 * group has a result again once the cause is mended.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "aggregate/calls.h"
#include "base/attempt.h"
#include "compat.h"

/* All but the last are also the first number of the stored form. */
typedef enum Status
{
	EMPTY,
	NULL_VALUE,
	ONE_PART, /* only stored. A part is the server's major version, and then the stored value. */
	FAILED,   /* only written by 0.1.0, which kept the error's message in place of the parts */
	PARTS,    /* stored as their number, and then each */
	LIVE
} Status;

/* Parts are combined once there are this many, and their size has doubled since the last try. */
#define MANY_PARTS 16

typedef struct Parts
{
	List *all; /* of bytea */
	Size bytes;
	Size tried_at_bytes;
} Parts;

typedef struct Generic
{
	Datum value; /* LIVE: the state; PARTS: a Parts; FAILED: the message */
	Status status;
} Generic;

typedef struct Combining
{
	const WmCalls *functions;
	const Parts *parts;
	StringInfoData part; /* the result; empty for a NULL state */
} Combining;

static NullableDatum
value_of(const Generic *state)
{
	return (NullableDatum){state->value, state->status != LIVE};
}

/* Makes "value" the state, in "home", and frees what it replaces. */
static void
keep(const WmCalls *functions, Generic *state, NullableDatum value, MemoryContext home)
{
	if (!functions->type.by_value && (value.isnull || value.value != state->value))
	{
		if (!value.isnull)
			value.value = wm_value_copy(&functions->type, value.value, home);
		if (state->status == LIVE)
			pfree(DatumGetPointer(state->value));
	}
	*state = (Generic){value.isnull ? (Datum) 0 : value.value, value.isnull ? NULL_VALUE : LIVE};
}

static WmReader
bytes_of(Datum value)
{
	return wm_reader(VARDATA_ANY(DatumGetPointer(value)),
					 VARSIZE_ANY_EXHDR(DatumGetPointer(value)));
}

static void
generic_add(const WmAggState *state, void *data, const NullableDatum *arguments, MemoryContext home)
{
	const WmCalls *functions = state->config;
	FunctionCallInfo info = functions->transition;
	Generic *generic = data;

	for (int i = 0; i < state->argument_count; i++)
	{
		if (arguments[i].isnull && info->flinfo->fn_strict)
			return;
	}
	if (generic->status == EMPTY)
	{
		/* Without an initial value, a strict function starts from its first argument. */
		if (functions->initial.isnull && info->flinfo->fn_strict)
		{
			keep(functions, generic, arguments[0], home);
			return;
		}
		keep(functions, generic, functions->initial, home);
	}
	info->args[0] = value_of(generic);
	memcpy(&info->args[1], arguments, state->argument_count * sizeof(NullableDatum));
	keep(functions, generic, wm_call(functions, info, home), home);
}

/* A saved state as the combine function's second argument. */
static NullableDatum
load(const WmCalls *functions, Datum saved)
{
	WmReader in = bytes_of(saved);
	uint64 version = wm_get_uint(&in);
	FunctionCallInfo info = functions->deserialize;
	WmReader serial;

	if (info == NULL ? version != 0 : !wm_can_deserialize(version))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the state was saved by a PostgreSQL version with another format"));
	if (info == NULL)
		return (NullableDatum){wm_value_load(&functions->type, &in), false};

	serial = wm_get_string(&in);
	info->args[0].value =
		PointerGetDatum(cstring_to_text_with_len(serial.at, (int) wm_remaining(&serial)));
	info->args[0].isnull = info->args[1].isnull = false;
	return wm_call(functions, info, CurrentMemoryContext);
}

static void
combine(const WmCalls *functions, Generic *into, NullableDatum from, MemoryContext home)
{
	FunctionCallInfo info = functions->combine;

	if (from.isnull)
		return;

	/* Only the combine function can copy an internal state. */
	if (into->status != LIVE && functions->deserialize == NULL)
	{
		keep(functions, into, from, home);
		return;
	}
	info->args[0] = value_of(into);
	info->args[1] = from;
	keep(functions, into, wm_call(functions, info, home), home);
}

static Generic
combine_parts(const WmCalls *functions, const Parts *parts, MemoryContext home)
{
	Generic state = {0, NULL_VALUE};
	ListCell *cell;

	foreach(cell, parts->all)
	{
		CHECK_FOR_INTERRUPTS();
		combine(functions, &state, load(functions, PointerGetDatum(lfirst(cell))), home);
	}
	return state;
}

/* Appends nothing for a NULL state. */
static void
write_part(const WmCalls *functions, NullableDatum value, StringInfo part)
{
	static const WmValueType serial_type = {BYTEAOID, -1, false, WM_FORM_VARLENA};

	if (!value.isnull && functions->serialize != NULL)
	{
		functions->serialize->args[0] = value;
		value = wm_call(functions, functions->serialize, CurrentMemoryContext);
	}
	if (value.isnull)
		return;
	wm_put_uint(part, functions->serialize != NULL ? PG_MAJORVERSION_NUM : 0);
	wm_value_save(functions->serialize != NULL ? &serial_type : &functions->type, value.value,
				  part);
}

static void
make_one_part(void *arg)
{
	Combining *combining = arg;
	Generic state = combine_parts(combining->functions, combining->parts, CurrentMemoryContext);

	write_part(combining->functions, value_of(&state), &combining->part);
}

/* Appends the one part that stands for them all to "part". False if they cannot be combined. */
static bool
try_to_combine(const WmCalls *functions, const Parts *parts, StringInfo part)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark parts", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Combining combining = {functions, parts};
	bool combined;

	initStringInfo(&combining.part);
	combined = wm_attempt(make_one_part, &combining) == NULL;
	if (combined)
		wm_put_bytes(part, combining.part.data, combining.part.len);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return combined;
}

static void
put_bytea(StringInfo out, const bytea *value)
{
	wm_put_state_string(out, VARDATA(value), (int) VARSIZE(value) - VARHDRSZ);
}

static void
save_parts(const Parts *parts, StringInfo out)
{
	ListCell *cell;

	wm_put_uint(out, list_length(parts->all) == 1 ? ONE_PART : PARTS);
	if (list_length(parts->all) != 1)
		wm_put_uint(out, list_length(parts->all));
	foreach(cell, parts->all)
		put_bytea(out, lfirst(cell));
}

static void
generic_save(const WmAggState *state, const void *data, StringInfo out)
{
	const Generic *generic = data;
	const Parts *parts = (Parts *) DatumGetPointer(generic->value);
	StringInfoData part;

	if (generic->status < PARTS)
	{
		wm_put_uint(out, generic->status);
		if (generic->status == FAILED)
			put_bytea(out, DatumGetByteaP(generic->value));
		return;
	}

	initStringInfo(&part);
	if (generic->status == LIVE)
		write_part(state->config, value_of(generic), &part);
	if (generic->status == PARTS &&
		(list_length(parts->all) == 1 || !try_to_combine(state->config, parts, &part)))
		save_parts(parts, out);
	else if (part.len == 0)
		wm_put_uint(out, NULL_VALUE);
	else
	{
		wm_put_uint(out, ONE_PART);
		wm_put_state_string(out, part.data, part.len);
	}
	pfree(part.data);
}

/* In the state's home. */
static void
add_part(Generic *generic, WmReader bytes)
{
	Parts *parts;

	if (generic->status != PARTS)
		*generic = (Generic){PointerGetDatum(palloc0(sizeof(Parts))), PARTS};
	parts = (Parts *) DatumGetPointer(generic->value);
	parts->all =
		lappend(parts->all, cstring_to_text_with_len(bytes.at, (int) wm_remaining(&bytes)));
	parts->bytes += wm_remaining(&bytes);
}

/* In the state's home. */
static void
combine_if_many(const WmCalls *functions, Generic *generic)
{
	Parts *parts = (Parts *) DatumGetPointer(generic->value);
	StringInfoData part;

	if (list_length(parts->all) < MANY_PARTS || parts->bytes < 2 * parts->tried_at_bytes)
		return;
	initStringInfo(&part);
	if (try_to_combine(functions, parts, &part) && part.len > 0)
	{
		list_free_deep(parts->all);
		*parts = (Parts){NIL};
		add_part(generic, wm_reader(part.data, part.len));
	}
	parts->tried_at_bytes = parts->bytes;
	pfree(part.data);
}

static void
generic_merge(const WmAggState *state, void *data, WmReader *in, MemoryContext home)
{
	Generic *generic = data;
	uint64 status = wm_get_uint(in);
	MemoryContext scratch;

	if (status > PARTS)
		wm_damaged("an unknown kind of aggregate state");
	if (status < ONE_PART)
	{
		generic->status = Max(generic->status, (Status) status);
		return;
	}

	scratch = MemoryContextSwitchTo(home);
	for (uint64 count = status == PARTS ? wm_get_uint(in) : 1; count > 0; count--)
	{
		WmReader bytes = wm_get_string(in);

		if (generic->status == FAILED)
			continue;
		if (status == FAILED)
			*generic = (Generic){
				PointerGetDatum(cstring_to_text_with_len(bytes.at, (int) wm_remaining(&bytes))),
				FAILED};
		else
			add_part(generic, bytes);
	}
	if (generic->status == PARTS && state->config != NULL)
		combine_if_many(state->config, generic);
	MemoryContextSwitchTo(scratch);
}

static const char *
generic_finish(const WmAggregate *aggregate, void *data, NullableDatum *result, MemoryContext home)
{
	const WmCalls *functions = aggregate->state->config;
	Generic *generic = data;

	if (generic->status == FAILED)
		return TextDatumGetCString(generic->value);
	if (generic->status == PARTS)
		*generic = combine_parts(functions, (Parts *) DatumGetPointer(generic->value), home);
	if (generic->status == EMPTY)
		keep(functions, generic, functions->initial, home);

	*result = value_of(generic);
	if (functions->final != NULL)
	{
		functions->final->args[0] = *result;
		*result = wm_call(functions, functions->final, home);
	}
	return NULL;
}

const WmAggStateKind wm_generic_kind = {
	'g', 1, sizeof(Generic), true, generic_add, generic_save, generic_merge};

void
wm_refuse_aggregate(const Aggref *call, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("aggregate %s cannot be used in a rollup", get_func_name(call->aggfnoid)),
			errdetail("%s", detail), errhint("%s", hint));
}

static void
check_mergeable(const Aggref *call, const WmCalls *calls)
{
	const char *name = get_func_name(call->aggfnoid);
	bool built_in = get_func_namespace(call->aggfnoid) == PG_CATALOG_NAMESPACE;

	if (built_in && (strcmp(name, "string_agg") == 0 || strcmp(name, "array_agg") == 0 ||
					 strcmp(name, "any_value") == 0))
		wm_refuse_aggregate(
			call, "Its result depends on the order in which events arrive.",
			"Give it an ORDER BY, or use wm_first(value, event_time) or wm_last(value, event_time).");
	if (calls->combine == NULL || (calls->declared_type == INTERNALOID && calls->serialize == NULL))
		wm_refuse_aggregate(
			call, "Its partial results cannot be merged.",
			"Give it an ORDER BY, and its input is kept until the window is final.");
}

void
wm_use_calls(WmCalls *calls, WmAggState *state, WmAggregate *aggregate)
{
	state->kind = &wm_generic_kind;
	state->type = calls->declared_type;
	state->config = calls;
	aggregate->finish = generic_finish;
	aggregate->may_raise = true;
}

void
wm_choose_generic(const Aggref *call, WmAggState *state, WmAggregate *aggregate)
{
	WmCalls *calls = wm_prepare_calls(call);

	check_mergeable(call, calls);
	wm_check_own_call(call);
	wm_use_calls(calls, state, aggregate);
}
