/*
 * Making an event out of a row of some other shape. See feed.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/expandeddatum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "catalog/locks.h"
#include "compat.h"
#include "ingest/deleted.h"
#include "ingest/feed.h"
#include "ingest/follow.h"
#include "ingest/writer.h"
#include "state/letters.h"

/* Sets one column of the event. */
typedef struct Step
{
	int column;
	bool is_varlena;       /* the column's type */
	int source;            /* which of the given values; -1 for none */
	ExprState *expression; /* its cast, or the column's default or generation; may be NULL */
} Step;

struct WmFeed
{
	WmWriter writer;
	uint64 stream_serial;
	LocalTransactionId transaction;
	Oid role;
	bool has_ids;
	bool gives_event;  /* the given values are the columns, as they are and in order */
	bool may_put_back; /* its rows are stored in a stream that follows changes */

	/* First the given values, then the rest. Only those from "first_computed" run expressions. */
	Step *steps;
	int step_count;
	int first_computed;
	ExprContext *context;

	/* Room for the given values, when they come in a tuple. */
	Datum *values;
	bool *nulls;
	int value_count;

	/* For JSON. */
	FmgrInfo populate;
	ExprState **defaults;
};

static void
refuse_row_security(Oid relid)
{
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("stream \"%s\" has row security, which applies to role \"%s\"",
					   get_rel_name(relid), GetUserNameFromId(GetUserId(), false)),
				errdetail("Its policies cannot be checked for an event that is not stored."),
				errhint("Use INSERT, with on_insert set to \"store\"."));
}

void
wm_check_may_ingest(Oid relid)
{
	PreventCommandDuringRecovery("ingest");
	PreventCommandIfReadOnly("ingest");
	if (pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_INSERT, ACLMASK_ALL) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relid));
	refuse_row_security(relid);
}

static WmFeed *
open_feed(Oid relid, int value_count, const WmStream **stream)
{
	WmFeed *feed = palloc0(sizeof(WmFeed));
	TupleTableSlot *event;

	LockRelationOid(relid, WM_WRITE_LOCK);
	*stream = wm_get_stream(relid);
	event = MakeSingleTupleTableSlot((*stream)->columns, &TTSOpsVirtual);
	ExecStoreAllNullTuple(event);

	feed->writer = (WmWriter){.relid = relid, .event = event};
	feed->stream_serial = (*stream)->serial;
	feed->transaction = WM_LOCAL_TRANSACTION_ID;
	feed->role = GetUserId();
	feed->has_ids = (*stream)->id_count > 0;
	feed->steps = palloc((*stream)->columns->natts * sizeof(Step));
	feed->value_count = value_count < 0 ? (*stream)->columns->natts : value_count;
	feed->values = palloc(feed->value_count * sizeof(Datum));
	feed->nulls = palloc(feed->value_count * sizeof(bool));
	return feed;
}

static ExprState *
prepare(WmFeed *feed, Node *expression)
{
	if (expression == NULL)
		return NULL;
	if (feed->context == NULL)
		feed->context = CreateStandaloneExprContext();
	feed->context->ecxt_scantuple = feed->writer.event;
	return ExecInitExpr(expression_planner((Expr *) expression), NULL);
}

Node *
wm_cast_to_column(Node *value, Oid type, Form_pg_attribute column)
{
	if (type == UNKNOWNOID)
	{
		CoerceViaIO *parse = makeNode(CoerceViaIO);

		parse->arg = (Expr *) value;
		parse->resulttype = type = getBaseType(column->atttypid);
		parse->resultcollid = get_typcollation(type);
		parse->location = -1;
		value = (Node *) parse;
	}
	return coerce_to_target_type(NULL, value, type, column->atttypid, column->atttypmod,
								 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
}

/* NULL when the value can be used as it is. */
static Node *
assignment_cast(WmGivenType from, Form_pg_attribute column)
{
	CaseTestExpr *given;
	Node *cast;

	if (from.type == column->atttypid &&
		(column->atttypmod < 0 || column->atttypmod == from.typmod))
		return NULL;
	given = makeNode(CaseTestExpr);
	given->typeId = from.type == UNKNOWNOID ? CSTRINGOID : from.type;
	given->typeMod = -1;
	cast = wm_cast_to_column((Node *) given, from.type, column);
	if (cast == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is of type %s but its value is of type %s",
					   NameStr(column->attname), format_type_be(column->atttypid),
					   format_type_be(from.type)),
				errhint("Check the order of the values, or cast this one."));
	assign_expr_collations(NULL, cast);
	return cast;
}

