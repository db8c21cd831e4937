/*
 * The lookup joins of a rollup's query: what they ask for, and whether their tables can answer.
 * ingest/lookup.h runs them.
 *
 * The columns that the query names in the joined tables make up the joined row. An event's
 * expressions read it as their inner tuple, and the event as their scan tuple.
 *
 * A plan follows from the query alone, and relies on no index: a restore makes those last, and one
 * may be dropped at any time.
 */
#ifndef WM_CATALOG_JOINS_H
#define WM_CATALOG_JOINS_H

#include "nodes/parsenodes.h"
#include "utils/snapshot.h"

#include "aggregate/aggregate.h"
#include "storage/rows.h"

/* An equality between a column of the joined table and a value that is known before the join. */
typedef struct WmProbe
{
	const OpExpr *equality;
	bool column_is_left;
	int column; /* its position in the joined row */
	Node *value;
	WmInput input; /* of the value */
} WmProbe;

typedef struct WmJoin
{
	Oid table;
	bool has_only;
	bool is_left;
	int first_column; /* of the joined row */
	int column_count;

	Node *on; /* all of it */
	List *probes;
	Node *rest_of_on; /* may be NULL, as may the next */
	Node *where;      /* the parts of the WHERE that can be tested after this join and no sooner */
	WmInput rest_of_on_input;
	WmInput where_input;
} WmJoin;

typedef struct WmJoins
{
	int count;
	WmJoin *all;
	List *columns;   /* of the joined row, as the query's Vars */
	Node *own_where; /* the parts of the WHERE that need no join */

	/* Only in the plan of a rollup that exists. */
	Oid result;
	const char *name;
	const char *search_path;
	bool runs_users_code;      /* other than C */
	struct WmLookups *lookups; /* NULL until the first event */
} WmJoins;

/* The query's JoinExprs, in the order in which they are written. */
extern List *wm_join_clauses(const Query *query);

/* NULL for a query without joins. Leaves the inputs to the caller. */
extern WmJoins *wm_find_joins(const Query *query);

/* Fills in what only the plan of a rollup that exists has. */
extern void wm_bind_joins(WmJoins *joins, const Query *query, const WmRollupRow *row);

/* The position in the joined row of a column of the query; -1 for any other. */
extern int wm_joined_position(const WmJoins *joins, const Var *column);

/* Rewrites an expression to read the joined tables' columns from the joined row. */
extern Node *wm_refer_to_joined_row(const WmJoins *joins, Node *expression);

/* Whether two collations agree on which values are equal, as all deterministic ones do. */
extern bool wm_same_equality(Oid a, Oid b);

/* Whether a unique index allows only one match, at present. Takes no lock on the table. */
extern bool wm_join_has_key(const WmJoins *joins, const WmJoin *join);

/* Refuses a new query's joins unless each is a lookup, and "owner" may read what it names. */
extern void wm_check_joins(const WmJoins *joins, Oid stream, Oid owner);

/* These three take NULL for no joins. */
extern bool wm_joins_table(const WmJoins *joins, Oid relid);
extern bool wm_same_joins(const WmJoins *a, const WmJoins *b);

/* Whether a change to the joined rows can give an event other keys. False without joins. */
extern bool wm_groups_by_joined_rows(const WmJoins *joins, const Query *query);

/*
 * For such a query: a column of the stream by which two events of one group can come to join other
 * rows, or NULL if the events of a group can only move to another all together.
 */
extern const Var *wm_column_that_splits_groups(const WmJoins *joins, const Query *query);

/* A table that is rewritten looks empty to an older snapshot, so call this before taking one. */
extern void wm_lock_joined_tables(const WmJoins *joins);

/*
 * For a snapshot that was taken before those locks: raises a serialization failure if the table has
 * been rewritten since.
 */
extern void wm_check_not_rewritten(const WmJoin *join, Snapshot snapshot);

/* A copy, for printing, whose joins use ON and rely on no table's list of columns. */
extern Query *wm_with_plain_joins(Query *query);

#endif
