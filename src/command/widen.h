/*
 * Widening a column in use, by ALTER TABLE ... ALTER COLUMN ... TYPE.
 *
 * A value is saved in the same bytes under the wider type, so no state is rewritten: only the types
 * in the rollups' layouts change. PostgreSQL refuses to retype a column that a view or a trigger
 * names. So before the command, all is checked and those dependencies are removed. After it, the
 * result tables, the live views and the triggers are made to fit, which records them again.
 *
 * In between, the rollups have a basis that fits no query. Users' code that the command runs can
 * then neither feed them nor read them under the old types.
 */
#ifndef WM_COMMAND_WIDEN_H
#define WM_COMMAND_WIDEN_H

#include "nodes/parsenodes.h"

#include "storage/rows.h"

typedef struct WmColumnType
{
	Oid type;
	int32 typmod;
	Oid collation;
} WmColumnType;

/* One column of a stream's table that a command retypes. */
typedef struct WmRetyping
{
	Oid relid;
	const char *name;
	AttrNumber number;
	WmColumnType from;
	WmColumnType to;
	bool has_using;
} WmRetyping;

/* widen.c: for ddl_command_start, and for ddl_command_end. */
extern void wm_begin_widening(const Node *statement);
extern void wm_finish_widening(const Node *statement);

/* widen_checks.c */

extern WmColumnType wm_column_type(Oid relid, AttrNumber number);
extern WmColumnType wm_defined_type(const ColumnDef *column);
extern bool wm_same_type(WmColumnType a, WmColumnType b);

/* Whether every value stays as it is. */
extern bool wm_is_widening(WmColumnType from, WmColumnType to);

/* Whether a numeric's values gain decimals, or may. */
extern bool wm_changes_scale(const WmRetyping *column);

/* Raises the error for a column that the stream itself, or else that rollup, cannot follow. */
extern void wm_refuse_retyping(const WmRetyping *column, Oid rollup, const char *detail)
	__attribute__((noreturn));

/*
 * Refuses unless the rollup's query, of which "text" is the printed form, would mean the same with
 * the columns widened, and its result columns can follow. Runs as the owner of its live view.
 */
extern void wm_check_widened_rollup(const WmRollupRow *rollup, const char *text,
									const List *columns);

/* widen_relations.c */

/* The objects of that catalog that depend on the column. */
extern List *wm_column_dependents(Oid relid, AttrNumber number, Oid catalog);

/* Removes that dependency. Returns whether there was one. */
extern bool wm_release_column(Oid relid, AttrNumber number, Oid catalog, Oid object);

/* Gives the result table's columns, and the live view's, the types that the query has. */
extern void wm_widen_results(const WmRollupRow *rollup, const Query *query);

#endif
