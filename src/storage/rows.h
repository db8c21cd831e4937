/*
 * The rows of the tables in wm_catalog, as C structs.
 *
 * "tid" says where a row was read or last written, and is zero in one that is not stored. A field
 * is a column's value, or a pointer to it, which is NULL for an SQL NULL. schema.c says which
 * column each field stands for.
 */
#ifndef WM_STORAGE_ROWS_H
#define WM_STORAGE_ROWS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/array.h"
#include "utils/jsonb.h"

typedef struct WmStreamRow
{
	ItemPointerData tid;
	int32 id;
	Oid relid;
	Name time_column;
	Interval *delay;
	Interval *allowed_lateness;
	Interval *max_skew;
	Interval *idle_timeout;
	Interval *flush_interval;
	text *time_unit;
	text *time_zone;
	text *on_insert;
	text *on_bad_event;
	Interval *dead_letter_retention;
	Name source_column;
	Interval *source_timeout;
	Interval *max_jump;
	int32 jump_quorum;
	text *on_error;    /* NULL for the default */
	List *id_columns;  /* of C strings; NIL for none */
	List *id_types;    /* see wm_id_types */
	text *on_change;   /* NULL for the default */
	Interval *max_lag; /* likewise */
} WmStreamRow;

/* How far windows are final: see state/cuts.h. */
typedef struct WmCuts
{
	TimestampTz firm_watermark; /* see flush/advance.h; WM_NO_TIME while it is the watermark */
	TimestampTz final_cut;      /* writers take a window that ends by now as final */
	TimestampTz epoch_cut;      /* final_cut when the writers' epoch began */
	TimestampTz final_before;   /* no writer can still add to a window that ends by now */
} WmCuts;

/* Written only under the stream's flush lock. */
typedef struct WmStreamStateRow
{
	ItemPointerData tid;
	int32 stream_id;
	int64 flush_id;
	int64 version; /* grows when the stream's or a rollup's row changes */
	TimestampTz watermark;
	WmCuts common;
	ArrayType *own_cuts;
	TimestampTz next_close; /* the watermark at which there is more to publish */
	int64 writer_epoch;     /* see flush/expire.c */
	TimestampTz due_at;     /* from this time of the clock a flush may have work without events */
	ArrayType *newest;      /* the newest event times, see time/newest.h */
	int64 totals[5];        /* by WmVerdict */
	int64 clamped_total;
	ArrayType *recent; /* see wm_recent_add */
	TimestampTz last_event_at;
	TimestampTz last_flush_at;
	ArrayType *unread;  /* see state/unread.h */
	ArrayType *expired; /* see flush/expired.h */
	int64 ignored_changes_total;
	int64 duplicate_total;
	ArrayType *forgotten_ids; /* see flush/ids.h */
	int64 changes_total;
	ArrayType *backfills;       /* see backfills.h */
	ArrayType *awaited_writers; /* by those, before they begin; see catalog/writers.h */
	ArrayType *published_early; /* see flush/early.h */
	ArrayType *dormant_sources; /* see flush/sources.h */
	ArrayType *fronts;          /* see fronts.h */
} WmStreamStateRow;

typedef struct WmRollupRow
{
	ItemPointerData tid;
	int32 id;
	int32 stream_id;
	Oid relid; /* the result table */
	Oid live_view;
	Interval *size;
	Interval *slide;
	Interval *step;
	Interval *gap;
	text *time_zone;
	Interval *shift;
	Interval *retention;
	TimestampTz sealed_before; /* see WmSeal */
	TimestampTz sealed_from;
	TimestampTz sealed_to;
	text *search_path;           /* its creator's, for the user code that a flush runs */
	bytea *layouts;              /* see aggregate/layout.h; NULL in a rollup that 0.1.0 made */
	bytea *zone_rules;           /* see time/zone_rules.h; NULL until a flush has stored them */
	TimestampTz imported_before; /* see ingest/imports.h */
	int64 longest_import;
	Interval *publish_every;    /* NULL for the default */
	Interval *allowed_lateness; /* NULL while the stream's applies */
	bool count_partly_late;
} WmRollupRow;

