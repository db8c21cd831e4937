/*
 * Whether a table can be a stream. See stream_checks.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/compile.h"
#include "catalog/locks.h"
#include "catalog/parts.h"
#include "catalog/stream.h"
#include "catalog/structure.h"
#include "command/stream_checks.h"
#include "storage/installation.h"
#include "storage/streams.h"

void
wm_check_stream_settings(const WmStreamRow *row)
{
	WmStream stream;
	Relation table;

	wm_compile_settings(&stream, row);
	if (stream.on_insert != WM_CONSUME)
		return;
	table = table_open(row->relid, NoLock);
	wm_check_can_consume(table);
	table_close(table, NoLock);
}

/* The stream above the table, if that counts the table's rows or those of a child. Else NIL. */
static List *
stream_with_parts_in(Oid relid)
{
	Oid above = wm_stream_above(relid);
	ListCell *cell;

	foreach(cell, OidIsValid(above) ? find_all_inheritors(relid, NoLock, NULL) : NIL)
	{
		if (wm_is_part_of(lfirst_oid(cell), above))
			return list_make1_oid(above);
	}
	return NIL;
}

void
wm_check_stream_table(Oid relid, Oid vacated)
{
	char kind = get_rel_relkind(relid);
	List *relatives = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
	ListCell *cell;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not an ordinary or partitioned table", get_rel_name(relid)),
				errhint("To follow a view or a foreign table, use wm_create_trigger()."));
	if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP || IsCatalogRelationOid(relid) ||
		get_rel_namespace(relid) == wm_catalog_namespace())
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a temporary or system table", get_rel_name(relid)),
				errhint("Use a permanent table of your own."));

	if (wm_find_rollup_row(relid, NULL))
		ereport(WARNING, errmsg("\"%s\" is the result table of a rollup", get_rel_name(relid)),
				errdetail("A stream counts each row as first inserted, and none of its revisions."),
				errhint("For coarser windows, select from the rollup without making it a stream."));

	if (kind == RELKIND_PARTITIONED_TABLE)
		relatives = list_concat(relatives, find_all_inheritors(relid, WM_DEFINE_LOCK, NULL));
	else
		relatives = list_concat(relatives, stream_with_parts_in(relid));
	foreach(cell, relatives)
	{
		if (lfirst_oid(cell) != vacated && wm_find_stream_row(lfirst_oid(cell), NULL))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("table \"%s\" shares its rows with stream \"%s\"", get_rel_name(relid),
						   get_rel_name(lfirst_oid(cell))),
					errhint("Add a rollup to that stream."));
	}
}

void
wm_warn_of_uncounted_children(Oid relid)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		if (wm_is_part_of(lfirst_oid(cell), relid))
			continue;
		ereport(WARNING,
				errmsg("the rows of the tables that inherit from \"%s\" will not be counted",
					   get_rel_name(relid)),
				errhint("Give them the stream's row triggers, or use declarative partitioning."));
		return;
	}
}
