/*
 * The tables that hold a stream's stored rows. See parts.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/parts.h"
#include "catalog/structure.h"
#include "storage/caveats.h"
#include "storage/streams.h"

static const char *const row_triggers[] = {WM_STORE_TRIGGER, WM_CONSUME_TRIGGER, WM_UPDATE_TRIGGER,
										   WM_DELETE_TRIGGER};

/* Appends those that the list lacks, in the order in which they were inherited from. */
static List *
add_parents(List *tables, Oid relid)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		tables = list_append_unique_oid(tables, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tables;
}

/* Of the table and its ancestors, the first that is "known" or passes. Else InvalidOid. */
static Oid
nearest(Oid relid, Oid known, bool (*passes)(Oid relid))
{
	List *tables = list_make1_oid(relid);

	for (int i = 0; i < list_length(tables); i++)
	{
		if (list_nth_oid(tables, i) == known || passes(list_nth_oid(tables, i)))
			return list_nth_oid(tables, i);
		tables = add_parents(tables, list_nth_oid(tables, i));
	}
	return InvalidOid;
}

static bool
is_stream(Oid relid)
{
	return wm_find_stream_row(relid, NULL);
}

Oid
wm_stream_above(Oid relid)
{
	return nearest(relid, InvalidOid, is_stream);
}

/* Goes by the statement trigger, which is never copied to a partition or a child. */
static bool
is_stream_table(Oid relid)
{
	return wm_has_trigger(relid, WM_COLUMNS_TRIGGER);
}

bool
wm_is_under_stream_table(Oid relid)
{
	return OidIsValid(nearest(relid, InvalidOid, is_stream_table));
}

bool
wm_is_row_trigger(const char *name)
{
	bool listed = false;

	for (size_t i = 0; i < lengthof(row_triggers); i++)
		listed |= strcmp(name, row_triggers[i]) == 0;
	return listed;
}

static bool
has_row_trigger(Oid relid)
{
	for (size_t i = 0; i < lengthof(row_triggers); i++)
	{
		if (wm_has_trigger(relid, row_triggers[i]))
			return true;
	}
	return false;
}

bool
wm_is_part_of(Oid relid, Oid stream)
{
	return relid == stream || ((get_rel_relispartition(relid) || has_row_trigger(relid)) &&
							   nearest(relid, stream, is_stream) == stream);
}

List *
wm_stream_children(Oid stream)
{
	List *children = NIL;
	ListCell *cell;

	if (get_rel_relkind(stream) != RELKIND_RELATION)
		return NIL;
	for_each_from(cell, find_all_inheritors(stream, NoLock, NULL), 1)
	{
		CHECK_FOR_INTERRUPTS();
		if (wm_is_part_of(lfirst_oid(cell), stream))
			children = lappend_oid(children, lfirst_oid(cell));
	}
	return children;
}

List *
wm_stream_parts(Oid stream)
{
	return get_rel_relkind(stream) == RELKIND_PARTITIONED_TABLE
			   ? find_all_inheritors(stream, NoLock, NULL)
			   : lcons_oid(stream, wm_stream_children(stream));
}

static bool
may_have_parts(Oid stream)
{
	return get_rel_relkind(stream) == RELKIND_PARTITIONED_TABLE || has_subclass(stream);
}

bool
wm_may_have_lost_parts(Oid stream, int32 rollup_id, Snapshot snapshot)
{
	return may_have_parts(stream) ||
		   wm_caveats(rollup_id, WM_IN_PARTS, snapshot, WM_ALL_TIME).count > 0;
}

void
wm_note_parts(Oid stream, int32 rollup_id)
{
	if (may_have_parts(stream))
		wm_add_caveat(rollup_id, WM_IN_PARTS, WM_ALL_TIME);
}
