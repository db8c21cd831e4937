/*
 * Noticing that stored rows are updated or deleted. See changes.h.
 *
 * Like capture.c, this works in the WHEN conditions of AFTER ROW triggers, which are always false.
 * They read the executor's rows, since making a value of OLD or NEW would fetch every TOASTed
 * column. Their argument only shows target.c which table it is.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "catalog/pg_trigger.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "catalog/locks.h"
#include "catalog/parts.h"
#include "catalog/structure.h"
#include "compat.h"
#include "ingest/changes.h"
#include "ingest/feed.h"
#include "ingest/follow.h"
#include "ingest/target.h"
#include "ingest/writer.h"
#include "storage/streams.h"

typedef struct Removal
{
	Oid relid;
	int32 depth; /* of triggers: what a user's trigger deletes meanwhile is a change */
	int64 rows;
	WmWindow times;
} Removal;

/* The wm_remove_stored_rows that is running, or NULL. */
static Removal *removal;

/* Lasts for the statement. */
typedef struct Watch
{
	const WmStream *stream; /* NULL when this table's changes are not for us */
	ExprContext *condition; /* its inner tuple is the old row, and its outer tuple the new */
	AttrMap *columns;       /* where those rows have the stream's columns; 0 if not needed */
	AttrMap *kept;    /* the same for those that are read: all, for a change that is followed */
	WmFeed *feeds[2]; /* make events of the old row and of the new */
	WmWriter writer;
	Removal *removal; /* NULL unless the statement is that of wm_remove_stored_rows */
	MemoryContext scratch;
} Watch;

/* The stream that the table is a part of. NULL if there is none. */
static const WmStream *
stream_of(Relation table)
{
	Oid relid = wm_stream_above(RelationGetRelid(table));

	if (!OidIsValid(relid))
		return NULL;
	LockRelationOid(relid, WM_WRITE_LOCK);
	return wm_find_stream(relid);
}

/* A generated column that is not stored may need any other. */
static AttrMap *
needed_columns(const WmStream *stream, Relation table)
{
	AttrMap *map = wm_columns_by_name(RelationGetDescr(table), stream->columns);

	for (int i = -1; (i = bms_next_member(stream->columns_in_use, i)) >= 0;)
	{
		char generated = TupleDescAttr(stream->columns, i)->attgenerated;

		if (generated != '\0' && generated != ATTRIBUTE_GENERATED_STORED)
			return map;
	}
	for (int i = 0; i < map->maplen; i++)
	{
		if (!bms_is_member(i, stream->columns_in_use))
			map->attnums[i] = 0;
	}
	return map;
}

