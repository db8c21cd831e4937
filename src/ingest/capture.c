/*
 * Ingesting the rows that are inserted into a stream's table.
 *
 * Stored rows are ingested by the WHEN condition of an AFTER ROW trigger, which is always false.
 * PostgreSQL evaluates it as soon as a row is really in the table, by whatever route, and then has
 * nothing to queue: a COPY of any size needs no memory for it, and keeps its bulk inserts.
 *
 * Every writer must be able to call these functions, and they check no rights, since the INSERT
 * has. So at a statement's first row each makes sure that the stream's own trigger is its caller.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tupconvert.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/locks.h"
#include "catalog/parts.h"
#include "catalog/restore.h"
#include "catalog/stream.h"
#include "catalog/structure.h"
#include "ingest/buffer.h"
#include "ingest/deleted.h"
#include "ingest/feed.h"
#include "ingest/target.h"

/* Lasts for the statement. */
typedef struct Capture
{
	WmFeed *feed;     /* NULL when the rows are to be stored and not counted, as a dump's are */
	bool is_in_doubt; /* the feed only makes events of them, and counts none: see doubt_row */
	const WmStream *stream;
	TupleDesc columns;              /* of the rows as they come */
	TupleConversionMap *conversion; /* from a child's columns to the stream's, if they differ */
	WmInsertTarget target;
	TupleTableSlot *checked; /* room for a consumed row, if a view has conditions for it */
} Capture;

static void
refuse_caller(WmOnInsert mode)
{
	ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
			errmsg("wm_catalog.%s can be called only by a stream's own trigger",
				   mode == WM_STORE ? "capture" : "consume"),
			errhint("Use wm_ingest()."));
}

/* For rows of this table's type. InvalidOid for a former child, whose rows are merely stored. */
static Oid
stream_for(Oid relid, WmOnInsert mode)
{
	Oid above;

	LockRelationOid(relid, WM_WRITE_LOCK);
	if (likely(!wm_session_is_restoring() && wm_find_stream(relid) != NULL))
		return relid;
	above = wm_stream_above(relid);
	if (!OidIsValid(above))
		return mode == WM_CONSUME || wm_is_under_stream_table(relid) ? relid : InvalidOid;
	LockRelationOid(above, WM_WRITE_LOCK);
	return above;
}

/* A table whose rows are routed has none of its own, but while they are being moved out of it. */
static void
refuse_migration(Oid relid)
{
	Relation table = table_open(relid, NoLock);

	if (CheckRelationLockedByMe(table, AccessExclusiveLock, false) &&
		RelationGetNumberOfBlocks(table) > 0)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot move the rows of stream \"%s\" into its children", get_rel_name(relid)),
			errdetail("They would be counted again."),
			errhint("Copy them to a new hypertable, and call wm_move_stream()."));
	table_close(table, NoLock);
}

/* A child has all of the stream's columns, by name, and may have more. */
static void
expect_child_rows(Capture *capture, const WmStream *stream)
{
	capture->columns =
		CreateTupleDescCopy(RelationGetDescr(capture->target.table->ri_RelationDesc));
	capture->conversion = convert_tuples_by_name(capture->columns, stream->columns);
	if (capture->conversion == NULL)
		capture->columns = stream->columns;
	if (capture->target.is_routed)
		refuse_migration(stream->relid);
}

/*
 * The rows come with the columns of "shape". "mode" is the on_insert that calls for this trigger.
 */
