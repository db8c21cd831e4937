/*
 * A rollup's result table: its index and its triggers. See results.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/owner.h"
#include "catalog/results.h"
#include "catalog/structure.h"

void
wm_check_results_are_logged(Oid relid)
{
	if (get_rel_persistence(relid) == RELPERSISTENCE_UNLOGGED)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("result table \"%s\" cannot be unlogged", get_rel_name(relid)),
				errdetail("A crash would empty it, and no flush would publish its windows again."),
				errhint("Keep it logged, or use ALTER TABLE ... SET LOGGED."));
}

WmResultIndex
wm_open_result_index(const WmRollup *rollup, LOCKMODE mode)
{
	wm_check_results_are_logged(rollup->relid);
	return (WmResultIndex){rollup, table_open(rollup->relid, mode)};
}

void
wm_close_result_index(WmResultIndex *results, LOCKMODE mode)
{
	if (results->index != NULL)
		index_close(results->index, mode == NoLock ? NoLock : AccessShareLock);
	table_close(results->table, mode);
}

Oid
wm_find_result_index(const WmRollup *rollup, bool missing_ok)
{
	List *columns = list_make2_int(1, 2);
	Oid index;

	for (int i = 0; i < rollup->plan.layout.keys.count; i++)
		columns = lappend_int(columns, wm_key_column(&rollup->plan, i));
	index = wm_result_index(rollup->relid, columns);
	if (!OidIsValid(index) && !missing_ok)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("rollup \"%s\" has no unique index", get_rel_name(rollup->relid)),
				errhint("Let any restore finish, or have wm_alter_rollup() make it again."));
	return index;
}

static Relation
index_of(WmResultIndex *results)
{
	if (results->index == NULL)
		results->index = index_open(wm_find_result_index(results->rollup, false), AccessShareLock);
	return results->index;
}

static void
bound_column(ScanKey key, Relation index, int column, StrategyNumber strategy, Datum value,
			 bool is_null)
{
	Oid type = index->rd_opcintype[column];
	Oid comparison = get_opfamily_member(index->rd_opfamily[column], type, type, (int16) strategy);

	ScanKeyEntryInitialize(key, is_null ? SK_ISNULL | SK_SEARCHNULL : 0,
						   index->rd_index->indkey.values[column], strategy, InvalidOid,
						   index->rd_indcollation[column], get_opcode(comparison), value);
}

/* "bounds" has "count" conditions on the window. Those on the keys, if any are given, follow. */
static SysScanDesc
begin_scan(WmResultIndex *results, ScanKey bounds, int count, const Datum *keys, const bool *nulls,
		   Snapshot snapshot)
{
	for (int i = 0; keys != NULL && i < results->rollup->plan.layout.keys.count; i++)
		bound_column(&bounds[count++], results->index, WM_WINDOW_COLUMNS + i, BTEqualStrategyNumber,
					 keys[i], nulls[i]);
	return systable_beginscan_ordered(results->table, results->index, snapshot, count, bounds);
}

SysScanDesc
wm_scan_for_result(WmResultIndex *results, WmWindow window, const Datum *keys, const bool *nulls,
				   Snapshot snapshot)
{
	return wm_scan_by_leading_keys(results, window,
								   keys == NULL ? 0 : results->rollup->plan.layout.keys.count, keys,
								   nulls, snapshot);
}

SysScanDesc
wm_scan_results_from(WmResultIndex *results, WmWindow range, Snapshot snapshot)
{
	ScanKeyData bounds[2];

	bound_column(&bounds[0], index_of(results), 0, BTGreaterEqualStrategyNumber,
				 TimestampTzGetDatum(range.start), false);
	bound_column(&bounds[1], results->index, 0, BTLessStrategyNumber,
				 TimestampTzGetDatum(range.end), false);
	return begin_scan(results, bounds, 2, NULL, NULL, snapshot);
}

SysScanDesc
wm_scan_by_leading_keys(WmResultIndex *results, WmWindow window, int count, const Datum *keys,
						const bool *nulls, Snapshot snapshot)
{
	ScanKeyData bounds[WM_WINDOW_COLUMNS + WM_MAX_KEYS];

	bound_column(&bounds[0], index_of(results), 0, BTEqualStrategyNumber,
				 TimestampTzGetDatum(window.start), false);
	bound_column(&bounds[1], results->index, 1, BTEqualStrategyNumber,
				 TimestampTzGetDatum(window.end), false);
	for (int i = 0; i < count; i++)
		bound_column(&bounds[WM_WINDOW_COLUMNS + i], results->index, WM_WINDOW_COLUMNS + i,
					 BTEqualStrategyNumber, keys[i], nulls[i]);
	return begin_scan(results, bounds, WM_WINDOW_COLUMNS + count, NULL, NULL, snapshot);
}

WmWindow
wm_window_of_result(HeapTuple row, TupleDesc columns)
{
	bool is_null;

	return (WmWindow){DatumGetTimestampTz(heap_getattr(row, 1, columns, &is_null)),
					  DatumGetTimestampTz(heap_getattr(row, 2, columns, &is_null))};
}

static bool
first_window(const WmResultIndex *results, SysScanDesc scan, WmWindow *window)
{
	HeapTuple tuple = systable_getnext_ordered(scan, ForwardScanDirection);

	if (tuple != NULL)
		*window = wm_window_of_result(tuple, RelationGetDescr(results->table));
	systable_endscan_ordered(scan);
	return tuple != NULL;
}

