/*
 * The rows of a stream's sources. See sources.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "flush/sources.h"
#include "storage/arrays.h"
#include "storage/installation.h"
#include "storage/sources.h"

/* A longer source is not shown in wm_sources: its text might not fit in memory. */
#define LONGEST_LABEL (1024 * 1024)

/* Reading fewer quiet sources than this costs less than writing each to make it dormant. */
#define FEWEST_DORMANT 16

/* The elements of the state row's dormant_sources. Without them, every row is read. */
enum
{
	HASHED_ON,    /* this_server() */
	HASHED_UNDER, /* the state row's version, which grows with any change to the key's type */
	LAST_SEEN,    /* no dormant source has a later seen_at */
	NEWEST,       /* or a newer event */
	BOUNDS
};

static int64
this_server(void)
{
	return PgStartTime + MyDatabaseId;
}

static int64
dormant_value(WmKey key)
{
	return (int64) key.hash + 1;
}

/* If this holds for two times, it holds for any earlier ones. */
static bool
decides_nothing(const WmFlush *flush, TimestampTz seen_at, TimestampTz newest,
				TimestampTz least_watermark)
{
	const WmStream *stream = flush->stream;

	return seen_at < flush->clock &&
		   wm_quiet_at(seen_at, flush->first_flush_at, flush->clock, stream->source_timeout) <=
			   flush->clock &&
		   wm_watermark_of(newest, stream->delay) <= least_watermark;
}

/* NULL unless they prove that the dormant sources can be left unread. */
static const int64 *
proving_bounds(const WmFlush *flush, TimestampTz least_watermark)
{
	int count;
	const int64 *bounds = wm_array_values(flush->state.dormant_sources, &count);

	if (count != BOUNDS || bounds[HASHED_ON] != this_server() ||
		bounds[HASHED_UNDER] != flush->state.version)
		return NULL;
	return decides_nothing(flush, bounds[LAST_SEEN], bounds[NEWEST], least_watermark) ? bounds
																					  : NULL;
}

static text *
source_label(const WmStream *stream, WmKey key)
{
	int level = wm_use_portable_text();
	text *label = NULL;
	Datum value;
	bool is_null;
	Oid output;
	bool is_varlena;

	wm_key_unpack(&stream->sources.keys, key, &value, &is_null);
	getTypeOutputInfo(stream->sources.keys.columns[0].type.type, &output, &is_varlena);
	if (key.length > LONGEST_LABEL)
		label = cstring_to_text(psprintf("(a value of %u bytes)", key.length));
	else if (!is_null)
		label = cstring_to_text(OidOutputFunctionCall(output, value));
	AtEOXact_GUC(true, level);
	return label;
}

/* Adds the tally's events to a source's row, and empties them so that they are added once. */
static void
take_in_source(const WmFlush *flush, WmSourceRow *row, WmNewest *fresh)
{
	WmNewest *newest = wm_load_newest(flush->stream, row->newest);

	wm_add_newest(newest, fresh, flush->clock);
	fresh->count = 0;
	row->newest = wm_newest_array(newest);
	row->seen_at = flush->clock;
	row->dormant = 0;
	wm_save_source(row);
}

/* NULL if there is none. */
static WmSourceRow *
find_dormant(const WmStream *stream, WmKey key)
{
	List *rows = wm_sources_by_dormancy(stream->id, dormant_value(key));
	ListCell *cell;

	foreach(cell, rows)
	{
		WmSourceRow *row = lfirst(cell);

		if (wm_key_equal(&stream->sources.keys, wm_stored_key(row->key, key.hash), key))
			return row;
	}
	return NULL;
}

static WmSourceRow *
new_source(const WmStream *stream, WmKey key)
{
	WmSourceRow *row = palloc0(sizeof(WmSourceRow));

	row->stream_id = stream->id;
	row->key = cstring_to_text_with_len(key.data, (int) key.length);
	row->label = source_label(stream, key);
	return row;
}

