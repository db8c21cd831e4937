/*
 * Reading the rows of a stream's table. See stored_rows.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/params.h"
#include "tcop/pquery.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "base/receiver.h"
#include "base/role.h"
#include "catalog/owner.h"
#include "catalog/stored_rows.h"

/* Beyond these, neighbouring stretches of time are read as one, and rows of any key. */
#define MOST_RANGES 32
#define MOST_KEYS 10000

typedef struct Search
{
	DestReceiver receiver;
	const WmRowSearch *wanted;
	WmRowVisitor visit;
	void *arg;

	StringInfoData sql;
	int parameter_count;
	Oid types[WM_MAX_KEYS];
	Datum parameters[WM_MAX_KEYS];
} Search;

static const char *
name_of(const WmStream *stream, int column)
{
	return quote_identifier(wm_column_name(stream, column));
}

static void
add_times(Search *search)
{
	const WmStream *stream = search->wanted->stream;
	const WmSpans *times = &search->wanted->times;
	int step = (times->count + MOST_RANGES - 1) / MOST_RANGES;

	for (int i = 0; i < times->count; i += step)
		appendStringInfo(&search->sql, "%s(%s)", i == 0 ? " AND (" : " OR ",
						 wm_time_range_sql(&stream->time, name_of(stream, stream->time_column),
										   times->all[i].start,
										   times->all[Min(i + step, times->count) - 1].end));
	appendStringInfoChar(&search->sql, ')');
}

/* A condition on a key that is a plain column, by the equality that groups it. */
static void
add_key(Search *search, int key)
{
	const WmRowSearch *wanted = search->wanted;
	const WmLayout *layout = &wanted->rollup->plan.layout;
	int column = wanted->rollup->plan.keys[key].column;
	Oid type = layout->keys.columns[key].type.type;
	ArrayBuildState *array;
	bool any_null = false;
	StringInfoData test;
	Oid equals;
	Oid left;
	Oid right;
	const char *name;
	ListCell *cell;

	if (column < 0 || column >= wanted->stream->columns->natts ||
		!OidIsValid(get_array_type(type)) || type_is_rowtype(type))
		return;
	array = initArrayResult(type, CurrentMemoryContext, false);
	foreach(cell, wanted->groups)
	{
		Datum values[WM_MAX_KEYS];
		bool nulls[WM_MAX_KEYS];

		wm_key_unpack(&layout->keys, wm_group_key(layout, lfirst(cell)), values, nulls);
		any_null |= nulls[key];
		if (!nulls[key])
			array = accumArrayResult(array, values[key], false, type, CurrentMemoryContext);
	}
	search->types[search->parameter_count] = get_array_type(type);
	search->parameters[search->parameter_count++] = makeArrayResult(array, CurrentMemoryContext);

	equals = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
	op_input_types(equals, &left, &right);
	name = name_of(wanted->stream, column);
	appendStringInfoString(&search->sql, " AND (");
	if (any_null)
		appendStringInfo(&search->sql, "%s IS NULL OR ", name);

	/* This writes the operator with its schema, and whatever casts it needs. */
	initStringInfo(&test);
	generate_operator_clause(&test, name, TupleDescAttr(wanted->stream->columns, column)->atttypid,
							 equals, "", right);
	appendStringInfo(&search->sql, "%s ANY ($%d))", test.data, search->parameter_count);
}

static void
write_query(Search *search)
{
	const WmRowSearch *wanted = search->wanted;
	const WmStream *stream = wanted->stream;

	initStringInfo(&search->sql);
	for (int i = 0; i < stream->columns->natts; i++)
		appendStringInfo(&search->sql, "%s %s", i == 0 ? "SELECT" : ",",
						 i == stream->time_column || bms_is_member(i, wanted->rollup->columns)
							 ? name_of(stream, i)
							 : "NULL");
	appendStringInfo(&search->sql, " FROM %s WHERE %s", wm_stream_table_sql(stream->relid),
					 wm_stream_rows_sql(stream->relid));
	add_times(search);
	if (wanted->groups != NIL && list_length(wanted->groups) <= MOST_KEYS)
	{
		for (int i = 0; i < wanted->rollup->plan.layout.keys.count; i++)
			add_key(search, i);
	}
	if (wanted->in_order)
		appendStringInfo(&search->sql, " ORDER BY %d", stream->time_column + 1);
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	const Search *search = (Search *) self;
	const WmStream *stream = search->wanted->stream;
	TimestampTz time;

	slot_getallattrs(row);
	if (!row->tts_isnull[stream->time_column] &&
		wm_read_time(&stream->time, row->tts_values[stream->time_column], &time) &&
		wm_spans_overlap(&search->wanted->times, (WmWindow){time, time + 1}))
		search->visit(row, time, search->arg);
	return true;
}

WmSavedRole
wm_enter_table_reader(const WmStream *stream, Snapshot snapshot)
{
	WmSavedRole saved = wm_enter_role(wm_relation_owner(stream->relid), WM_SAFE_SEARCH_PATH);

	wm_set_for_now("row_security", "off");
	PushActiveSnapshot(snapshot);
	return saved;
}

void
wm_leave_table_reader(WmSavedRole saved)
{
	PopActiveSnapshot();
	wm_leave_role(saved);
}

/* "security" is added to the security context while the query is planned. */
static void
run_query(const WmStream *stream, Snapshot snapshot, int security, const char *sql, int count,
		  Oid *types, Datum *parameters, DestReceiver *receiver)
{
	WmSavedRole saved = wm_enter_table_reader(stream, snapshot);
	Portal portal;
	Oid owner;
	int context;

	GetUserIdAndSecContext(&owner, &context);
	SetUserIdAndSecContext(owner, context | security);
	SPI_connect();
	portal = SPI_cursor_open_with_args(NULL, sql, count, types, parameters, NULL, true,
									   CURSOR_OPT_NO_SCROLL);
	SPI_finish();
	wm_leave_table_reader(saved);
	(void) PortalRunFetch(portal, FETCH_FORWARD, FETCH_ALL, receiver);
	SPI_cursor_close(portal);
}

void
wm_query_stored_rows(const WmStream *stream, Snapshot snapshot, const char *sql,
					 DestReceiver *receiver)
{
	run_query(stream, snapshot, 0, sql, 0, NULL, NULL, receiver);
}

void
wm_search_stored_rows(const WmRowSearch *wanted, WmRowVisitor visit, void *arg)
{
	Search search = {wm_receiver(receive_row), wanted, visit, arg};

	if (wanted->times.count == 0)
		return;
	write_query(&search);
	run_query(wanted->stream, wanted->snapshot, SECURITY_NOFORCE_RLS, search.sql.data,
			  search.parameter_count, search.types, search.parameters, &search.receiver);
}
