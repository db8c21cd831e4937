/*
 * The ids of events. See ids.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "utils/lsyscache.h"

#include "catalog/locks.h"
#include "ingest/ids.h"
#include "storage/ids.h"

/* The kind of the lock under which writers of one id take turns. Its object is a hash. */
#define ID_LOCK (WM_POLL_LOCK + 1)

const char *
wm_why_no_id(const WmStream *stream, const TupleTableSlot *event)
{
	for (int i = 0; i < stream->id_count; i++)
	{
		if (event->tts_isnull[stream->ids[i].column])
			return psprintf("Its id column \"%s\" is NULL.",
							wm_column_name(stream, stream->ids[i].column));
	}
	return NULL;
}

bool
wm_claim_id(const WmStream *stream, const TupleTableSlot *event, TimestampTz time, WmIdRow *claim)
{
	StringInfoData id;
	LOCKTAG turn;

	pq_begintypsend(&id);
	for (int i = 0; i < stream->id_count; i++)
		wm_put_id_part(&id, &stream->ids[i], event->tts_values[stream->ids[i].column]);
	*claim = (WmIdRow){.stream_id = stream->id, .id = pq_endtypsend(&id), .event_time = time};
	turn =
		wm_lock_tag(ID_LOCK, hash_bytes((unsigned char *) id.data, id.len) + (uint32) stream->id);
	return wm_insert_id(claim, &turn);
}

/* "parts" has one for each id column; an empty one matches anything. */
static int64
delete_matching(const WmStream *stream, const StringInfoData *parts)
{
	WmScan *scan = wm_scan_ids(stream->id, WM_NEVER);
	int64 count = 0;
	WmIdRow row;

	while (wm_scan_next(scan, &row))
	{
		bytea *id = DatumGetByteaPP(PointerGetDatum(row.id));
		bool matches = true;

		for (int i = 0; matches && i < stream->id_count; i++)
			matches = wm_id_has_part(id, i, &parts[i]);
		if (matches)
			wm_scan_delete(scan);
		count += matches;
	}
	wm_scan_end(scan);
	CommandCounterIncrement();
	return count;
}

int64
wm_erase_ids(const WmStream *stream, const Bitmapset *columns, const Datum *values,
			 const bool *nulls)
{
	StringInfoData parts[INDEX_MAX_KEYS];
	int given = 0;
	int64 count;

	if (stream->id_count == 0)
		return 0;
	for (int i = 0; i < stream->id_count; i++)
	{
		int column = stream->ids[i].column;

		initStringInfo(&parts[i]);
		if (!bms_is_member(column, columns))
			continue;
		if (nulls[column])
			return 0;
		wm_put_id_part(&parts[i], &stream->ids[i], values[column]);
		given++;
	}

	/* Such ids hold none of the values, and other events' retries still need them. */
	if (given == 0)
		return 0;
	count = delete_matching(stream, parts);
	if (count > 0 && given < bms_num_members(columns))
		ereport(WARNING,
				errmsg("stream \"%s\" has forgotten ids that may be those of other events",
					   get_rel_name(stream->relid)),
				errdetail("The match has a column that is not in id_columns. A retry of one of "
						  "those events will count again."),
				errhint("Include the columns by which you erase in id_columns."));
	return count;
}