static ExprState *
column_default(WmFeed *feed, int column)
{
	Relation table = table_open(feed->writer.relid, NoLock);
	Node *expression = build_column_default(table, column + 1);
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), column);

	/* As in INSERT, a domain has its say on the NULL of an omitted column. */
	if (expression == NULL && get_typtype(attribute->atttypid) == TYPTYPE_DOMAIN)
		expression = coerce_to_target_type(NULL, (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid),
										   UNKNOWNOID, attribute->atttypid, attribute->atttypmod,
										   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	table_close(table, NoLock);
	return prepare(feed, expression);
}

/*
 * "sources" says, by column, which given value it takes, or -1. Without "types" the values are
 * the table's own, and with "stored" so are those of its stored generated columns.
 */
static WmFeed *
plan_steps(WmFeed *feed, TupleDesc columns, const int *sources, const WmGivenType *types)
{
	Step *computed = palloc(columns->natts * sizeof(Step));
	int computed_count = 0;

	feed->gives_event = true;
	for (int generated = 0; generated <= 1; generated++)
	{
		for (int i = 0; i < columns->natts; i++)
		{
			Form_pg_attribute column = TupleDescAttr(columns, i);
			Step step = {.column = i,
						 .is_varlena = column->attlen == -1,
						 .source = sources == NULL ? i : sources[i]};

			if (column->attisdropped || (column->attgenerated != '\0') != generated)
				continue;
			if (generated &&
				!(feed->writer.stored && column->attgenerated == ATTRIBUTE_GENERATED_STORED))
				step.source = -1;

			if (step.source < 0)
				step.expression = column_default(feed, i);
			else if (types != NULL)
				step.expression = prepare(feed, assignment_cast(types[step.source], column));

			feed->gives_event &= step.source == i && step.expression == NULL;
			if (step.expression != NULL)
				computed[computed_count++] = step;
			else if (step.source >= 0)
				feed->steps[feed->first_computed++] = step;
		}
	}
	memcpy(feed->steps + feed->first_computed, computed, computed_count * sizeof(Step));
	feed->step_count = feed->first_computed + computed_count;
	return feed;
}

WmFeed *
wm_feed_by_name(Oid relid, TupleDesc source)
{
	const WmStream *stream;
	WmFeed *feed = open_feed(relid, source->natts, &stream);
	int *sources = palloc(stream->columns->natts * sizeof(int));
	WmGivenType *types = palloc(source->natts * sizeof(WmGivenType));

	wm_check_may_ingest(relid);
	memset(sources, -1, stream->columns->natts * sizeof(int));
	for (int i = 0; i < source->natts; i++)
	{
		Form_pg_attribute given = TupleDescAttr(source, i);
		int number = given->attisdropped ? 0 : get_attnum(relid, NameStr(given->attname));

		types[i] = wm_given_type(given);
		if (number > 0)
			sources[number - 1] = i;
	}
	if (sources[stream->time_column] < 0 &&
		!TupleDescAttr(stream->columns, stream->time_column)->attgenerated)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("the source has no column \"%s\", the time column of stream \"%s\"",
					   NameStr(TupleDescAttr(stream->columns, stream->time_column)->attname),
					   get_rel_name(relid)),
				errhint("Columns are matched by name. Use a view to rename them."));
	return plan_steps(feed, stream->columns, sources, types);
}

WmFeed *
wm_feed_by_position(Oid relid, int count, const WmGivenType *types)
{
	const WmStream *stream;
	WmFeed *feed = open_feed(relid, count, &stream);
	TupleDesc columns = stream->columns;
	int *sources = palloc(columns->natts * sizeof(int));
	int given = 0;
	int room = 0;
	int generated = 0;
	int next = 0;

	wm_check_may_ingest(relid);
	for (int i = 0; i < count; i++)
		given += OidIsValid(types[i].type);
	for (int i = 0; i < columns->natts; i++)
	{
		room += !TupleDescAttr(columns, i)->attisdropped;
		generated += TupleDescAttr(columns, i)->attgenerated != '\0';
	}
	if (given != room && given > room - generated)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%d values were given, but stream \"%s\" takes %d", given,
					   get_rel_name(relid), room - generated),
				errhint("Give one value for each column, in order. Later ones may be left out."));

	/* As in COPY, generated columns take no value, unless there is one for every column. */
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		while (next < count && !OidIsValid(types[next].type))
			next++;
		sources[i] = -1;
		if (next < count && !column->attisdropped && (!column->attgenerated || given == room))
			sources[i] = next++;
	}
	return plan_steps(feed, columns, sources, types);
}

