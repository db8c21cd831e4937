/*
 * Any aggregate with a combine function, run through PostgreSQL's own support functions.
 *
 * Merging only collects saved states, as "parts". They are combined when the state is saved or
 * finished, or has collected many. If that fails the parts are kept, so nothing is lost, and the
 * group has a result again once the cause is mended.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "aggregate/aggregate.h"
#include "aggregate/value.h"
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

typedef struct Functions
{
	WmValueType type; /* of the state */
	NullableDatum initial;
	AggState *caller; /* just enough of one for AggCheckCallContext */
	FunctionCallInfo transition;
	FunctionCallInfo combine;
	FunctionCallInfo serialize; /* these three may be NULL */
	FunctionCallInfo deserialize;
	FunctionCallInfo final;
} Functions;

typedef struct Combining
{
	const Functions *functions;
	const Parts *parts;
	StringInfoData part; /* the result; empty for a NULL state */
} Combining;

static NullableDatum
call(const Functions *functions, FunctionCallInfo info, MemoryContext home)
{
	NullableDatum result = {0, true};

	for (int i = 0; info->flinfo->fn_strict && i < info->nargs; i++)
	{
		if (info->args[i].isnull)
			return result;
	}
	functions->caller->curaggcontext->ecxt_per_tuple_memory = home;
	info->isnull = false;
	result.value = FunctionCallInvoke(info);
	result.isnull = info->isnull;
	return result;
}

static NullableDatum
value_of(const Generic *state)
{
	return (NullableDatum){state->value, state->status != LIVE};
}

/* Makes "value" the state, in "home", and frees what it replaces. */
static void
keep(const Functions *functions, Generic *state, NullableDatum value, MemoryContext home)
{
	if (!functions->type.by_value && (value.isnull || value.value != state->value))
	{
		MemoryContext scratch = MemoryContextSwitchTo(home);

		/* A state outlives its statement, and so must not point into a table's TOAST. */
		if (!value.isnull)
			value.value = functions->type.length == -1
							  ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value.value))
							  : datumCopy(value.value, false, functions->type.length);
		if (state->status == LIVE)
			pfree(DatumGetPointer(state->value));
		MemoryContextSwitchTo(scratch);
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
	const Functions *functions = state->config;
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
	keep(functions, generic, call(functions, info, home), home);
}

/* A saved state as the combine function's second argument. */
static NullableDatum
load(const Functions *functions, Datum saved)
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
	return call(functions, info, CurrentMemoryContext);
}

static void
combine(const Functions *functions, Generic *into, NullableDatum from, MemoryContext home)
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
	keep(functions, into, call(functions, info, home), home);
}

