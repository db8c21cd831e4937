/*
 * The polled relation: the table, view or foreign table that a trigger names as its source, opened
 * for one poll. It has nothing to do with a stream's sources, which are the senders of its events.
 */
#ifndef WM_TRIGGER_POLLED_H
#define WM_TRIGGER_POLLED_H

#include "utils/rel.h"

#include "storage/trigger_rows.h"
#include "time/units.h"
#include "trigger/trigger.h"

typedef struct WmPolled
{
	const WmTriggerRow *trigger;
	Relation relation;
	TupleDesc columns; /* the relation's, dropped ones too; every row here has this layout */
	AttrNumber time_column;
	WmTimeReader reader;
} WmPolled;

/* The relation, by name if it was dropped. InvalidOid while there is none. */
extern Oid wm_resolve_relation(const WmRelationRef *ref);
extern WmRelationRef wm_relation_ref(Oid relid);

/* The trigger's handler for a source of that OID, or InvalidOid. */
extern Oid wm_resolve_handler(const WmTriggerRow *trigger, Oid source);

/* The same, also if it has been renamed since the row was read: a rename waits for no poll. */
extern Oid wm_current_handler(const WmTriggerRow *trigger, Oid source);

/* NULL, or a sentence that names a missing source, time column, handler or stream. No locks. */
extern char *wm_missing_part(const WmTriggerRow *trigger);

/*
 * Adds to fed_columns those that source and stream now share, and removes those that the stream has
 * lost. One that only the source has lost stays, as a missing part. Returns whether any changed.
 */
extern bool wm_note_fed_columns(WmTriggerRow *trigger);

/*
 * Locks the source, the stream and then the trigger's polls, and returns the definition as it is
 * then, or NULL if it has been dropped. DDL on a table may go on to take the poll lock, hence that
 * order.
 */
extern WmTriggerRow *wm_lock_trigger(const WmTriggerRow *trigger);

/*
 * Locks a relation, its partitions and whatever it reads if it is a view, and returns their OIDs.
 * A NULL "try_lock" waits for each. Otherwise the result is NIL as soon as that returns false.
 */
extern List *wm_lock_relations_read(Oid relid, WmTryLock try_lock);

/* The same, waiting for each, and also for whatever a materialized view was filled from. */
extern List *wm_lock_row_origins(Oid relid);

/* Raises an error if the source or its time column is missing or unfit. */
extern WmPolled *wm_open_polled(const WmTriggerRow *trigger);
extern void wm_close_polled(WmPolled *polled);

/*
 * Opens the source and calls "work", as the trigger's creator and connected to SPI. Whatever "work"
 * allocates in the current memory context is freed afterwards.
 */
extern void wm_with_polled(const WmTriggerRow *trigger,
						   void (*work)(const WmPolled *polled, void *arg), void *arg);

/* Raises an error within wm_with_polled: a handler or a view must not change a poll under way. */
extern void wm_refuse_in_poll(const char *function);

/*
 * The timeout for reading the source and for converting rows. It is at least 5 seconds, because a
 * handler_timeout that suits a quick handler may be too short for those.
 */
static inline int64
wm_reading_timeout(const WmPolled *polled)
{
	return Max(wm_interval_length(polled->trigger->handler_timeout, "handler_timeout"),
			   5 * USECS_PER_SEC);
}

/* Whether reading it reads one table, and runs no code of a user's. */
static inline bool
wm_is_plain_table(const WmPolled *polled)
{
	Form_pg_class relation = polled->relation->rd_rel;

	return relation->relkind == RELKIND_RELATION && !relation->relhassubclass &&
		   !relation->relrowsecurity;
}

/* A user column of the source, or InvalidAttrNumber. */
extern AttrNumber wm_polled_column(const WmPolled *polled, const char *name);

#endif
