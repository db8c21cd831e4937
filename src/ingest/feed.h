/*
 * Feeding a stream with rows of some other shape: what wm_ingest* and polling triggers share.
 *
 * A feed checks the current role's rights, and works out casts, defaults and generated columns
 * once. It lives in the memory context in which it was opened, for at most one transaction, and
 * may be used across subtransactions; open a new one after an error in it.
 */
#ifndef WM_FEED_H
#define WM_FEED_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "executor/tuptable.h"
#include "utils/jsonb.h"

#include "storage/rows.h"
#include "time/rules.h"

typedef struct WmFeed WmFeed;

typedef struct WmGivenType
{
	Oid type; /* InvalidOid for a value to skip */
	int32 typmod;
} WmGivenType;

static inline WmGivenType
wm_given_type(Form_pg_attribute column)
{
	return (WmGivenType){column->attisdropped ? InvalidOid : column->atttypid, column->atttypmod};
}

/* Raises an error unless the current role may send the stream unstored events. */
extern void wm_check_may_ingest(Oid relid);

/*
 * The assignment cast of a value of that type, or NULL if it has none. For the type "unknown", the
 * value is a cstring.
 */
extern Node *wm_cast_to_column(Node *value, Oid type, Form_pg_attribute column);

/* Matches the columns by name and ignores the rest. The stream's time column must be among them. */
extern WmFeed *wm_feed_by_name(Oid relid, TupleDesc source);

/* Matches values of these types to the stream's columns in order. */
extern WmFeed *wm_feed_by_position(Oid relid, int count, const WmGivenType *types);

/* For rows of the stream's own table, from its triggers, which have checked the rights. */
extern WmFeed *wm_feed_from_table(Oid relid, bool stored);

/* For JSON objects. A feed that redrives dead letters checks no rights. */
extern WmFeed *wm_feed_from_json(Oid relid, bool redrive);

/* Has the next row judged by the clock and the watermark of its own moment. */
extern void wm_feed_begin_statement(WmFeed *feed);

/* Whether the stream has id_columns. */
extern bool wm_feed_has_ids(const WmFeed *feed);

/* Whether the feed still fits the stream, the transaction and the role. */
extern bool wm_feed_is_current(const WmFeed *feed, Oid relid);

/* Ingests one row. Leaves nothing in the caller's memory context. */
extern WmVerdict wm_feed_row(WmFeed *feed, const Datum *values, const bool *nulls);

/* The same for the arguments of a function, for a tuple (NULL: all nulls), and for an object. */
extern WmVerdict wm_feed_arguments(WmFeed *feed, const NullableDatum *arguments);
extern WmVerdict wm_feed_tuple(WmFeed *feed, HeapTuple tuple, TupleDesc columns);
extern WmVerdict wm_feed_object(WmFeed *feed, Jsonb *object);

/* See wm_rewrite_event. */
extern WmVerdict wm_feed_again(WmFeed *feed, WmLetterRow *letter, List **rollup_ids);

/* The event that a row of the table makes, without ingesting it. It lasts until the feed's next
 * row. */
extern TupleTableSlot *wm_feed_event_of(WmFeed *feed, HeapTuple tuple, TupleDesc columns);

#endif
