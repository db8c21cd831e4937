/*
 * The SQL aggregates wm_first and wm_last.
 *
 * Breaking a tie takes the value's type, which combine and deserial functions are not told. The
 * serial form can name a built-in type, but any other's OID changes on restore. So a value of such
 * a type stays in its stored form, with its rivals of the same time, until a function that knows
 * the type settles the matter.
 *
 * Serial form: the version, whether it is wm_last's, the time's kind, the time, the built-in type
 * or zero, the number of values, and each value as a string.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "aggregate/ordinal.h"
#include "aggregate/support.h"
#include "aggregate/value.h"

#define PICK_VERSION 1

typedef struct Pick
{
	MemoryContext context;
	bool last;
	WmOrdinalKind time_kind;
	WmOrdinal time;
	WmValueType type; /* its OID is invalid while the type is unknown */
	bool has_value;   /* only if the type is known */
	Datum value;
	List *rivals; /* stored values of the same time, as bytea */
} Pick;

/* What a function has looked up, kept from call to call. */
typedef struct KnownTypes
{
	WmValueType value;
	Oid time;
} KnownTypes;

PG_FUNCTION_INFO_V1(wm_first_add);
PG_FUNCTION_INFO_V1(wm_last_add);
PG_FUNCTION_INFO_V1(wm_pick_combine);
PG_FUNCTION_INFO_V1(wm_pick_serial);
PG_FUNCTION_INFO_V1(wm_pick_deserial);
PG_FUNCTION_INFO_V1(wm_pick_final);

static const WmOrdinal no_previous = {0};

static KnownTypes *
known_types(FunctionCallInfo fcinfo)
{
	FmgrInfo *function = fcinfo->flinfo;

	if (function->fn_extra == NULL)
		function->fn_extra = MemoryContextAllocZero(function->fn_mcxt, sizeof(KnownTypes));
	return function->fn_extra;
}

static const KnownTypes *
argument_types(FunctionCallInfo fcinfo)
{
	KnownTypes *types = known_types(fcinfo);

	if (!OidIsValid(types->time))
	{
		Oid type = wm_argument_type(fcinfo, 1);

		if (get_typtype(type) == TYPTYPE_PSEUDO)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("wm_first and wm_last cannot keep a value of type %s", format_type_be(type)),
				errhint("Cast the value to a named type."));
		types->value = wm_value_type(type);
		types->time = wm_argument_type(fcinfo, 2);
	}
	return types;
}

static int
compare_stored(const bytea *a, const bytea *b)
{
	return DatumGetInt32(DirectFunctionCall2(byteacmp, PointerGetDatum(a), PointerGetDatum(b)));
}

static int
compare_stored_cells(const ListCell *a, const ListCell *b)
{
	return compare_stored(lfirst(a), lfirst(b));
}

static bool
wins(const Pick *pick, int order)
{
	return pick->last ? order > 0 : order < 0;
}

static void
drop_value(Pick *pick)
{
	if (pick->has_value && !pick->type.by_value)
		pfree(DatumGetPointer(pick->value));
	pick->has_value = false;
}

/* Offers a value of the state's own time. */
static void
offer_value(Pick *pick, Datum value, Oid collation)
{
	if (pick->has_value &&
		!wins(pick, wm_value_compare(&pick->type, value, pick->value, collation)))
		return;
	drop_value(pick);
	pick->value = wm_value_copy(&pick->type, value, pick->context);
	pick->has_value = true;
}

static void
offer_stored(Pick *pick, WmReader stored, Oid collation)
{
	MemoryContext caller;

	CHECK_FOR_INTERRUPTS();
	if (OidIsValid(pick->type.type))
	{
		Datum value = wm_value_load(&pick->type, &stored);

		wm_deserial_end(&stored);
		offer_value(pick, value, collation);
		return;
	}
	caller = MemoryContextSwitchTo(pick->context);
	pick->rivals =
		lappend(pick->rivals, cstring_to_text_with_len(stored.at, (int) wm_remaining(&stored)));
	MemoryContextSwitchTo(caller);
}

static void
offer_rivals(Pick *pick, const List *rivals, Oid collation)
{
	ListCell *cell;

	foreach(cell, rivals)
	{
		const bytea *rival = lfirst(cell);

		offer_stored(pick, wm_reader(VARDATA(rival), VARSIZE(rival) - VARHDRSZ), collation);
	}
}

static void
drop_rivals(Pick *pick)
{
	list_free_deep(pick->rivals);
	pick->rivals = NIL;
}

static void
learn_type(Pick *pick, const WmValueType *type, Oid collation)
{
	if (pick->type.type == type->type)
		return;
	if (OidIsValid(pick->type.type))
		wm_damaged("a first or last value of another type");
	pick->type = *type;
	offer_rivals(pick, pick->rivals, collation);
	drop_rivals(pick);
}

static Pick *
new_pick(bool last, WmOrdinalKind time_kind, WmOrdinal time, MemoryContext context)
{
	Pick *pick = MemoryContextAlloc(context, sizeof(Pick));

	*pick = (Pick){context, last, time_kind, wm_ordinal_copy(time_kind, time, context)};
	return pick;
}

