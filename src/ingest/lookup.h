/*
 * Looking up the rows that an event joins.
 *
 * The executor reads them, as the rollup's owner, so privileges and policies are PostgreSQL's own.
 * A writer sees what its transaction may see at that moment, and all of its own changes. What was
 * found is remembered until the statement ends or the transaction changes something.
 */
#ifndef WM_INGEST_LOOKUP_H
#define WM_INGEST_LOOKUP_H

#include "utils/snapshot.h"

#include "catalog/evaluate.h"
#include "catalog/joins.h"

typedef enum WmJoinOutcome
{
	WM_JOINED,
	WM_EXCLUDED,  /* by the WHERE */
	WM_UNMATCHED, /* by an inner join */
	WM_AMBIGUOUS  /* the table has lost its unique key, and several rows match */
} WmJoinOutcome;

typedef struct WmLookup
{
	Snapshot snapshot; /* set by a caller that needs the same answers throughout; else NULL */

	/* Of the last event. */
	WmJoinOutcome outcome;
	const WmJoin *stopped_at;

	/* For wm_keeps_joins_secret. */
	Oid writer;
	bool is_secret;
} WmLookup;

/*
 * Puts the event's joined row in the evaluator's context, and tests the parts of the WHERE that
 * read it. True for WM_JOINED. The row lasts until the rollup's next event.
 */
extern bool wm_look_up(WmJoins *joins, WmLookup *lookup, const WmEvaluator *evaluator);

/* Why the last event is invalid, without any value of a joined table. */
extern const char *wm_explain_lookup(const WmLookup *lookup);

#endif
