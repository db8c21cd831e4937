/*
 * wm_ingest, wm_ingest_agg and wm_ingest_json.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "catalog/stream.h"
#include "ingest/feed.h"
#include "ingest/parallel_agg.h"
#include "ingest/rerun.h"
#include "ingest/serial_agg.h"
#include "storage/streams.h"

/* How a call site passes its values. */
typedef enum Shape
{
	ARGUMENTS,
	ARRAY, /* VARIADIC ARRAY[...] */
	RECORD
} Shape;

/* What a call site remembers. */
typedef struct Site
{
	Shape shape;
	int first; /* the argument that holds the first value */
	Oid type;  /* of that argument */
	MemoryContext context;

	WmFeed *feed; /* in "context"; NULL until the first row */
	Oid stream;
	bool has_ids;
	TupleDesc record; /* the columns of a RECORD */
	int count;        /* the elements of an ARRAY */
} Site;

static Oid
stream_argument(FunctionCallInfo fcinfo, int number)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("stream must not be NULL"));
	return PG_GETARG_OID(number);
}

static Oid
stream_of_record(Oid type)
{
	Oid relid = get_typ_typrelid(getBaseType(type));

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the event is an anonymous record, which names no stream"),
				errhint("Cast it to the stream's table, as in ($1, $2)::requests."));
	return relid;
}

/* A single row among the values is the whole event, unless the first column is of its type. */
static bool
is_whole_event(Oid type, Oid relid)
{
	return type_is_rowtype(type) && get_atttype(relid, 1) != type;
}

static pg_noinline Site *
make_site(FunctionCallInfo fcinfo, int first, bool names_stream)
{
	Site *site = MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Site));

	site->first = first;
	site->type = get_fn_expr_argtype(fcinfo->flinfo, first);
	site->context =
		AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "watermark feed", ALLOCSET_DEFAULT_SIZES);

	if (!names_stream)
		site->stream = stream_of_record(site->type);
	if (!names_stream ||
		(PG_NARGS() == first + 1 && is_whole_event(site->type, stream_argument(fcinfo, first - 1))))
		site->shape = RECORD;
	else if (AggGetAggref(fcinfo) != NULL ? AggGetAggref(fcinfo)->aggvariadic
										  : get_fn_expr_variadic(fcinfo->flinfo))
		site->shape = ARRAY;
	return fcinfo->flinfo->fn_extra = site;
}

static inline Site *
site_of(FunctionCallInfo fcinfo, int first, bool names_stream)
{
	Site *site = fcinfo->flinfo->fn_extra;

	return likely(site != NULL) ? site : make_site(fcinfo, first, names_stream);
}

static WmGivenType
argument_type(FunctionCallInfo fcinfo, int number)
{
	const Aggref *aggregate = AggGetAggref(fcinfo);
	const Node *call = fcinfo->flinfo->fn_expr;
	WmGivenType given = {get_fn_expr_argtype(fcinfo->flinfo, number), -1};

	if (aggregate != NULL)
		given.typmod =
			exprTypmod((Node *) list_nth_node(TargetEntry, aggregate->args, number - 1)->expr);
	else if (call != NULL && IsA(call, FuncExpr))
		given.typmod = exprTypmod(list_nth(((const FuncExpr *) call)->args, number));
	return given;
}

/* "record" and "count" describe the row at hand, for those shapes. */
static pg_noinline void
open_feed(Site *site, FunctionCallInfo fcinfo, Oid stream, TupleDesc record, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(site->context);
	WmGivenType *types;

	site->feed = NULL;
	MemoryContextReset(site->context);
	site->stream = stream;
	site->record = record == NULL ? NULL : CreateTupleDescCopyConstr(record);
	site->count = count;

	types = palloc(count * sizeof(WmGivenType));
	for (int i = 0; i < count; i++)
	{
		if (record != NULL)
			types[i] = wm_given_type(TupleDescAttr(record, i));
		else if (site->shape == ARRAY)
			types[i] = (WmGivenType){get_base_element_type(site->type), -1};
		else
			types[i] = argument_type(fcinfo, site->first + i);
	}
	site->feed = wm_feed_by_position(stream, count, types);
	site->has_ids = wm_feed_has_ids(site->feed);
	MemoryContextSwitchTo(caller);
}