WmFeed *
wm_feed_from_table(Oid relid, bool stored)
{
	const WmStream *stream;
	WmFeed *feed = open_feed(relid, -1, &stream);

	if (!stored)
		refuse_row_security(relid);
	feed->writer.stored = stored;
	feed->may_put_back = stored && stream->on_change == WM_CHANGES_FOLLOWED;
	return plan_steps(feed, stream->columns, NULL, NULL);
}

WmFeed *
wm_feed_from_json(Oid relid, bool redrive)
{
	const WmStream *stream;
	WmFeed *feed = open_feed(relid, -1, &stream);
	TupleDesc columns = stream->columns;
	List *arguments = list_make2(makeNullConst(columns->tdtypeid, -1, InvalidOid),
								 makeNullConst(JSONBOID, -1, InvalidOid));

	if (!redrive)
		wm_check_may_ingest(relid);
	fmgr_info(F_JSONB_POPULATE_RECORD, &feed->populate);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_JSONB_POPULATE_RECORD, columns->tdtypeid, arguments,
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &feed->populate);
	if (feed->context == NULL)
		feed->context = CreateStandaloneExprContext();
	feed->defaults = palloc0(columns->natts * sizeof(ExprState *));
	for (int i = 0; i < columns->natts; i++)
	{
		if (!TupleDescAttr(columns, i)->attisdropped && !TupleDescAttr(columns, i)->attgenerated)
			feed->defaults[i] = column_default(feed, i);
	}
	return plan_steps(feed, columns, NULL, NULL);
}

bool
wm_feed_has_ids(const WmFeed *feed)
{
	return feed->has_ids;
}

bool
wm_feed_is_current(const WmFeed *feed, Oid relid)
{
	const WmStream *stream;

	if (feed->writer.relid != relid || feed->transaction != WM_LOCAL_TRANSACTION_ID ||
		feed->role != GetUserId())
		return false;
	LockRelationOid(relid, WM_WRITE_LOCK);
	stream = wm_find_stream(relid);
	return stream != NULL && stream->serial == feed->stream_serial;
}

void
wm_feed_begin_statement(WmFeed *feed)
{
	wm_writer_begin_statement(&feed->writer);
}

/* Many expressions may read a column, so none may change or free an expanded value, such as an
 * array. */
static inline Datum
read_only(const Step *step, Datum value, bool is_null)
{
	return step->is_varlena && !is_null &&
				   unlikely(VARATT_IS_EXTERNAL_EXPANDED_RW(DatumGetPointer(value)))
			   ? MakeExpandedObjectReadOnlyInternal(value)
			   : value;
}

/* The steps that have a source find its value in their column already. */
static pg_noinline void
compute_columns(WmFeed *feed)
{
	TupleTableSlot *event = feed->writer.event;

	for (int i = feed->first_computed; i < feed->step_count; i++)
	{
		const Step *step = &feed->steps[i];
		Datum value;
		bool is_null;

		feed->context->caseValue_datum = event->tts_values[step->column];
		feed->context->caseValue_isNull = event->tts_isnull[step->column];
		value = ExecEvalExprSwitchContext(step->expression, feed->context, &is_null);
		event->tts_values[step->column] = read_only(step, value, is_null);
		event->tts_isnull[step->column] = is_null;
	}
}

static inline WmVerdict
write_event(WmFeed *feed)
{
	WmVerdict verdict;

	if (feed->context == NULL)
		return wm_write_event(&feed->writer);
	compute_columns(feed);
	verdict = wm_write_event(&feed->writer);
	ResetExprContext(feed->context);
	return verdict;
}

static inline void
place_values(WmFeed *feed, const Datum *values, const bool *nulls)
{
	Datum *event_values = feed->writer.event->tts_values;
	bool *event_nulls = feed->writer.event->tts_isnull;
	const Step *step = feed->steps;

	for (const Step *end = step + feed->first_computed; step < end; step++)
	{
		int column = step->column;
		bool is_null = nulls[step->source];

		event_values[column] = read_only(step, values[step->source], is_null);
		event_nulls[column] = is_null;
	}

	/* A value that still awaits its cast is of another type, and only the cast reads it. */
	for (; unlikely(step < feed->steps + feed->step_count); step++)
	{
		if (step->source < 0)
			continue;
		event_values[step->column] = values[step->source];
		event_nulls[step->column] = nulls[step->source];
	}
}