static Capture *
begin_capture(FunctionCallInfo fcinfo, WmInsertTarget target, Oid shape, WmOnInsert mode)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Capture *capture = palloc0(sizeof(Capture));
	Oid written = RelationGetRelid(target.table->ri_RelationDesc);
	Oid relid = stream_for(shape, mode);
	WmRowsFate fate;

	capture->target = target;
	if (shape != written && shape != relid)
		refuse_caller(mode);
	fate = OidIsValid(relid) ? wm_fate_of_rows(relid, written) : WM_ROWS_COUNTED;
	if (OidIsValid(relid) && fate != WM_ROWS_COUNTED)
	{
		const WmStream *stream = wm_find_stream(relid);

		if (stream == NULL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("table \"%s\" has the triggers of a stream, but is not one",
						   get_rel_name(relid)),
					errdetail("A schema-only dump carries no stream or rollup definitions."),
					errhint("Declare it again with wm_create_stream(). In the original database, "
							"wm_definitions() gives the calls."));
		if (stream->on_insert != mode)
			refuse_caller(mode);
		capture->stream = stream;
		capture->is_in_doubt = fate == WM_ROWS_IN_DOUBT;
		capture->columns = stream->columns;
		if (shape != relid)
			expect_child_rows(capture, stream);
		capture->feed = wm_feed_from_table(relid, mode == WM_STORE);
	}
	MemoryContextSwitchTo(caller);
	return fcinfo->flinfo->fn_extra = capture;
}

/* Nothing may be subtracted for a row that may not be counted, so its windows are not clean. */
static pg_noinline void
doubt_row(const Capture *capture, HeapTuple row, TupleDesc columns)
{
	const WmStream *stream = capture->stream;
	const TupleTableSlot *event = wm_feed_event_of(capture->feed, row, columns);
	TimestampTz time;

	if (!event->tts_isnull[stream->time_column] &&
		wm_read_time(&stream->time, event->tts_values[stream->time_column], &time))
		wm_buffer_unclean(stream->relid, time);
}

/* Called in memory that is reset for each row. */
static inline void
feed_row(const Capture *capture, HeapTuple row)
{
	TupleDesc columns = capture->columns;

	if (unlikely(capture->conversion != NULL))
	{
		row = execute_attr_map_tuple(row, capture->conversion);
		columns = capture->conversion->outdesc;
	}
	if (unlikely(capture->is_in_doubt))
		doubt_row(capture, row, columns);
	else
		(void) wm_feed_tuple(capture->feed, row, columns);
}

static bool
is_trigger_for_each_insert(const Trigger *trigger, const char *name, int timing)
{
	return strcmp(trigger->tgname, name) == 0 &&
		   trigger->tgtype == (TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT | timing);
}

static WmInsertTarget
storing_target(FunctionCallInfo fcinfo)
{
	WmInsertTarget target;

	if (!wm_target_of_condition(fcinfo->flinfo, &target) ||
		!is_trigger_for_each_insert(target.trigger, WM_STORE_TRIGGER, TRIGGER_TYPE_AFTER))
		refuse_caller(WM_STORE);
	return target;
}

/*
 * The row's type names the stream, or a child of it. A trigger's author can make up a row of any
 * type, so the table that is being written must be that one, or a part of it.
 */
static pg_noinline Capture *
begin_storing(FunctionCallInfo fcinfo)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	WmInsertTarget target = storing_target(fcinfo);
	Oid written = RelationGetForm(target.table->ri_RelationDesc)->reltype;

	if (written != type && !typeInheritsFrom(written, type))
		refuse_caller(WM_STORE);
	return begin_capture(fcinfo, target, get_typ_typrelid(type), WM_STORE);
}

PG_FUNCTION_INFO_V1(wm_sql_capture);
Datum
wm_sql_capture(PG_FUNCTION_ARGS)
{
	const Capture *capture = fcinfo->flinfo->fn_extra;
	HeapTupleData row = {.t_data = PG_GETARG_HEAPTUPLEHEADER(0)};

	if (unlikely(capture == NULL))
		capture = begin_storing(fcinfo);
	if (likely(capture->feed != NULL))
	{
		row.t_len = HeapTupleHeaderGetDatumLength(row.t_data);
		feed_row(capture, &row);
	}
	PG_RETURN_BOOL(false);
}

