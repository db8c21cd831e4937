/*
 * Retyping the columns of a result table and its live view. See widen.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/live_view.h"
#include "catalog/owner.h"
#include "catalog/query.h"
#include "command/relations.h"
#include "command/widen.h"

/* Also deletes the dependencies of "released". */
static List *
visit_dependents(Oid relid, AttrNumber number, Oid catalog, Oid released)
{
	Relation depend = table_open(DependRelationId, RowExclusiveLock);
	List *objects = NIL;
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[2], Anum_pg_depend_refobjsubid, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(number));
	scan = systable_beginscan(depend, DependReferenceIndexId, true, NULL, 3, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend row = (Form_pg_depend) GETSTRUCT(tuple);

		if (row->classid != catalog)
			continue;
		objects = list_append_unique_oid(objects, row->objid);
		if (row->objid == released)
			CatalogTupleDelete(depend, &tuple->t_self);
	}
	systable_endscan(scan);
	table_close(depend, RowExclusiveLock);
	return objects;
}

List *
wm_column_dependents(Oid relid, AttrNumber number, Oid catalog)
{
	return visit_dependents(relid, number, catalog, InvalidOid);
}

bool
wm_release_column(Oid relid, AttrNumber number, Oid catalog, Oid object)
{
	bool found = list_member_oid(visit_dependents(relid, number, catalog, object), object);

	CommandCounterIncrement();
	return found;
}

/* No command does this. A view has no rows, and a built-in type takes no dependency. */
static void
retype_view_column(Oid view, AttrNumber number, WmColumnType type)
{
	Relation catalog = table_open(AttributeRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopyAttNum(view, number);
	Form_pg_attribute column;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", number, view);
	column = (Form_pg_attribute) GETSTRUCT(tuple);
	column->atttypid = type.type;
	column->atttypmod = type.typmod;
	column->attstorage = get_typstorage(type.type);
	get_typlenbyvalalign(type.type, &column->attlen, &column->attbyval, &column->attalign);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* In one command, so that the table is rewritten once at most. */
void
wm_widen_results(const WmRollupRow *rollup, const Query *query)
{
	const List *numbers = wm_result_columns(rollup->live_view);
	Oid rule = get_rewrite_oid(rollup->live_view, ViewSelectRuleName, false);
	StringInfo changes = makeStringInfo();
	WmSavedRole saved;
	ListCell *cell;

	foreach(cell, wm_result_column_definitions(query))
	{
		int position = foreach_current_index(cell);
		AttrNumber number = wm_result_column(numbers, position);
		WmColumnType type = wm_defined_type(lfirst(cell));

		if (wm_same_type(type, wm_column_type(rollup->relid, number)))
			continue;
		(void) wm_release_column(rollup->relid, number, RewriteRelationId, rule);
		retype_view_column(rollup->live_view, (AttrNumber) (position + 1), type);
		appendStringInfo(changes, "%s ALTER %s TYPE %s", changes->len == 0 ? "" : ",",
						 quote_identifier(get_attname(rollup->relid, number, false)),
						 wm_column_type_sql(type.type, type.typmod, type.collation));
	}
	if (changes->len == 0)
		return;
	saved = wm_enter_role(wm_relation_owner(rollup->relid), text_to_cstring(rollup->search_path));
	wm_execute_sql("ALTER TABLE %s%s", wm_qualified_name(rollup->relid), changes->data);
	wm_leave_role(saved);
}
