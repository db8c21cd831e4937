/*
 * wm_erase: its locks, and the stored rows. repair/erase.h has the rest.
 *
 * The rows are read and deleted as the caller, outside the flush, so that the table's triggers and
 * deferred constraints work as in any DELETE. They are deleted last: an event that one of those
 * triggers inserts is then counted like any later one.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "base/arguments.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/structure.h"
#include "command/claim.h"
#include "command/erase_polled.h"
#include "ingest/changes.h"
#include "pane/stack.h"
#include "repair/erase.h"
#include "storage/installation.h"

typedef struct Erase
{
	const WmMatch *match;
	Tuplestorestate *rows;
	int64 results_deleted;
} Erase;

static const WmStream *
claim(Oid relid)
{
	WmStreamRow row = wm_claim_stream(relid, WM_DEFINE_LOCK);
	const char *obstacle = wm_stream_not_ready(&row);
	const WmStream *stream;

	if (obstacle != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot erase from stream \"%s\"", get_rel_name(relid)),
				errhint("%s", obstacle));
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("stream \"%s\" has row security, which applies to role \"%s\"",
				   get_rel_name(relid), GetUserNameFromId(GetUserId(), false)),
			errdetail("Its policies could hide rows that are to be erased."),
			errhint("Use a role with BYPASSRLS, or ALTER TABLE ... NO FORCE ROW LEVEL SECURITY."));

	/* An INSERT into a part locks the stream's table only if it is ingested. */
	stream = wm_get_stream(relid);
	if (stream->on_insert == WM_IGNORE)
		(void) find_all_inheritors(relid, WM_DEFINE_LOCK, NULL);
	return stream;
}

static char *
from_where(const WmStream *stream, const WmMatch *match)
{
	return psprintf("FROM %s WHERE %s AND %s", wm_stream_table_sql(stream->relid),
					wm_stream_rows_sql(stream->relid), match->condition);
}

static Tuplestorestate *
read_stored_rows(const WmStream *stream, const WmMatch *match)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);
	StringInfoData sql;
	Portal portal;

	initStringInfo(&sql);
	for (int i = 0; i < stream->columns->natts; i++)
		appendStringInfo(&sql, "%s %s", i == 0 ? "SELECT" : ",",
						 bms_is_member(i, stream->columns_in_use)
							 ? quote_identifier(wm_column_name(stream, i))
							 : "NULL");
	appendStringInfo(&sql, " %s", from_where(stream, match));
	SetTuplestoreDestReceiverParams(receiver, rows, CurrentMemoryContext, false, NULL, NULL);

	/* Not read-only, so that it takes a new snapshot, which sees the writers that we waited for. */
	SPI_connect();
	portal =
		SPI_cursor_open_with_args(NULL, sql.data, match->parameter_count, match->parameter_types,
								  match->parameters, NULL, false, CURSOR_OPT_NO_SCROLL);
	(void) PortalRunFetch(portal, FETCH_FORWARD, FETCH_ALL, receiver);
	SPI_cursor_close(portal);
	SPI_finish();
	return rows;
}

static void
delete_stored_rows(Oid relid, const WmMatch *match, int64 expected)
{
	WmWindow times;
	int64 deleted = wm_remove_stored_rows(
		relid, psprintf("DELETE %s", from_where(wm_get_stream(relid), match)),
		match->parameter_count, match->parameter_types, match->parameters, InvalidSnapshot, &times);

	if (deleted != expected)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("could not erase the matching rows of stream \"%s\"", get_rel_name(relid)),
				errdetail("Rows that matched: " INT64_FORMAT ". Rows deleted: " INT64_FORMAT ".",
						  expected, deleted),
				errhint("Disable the trigger or rule that keeps or adds such rows."));
}

static void
erase_in_flush(WmFlush *flush, void *arg)
{
	Erase *erase = arg;

	erase->results_deleted = wm_erase_matches(flush, erase->match, erase->rows);
	for (int i = 0; i < flush->stream->rollup_count; i++)
		wm_settle_stack(flush, &flush->stream->rollups[i], WM_NO_RANGE);
}

PG_FUNCTION_INFO_V1(wm_sql_erase);
Datum
wm_sql_erase(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(wm_argument(fcinfo, 0, "stream"));
	Jsonb *object = DatumGetJsonbP(wm_argument(fcinfo, 1, "match"));
	const WmStream *stream;
	Erase erase = {0};

	wm_require_read_committed("wm_erase()");
	wm_require_updated();
	stream = claim(relid);
	erase.match = wm_parse_match(stream, object);
	erase.rows = read_stored_rows(stream, erase.match);

	wm_erase_undelivered(stream, erase.match);
	(void) wm_with_flush(relid, erase_in_flush, &erase);
	delete_stored_rows(relid, erase.match, tuplestore_tuple_count(erase.rows));
	tuplestore_end(erase.rows);
	PG_RETURN_INT64(erase.results_deleted);
}