static pg_noinline Capture *
begin_reading_slots(FunctionCallInfo fcinfo)
{
	WmInsertTarget target = storing_target(fcinfo);

	return begin_capture(fcinfo, target, RelationGetRelid(target.table->ri_RelationDesc), WM_STORE);
}

/* The same, but it reads the executor's row, as changes.c does. */
PG_FUNCTION_INFO_V1(wm_sql_capture_insert);
Datum
wm_sql_capture_insert(PG_FUNCTION_ARGS)
{
	const Capture *capture = fcinfo->flinfo->fn_extra;
	TupleTableSlot *row;

	if (unlikely(capture == NULL))
		capture = begin_reading_slots(fcinfo);
	if (unlikely(capture->feed == NULL))
		PG_RETURN_BOOL(false);
	row = GetPerTupleExprContext(capture->target.executor)->ecxt_outertuple;
	if (unlikely(capture->conversion != NULL || capture->is_in_doubt || wm_has_deleted_rows()))
		feed_row(capture, ExecCopySlotHeapTuple(row));
	else
	{
		slot_getallattrs(row);
		(void) wm_feed_row(capture->feed, row->tts_values, row->tts_isnull);
	}
	PG_RETURN_BOOL(false);
}

static pg_noinline Capture *
begin_consuming(FunctionCallInfo fcinfo, const TriggerData *event)
{
	Relation table = event->tg_relation;
	Capture *capture;

	if (!is_trigger_for_each_insert(event->tg_trigger, WM_CONSUME_TRIGGER, TRIGGER_TYPE_BEFORE))
		refuse_caller(WM_CONSUME);
	wm_check_can_consume(table);
	capture =
		begin_capture(fcinfo, wm_target_of_trigger(event), RelationGetRelid(table), WM_CONSUME);
	if (capture->target.table->ri_WithCheckOptions != NIL)
	{
		EState *executor = capture->target.executor;
		MemoryContext caller = MemoryContextSwitchTo(executor->es_query_cxt);

		capture->checked =
			ExecInitExtraTupleSlot(executor, RelationGetDescr(table), &TTSOpsVirtual);
		MemoryContextSwitchTo(caller);
	}
	return capture;
}

/*
 * PostgreSQL checks a view's CHECK OPTION, and the policies that bind the view's owner, only for a
 * row that it goes on to store. This runs the statement's own checks on one that it will not.
 */
static void
check_consumed_row(const Capture *capture, TupleTableSlot *row)
{
	ResultRelInfo *table = capture->target.table;
	EState *executor = capture->target.executor;
	const TupleConstr *constraints = RelationGetDescr(table->ri_RelationDesc)->constr;

	row = ExecCopySlot(capture->checked, row);
	row->tts_tableOid = RelationGetRelid(table->ri_RelationDesc);
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(table, executor, row, CMD_INSERT);
	ExecWithCheckOptions(WCO_RLS_INSERT_CHECK, table, row, executor);
	ExecWithCheckOptions(WCO_VIEW_CHECK, table, row, executor);
}

/* The function of the triggers whose condition is always false, and of on_insert => 'consume'. */
PG_FUNCTION_INFO_V1(wm_sql_consume);
Datum
wm_sql_consume(PG_FUNCTION_ARGS)
{
	const TriggerData *event = (TriggerData *) fcinfo->context;
	const Capture *capture = fcinfo->flinfo->fn_extra;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BY_INSERT(event->tg_event) ||
		!TRIGGER_FIRED_BEFORE(event->tg_event) || !TRIGGER_FIRED_FOR_ROW(event->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("wm_catalog.consume must be fired before each inserted row"));

	if (capture == NULL)
		capture = begin_consuming(fcinfo, event);
	if (capture->feed == NULL)
		return PointerGetDatum(event->tg_trigtuple);
	if (capture->checked != NULL)
		check_consumed_row(capture, event->tg_trigslot);
	feed_row(capture, event->tg_trigtuple);
	return PointerGetDatum(NULL);
}
