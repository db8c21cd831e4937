/*
 * The extension as it is installed in this database. See installation.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "storage/installation.h"
#include "storage/schema.h"

/* The tables of streams, each with an index that finds its marker row. */
static const struct
{
	WmTable *table;
	const char *index;
	const char *key;
} marked[] = {
	{&wm_stream_table, "stream_pkey", "id"},
	{&wm_stream_state_table, "stream_state_pkey", "stream_id"},
	{&wm_rollup_table, "rollup_stream", "stream_id"},
	{&wm_journal_table, "journal_stream", "stream_id"},
	{&wm_pane_table, "pane_pkey", "rollup_id"},
	{&wm_block_table, "block_pkey", "rollup_id"},
	{&wm_window_table, "published_window_pkey", "rollup_id"},
	{&wm_session_table, "session_group", "rollup_id"},
	{&wm_source_table, "source_stream", "stream_id"},
	{&wm_letter_table, "dead_letter_pkey", "id"},
};

bool
wm_installed(void)
{
	return OidIsValid(get_extension_oid("watermark", true));
}

Oid
wm_catalog_namespace(void)
{
	return get_namespace_oid("wm_catalog", false);
}

Oid
wm_catalog_relid(const char *name)
{
	Oid relid = get_relname_relid(name, wm_catalog_namespace());

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"wm_catalog.%s\" does not exist", name));
	return relid;
}

bool
wm_is_updated(void)
{
	table_close(wm_open_table(&wm_rollup_table, AccessShareLock), NoLock);
	return wm_rollup_table.binding.complete;
}

void
wm_require_updated(void)
{
	if (!wm_is_updated())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this needs a newer version of extension \"watermark\" than is installed"),
				errhint("Run ALTER EXTENSION watermark UPDATE."));
}

static bool
has_marker(size_t i)
{
	return wm_scan_first(
		wm_scan_table(marked[i].table, marked[i].index, NULL, WM_WHERE(WM_EQ(marked[i].key, 0))),
		NULL);
}

void
wm_write_markers(void)
{
	if (wm_markers_present())
		return;

	/* Two first creations would collide on the markers' keys. */
	table_close(wm_open_table(&wm_stream_table, ShareUpdateExclusiveLock), NoLock);
	for (size_t i = 0; i < lengthof(marked); i++)
	{
		if (!has_marker(i))
			wm_insert_row(marked[i].table, wm_empty_row(marked[i].table));
	}
	CommandCounterIncrement();
}

bool
wm_markers_present(void)
{
	for (size_t i = 0; i < lengthof(marked); i++)
	{
		if (!has_marker(i))
			return false;
	}
	return true;
}

static bool
has_id(WmTable *table, const char *index, int32 id)
{
	return wm_scan_first(wm_scan_table(table, index, NULL, WM_WHERE(WM_EQ("id", id))), NULL);
}

/* The sequence alone is not enough: any member of pg_write_all_data can set it back. */
int32
wm_next_object_id(void)
{
	int32 id;

	do
		id = (int32) nextval_internal(wm_catalog_relid("object_id"), false);
	while (has_id(&wm_stream_table, "stream_pkey", id) ||
		   has_id(&wm_rollup_table, "rollup_pkey", id) ||
		   has_id(&wm_trigger_table, "trigger_pkey", id));
	return id;
}

const char *
wm_queue_table(int i)
{
	for (WmTable *const *table = wm_tables; *table != NULL; table++)
	{
		bool holds_definitions =
			*table == &wm_stream_table || *table == &wm_rollup_table || *table == &wm_trigger_table;

		if (!holds_definitions && i-- == 0)
			return (*table)->name;
	}
	return NULL;
}

/* A scan of the rows of a system catalog that have this OID in that column. */
static SysScanDesc
scan_catalog(Relation catalog, Oid index, AttrNumber column, Oid value, Snapshot snapshot)
{
	ScanKeyData key;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	return systable_beginscan(catalog, index, true, snapshot, 1, &key);
}

/* Whether the table's present row in pg_class is older than all that the snapshot cannot see. */
static bool
is_unchanged_since(Relation heap, Snapshot snapshot)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(RelationGetRelid(heap)));
	bool is_older;

	if (!HeapTupleIsValid(tuple))
		return false;
	is_older = TransactionIdPrecedes(HeapTupleHeaderGetXmin(tuple->t_data), snapshot->xmin);
	ReleaseSysCache(tuple);
	return is_older;
}

static bool
was_rewritten_since(Relation heap, Snapshot snapshot)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan =
		scan_catalog(catalog, ClassOidIndexId, Anum_pg_class_oid, RelationGetRelid(heap), snapshot);
	HeapTuple tuple = systable_getnext(scan);
	bool rewritten = HeapTupleIsValid(tuple) &&
					 ((Form_pg_class) GETSTRUCT(tuple))->relfilenode != heap->rd_rel->relfilenode;

	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return rewritten;
}

static bool
had_other_trigger(Relation heap, Snapshot snapshot)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	SysScanDesc scan = scan_catalog(catalog, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
									RelationGetRelid(heap), snapshot);
	HeapTuple tuple;
	bool found = false;

	while (!found && HeapTupleIsValid(tuple = systable_getnext(scan)))
		found = get_func_namespace(((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid) !=
				RelationGetNamespace(heap);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* VACUUM FULL keeps old snapshots right. A tool that copies changes with a trigger does not. */
void
wm_check_snapshot_sees_state(Snapshot snapshot)
{
	for (size_t i = 0; i < lengthof(marked); i++)
	{
		Relation heap = wm_open_table(marked[i].table, AccessShareLock);

		if (!is_unchanged_since(heap, snapshot) && was_rewritten_since(heap, snapshot) &&
			had_other_trigger(heap, snapshot))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("table \"wm_catalog.%s\" was rebuilt after this read began",
						   marked[i].table->name),
					errhint("Run the transaction again."));
		table_close(heap, NoLock);
	}
}

void
wm_lock_state_tables(void)
{
	for (size_t i = 0; i < lengthof(marked); i++)
		LockRelationOid(wm_catalog_relid(marked[i].table->name), AccessShareLock);
}
