/*
 * Preparing the calls of an aggregate's support functions. See calls.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "executor/nodeAgg.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "aggregate/calls.h"

static FunctionCallInfo
prepare_call(const WmCalls *calls, Expr *expression, Oid collation)
{
	const FuncExpr *function = castNode(FuncExpr, expression);
	int count = list_length(function->args);
	FunctionCallInfo info = palloc0(SizeForFunctionCallInfo(count));
	FmgrInfo *lookup = palloc(sizeof(FmgrInfo));

	fmgr_info(function->funcid, lookup);
	fmgr_info_set_expr((Node *) expression, lookup);
	InitFunctionCallInfoData(*info, lookup, count, collation, (Node *) calls->caller, NULL);
	for (int i = 0; i < count; i++)
		info->args[i].isnull = true;
	return info;
}

static void
prepare_calls(WmCalls *calls, const Aggref *call, Form_pg_aggregate form, Oid *types, int count,
			  Oid state_type)
{
	Oid collation = call->inputcollid;
	int direct = list_length(call->aggdirectargs);
	Expr *expression;

	build_aggregate_transfn_expr(types, count, direct, call->aggvariadic, state_type, collation,
								 form->aggtransfn, InvalidOid, &expression, NULL);
	calls->transition = prepare_call(calls, expression, collation);
	if (OidIsValid(form->aggcombinefn))
	{
		build_aggregate_transfn_expr((Oid[]){state_type}, 1, 0, false, state_type, collation,
									 form->aggcombinefn, InvalidOid, &expression, NULL);
		calls->combine = prepare_call(calls, expression, collation);
	}
	if (OidIsValid(form->aggserialfn))
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &expression);
		calls->serialize = prepare_call(calls, expression, InvalidOid);
		build_aggregate_deserialfn_expr(form->aggdeserialfn, &expression);
		calls->deserialize = prepare_call(calls, expression, InvalidOid);
	}
	if (OidIsValid(form->aggfinalfn))
	{
		build_aggregate_finalfn_expr(types, 1 + (form->aggfinalextra ? count : direct), state_type,
									 call->aggtype, collation, form->aggfinalfn, &expression);
		calls->final = prepare_call(calls, expression, collation);
	}
}

static NullableDatum
initial_value(HeapTuple aggregate, Oid state_type)
{
	NullableDatum initial;

	initial.value =
		SysCacheGetAttr(AGGFNOID, aggregate, Anum_pg_aggregate_agginitval, &initial.isnull);
	if (!initial.isnull)
		initial.value = wm_input_value(state_type, -1, TextDatumGetCString(initial.value));
	return initial;
}

static AggState *
make_caller(const Aggref *call)
{
	AggState *caller = makeNode(AggState);

	caller->curaggcontext = makeNode(ExprContext);
	caller->curaggcontext->ecxt_per_query_memory = CurrentMemoryContext;
	caller->tmpcontext = makeNode(ExprContext);
	caller->curpertrans = palloc0(sizeof(AggStatePerTransData));
	caller->curpertrans->aggref = copyObjectImpl(call);
	return caller;
}

WmCalls *
wm_prepare_calls(const Aggref *call)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	WmCalls *calls = palloc0(sizeof(WmCalls));
	Oid types[FUNC_MAX_ARGS];
	int count = get_aggregate_argtypes(unconstify(Aggref *, call), types);
	Form_pg_aggregate form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	calls->declared_type =
		resolve_aggregate_transtype(call->aggfnoid, form->aggtranstype, types, count);
	calls->type = wm_value_type(calls->declared_type);
	calls->initial = initial_value(tuple, calls->declared_type);
	calls->caller = make_caller(call);
	prepare_calls(calls, call, form, types, count, calls->declared_type);
	return calls;
}
