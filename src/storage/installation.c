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
	static WmTable *const always[] = {&wm_stream_state_table, &wm_journal_table, &wm_pane_table,
									  &wm_block_table,        &wm_window_table,  &wm_session_table,
									  &wm_source_table,       &wm_letter_table,  &wm_progress_table,
									  &wm_delivered_table,    &wm_retry_table};
	static WmTable *const added[] = {&wm_caveat_table, &wm_id_table, &wm_due_table};
	int count = (int) lengthof(always);

	if (i < count)
		return always[i]->name;
	return i - count < (int) lengthof(added) && wm_is_updated() ? added[i - count]->name : NULL;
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

/* The i-th table that is read under a flush's or a reader's snapshot; NULL after the last. */
static WmTable *
state_table(size_t i)
{
	if (i < lengthof(marked))
		return marked[i].table;
	return i == lengthof(marked) && wm_is_updated() ? &wm_caveat_table : NULL;
}

/* VACUUM FULL keeps old snapshots right. A tool that copies changes with a trigger does not. */
void
wm_check_snapshot_sees_state(Snapshot snapshot)
{
	WmTable *table;

	for (size_t i = 0; (table = state_table(i)) != NULL; i++)
	{
		Relation heap = wm_open_table(table, AccessShareLock);

		if (!is_unchanged_since(heap, snapshot) && was_rewritten_since(heap, snapshot) &&
			had_other_trigger(heap, snapshot))
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("table \"wm_catalog.%s\" was rebuilt after this read began", table->name),
				errhint("Run the transaction again."));
		table_close(heap, NoLock);
	}
}

void
wm_lock_state_tables(void)
{
	WmTable *table;

	for (size_t i = 0; (table = state_table(i)) != NULL; i++)
		LockRelationOid(wm_catalog_relid(table->name), AccessShareLock);
}