static pg_noinline WmVerdict
ingest_array(Site *site, FunctionCallInfo fcinfo, Oid stream)
{
	Datum *values = NULL;
	bool *nulls = NULL;
	int count = 0;

	if (!PG_ARGISNULL(site->first))
	{
		ArrayType *array = PG_GETARG_ARRAYTYPE_P(site->first);
		const TypeCacheEntry *element = lookup_type_cache(ARR_ELEMTYPE(array), 0);

		deconstruct_array(array, element->type_id, element->typlen, element->typbyval,
						  element->typalign, &values, &nulls, &count);
	}
	if (site->feed == NULL || stream != site->stream || count != site->count)
		open_feed(site, fcinfo, stream, NULL, count);
	return wm_feed_row(site->feed, values, nulls);
}

/* A NULL record is an event whose values are all NULL. */
static pg_noinline WmVerdict
ingest_record(Site *site, FunctionCallInfo fcinfo, Oid stream)
{
	HeapTupleData tuple = {0};
	Oid type;
	int32 typmod = -1;

	if (!PG_ARGISNULL(site->first))
	{
		tuple.t_data = PG_GETARG_HEAPTUPLEHEADER(site->first);
		type = HeapTupleHeaderGetTypeId(tuple.t_data);
		typmod = HeapTupleHeaderGetTypMod(tuple.t_data);
	}
	else
		type = get_rel_type_id(stream);
	if (site->feed == NULL || stream != site->stream || type != site->record->tdtypeid ||
		typmod != site->record->tdtypmod)
	{
		TupleDesc record;

		if (!OidIsValid(type))
			(void) wm_get_stream(stream);
		record = lookup_rowtype_tupdesc_copy(type, typmod);
		open_feed(site, fcinfo, stream, record, record->natts);
	}
	return wm_feed_tuple(site->feed, tuple.t_data == NULL ? NULL : &tuple, site->record);
}

static inline WmVerdict
ingest(Site *site, FunctionCallInfo fcinfo, bool names_stream)
{
	Oid stream = names_stream ? stream_argument(fcinfo, site->first - 1) : site->stream;

	if (site->shape == RECORD)
		return ingest_record(site, fcinfo, stream);
	if (site->shape == ARRAY)
		return ingest_array(site, fcinfo, stream);
	if (unlikely(site->feed == NULL || stream != site->stream))
		open_feed(site, fcinfo, stream, NULL, PG_NARGS() - site->first);
	return wm_feed_arguments(site->feed, &fcinfo->args[site->first]);
}

/* In PL/pgSQL one call site serves many statements, with anything at all in between. */
static Datum
ingest_one(FunctionCallInfo fcinfo, bool names_stream)
{
	Site *site = site_of(fcinfo, names_stream ? 1 : 0, names_stream);
	WmVerdict verdict;

	if (site->feed != NULL && !wm_feed_is_current(site->feed, site->stream))
		site->feed = NULL;
	if (site->feed != NULL)
		wm_feed_begin_statement(site->feed);
	verdict = ingest(site, fcinfo, names_stream);
	return DirectFunctionCall2(enum_in, CStringGetDatum(wm_verdict_name(verdict)),
							   ObjectIdGetDatum(get_fn_expr_rettype(fcinfo->flinfo)));
}

PG_FUNCTION_INFO_V1(wm_sql_ingest);
Datum
wm_sql_ingest(PG_FUNCTION_ARGS)
{
	return ingest_one(fcinfo, true);
}

PG_FUNCTION_INFO_V1(wm_sql_ingest_record);
Datum
wm_sql_ingest_record(PG_FUNCTION_ARGS)
{
	return ingest_one(fcinfo, false);
}

static pg_noinline WmVerdictCounts *
begin_aggregate(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (AggCheckCallContext(fcinfo, &context) != AGG_CONTEXT_AGGREGATE ||
		((Agg *) ((AggState *) fcinfo->context)->ss.ps.plan)->groupingSets != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("wm_ingest_agg cannot be used with OVER or with grouping sets"),
				errdetail("It could be given the same row more than once."),
				errhint("Use it as a plain aggregate, or call wm_ingest for each row."));
	return MemoryContextAllocZero(context, sizeof(WmVerdictCounts));
}

static inline Datum
ingest_step(FunctionCallInfo fcinfo, bool names_stream)
{
	WmVerdictCounts *counts =
		PG_ARGISNULL(0) ? begin_aggregate(fcinfo) : (WmVerdictCounts *) PG_GETARG_POINTER(0);
	Site *site = site_of(fcinfo, names_stream ? 2 : 1, names_stream);

	counts->by_verdict[ingest(site, fcinfo, names_stream)]++;
	counts->has_ids |= site->has_ids;
	PG_RETURN_POINTER(counts);
}

