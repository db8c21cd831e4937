/*
 * A rollup's query: checking it, and turning it into keys, states and outputs.
 *
 * The query is kept in the rollup's live view, as a WITH query that is never run, so that
 * PostgreSQL tracks its dependencies and renames, and dumps it.
 */
#ifndef WM_QUERY_H
#define WM_QUERY_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#include "aggregate/aggregate.h"
#include "aggregate/layout.h"
#include "storage/rows.h"

#define WM_QUERY_NAME "wm_query"

/*
 * A result row is window_start, window_end, the query's columns, revision and flush_id. Once the
 * query has been changed, the table has them in another order: see wm_result_column.
 */
#define WM_WINDOW_COLUMNS 2

typedef struct WmPlan
{
	const Query *query;
	WmLayout layout;

	/* Over an event. */
	List *event_expressions;
	WmInput where; /* without the parts that read a joined table */
	WmInput *keys;
	struct WmJoins *joins; /* NULL without any */

	/* Over a row of the keys and then the aggregates. */
	TupleDesc group_columns;
	List *output_expressions;
	int aggregate_count;
	WmAggregate *aggregates;
	WmInput having;
	int output_count;
	WmInput *outputs;
	Oid *output_types;
	int *key_outputs; /* which output each key is */
	bool may_raise;   /* whether finishing a group might raise an error */
	List *calls;      /* each aggregate's Aggref */

	/* Only in the plan of a rollup that exists. */
	int *output_generations; /* the latest that added one of each output's aggregates */
	List *result_columns;    /* for wm_result_column */
} WmPlan;

/* If so, one event may give other keys and values at another time. */
static inline bool
wm_has_joins(const WmPlan *plan)
{
	return plan->joins != NULL;
}

/* If so, a group that has events may have no row. */
static inline bool
wm_has_having(const WmPlan *plan)
{
	return plan->query->havingQual != NULL;
}

/*
 * Parses the user's text, and refuses all but a SELECT from a table, which it returns, and joins.
 */
extern Query *wm_parse_query(const char *text, Oid *table);

/* Refuses whatever cannot be merged. The plan lives in the current memory context. */
extern void wm_plan_query(WmPlan *plan, const Query *query, const WmRollupRow *row);

/*
 * The same for a rollup that exists: each aggregate keeps the kind of state that it has stored.
 * Raises an error if the query, its types or the result table no longer fit what was stored.
 */
extern void wm_plan_stored_query(WmPlan *plan, const Query *query, const WmRollupRow *row);

/* The same for a query that is to replace the one of "old". */
extern void wm_plan_changed_query(WmPlan *plan, const Query *query, const WmRollupRow *row,
								  const WmPlan *old);

/* The query's HAVING, or NULL, in terms of its tables' own columns. */
extern Node *wm_having_of(const Query *query);

/* In the same terms: the WHERE, the target list, the HAVING, and then each ON. Some are NULL. */
extern List *wm_query_expressions(const Query *query);

/* The position of the first equal node, or -1. */
extern int wm_position_in(const List *list, const Node *node);

/* The positions of the aggregates that an output reads, or any expression of the query. */
extern List *wm_aggregates_in(const WmPlan *plan, Node *expression);
extern List *wm_output_aggregates(const WmPlan *plan, int output);

/* The numbers of the result table's columns that a live view names. NIL if it is unconverted. */
extern List *wm_result_columns(Oid live_view);

/* The table's column for a position, from 0, in a result row. */
static inline AttrNumber
wm_result_column(const List *columns, int position)
{
	return (AttrNumber) (position < list_length(columns) ? list_nth_int(columns, position)
														 : position + 1);
}

/* The same for one of the query's outputs, which are followed by revision and flush_id. */
static inline AttrNumber
wm_output_column(const WmPlan *plan, int output)
{
	return wm_result_column(plan->result_columns, WM_WINDOW_COLUMNS + output);
}

static inline AttrNumber
wm_key_column(const WmPlan *plan, int key)
{
	return wm_output_column(plan, plan->key_outputs[key]);
}

/* Raises an error unless the open result table's columns are of the plan's types. Cheap. */
extern void wm_check_result_table(const WmPlan *plan, Relation result);

/* The value for a rollup's "layouts", when this plan is its first. */
extern bytea *wm_describe_plan(const WmPlan *plan);

/* The definition of any view, or NULL. Takes no lock on it. */
extern Query *wm_view_query(Oid relid);

/* Both give NULL when the view is gone or is no live view. They take no lock on it. */
extern Query *wm_rollup_query(Oid live_view);
extern char *wm_rollup_query_text(Oid live_view);

#endif