static pg_noinline Watch *
begin_watch(FunctionCallInfo fcinfo, const char *name, int event)
{
	MemoryContext caller;
	WmInsertTarget target;
	Relation table;
	Watch *watch;

	if (!wm_target_of_condition(fcinfo->flinfo, &target) ||
		strcmp(target.trigger->tgname, name) != 0 ||
		target.trigger->tgtype != (TRIGGER_TYPE_ROW | TRIGGER_TYPE_AFTER | event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function can be called only by a stream's own trigger \"%s\"", name));
	table = target.table->ri_RelationDesc;
	caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	watch = palloc0(sizeof(Watch));

	/* A row that moves is a DELETE and an INSERT, and under a foreign key also an UPDATE here. */
	if (table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		watch->stream = stream_of(table);
	if (watch->stream != NULL)
	{
		Oid relid = watch->stream->relid;

		watch->condition = GetPerTupleExprContext(target.executor);
		watch->columns = needed_columns(watch->stream, table);
		watch->kept = watch->stream->on_change == WM_CHANGES_FOLLOWED
						  ? wm_columns_by_name(RelationGetDescr(table), watch->stream->columns)
						  : watch->columns;
		for (size_t i = 0; i < lengthof(watch->feeds); i++)
			watch->feeds[i] = wm_feed_from_table(relid, true);
		watch->writer = (WmWriter){
			relid, true, MakeSingleTupleTableSlot(watch->stream->columns, &TTSOpsVirtual)};
		if (removal != NULL && removal->relid == relid && event == TRIGGER_TYPE_DELETE &&
			removal->depth == wm_trigger_depth())
			watch->removal = removal;
		watch->scratch =
			AllocSetContextCreate(CurrentMemoryContext, "watermark change", ALLOCSET_DEFAULT_SIZES);
	}
	MemoryContextSwitchTo(caller);
	return fcinfo->flinfo->fn_extra = watch;
}

/* Fetches no TOASTed value, and so may take equal rows for different. */
static bool
is_untouched(const Watch *watch, TupleTableSlot *old, TupleTableSlot *new)
{
	for (int i = 0; i < watch->columns->maplen; i++)
	{
		Form_pg_attribute column = TupleDescAttr(watch->stream->columns, i);
		AttrNumber number = watch->columns->attnums[i];
		NullableDatum a;
		NullableDatum b;

		if (number == 0)
			continue;
		a.value = slot_getattr(old, number, &a.isnull);
		b.value = slot_getattr(new, number, &b.isnull);
		if (a.isnull != b.isnull ||
			(!a.isnull && !datumIsEqual(a.value, b.value, column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

static TupleTableSlot *
event_of(const Watch *watch, WmFeed *feed, TupleTableSlot *row)
{
	TupleDesc columns = watch->stream->columns;
	Datum *values = palloc0(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	for (int i = 0; i < columns->natts; i++)
	{
		nulls[i] = true;
		if (watch->kept->attnums[i] != 0)
			values[i] = slot_getattr(row, watch->kept->attnums[i], &nulls[i]);
	}
	return wm_feed_event_of(feed, heap_form_tuple(columns, values, nulls), columns);
}

static bool
time_of(const WmStream *stream, const TupleTableSlot *row, TimestampTz *time)
{
	return !row->tts_isnull[stream->time_column] &&
		   wm_read_time(&stream->time, row->tts_values[stream->time_column], time);
}

static void
note_removed(const Watch *watch, const TupleTableSlot *row)
{
	WmWindow *times = &watch->removal->times;
	TimestampTz time;

	watch->removal->rows++;
	if (time_of(watch->stream, row, &time))
		*times = (WmWindow){Min(times->start, time), Max(times->end, time + 1)};
}

static void
ignore_change(Watch *watch, TupleTableSlot *const *rows, int count)
{
	static bool has_told = false;
	const WmStream *stream = watch->stream;
	TimestampTz times[2];
	int valid = 0;

	for (int i = 0; i < count; i++)
		valid += time_of(stream, rows[i], &times[valid]);
	wm_ignore_change(&watch->writer, times, valid);

	if (count == 2 && !has_told)
		ereport(
			NOTICE,
			errmsg("an UPDATE of stream \"%s\" changes none of its results",
				   get_rel_name(stream->relid)),
			errhint(
				"Call wm_refresh() to count the rows as they are now. With on_change => 'follow', results follow such changes."));
	has_told |= count == 2;
}

static void
take_change(Watch *watch, TupleTableSlot *const *rows, int count)
{
	if (watch->stream->on_change == WM_CHANGES_FOLLOWED)
		wm_follow_change(&watch->writer, rows[0], count == 2 ? rows[1] : NULL);
	else
		ignore_change(watch, rows, count);
}

void
wm_refuse_change(Oid relid, const char *command)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("%s is refused on stream \"%s\", whose on_change is \"error\"", command,
			   get_rel_name(relid)),
		errhint(
			"Remove old rows with wm_purge(), or set on_change to \"follow\" with wm_alter_stream()."));
}

static Datum
capture_change(FunctionCallInfo fcinfo, const char *name, int event)
{
	Watch *watch = fcinfo->flinfo->fn_extra;
	int count = event == TRIGGER_TYPE_UPDATE ? 2 : 1;
	TupleTableSlot *rows[2];
	MemoryContext caller;

	if (unlikely(watch == NULL))
		watch = begin_watch(fcinfo, name, event);
	if (watch->stream == NULL)
		PG_RETURN_BOOL(false);
	if (watch->stream->on_change == WM_CHANGES_REFUSED && watch->removal == NULL)
		wm_refuse_change(watch->stream->relid, count == 2 ? "UPDATE" : "DELETE");
	rows[0] = watch->condition->ecxt_innertuple;
	rows[1] = watch->condition->ecxt_outertuple;
	if (count == 2 && is_untouched(watch, rows[0], rows[1]))
		PG_RETURN_BOOL(false);

	caller = MemoryContextSwitchTo(watch->scratch);
	for (int i = 0; i < count; i++)
		rows[i] = event_of(watch, watch->feeds[i], rows[i]);
	if (watch->removal != NULL)
		note_removed(watch, rows[0]);
	else if (count == 1 || !wm_same_in(watch->stream->columns_in_use, rows[0], rows[1]))
		take_change(watch, rows, count);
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

int64
wm_remove_stored_rows(Oid relid, const char *sql, int nargs, Oid *types, Datum *values,
					  Snapshot snapshot, WmWindow *times)
{
	Removal *outer = removal;
	Removal *own = palloc(sizeof(Removal));
	int64 rows;

	*own = (Removal){relid, wm_trigger_depth(), 0, {WM_NEVER, WM_NO_TIME}};
	SPI_connect();
	removal = own;
	PG_TRY();
	{
		int result = SPI_execute_snapshot(SPI_prepare(sql, nargs, types), values, NULL, snapshot,
										  InvalidSnapshot, false, true, 0);

		if (result < 0)
			elog(ERROR, "could not delete stored rows: %s", SPI_result_code_string(result));
	}
	PG_FINALLY();
	{
		removal = outer;
	}
	PG_END_TRY();
	rows = (int64) SPI_processed;
	SPI_finish();

	/* Our trigger has been disabled, or has yet to be made. */
	*times = own->rows < rows ? WM_ALL_TIME : own->times;
	return rows;
}
