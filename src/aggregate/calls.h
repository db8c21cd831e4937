/*
 * An aggregate's support functions, ready to be called outside any plan.
 */
#ifndef WM_CALLS_H
#define WM_CALLS_H

#include "access/htup.h"
#include "nodes/execnodes.h"

#include "aggregate/aggregate.h"
#include "aggregate/value.h"

typedef struct WmCalls
{
	WmValueType type; /* of the state */
	Oid declared_type;
	NullableDatum initial;
	AggState *caller; /* just enough of one for AggCheckCallContext, AggGetAggref and their kin */
	FunctionCallInfo transition;
	FunctionCallInfo combine; /* these four may be NULL */
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
	FunctionCallInfo final;
} WmCalls;

/* They live in the current memory context. */
extern WmCalls *wm_prepare_calls(const Aggref *call);

/* Gives NULL for a strict function with a NULL argument. The function keeps states in "home". */
static inline NullableDatum
wm_call(const WmCalls *calls, FunctionCallInfo info, MemoryContext home)
{
	NullableDatum result = {0, true};

	for (int i = 0; info->flinfo->fn_strict && i < info->nargs; i++)
	{
		if (info->args[i].isnull)
			return result;
	}
	calls->caller->curaggcontext->ecxt_per_tuple_memory = home;
	calls->caller->tmpcontext->ecxt_per_tuple_memory = CurrentMemoryContext;
	info->isnull = false;
	result.value = FunctionCallInvoke(info);
	result.isnull = info->isnull;
	return result;
}

/* generic.c: a state of wm_generic_kind over these calls. Merging it takes a combine function. */
extern void wm_use_calls(WmCalls *calls, WmAggState *state, WmAggregate *aggregate);

#endif