/* Returns "rows", and those of the tally's sources that were not among them. */
static List *
take_in_fresh(const WmFlush *flush, WmTally *tally, List *rows, bool rows_are_all)
{
	const WmLayout *layout = &flush->stream->sources;
	ListCell *cell;

	foreach(cell, rows)
	{
		WmSourceRow *row = lfirst(cell);
		WmKey key = wm_rehash_key(&layout->keys, row->key);
		WmNewest *fresh =
			wm_groups_lookup(tally->sources, key) != NULL ? wm_tally_source(tally, key) : NULL;

		CHECK_FOR_INTERRUPTS();
		if (fresh != NULL && fresh->count > 0)
			take_in_source(flush, row, fresh);
	}
	for (int i = 0; i < tally->sources->count; i++)
	{
		WmKey key = wm_group_key(layout, tally->sources->all[i]);
		WmNewest *fresh = wm_tally_source(tally, key);
		WmSourceRow *row;

		CHECK_FOR_INTERRUPTS();
		if (fresh->count == 0)
			continue;
		row = rows_are_all ? NULL : find_dormant(flush->stream, key);
		if (row == NULL)
			row = new_source(flush->stream, key);
		take_in_source(flush, row, fresh);
		rows = lappend(rows, row);
	}
	return rows;
}

static TimestampTz
newest_of(const WmSourceRow *row)
{
	int count;
	const int64 *times = wm_array_values(row->newest, &count);

	return count > 0 ? times[count - 1] : WM_NO_TIME;
}

/* "unread" are the bounds of the dormant sources that are not among "rows", or NULL if all are. */
static void
make_dormant(WmFlush *flush, const List *rows, const int64 *unread, TimestampTz least_watermark)
{
	int64 bounds[BOUNDS] = {[HASHED_ON] = this_server(),
							[HASHED_UNDER] = flush->state.version,
							[LAST_SEEN] = unread != NULL ? unread[LAST_SEEN] : WM_NO_TIME,
							[NEWEST] = unread != NULL ? unread[NEWEST] : WM_NO_TIME};
	List *chosen = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		WmSourceRow *row = lfirst(cell);

		if (row->dormant != 0 ||
			decides_nothing(flush, row->seen_at, newest_of(row), least_watermark))
			chosen = lappend(chosen, row);
	}
	foreach(cell, chosen)
	{
		WmSourceRow *row = lfirst(cell);
		int64 dormant = dormant_value(wm_rehash_key(&flush->stream->sources.keys, row->key));

		CHECK_FOR_INTERRUPTS();
		if (row->dormant == 0 && list_length(chosen) < FEWEST_DORMANT)
			continue;
		bounds[LAST_SEEN] = Max(bounds[LAST_SEEN], row->seen_at);
		bounds[NEWEST] = Max(bounds[NEWEST], newest_of(row));
		if (row->dormant == dormant)
			continue;
		row->dormant = dormant;
		wm_save_source(row);
	}
	flush->state.dormant_sources =
		bounds[LAST_SEEN] != WM_NO_TIME ? wm_make_array(bounds, BOUNDS, INT8OID) : NULL;
	flush->changed = true;
}

List *
wm_take_in_sources(WmFlush *flush, WmTally *tally, TimestampTz least_watermark)
{
	const int64 *unread = proving_bounds(flush, least_watermark);
	List *rows = unread != NULL ? wm_sources_by_dormancy(flush->stream->id, 0)
								: wm_source_rows(flush->stream->id);

	/* A flush that has no events writes nothing. */
	if (tally->sources->count == 0)
		return rows;
	rows = take_in_fresh(flush, tally, rows, unread == NULL);
	if (wm_is_updated())
		make_dormant(flush, rows, unread, least_watermark);
	return rows;
}

void
wm_cap_sources(WmFlush *flush, TimestampTz limit)
{
	List *rows = wm_source_rows(flush->stream->id);
	ListCell *cell;

	foreach(cell, rows)
	{
		WmSourceRow *row = lfirst(cell);
		WmNewest *newest = wm_load_newest(flush->stream, row->newest);

		CHECK_FOR_INTERRUPTS();
		if (wm_newest_within(newest, WM_NEVER) <= limit)
			continue;
		wm_newest_cap(newest, limit);
		row->newest = wm_newest_array(newest);
		wm_save_source(row);
	}
	flush->state.dormant_sources = NULL;
}
