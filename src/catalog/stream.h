/*
 * A stream's definition with its rollups, compiled once a backend.
 *
 * What these functions return stays valid until the transaction ends, even if it is superseded.
 */
#ifndef WM_STREAM_H
#define WM_STREAM_H

#include "access/tupdesc.h"

#include "catalog/ids.h"
#include "catalog/query.h"
#include "storage/rows.h"
#include "time/rules.h"
#include "time/units.h"
#include "time/window.h"

typedef enum WmOnInsert
{
	WM_STORE,
	WM_CONSUME,
	WM_IGNORE
} WmOnInsert;

typedef enum WmOnBadEvent
{
	WM_KEEP,
	WM_RAISE,
	WM_DISCARD
} WmOnBadEvent;

typedef enum WmOnChange
{
	WM_CHANGES_IGNORED,
	WM_CHANGES_REFUSED,
	WM_CHANGES_FOLLOWED
} WmOnChange;

typedef struct WmRollup
{
	int32 id;
	Oid relid;
	Oid live_view;
	const char *search_path;
	const WmZoneRules *zone; /* as stored; the installed ones while none are */
	WmWindowSpec window;
	const WmWindowSpec *coming; /* under this process's tzdata, if that differs; else NULL */
	bool is_described;          /* its layout and its zone rules are stored */
	bool is_backfilling;        /* concurrently, as of the stream's version */
	int64 retention;
	int64 allowed_lateness; /* the stream's, unless it has its own */
	bool has_own_lateness;
	bool counts_partly_late;
	int64 publish_every;
	WmSeal seal;
	TimestampTz imported_before; /* see ingest/imports.h */
	int64 longest_import;
	int64 longest_window; /* no window that a flush publishes is longer; 0 for sessions */
	WmPlan plan;
	Bitmapset *columns; /* of the stream, from 0: those that the plan reads */

	/* See stack.h. The plan of a stacked rollup reads the columns of the table beneath. */
	Oid beneath; /* InvalidOid unless it is stacked */
	int32 beneath_id;
	int32 base_id; /* of the rollup at the bottom of its stack, which may be itself */
} WmRollup;

static inline bool
wm_is_stacked(const WmRollup *rollup)
{
	return OidIsValid(rollup->beneath);
}

typedef struct WmStream
{
	int32 id;
	Oid relid;
	Oid installation; /* wm_catalog's OID */
	int64 version;    /* of the state row, when this was read */
	uint64 serial;    /* unique to this copy */
	TupleDesc columns;

	int time_column; /* from 0 */
	WmTimeReader time;
	int64 time_reading;        /* see wm_time_reading */
	int source_column;         /* from 0; else -1 */
	Bitmapset *columns_in_use; /* from 0: those two, and all that a rollup reads */
	WmLayout sources;          /* the key is the source; there is room for a pointer */
	int id_count;              /* 0 without id_columns */
	WmIdColumn *ids;

	/* Lengths are in microseconds. */
	int64 delay;
	int64 allowed_lateness;
	int64 max_skew;
	int64 idle_timeout;
	int64 flush_interval;
	int64 dead_letter_retention;
	int64 source_timeout;
	int64 max_jump;
	int64 max_lag;
	int newest_count; /* how many of the newest event times the watermark needs */
	WmOnInsert on_insert;
	WmOnBadEvent on_bad_event;
	WmOnChange on_change;
	bool keeps_errors; /* on_error */

	int32 only_rollup; /* the id given to wm_open_rollup; else 0 */
	int rollup_count;
	WmRollup *rollups; /* those that take events, or else the only one */

	/* These follow in the same array, each after the one beneath it. */
	int stacked_count;
	WmRollup *stacked;
} WmStream;

/* The name of one of the stream's columns, from 0. Not quoted. */
static inline const char *
wm_column_name(const WmStream *stream, int column)
{
	return NameStr(TupleDescAttr(stream->columns, column)->attname);
}

static inline int
wm_all_rollups(const WmStream *stream)
{
	return stream->rollup_count + stream->stacked_count;
}

/*
 * The caller holds at least WM_WRITE_LOCK on the table: under a lesser one, any rollup may be
 * dropped meanwhile. wm_find_stream gives NULL for a table that is no stream.
 */
extern const WmStream *wm_find_stream(Oid relid);
extern const WmStream *wm_get_stream(Oid relid);

/*
 * For readers: the stream as if this were its only rollup, or NULL if that has been dropped. Either
 * way the table and the live view are locked, until wm_release_rollup or the transaction's end.
 */
extern const WmStream *wm_open_rollup(Oid relid, const WmRollupRow *rollup);
extern void wm_release_rollup(Oid relid, const WmRollupRow *rollup);

/* Drops this backend's copy, which the state row's version has shown to be old. */
extern void wm_reload_stream(Oid relid);

/* NULL when the stream has no such rollup. */
extern const WmRollup *wm_stream_rollup(const WmStream *stream, int32 id);

/*
 * Whether the rollup counts an event of that pane although some of its windows are final. Those are
 * the ones that end by "*through".
 */
static inline bool
wm_counts_in_part(const WmRollup *rollup, const WmPaneBounds *pane, TimestampTz final_cut,
				  TimestampTz *through)
{
	TimestampTz time = wm_final_through(pane->first_end, pane->last_end, final_cut, &rollup->seal);

	if (!rollup->counts_partly_late || time < pane->first_end || time >= pane->last_end)
		return false;
	*through = time;
	return true;
}

/* The rows alone, which can be had even when the definition no longer compiles. */
extern WmStreamRow wm_stream_row(Oid relid);
extern WmRollupRow wm_rollup_row(Oid relid, Oid *stream);

#endif