PG_FUNCTION_INFO_V1(wm_sql_ingest_step);
Datum
wm_sql_ingest_step(PG_FUNCTION_ARGS)
{
	return ingest_step(fcinfo, true);
}

PG_FUNCTION_INFO_V1(wm_sql_ingest_record_step);
Datum
wm_sql_ingest_record_step(PG_FUNCTION_ARGS)
{
	return ingest_step(fcinfo, false);
}

static Datum
counts_to_jsonb(const WmVerdictCounts *counts)
{
	WmVerdict last =
		counts->has_ids || counts->by_verdict[WM_DUPLICATE] > 0 ? WM_DUPLICATE : WM_INVALID;
	StringInfoData text;

	initStringInfo(&text);
	for (WmVerdict verdict = 0; verdict <= last; verdict++)
		appendStringInfo(&text, "%c\"%s\": " INT64_FORMAT, verdict == 0 ? '{' : ',',
						 wm_verdict_name(verdict), counts->by_verdict[verdict]);
	appendStringInfoChar(&text, '}');
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(text.data));
}

/* For an aggregate that was given no rows: its stream is known only if the query spells it out. */
static bool
names_stream_with_ids(const Aggref *aggregate)
{
	const Expr *first = linitial_node(TargetEntry, aggregate->args)->expr;
	Oid relid = get_typ_typrelid(getBaseType(exprType((const Node *) first)));
	WmStreamRow row;

	if (IsA(first, Const) && exprType((const Node *) first) == REGCLASSOID)
		relid = DatumGetObjectId(((const Const *) first)->constvalue);
	return OidIsValid(relid) && wm_find_stream_row(relid, &row) && row.id_columns != NIL;
}

PG_FUNCTION_INFO_V1(wm_sql_ingest_final);
Datum
wm_sql_ingest_final(PG_FUNCTION_ARGS)
{
	const Aggref *call = AggGetAggref(fcinfo);
	const int64 *verdicts =
		call == NULL ? NULL : wm_verdicts_of_workers((PlanState *) fcinfo->context);
	const WmVerdictCounts *counts =
		call == NULL ? NULL : wm_counts_of_scan((PlanState *) fcinfo->context);
	WmVerdictCounts own = {0};

	if (!PG_ARGISNULL(0))
		counts = (WmVerdictCounts *) PG_GETARG_POINTER(0);
	wm_refuse_rerun(fcinfo, counts != NULL || verdicts != NULL);
	if (verdicts != NULL)
		memcpy(own.by_verdict, verdicts, sizeof(own.by_verdict));
	else if (counts == NULL)
		own.has_ids = call != NULL && names_stream_with_ids(call);
	return counts_to_jsonb(counts != NULL ? counts : &own);
}

static void
require_object(bool is_object, const char *what)
{
	if (!is_object)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is not a JSON object", what),
				errhint("Give an object, or an array of objects, with a key for each column."));
}

PG_FUNCTION_INFO_V1(wm_sql_ingest_json);
Datum
wm_sql_ingest_json(PG_FUNCTION_ARGS)
{
	WmFeed *feed = wm_feed_from_json(stream_argument(fcinfo, 0), false);
	WmVerdictCounts counts = {.has_ids = wm_feed_has_ids(feed)};
	Jsonb *events;

	require_object(!PG_ARGISNULL(1), "NULL");
	events = PG_GETARG_JSONB_P(1);
	if (JB_ROOT_IS_SCALAR(events))
		require_object(false, JsonbToCString(NULL, &events->root, 0));
	if (JB_ROOT_IS_OBJECT(events))
		counts.by_verdict[wm_feed_object(feed, events)]++;

	for (uint32 i = 0; JB_ROOT_IS_ARRAY(events) && i < JB_ROOT_COUNT(events); i++)
	{
		JsonbValue *element = getIthJsonbValueFromContainer(&events->root, i);
		Jsonb *object;

		CHECK_FOR_INTERRUPTS();
		if (element->type != jbvBinary || !JsonContainerIsObject(element->val.binary.data))
			require_object(false, psprintf("element %u of the array", i));
		object = JsonbValueToJsonb(element);
		counts.by_verdict[wm_feed_object(feed, object)]++;
		pfree(object);
		pfree(element);
	}
	return counts_to_jsonb(&counts);
}