bool
wm_next_result_window(WmResultIndex *results, WmWindow *window, TimestampTz before,
					  Snapshot snapshot)
{
	ScanKeyData bounds[WM_WINDOW_COLUMNS];

	bound_column(&bounds[0], index_of(results), 0, BTEqualStrategyNumber,
				 TimestampTzGetDatum(window->start), false);
	bound_column(&bounds[1], results->index, 1, BTGreaterStrategyNumber,
				 TimestampTzGetDatum(window->end), false);
	return first_window(results,
						begin_scan(results, bounds, WM_WINDOW_COLUMNS, NULL, NULL, snapshot),
						window) ||
		   first_window(
			   results,
			   wm_scan_results_from(results, (WmWindow){window->start + 1, before}, snapshot),
			   window);
}

WmKey
wm_key_of_result(const WmPlan *plan, HeapTuple row, TupleDesc columns)
{
	StringInfo key = makeStringInfo();

	for (int i = 0; i < plan->layout.keys.count; i++)
	{
		bool is_null;
		Datum value = heap_getattr(row, wm_key_column(plan, i), columns, &is_null);

		(void) wm_key_pack(&plan->layout.keys.columns[i], value, is_null, key);
	}
	return wm_key(&plan->layout.keys, key->data, key->len);
}

bool
wm_window_has_results(WmResultIndex *results, WmWindow window)
{
	SysScanDesc scan = wm_scan_for_result(results, window, NULL, NULL, SnapshotSelf);
	bool found = systable_getnext_ordered(scan, ForwardScanDirection) != NULL;

	systable_endscan_ordered(scan);
	return found;
}

List *
wm_results_overlapping(WmResultIndex *results, WmKey key, WmWindow range, int64 longest)
{
	ScanKeyData bounds[3 + WM_MAX_KEYS];
	Datum keys[WM_MAX_KEYS];
	bool nulls[WM_MAX_KEYS];
	List *windows = NIL;
	SysScanDesc scan;
	HeapTuple tuple;

	wm_key_unpack(&results->rollup->plan.layout.keys, key, keys, nulls);
	bound_column(&bounds[0], index_of(results), 0, BTGreaterEqualStrategyNumber,
				 TimestampTzGetDatum(wm_time_add(range.start, -longest)), false);
	bound_column(&bounds[1], results->index, 0, BTLessStrategyNumber,
				 TimestampTzGetDatum(range.end), false);
	bound_column(&bounds[2], results->index, 1, BTGreaterStrategyNumber,
				 TimestampTzGetDatum(range.start), false);
	scan = begin_scan(results, bounds, 3, keys, nulls, SnapshotSelf);
	while (HeapTupleIsValid(tuple = systable_getnext_ordered(scan, ForwardScanDirection)))
	{
		WmWindow *window = palloc(sizeof(WmWindow));

		*window = wm_window_of_result(tuple, RelationGetDescr(results->table));
		windows = lappend(windows, window);
	}
	systable_endscan_ordered(scan);
	return windows;
}

bool
wm_has_result_triggers(Oid relid)
{
	return wm_has_trigger(relid, WM_IMPORT_TRIGGER) && wm_has_trigger(relid, WM_TRUNCATE_TRIGGER);
}

/*
 * Only sessions need the inserted rows, for the length of the longest. Elsewhere a row whose window
 * is updated is an import too, since live reads rely on the length of all other rows' windows.
 */
void
wm_make_result_triggers(const WmRollupRow *rollup)
{
	Oid relid = rollup->relid;
	const char *table = wm_qualified_name(relid);
	const char *imports =
		rollup->gap != NULL
			? psprintf("INSERT ON %s REFERENCING NEW TABLE AS " WM_IMPORTED_ROWS, table)
			: psprintf("INSERT OR UPDATE OF %s, %s ON %s",
					   quote_identifier(get_attname(relid, 1, false)),
					   quote_identifier(get_attname(relid, 2, false)), table);

	wm_execute_sql("CREATE OR REPLACE TRIGGER " WM_IMPORT_TRIGGER " AFTER %s"
				   " EXECUTE FUNCTION wm_catalog.follow_results();"
				   "CREATE OR REPLACE TRIGGER " WM_TRUNCATE_TRIGGER " AFTER TRUNCATE ON %s"
				   " EXECUTE FUNCTION wm_catalog.follow_results();"
				   "ALTER TABLE %s ENABLE ALWAYS TRIGGER " WM_IMPORT_TRIGGER ","
				   " ENABLE ALWAYS TRIGGER " WM_TRUNCATE_TRIGGER,
				   imports, table, table);
}

void
wm_make_stack_trigger(Oid relid)
{
	const char *table = wm_qualified_name(relid);

	wm_execute_sql("CREATE OR REPLACE TRIGGER " WM_STACK_TRIGGER " AFTER INSERT OR UPDATE OR DELETE"
				   " ON %s FOR EACH ROW EXECUTE FUNCTION wm_catalog.follow_results();"
				   "ALTER TABLE %s ENABLE ALWAYS TRIGGER " WM_STACK_TRIGGER,
				   table, table);
}

/* The stream's owner may do this, whoever has come to own the table. */
void
wm_drop_result_triggers(Oid relid)
{
	const char *const names[] = {WM_IMPORT_TRIGGER, WM_TRUNCATE_TRIGGER, WM_STACK_TRIGGER};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (wm_has_trigger(relid, names[i]))
			performDeletion(
				&(ObjectAddress){TriggerRelationId, get_trigger_oid(relid, names[i], false)},
				DROP_RESTRICT, 0);
	}
	CommandCounterIncrement();
}
