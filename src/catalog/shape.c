/*
 * What a DDL command did. See shape.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/role.h"
#include "catalog/shape.h"
#include "compat.h"

List *
wm_shaped_by(Oid relid)
{
	List *relations = find_all_inheritors(relid, NoLock, NULL);
	Relation catalog;
	SysScanDesc scan;
	ScanKeyData key;
	HeapTuple tuple;

	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
		return relations;

	ScanKeyInit(&key, Anum_pg_class_reloftype, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_rel_type_id(relid)));
	catalog = table_open(RelationRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		relations = list_concat_unique_oid(
			relations, find_all_inheritors(((Form_pg_class) GETSTRUCT(tuple))->oid, NoLock, NULL));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relations;
}

bool
wm_may_have_altered(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return wm_lock_held_by_me(&tag, AccessExclusiveLock);
}

static void
add_drops(WmDdl *ddl)
{
	WmSavedRole saved = wm_enter_role(GetUserId(), WM_SAFE_SEARCH_PATH);
	MemoryContext caller = CurrentMemoryContext;

	SPI_connect();
	SPI_execute("SELECT objid, address_names[1], address_names[2], address_names[3]"
				" FROM pg_event_trigger_dropped_objects()"
				" WHERE classid = 'pg_class'::regclass AND NOT is_temporary"
				" AND object_type NOT IN ('index', 'sequence', 'toast table')",
				true, 0);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		HeapTuple row = SPI_tuptable->vals[i];
		TupleDesc columns = SPI_tuptable->tupdesc;
		WmDropped *dropped = palloc(sizeof(WmDropped));
		bool is_null;

		*dropped = (WmDropped){DatumGetObjectId(SPI_getbinval(row, columns, 1, &is_null)),
							   SPI_getvalue(row, columns, 2), SPI_getvalue(row, columns, 3),
							   SPI_getvalue(row, columns, 4)};

		/* A cascade may take a column first, and then all of its table. */
		if (dropped->column == NULL)
			ddl->dropped_relations = lappend(ddl->dropped_relations, dropped);
		else if (get_rel_name(dropped->relid) != NULL)
			ddl->dropped_columns = lappend(ddl->dropped_columns, dropped);
	}
	SPI_finish();
	wm_leave_role(saved);
}

static void
add_rename(WmDdl *ddl, const RenameStmt *rename)
{
	Oid named;

	if (rename->renameType != OBJECT_COLUMN && rename->renameType != OBJECT_ATTRIBUTE)
		return;
	named = RangeVarGetRelid(rename->relation, NoLock, true);
	ddl->renamed_in = OidIsValid(named) ? wm_shaped_by(named) : NIL;
	ddl->old_column = rename->subname;
	ddl->new_column = rename->newname;
}

WmDdl
wm_describe_ddl(const EventTriggerData *event)
{
	WmDdl ddl = {event->parsetree};

	if (strcmp(event->event, "sql_drop") == 0)
		add_drops(&ddl);
	else if (IsA(ddl.statement, RenameStmt))
		add_rename(&ddl, (const RenameStmt *) ddl.statement);
	return ddl;
}

bool
wm_alters_table(const Node *statement, AlterTableType how)
{
	ListCell *cell;

	foreach(cell, IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->cmds : NIL)
	{
		if (lfirst_node(AlterTableCmd, cell)->subtype == how)
			return true;
	}
	return false;
}

const WmDropped *
wm_find_dropped(const List *dropped, Oid relid)
{
	ListCell *cell;

	foreach(cell, dropped)
	{
		if (((WmDropped *) lfirst(cell))->relid == relid)
			return lfirst(cell);
	}
	return NULL;
}
