/*
 * Making a stream's rollups read another table. See move.h.
 *
 * Columns are matched by name, and must agree exactly: a key or a state of another type, length or
 * collation could not be merged with those that are stored.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/columns.h"
#include "catalog/basis.h"
#include "catalog/joins.h"
#include "catalog/live_view.h"
#include "catalog/owner.h"
#include "catalog/query.h"
#include "catalog/stack.h"
#include "command/move.h"
#include "compat.h"
#include "storage/streams.h"

/* Those that are stacked read no column of the stream, and move with the rollups beneath them. */
static List *
rollups_reading(const WmStreamRow *stream)
{
	List *rollups = wm_rollup_rows(stream->id);
	ListCell *cell;

	foreach(cell, rollups)
	{
		if (wm_find_beneath(lfirst(cell), &(WmRollupRow){0}))
			rollups = foreach_delete_current(rollups, cell);
	}
	return rollups;
}

/* Goes by the queries as written: planning may drop a column, but the live view still names it. */
static Bitmapset *
columns_named(const WmStreamRow *stream)
{
	Bitmapset *columns =
		bms_make_singleton(get_attnum(stream->relid, NameStr(*stream->time_column)));
	ListCell *rollup;
	ListCell *cell;

	if (stream->source_column != NULL)
		columns =
			bms_add_member(columns, get_attnum(stream->relid, NameStr(*stream->source_column)));
	foreach(cell, stream->id_columns)
		columns = bms_add_member(columns, get_attnum(stream->relid, lfirst(cell)));
	foreach(rollup, rollups_reading(stream))
	{
		Query *query = wm_rollup_query(((WmRollupRow *) lfirst(rollup))->live_view);
		List *expressions = wm_query_expressions(query);

		foreach(cell, pull_var_clause((Node *) expressions, PVC_RECURSE_AGGREGATES))
		{
			if (lfirst_node(Var, cell)->varno == 1)
				columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno);
		}
	}
	return columns;
}

static void
check_column(Form_pg_attribute column, Oid target)
{
	const char *name = NameStr(column->attname);
	const char *wanted =
		wm_column_type_sql(column->atttypid, column->atttypmod, column->attcollation);
	AttrNumber number = get_attnum(target, name);
	Oid type;
	int32 typmod;
	Oid collation;

	if (number <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("\"%s\" has no column \"%s\", which stream \"%s\" uses",
					   get_rel_name(target), name, get_rel_name(column->attrelid)),
				errhint("Rename it in one of the tables, or run ALTER TABLE %s ADD %s %s.",
						wm_qualified_name(target), quote_identifier(name), wanted));

	get_atttypetypmodcoll(target, number, &type, &typmod, &collation);
	if (type != column->atttypid || typmod != column->atttypmod ||
		collation != column->attcollation)
		ereport(ERROR,
				errcode(type == column->atttypid && typmod == column->atttypmod
							? ERRCODE_COLLATION_MISMATCH
							: ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of \"%s\" is of type %s, but stream \"%s\" uses it as %s",
					   name, get_rel_name(target), wm_column_type_sql(type, typmod, collation),
					   get_rel_name(column->attrelid), wanted),
				errhint("Run ALTER TABLE %s ALTER %s TYPE %s.", wm_qualified_name(target),
						quote_identifier(name), wanted));
}

void
wm_check_moved_columns(const WmStreamRow *stream, Oid target)
{
	const Bitmapset *named = columns_named(stream);
	ListCell *cell;

	foreach(cell, wm_columns_of(stream->relid))
	{
		if (bms_is_member(((Form_pg_attribute) lfirst(cell))->attnum, named))
			check_column(lfirst(cell), target);
	}
}

/* From the numbers of one table's columns to those of the same names in the other, or to 0. */
static AttrMap *
map_columns(Oid from, Oid target)
{
	List *columns = wm_columns_of(from);
	AttrMap *map = make_attrmap(((Form_pg_attribute) llast(columns))->attnum);
	ListCell *cell;

	foreach(cell, columns)
	{
		Form_pg_attribute column = lfirst(cell);

		map->attnums[column->attnum - 1] = get_attnum(target, NameStr(column->attname));
	}
	return map;
}

/* Good for printing and for taking a basis, but not for running: its rights are the old table's. */
static Query *
query_over(Query *query, Oid target, const AttrMap *map)
{
	bool has_whole_row;
	Query *moved = (Query *) map_variable_attnos((Node *) wm_with_plain_joins(query), 1, 0, map,
												 InvalidOid, &has_whole_row);
	RangeTblEntry *table = linitial(moved->rtable);

	table->relid = target;
	table->relkind = get_rel_relkind(target);

	/* Aliases of columns go by position. Without them, the table's own names are printed. */
	table->eref = makeAlias(table->eref->aliasname, NIL);
	if (table->alias != NULL)
		table->alias = table->eref;
	return moved;
}

/* The basis is the last thing in the description of the last layout: see aggregate/layout.c. */
static bytea *
layouts_with_basis(const WmRollupRow *rollup, const bytea *basis)
{
	const bytea *old = wm_stored_basis(rollup);
	StringInfo tail = makeStringInfo();
	StringInfo out = makeStringInfo();

	wm_put_string(tail, VARDATA_ANY(old), (int) VARSIZE_ANY_EXHDR(old));
	wm_put_bytes(out, VARDATA_ANY(rollup->layouts),
				 (int) VARSIZE_ANY_EXHDR(rollup->layouts) - tail->len);
	wm_put_string(out, VARDATA_ANY(basis), (int) VARSIZE_ANY_EXHDR(basis));
	return cstring_to_text_with_len(out->data, out->len);
}

/*
 * The view is printed and parsed again, as when it was created: under the same search_path, and as
 * its owner, since reading a constant may run that role's code. An operator that is printed without
 * its schema, as in NULLIF, might yet turn out to be another, and comparing the bases shows that.
 */
static void
move_rollup(WmRollupRow *rollup, Oid target, const AttrMap *map)
{
	const Query *query = query_over(wm_rollup_query(rollup->live_view), target, map);
	const bytea *basis = wm_save_basis(query);
	WmSavedRole saved =
		wm_enter_role(wm_relation_owner(rollup->live_view), text_to_cstring(rollup->search_path));

	wm_redefine_live_view(rollup->live_view, rollup->relid, query);
	wm_leave_role(saved);
	if (wm_basis_change(basis, wm_rollup_query(rollup->live_view), true) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the query of rollup \"%s\" would change its meaning",
					   get_rel_name(rollup->relid)),
				errdetail("Under its search_path, %s, it now finds other operators.",
						  text_to_cstring(rollup->search_path)),
				errhint("Put its operators back on that path, or drop the rollup."));

	/* The old basis knows the columns by their old numbers. A flush gives one to those without. */
	if (rollup->layouts == NULL)
		return;
	rollup->layouts = layouts_with_basis(rollup, basis);
	wm_save_rollup_row(rollup);
	CommandCounterIncrement();
}

void
wm_move_rollups(const WmStreamRow *stream, Oid target)
{
	const AttrMap *map = map_columns(stream->relid, target);
	ListCell *cell;

	foreach(cell, rollups_reading(stream))
	{
		WmRollupRow *rollup = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		LockRelationOid(rollup->live_view, AccessExclusiveLock);
		if (wm_joins_table(wm_find_joins(wm_rollup_query(rollup->live_view)), target))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot move a stream to \"%s\", which its rollup \"%s\" joins",
						   get_rel_name(target), get_rel_name(rollup->relid)),
					errhint("Choose another table, or drop the rollup first."));
		move_rollup(rollup, target, map);
	}
}
