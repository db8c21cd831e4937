/*
 * The definition of a live view:
 *
 *	SELECT ... FROM wm_catalog.live('r', EXISTS (WITH wm_query AS (...) SELECT ... FROM ONLY r))
 *
 * The subquery never runs. It holds the rollup's query, and names the result table's columns, so
 * that PostgreSQL tracks what both depend on. live/ plans and runs the call.
 *
 * Version 0.1.0 made a UNION ALL of the result table and wm_catalog.live_rows(), with wm_query as
 * the view's own first WITH query. Such a view is called unconverted.
 */
#ifndef WM_CATALOG_LIVE_VIEW_H
#define WM_CATALOG_LIVE_VIEW_H

#include "nodes/parsenodes.h"

#define WM_UNCONVERTED_FUNCTION "live_rows"

/* wm_query in a view's definition. NULL if there is none. */
extern Query *wm_query_in_view(const Query *view);

/* The subquery in the second argument of a call. NULL unless it holds wm_query. */
extern Query *wm_held_definition(const Node *argument);

/* That subquery in a view's definition. NULL if there is none. */
extern Query *wm_definition_in_view(const Query *view);

/* The live views that read this table, with or without a rollup. */
extern List *wm_live_views_of(Oid result);

/* The type of a column as SQL, with its collation. */
extern char *wm_column_type_sql(Oid type, int32 typmod, Oid collation);

/*
 * Both act as the current role. The second keeps all of the view but its definition. "columns" are
 * as wm_result_column takes them.
 */
extern Oid wm_create_live_view(Oid result, const List *columns, Oid schema, const char *name,
							   const Query *query);
extern void wm_reshape_live_view(Oid view, Oid result, const List *columns, const Query *query);

/* The same, over the columns of the result table that the view has now. */
extern void wm_redefine_live_view(Oid view, Oid result, const Query *query);

/*
 * Converts the view if it is unconverted. Never waits for the view's lock, and returns false if
 * that is why the view is left as it was. Costs one index lookup when there is nothing to do.
 */
extern bool wm_convert_live_view(Oid view, Oid result);

#endif