static pg_noinline WmVerdict
place_and_write(WmFeed *feed, const Datum *values, const bool *nulls)
{
	place_values(feed, values, nulls);
	return write_event(feed);
}

WmVerdict
wm_feed_row(WmFeed *feed, const Datum *values, const bool *nulls)
{
	WmVerdict verdict;

	return feed->gives_event && wm_write_plain_event(&feed->writer, values, nulls, &verdict)
			   ? verdict
			   : place_and_write(feed, values, nulls);
}

WmVerdict
wm_feed_arguments(WmFeed *feed, const NullableDatum *arguments)
{
	Datum *values = feed->values;
	bool *nulls = feed->nulls;

	for (int i = 0, count = feed->value_count; i < count; i++)
	{
		values[i] = arguments[i].value;
		nulls[i] = arguments[i].isnull;
	}
	return wm_feed_row(feed, values, nulls);
}

WmVerdict
wm_feed_tuple(WmFeed *feed, HeapTuple tuple, TupleDesc columns)
{
	if (unlikely(feed->may_put_back) && wm_has_deleted_rows() &&
		wm_put_back(&feed->writer, wm_feed_event_of(feed, tuple, columns)))
		return WM_ON_TIME;
	if (tuple == NULL)
		memset(feed->nulls, true, feed->value_count);
	else if (columns->natts == feed->value_count)
		heap_deform_tuple(tuple, columns, feed->values, feed->nulls);
	else
		elog(ERROR, "a row has %d columns where %d were expected", columns->natts,
			 feed->value_count);
	return wm_feed_row(feed, feed->values, feed->nulls);
}

static void
place_object(WmFeed *feed, Jsonb *object)
{
	TupleDesc columns = feed->writer.event->tts_tupleDescriptor;
	MemoryContext caller = MemoryContextSwitchTo(feed->context->ecxt_per_tuple_memory);
	HeapTupleData tuple = {0};
	LOCAL_FCINFO(call, 2);

	InitFunctionCallInfoData(*call, &feed->populate, 2, InvalidOid, NULL, NULL);
	/* Given a row to start from, it leaves omitted columns alone, even of a NOT NULL domain. */
	memset(feed->nulls, true, feed->value_count);
	call->args[0] = (NullableDatum){
		HeapTupleGetDatum(heap_form_tuple(columns, feed->values, feed->nulls)), false};
	call->args[1] = (NullableDatum){JsonbPGetDatum(object), false};
	tuple.t_data = DatumGetHeapTupleHeader(FunctionCallInvoke(call));
	heap_deform_tuple(&tuple, columns, feed->values, feed->nulls);

	for (int i = 0; i < columns->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(columns, i)->attname);

		if (feed->defaults[i] != NULL &&
			getKeyJsonValueFromContainer(&object->root, name, (int) strlen(name), NULL) == NULL)
			feed->values[i] = ExecEvalExpr(feed->defaults[i], feed->context, &feed->nulls[i]);
	}
	MemoryContextSwitchTo(caller);
	place_values(feed, feed->values, feed->nulls);
}

WmVerdict
wm_feed_object(WmFeed *feed, Jsonb *object)
{
	place_object(feed, object);
	return write_event(feed);
}

WmVerdict
wm_feed_again(WmFeed *feed, WmLetterRow *letter, List **rollup_ids)
{
	TupleDesc columns = feed->writer.event->tts_tupleDescriptor;

	ResetExprContext(feed->context);
	for (int i = 0; i < columns->natts; i++)
	{
		if (!wm_get_event_value(letter, TupleDescAttr(columns, i), &feed->values[i],
								&feed->nulls[i]) &&
			feed->defaults[i] != NULL)
			feed->values[i] =
				ExecEvalExprSwitchContext(feed->defaults[i], feed->context, &feed->nulls[i]);
	}
	place_values(feed, feed->values, feed->nulls);
	compute_columns(feed);
	feed->writer.stored = letter->stored;
	return wm_rewrite_event(&feed->writer, rollup_ids, &letter->holds_id);
}

TupleTableSlot *
wm_feed_event_of(WmFeed *feed, HeapTuple tuple, TupleDesc columns)
{
	heap_deform_tuple(tuple, columns, feed->values, feed->nulls);
	place_values(feed, feed->values, feed->nulls);
	if (feed->context != NULL)
	{
		ResetExprContext(feed->context);
		compute_columns(feed);
	}
	return feed->writer.event;
}