static Generic
combine_parts(const Functions *functions, const Parts *parts, MemoryContext home)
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
write_part(const Functions *functions, NullableDatum value, StringInfo part)
{
	static const WmValueType serial_type = {BYTEAOID, -1, false, WM_FORM_VARLENA};

	if (!value.isnull && functions->serialize != NULL)
	{
		functions->serialize->args[0] = value;
		value = call(functions, functions->serialize, CurrentMemoryContext);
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
try_to_combine(const Functions *functions, const Parts *parts, StringInfo part)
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
combine_if_many(const Functions *functions, Generic *generic)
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
	const Functions *functions = aggregate->state->config;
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
		*result = call(functions, functions->final, home);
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
check_mergeable(const Aggref *call, Form_pg_aggregate form)
{
	const char *name = get_func_name(call->aggfnoid);
	bool built_in = get_func_namespace(call->aggfnoid) == PG_CATALOG_NAMESPACE;

	if (built_in && (strcmp(name, "string_agg") == 0 || strcmp(name, "array_agg") == 0 ||
					 strcmp(name, "any_value") == 0))
		wm_refuse_aggregate(call, "Its result depends on the order in which events arrive.",
							"Use wm_first(value, event_time) or wm_last(value, event_time).");
	if (!OidIsValid(form->aggcombinefn) ||
		(form->aggtranstype == INTERNALOID && !OidIsValid(form->aggserialfn)))
		wm_refuse_aggregate(call, "Its partial results cannot be merged.",
							built_in && strncmp(name, "percentile_", 11) == 0
								? "Use wm_percentile(value, fraction)."
								: "Use an aggregate that has a combine function.");
	if (call->aggdistinct != NIL)
		wm_refuse_aggregate(call, "DISTINCT is supported only in count.",
							"Group by the value, and aggregate the rollup's results.");
	if (call->aggorder != NIL || call->aggkind != AGGKIND_NORMAL)
		wm_refuse_aggregate(call, "Sorted input cannot be merged.", "Remove its ORDER BY.");
}

static FunctionCallInfo
prepare_call(const Functions *functions, Expr *expression, Oid collation)
{
	const FuncExpr *function = castNode(FuncExpr, expression);
	int count = list_length(function->args);
	FunctionCallInfo info = palloc0(SizeForFunctionCallInfo(count));
	FmgrInfo *lookup = palloc(sizeof(FmgrInfo));

	fmgr_info(function->funcid, lookup);
	fmgr_info_set_expr((Node *) expression, lookup);
	InitFunctionCallInfoData(*info, lookup, count, collation, (Node *) functions->caller, NULL);
	for (int i = 0; i < count; i++)
		info->args[i].isnull = true;
	return info;
}

static void
prepare_calls(Functions *functions, const Aggref *call, Form_pg_aggregate form, Oid *types,
			  int count, Oid state_type)
{
	Oid collation = call->inputcollid;
	Expr *expression;

	build_aggregate_transfn_expr(types, count, 0, call->aggvariadic, state_type, collation,
								 form->aggtransfn, InvalidOid, &expression, NULL);
	functions->transition = prepare_call(functions, expression, collation);
	build_aggregate_transfn_expr((Oid[]){state_type}, 1, 0, false, state_type, collation,
								 form->aggcombinefn, InvalidOid, &expression, NULL);
	functions->combine = prepare_call(functions, expression, collation);
	if (state_type == INTERNALOID)
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &expression);
		functions->serialize = prepare_call(functions, expression, InvalidOid);
		build_aggregate_deserialfn_expr(form->aggdeserialfn, &expression);
		functions->deserialize = prepare_call(functions, expression, InvalidOid);
	}
	if (OidIsValid(form->aggfinalfn))
	{
		build_aggregate_finalfn_expr(types, form->aggfinalextra ? count + 1 : 1, state_type,
									 call->aggtype, collation, form->aggfinalfn, &expression);
		functions->final = prepare_call(functions, expression, collation);
	}
}

static NullableDatum
initial_value(HeapTuple aggregate, Oid state_type)
{
	NullableDatum initial;
	Oid input;
	Oid parameter;

	initial.value =
		SysCacheGetAttr(AGGFNOID, aggregate, Anum_pg_aggregate_agginitval, &initial.isnull);
	if (!initial.isnull)
	{
		getTypeInputInfo(state_type, &input, &parameter);
		initial.value =
			OidInputFunctionCall(input, TextDatumGetCString(initial.value), parameter, -1);
	}
	return initial;
}

void
wm_choose_generic(const Aggref *call, WmAggState *state, WmAggregate *aggregate)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	Functions *functions = palloc0(sizeof(Functions));
	Oid types[FUNC_MAX_ARGS];
	int count = get_aggregate_argtypes(unconstify(Aggref *, call), types);
	Form_pg_aggregate form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	check_mergeable(call, form);

	state->type = resolve_aggregate_transtype(call->aggfnoid, form->aggtranstype, types, count);
	functions->type = wm_value_type(state->type);
	functions->initial = initial_value(tuple, state->type);
	functions->caller = makeNode(AggState);
	functions->caller->curaggcontext = makeNode(ExprContext);
	functions->caller->curaggcontext->ecxt_per_query_memory = CurrentMemoryContext;
	prepare_calls(functions, call, form, types, count, state->type);

	state->kind = &wm_generic_kind;
	state->config = functions;
	aggregate->finish = generic_finish;
	aggregate->may_raise = true;
}
