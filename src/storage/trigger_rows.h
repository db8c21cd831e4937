/*
 * The rows of the tables of polling triggers, as C structs.
 *
 * As in rows.h, except that text is a C string, an array of names is a list of C strings, and a
 * NULL time or relation reads as WM_NO_TIME or InvalidOid.
 */
#ifndef WM_STORAGE_TRIGGER_ROWS_H
#define WM_STORAGE_TRIGGER_ROWS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/array.h"
#include "utils/jsonb.h"

/* A relation that may be dropped, and later come back under the same name. */
typedef struct WmRelationRef
{
	Oid relid;
	char *schema;
	char *name;
} WmRelationRef;

/* Written under wm_lock_trigger_definition. */
typedef struct WmTriggerRow
{
	ItemPointerData tid;
	int32 id;
	char *name;
	WmRelationRef source;
	char *time_column;
	char *handler_schema;
	char *handler_name;
	List *fed_columns;
	WmRelationRef stream;
	Interval *lookback;
	Interval *max_skew;
	Interval *poll_interval;
	int32 poll_limit;
	List *key_columns;
	TimestampTz start_at;
	Interval *handler_timeout;
	char *time_unit;
	char *time_zone;
	char *search_path;
	List *identity_columns;
	List *identity_types;
	bool counts_repeats;
	int64 salt;
	bytea *zone_rules; /* see time/zone_rules.h; NULL until they are stored */
	text *fire_on;     /* NULL for 'row' */
} WmTriggerRow;

/* See trigger/floor.c. */
typedef struct WmFloor
{
	TimestampTz time;   /* no poll looks below it; every row taken at or above it is remembered */
	TimestampTz next;   /* where it may go once all of "writers" have ended */
	ArrayType *writers; /* virtual transaction ids */
} WmFloor;

/* This and the rows below are written under the poll lock. */
typedef struct WmProgressRow
{
	ItemPointerData tid;
	int32 trigger_id;
	char *trigger_name;
	TimestampTz watermark;
	int64 delivered_total;
	int64 below_watermark_total;
	int64 rejected_total;
	int64 clamped_total;
	TimestampTz last_event_at;
	ArrayType *recent;          /* see wm_recent_add */
	int64 version;              /* grows with every write; also numbers the blocks and retries */
	TimestampTz reached;        /* the watermark as deliveries alone have moved it */
	TimestampTz reached_before; /* its committed value, by which writers go */
	WmFloor floor;
	TimestampTz resume_at;     /* where the last poll was cut short */
	int64 resume_ties;         /* how many rows of that very time it had passed */
	TimestampTz backlog_since; /* since when every poll has left rows waiting */
	int64 remembered;          /* identities stored */
	int64 unswept;             /* those stored since a scan last began at the floor */

	bool is_ours; /* no column: this transaction wrote the row */
} WmProgressRow;

typedef struct WmDeliveredRow
{
	ItemPointerData tid;
	int32 trigger_id;
	TimestampTz last_time;
	TimestampTz first_time;
	int64 id;
	int32 entries;
	bytea *data;
} WmDeliveredRow;

typedef struct WmRetryRow
{
	ItemPointerData tid;
	int32 trigger_id;
	TimestampTz retry_at;
	TimestampTz event_time;
	int64 id;
	int32 failures;
	int64 delivered_then;
	bool below_watermark;
	bool rejected;
	char *error;
	Jsonb *image;
} WmRetryRow;

typedef enum WmDueKind
{
	WM_DUE_ROWS,    /* rows have been written in these windows */
	WM_DUE_CREATED, /* the trigger is new, and a flush may have written rows without a note */
	WM_DUE_HALTED   /* the rollup's last flush failed, so a closed window may lack events */
} WmDueKind;

#define WM_ANY_FLUSH PG_INT64_MIN

/* A note: see flush/due.h. It covers the result rows that are within all four bounds. */
typedef struct WmDueRow
{
	ItemPointerData tid;
	int32 trigger_id;
	int32 kind;
	TimestampTz first_start;
	TimestampTz first_end;
	TimestampTz last_end;
	int64 since; /* the least flush_id */
} WmDueRow;

#endif
