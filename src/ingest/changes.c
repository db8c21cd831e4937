/*
 * Noticing that stored rows are updated or deleted.
 *
 * Like capture.c, this works in the WHEN conditions of AFTER ROW triggers, which are always false.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "executor/executor.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/locks.h"
#include "catalog/structure.h"
#include "ingest/feed.h"
#include "ingest/target.h"
#include "ingest/writer.h"

/* Lasts for the statement. */
typedef struct Watch
{
	const WmStream *stream; /* NULL when this table's changes are not for us */
	WmFeed *feeds[2];       /* make events of the old row and of the new */
	WmWriter writer;
	MemoryContext scratch;
} Watch;

/* NULL unless the caller is that trigger, on the table of that row type or on a part of it. */
static Relation
changed_table(FunctionCallInfo fcinfo, const char *name, int event, Oid type)
{
	WmInsertTarget target;
	Relation table;

	if (!wm_target_of_condition(fcinfo->flinfo, &target) ||
		strcmp(target.trigger->tgname, name) != 0 ||
		target.trigger->tgtype != (TRIGGER_TYPE_ROW | TRIGGER_TYPE_AFTER | event))
		return NULL;
	table = target.table->ri_RelationDesc;
	return table->rd_rel->reltype == type || typeInheritsFrom(table->rd_rel->reltype, type) ? table
																							: NULL;
}

static pg_noinline Watch *
begin_watch(FunctionCallInfo fcinfo, const char *name, int event)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	Relation table = changed_table(fcinfo, name, event, type);
	Oid relid = get_typ_typrelid(type);
	MemoryContext caller;
	Watch *watch;

	if (table == NULL || get_fn_expr_argtype(fcinfo->flinfo, PG_NARGS() - 1) != type)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function can be called only by a stream's own trigger \"%s\"", name));

	caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	watch = palloc0(sizeof(Watch));
	LockRelationOid(relid, WM_WRITE_LOCK);

	/* A row that moves is a DELETE and an INSERT, and under a foreign key an UPDATE of the parent
	 * too. */
	if (table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		watch->stream = wm_find_stream(relid);
	if (watch->stream != NULL)
	{
		for (int i = 0; i < PG_NARGS(); i++)
			watch->feeds[i] = wm_feed_from_table(relid, true);
		watch->writer = (WmWriter){
			relid, true, MakeSingleTupleTableSlot(watch->stream->columns, &TTSOpsVirtual)};
		watch->scratch =
			AllocSetContextCreate(CurrentMemoryContext, "watermark change", ALLOCSET_DEFAULT_SIZES);
	}
	MemoryContextSwitchTo(caller);
	return fcinfo->flinfo->fn_extra = watch;
}

static bool
same_in_use(const WmStream *stream, const TupleTableSlot *a, const TupleTableSlot *b)
{
	for (int i = -1; (i = bms_next_member(stream->columns_in_use, i)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(stream->columns, i);

		if (a->tts_isnull[i] != b->tts_isnull[i] ||
			(!a->tts_isnull[i] &&
			 !datum_image_eq(a->tts_values[i], b->tts_values[i], column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

static void
ignore_change(Watch *watch, TupleTableSlot *const *rows, int count)
{
	static bool has_told = false;
	const WmStream *stream = watch->stream;
	TimestampTz times[2];
	int valid = 0;

	for (int i = 0; i < count; i++)
		valid +=
			!rows[i]->tts_isnull[stream->time_column] &&
			wm_read_time(&stream->time, rows[i]->tts_values[stream->time_column], &times[valid]);
	wm_ignore_change(&watch->writer, times, valid);

	if (count == 2 && !has_told)
		ereport(NOTICE,
				errmsg("an UPDATE of stream \"%s\" changes none of its results",
					   get_rel_name(stream->relid)),
				errhint("Call wm_refresh() to count the rows as they are now."));
	has_told |= count == 2;
}

/* The arguments are the old row, and for an UPDATE the new one. */
static Datum
capture_change(FunctionCallInfo fcinfo, const char *name, int event)
{
	Watch *watch = fcinfo->flinfo->fn_extra;
	TupleTableSlot *rows[2];
	MemoryContext caller;

	if (unlikely(watch == NULL))
		watch = begin_watch(fcinfo, name, event);
	if (watch->stream == NULL)
		PG_RETURN_BOOL(false);

	caller = MemoryContextSwitchTo(watch->scratch);
	for (int i = 0; i < PG_NARGS(); i++)
		rows[i] = wm_feed_event_of(watch->feeds[i],
								   &(HeapTupleData){.t_data = PG_GETARG_HEAPTUPLEHEADER(i)},
								   watch->stream->columns);
	if (PG_NARGS() != 2 || !same_in_use(watch->stream, rows[0], rows[1]))
		ignore_change(watch, rows, PG_NARGS());
	MemoryContextSwitchTo(caller);
	MemoryContextReset(watch->scratch);
	PG_RETURN_BOOL(false);
}

PG_FUNCTION_INFO_V1(wm_sql_capture_update);
Datum
wm_sql_capture_update(PG_FUNCTION_ARGS)
{
	return capture_change(fcinfo, WM_UPDATE_TRIGGER, TRIGGER_TYPE_UPDATE);
}

PG_FUNCTION_INFO_V1(wm_sql_capture_delete);
Datum
wm_sql_capture_delete(PG_FUNCTION_ARGS)
{
	return capture_change(fcinfo, WM_DELETE_TRIGGER, TRIGGER_TYPE_DELETE);
}
