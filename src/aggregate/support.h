/*
 * What the support functions of our SQL aggregates have in common.
 *
 * A rollup calls them too, outside any plan (calls.h). Their serial forms are stored, so each
 * starts with a version and means the same on any server.
 */
#ifndef WM_SUPPORT_H
#define WM_SUPPORT_H

#include "fmgr.h"
#include "nodes/primnodes.h"

#include "base/bytes.h"
#include "compat.h"

/* Where states live. */
static inline MemoryContext
wm_support_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return context;
}

static inline void *
wm_support_state(FunctionCallInfo fcinfo, int argument)
{
	return PG_ARGISNULL(argument) ? NULL : PG_GETARG_POINTER(argument);
}

static inline Datum
wm_support_return(FunctionCallInfo fcinfo, void *state)
{
	fcinfo->isnull = state == NULL;
	return PointerGetDatum(state);
}

/* The type of the aggregate's argument, from 0, in its transition or its combine function. */
static inline Oid
wm_support_argument_type(FunctionCallInfo fcinfo, int argument)
{
	const Aggref *call = AggGetAggref(fcinfo); /* NULL in a window function, which never combines */
	Oid type = call != NULL ? list_nth_oid(call->aggargtypes, argument)
							: get_fn_expr_argtype(fcinfo->flinfo, argument + 1);

	if (!OidIsValid(type))
		elog(ERROR, "could not determine the type of an aggregate's argument");
	return type;
}

static inline void
wm_serial_begin(StringInfo out, int version)
{
	initStringInfo(out);
	appendStringInfoSpaces(out, VARHDRSZ);
	wm_put_uint(out, version);
}

static inline Datum
wm_serial_end(StringInfo out)
{
	SET_VARSIZE(out->data, out->len);
	return PointerGetDatum(out->data);
}

static inline WmReader
wm_deserial_begin(Datum serial, int version)
{
	bytea *bytes = DatumGetByteaPP(serial);
	WmReader in = wm_reader(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));

	if (wm_get_uint(&in) != (uint64) version)
		wm_damaged("an aggregate's state of an unknown version");
	return in;
}

static inline void
wm_deserial_end(const WmReader *in)
{
	if (wm_remaining(in) != 0)
		wm_damaged("bytes after the end of an aggregate's state");
}

#endif