typedef struct WmJournalRow
{
	ItemPointerData tid;
	int32 stream_id;
	int64 writer; /* see state/unread.h */
	TimestampTz written_at;
	bytea *data;
} WmJournalRow;

typedef struct WmPaneRow
{
	ItemPointerData tid;
	int32 rollup_id;
	TimestampTz start;
	TimestampTz end;
	TimestampTz last_end; /* of its last window */
	TimestampTz next_end; /* of its first window that awaits publishing, or WM_NEVER */
	int64 events;
	bool unstored;    /* some of the events are not in the stream's table */
	int64 changed_by; /* the flush that last took in an event */
	TimestampTz changed_at;
} WmPaneRow;

typedef struct WmBlockRow
{
	ItemPointerData tid;
	int32 rollup_id;
	TimestampTz pane_start;
	int64 run;       /* grows within a pane; a run holds each group at most once */
	int64 id;        /* random; names the block's copy in shared memory */
	int64 hash_from; /* its groups' hashes lie in [hash_from, hash_to] */
	int64 hash_to;
	int64 changed_by; /* the greatest among its groups */
	int32 groups;
	int32 bytes;
	bytea *data;
	struct WmIndexed *index; /* no column: of "data", in a block that this process has packed */
} WmBlockRow;

/* Marks a window whose results were truncated, but which cannot start from nothing. It is final. */
#define WM_TRUNCATED (-1)

/* Lasts as long as the window's results. */
typedef struct WmWindowRow
{
	ItemPointerData tid;
	int32 rollup_id;
	TimestampTz end;
	TimestampTz start;
	int64 published_by;
	int64 events; /* or WM_TRUNCATED */
	bool unstored;
} WmWindowRow;

/* Lasts as long as the session's result. */
typedef struct WmSessionRow
{
	ItemPointerData tid;
	int32 rollup_id;
	int64 hash;
	TimestampTz start;
	TimestampTz end;
	TimestampTz next_end;  /* "end" while it awaits publishing, else WM_NEVER */
	TimestampTz forget_at; /* the least of "end" and its rows' ends; WM_NO_TIME without state */
	int64 events;
	bool unstored;
	TimestampTz changed_at;
	ArrayType *published; /* start, end, start, end, ... of the result rows that stand for it */
	bytea *key;
	bytea *data;       /* NULL once it is final, unless its result is withheld */
	ArrayType *layers; /* the ids of the rest of its state, if any: see layers.h */
} WmSessionRow;

/* See caveats.h. */
typedef struct WmCaveatRow
{
	ItemPointerData tid;
	int32 rollup_id;
	int32 kind;
	TimestampTz end;
	TimestampTz start;
} WmCaveatRow;

/* See ids.h. */
typedef struct WmIdRow
{
	ItemPointerData tid;
	int32 stream_id;
	bytea *id;
	TimestampTz event_time;
} WmIdRow;

typedef struct WmSourceRow
{
	ItemPointerData tid;
	int32 stream_id;
	bytea *key;
	text *label;
	ArrayType *newest;
	TimestampTz seen_at;
	int64 dormant; /* 0, or else one more than its key's hash; see flush/sources.h */
} WmSourceRow;

typedef struct WmLetterRow
{
	ItemPointerData tid;
	int64 id;
	int32 stream_id; /* 0 for a letter of a trigger */
	text *trigger_name;
	ArrayType *rollup_ids; /* those that did not count it */
	text *reason;
	TimestampTz event_time; /* WM_NO_TIME when it has none */
	Jsonb *event;
	text *detail;
	TimestampTz recorded_at;
	bool stored;           /* the event is in the stream's table */
	bool everywhere;       /* its time was bad, so even rollups made since then lack it */
	ArrayType *counted_in; /* rollups whose backfill or refresh has counted it since */
	int32 withheld_by;     /* a result_error's rollup, else 0; its window starts at event_time */
	TimestampTz window_end;
	int64 group_hash;
	bytea *group_key;
	Jsonb *exact;  /* as text, the values that "event" may not show exactly */
	bool holds_id; /* some rollup counted it, so the remembered id is its own */
	ArrayType
		*shrinks; /* of an unapplied change: the rollups that still count the row that it removed */
	int64 time_reading; /* how event_time was read: see wm_time_reading */
} WmLetterRow;

#endif