/* Moves the state to "time" if that wins. Returns whether values of that time are now wanted. */
static bool
offer_time(Pick *pick, bool last, WmOrdinalKind kind, WmOrdinal time)
{
	int order;

	if (last != pick->last || kind != pick->time_kind)
		wm_damaged("a first or last value of another aggregate");
	order = wm_ordinal_compare(kind, time, pick->time);
	if (!wins(pick, order))
		return order == 0;

	time = wm_ordinal_copy(kind, time, pick->context);
	wm_ordinal_free(kind, pick->time);
	pick->time = time;
	drop_value(pick);
	drop_rivals(pick);
	return true;
}

static Datum
add(FunctionCallInfo fcinfo, bool last)
{
	Pick *pick = wm_support_state(fcinfo, 0);
	const KnownTypes *types = argument_types(fcinfo);
	WmOrdinalKind kind = wm_ordinal_kind(types->time);
	WmOrdinal time;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return wm_support_return(fcinfo, pick);
	time = wm_ordinal_of(types->time, PG_GETARG_DATUM(2));
	if (pick == NULL)
		pick = new_pick(last, kind, time, wm_support_context(fcinfo));
	if (offer_time(pick, last, kind, time))
	{
		learn_type(pick, &types->value, PG_GET_COLLATION());
		offer_value(pick, PG_GETARG_DATUM(1), PG_GET_COLLATION());
	}
	PG_RETURN_POINTER(pick);
}

Datum
wm_first_add(PG_FUNCTION_ARGS)
{
	return add(fcinfo, false);
}

Datum
wm_last_add(PG_FUNCTION_ARGS)
{
	return add(fcinfo, true);
}

Datum
wm_pick_combine(PG_FUNCTION_ARGS)
{
	Pick *pick = wm_support_state(fcinfo, 0);
	const Pick *other = wm_support_state(fcinfo, 1);

	if (other == NULL)
		return wm_support_return(fcinfo, pick);
	if (pick == NULL)
		pick = new_pick(other->last, other->time_kind, other->time, wm_support_context(fcinfo));
	if (offer_time(pick, other->last, other->time_kind, other->time))
	{
		if (other->has_value)
		{
			learn_type(pick, &other->type, PG_GET_COLLATION());
			offer_value(pick, other->value, PG_GET_COLLATION());
		}
		offer_rivals(pick, other->rivals, PG_GET_COLLATION());
	}
	PG_RETURN_POINTER(pick);
}

static List *
distinct_rivals(const Pick *pick)
{
	List *sorted = list_copy(pick->rivals);
	List *distinct = NIL;
	ListCell *cell;

	list_sort(sorted, compare_stored_cells);
	foreach(cell, sorted)
	{
		if (distinct == NIL || compare_stored(llast(distinct), lfirst(cell)) != 0)
			distinct = lappend(distinct, lfirst(cell));
	}
	return distinct;
}

Datum
wm_pick_serial(PG_FUNCTION_ARGS)
{
	const Pick *pick = wm_support_state(fcinfo, 0);
	List *values = pick->has_value ? list_make1(wm_stored_form(&pick->type, pick->value))
								   : distinct_rivals(pick);
	StringInfoData out;
	ListCell *cell;

	wm_serial_begin(&out, PICK_VERSION);
	wm_put_uint(&out, pick->last);
	wm_put_uint(&out, pick->time_kind);
	wm_ordinal_save(pick->time_kind, pick->time, no_previous, &out);
	wm_put_uint(&out, pick->type.type < FirstGenbkiObjectId ? pick->type.type : InvalidOid);
	wm_put_uint(&out, list_length(values));
	foreach(cell, values)
	{
		const bytea *value = lfirst(cell);

		wm_put_string(&out, VARDATA(value), (int) VARSIZE(value) - VARHDRSZ);
	}
	return wm_serial_end(&out);
}

static WmValueType
built_in_type(FunctionCallInfo fcinfo, uint64 type)
{
	KnownTypes *types = known_types(fcinfo);

	if (type != types->value.type)
	{
		if (type >= FirstGenbkiObjectId || !get_typisdefined((Oid) type) ||
			get_typtype((Oid) type) == TYPTYPE_PSEUDO)
			wm_damaged("a first or last value of an unknown type");
		types->value = wm_value_type((Oid) type);
	}
	return types->value;
}

Datum
wm_pick_deserial(PG_FUNCTION_ARGS)
{
	WmReader in = wm_deserial_begin(PG_GETARG_DATUM(0), PICK_VERSION);
	uint64 last = wm_get_uint(&in);
	WmOrdinalKind kind = wm_ordinal_load_kind(&in);
	WmOrdinal time = wm_ordinal_load(kind, no_previous, &in);
	uint64 type = wm_get_uint(&in);
	uint64 count = wm_get_uint(&in);
	Pick *pick = new_pick(last != 0, kind, time, CurrentMemoryContext);

	if (last > 1 || count == 0 || (type != InvalidOid && count > 1))
		wm_damaged("an impossible first or last value");
	if (type != InvalidOid)
		pick->type = built_in_type(fcinfo, type);
	for (; count > 0; count--)
		offer_stored(pick, wm_get_string(&in), InvalidOid);
	wm_deserial_end(&in);
	PG_RETURN_POINTER(pick);
}

/* Settling the rivals changes the form of the state, but not what it stands for. */
Datum
wm_pick_final(PG_FUNCTION_ARGS)
{
	Pick *pick = wm_support_state(fcinfo, 0);

	if (pick == NULL)
		PG_RETURN_NULL();
	learn_type(pick, &argument_types(fcinfo)->value, PG_GET_COLLATION());
	return datumCopy(pick->value, pick->type.by_value, pick->type.length);
}
