/*
 * The ordinary objects that a stream relies on. See structure.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/settings.h"
#include "catalog/parts.h"
#include "catalog/query.h"
#include "catalog/restore.h"
#include "catalog/results.h"
#include "catalog/structure.h"
#include "storage/installation.h"
#include "storage/streams.h"

static const char *const still_restoring =
	"A session that has loaded wm_catalog is still restoring. Let the restore finish, and end "
	"that session.";

static bool
is_result_index(HeapTuple tuple, const List *keys)
{
	Form_pg_index form = (Form_pg_index) GETSTRUCT(tuple);
	bool fits = form->indisunique && form->indisvalid && form->indimmediate &&
				form->indnullsnotdistinct && form->indnkeyatts == list_length(keys) &&
				heap_attisnull(tuple, Anum_pg_index_indpred, NULL);

	for (int i = 0; fits && i < list_length(keys); i++)
		fits = form->indkey.values[i] == list_nth_int(keys, i);
	return fits;
}

List *
wm_result_key_columns(Oid live_view, const Query *query)
{
	const List *all = wm_result_columns(live_view);
	List *columns = list_make2_int(1, 2);
	ListCell *cell;

	foreach(cell, query->groupClause)
		columns = lappend_int(
			columns,
			wm_result_column(
				all, WM_WINDOW_COLUMNS +
						 get_sortgroupclause_tle(lfirst(cell), query->targetList)->resno - 1));
	return columns;
}

/* The trigger's tgenabled, or 0 when there is none of ours by that name. */
static char
trigger_firing(Oid relid, const char *name)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	char firing = 0;

	ScanKeyInit(&keys[0], Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1], Anum_pg_trigger_tgname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(name));
	scan = systable_beginscan(triggers, TriggerRelidNameIndexId, true, NULL, 2, keys);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple) &&
		get_func_namespace(((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid) == wm_catalog_namespace())
		firing = ((Form_pg_trigger) GETSTRUCT(tuple))->tgenabled;
	systable_endscan(scan);
	table_close(triggers, AccessShareLock);
	return firing;
}

bool
wm_has_trigger(Oid relid, const char *name)
{
	return trigger_firing(relid, name) != 0;
}

Oid
wm_result_index(Oid result, const List *key_columns)
{
	Relation indexes = table_open(IndexRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	Oid found = InvalidOid;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(result));
	scan = systable_beginscan(indexes, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (!OidIsValid(found) && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		if (is_result_index(tuple, key_columns))
			found = ((Form_pg_index) GETSTRUCT(tuple))->indexrelid;
	}
	systable_endscan(scan);
	table_close(indexes, AccessShareLock);
	return found;
}

/* A restore makes a table's triggers after its index, unless its jobs run side by side. */
static bool
is_past_restore(const WmRollupRow *rollup)
{
	return wm_has_result_triggers(rollup->relid) && !wm_state_is_being_restored();
}

static const char *
rollup_not_ready(const WmRollupRow *rollup, bool may_fail_alone)
{
	const char *name = get_rel_name(rollup->relid);
	const Query *query = wm_rollup_query(rollup->live_view);

	if (name == NULL || query == NULL)
		return psprintf("A rollup has lost its table or its live view. Call wm_drop_rollup(%u).",
						rollup->relid);
	if (!OidIsValid(
			wm_result_index(rollup->relid, wm_result_key_columns(rollup->live_view, query))) &&
		!(may_fail_alone && is_past_restore(rollup)))
		return psprintf("Rollup \"%s\" has no unique index. Let any restore finish, or have "
						"wm_alter_rollup() make it again.",
						name);
	return NULL;
}

static const char *
stream_not_ready(const WmStreamRow *stream, bool isolates)
{
	List *rollups;
	ListCell *cell;

	if (!wm_markers_present())
		return "Some tables of wm_catalog have not been restored. Let the restore finish.";

	/* After a schema, the rows of result tables may load later than the state. */
	if (MyBgworkerEntry != NULL && wm_restore_runs_elsewhere())
		return still_restoring;
	if (get_rel_name(stream->relid) == NULL)
		return psprintf("Its table is gone. Call wm_drop_stream(%u, true).", stream->relid);

	rollups = wm_rollup_rows(stream->id);
	wm_wait_point("status:listed");
	foreach(cell, rollups)
	{
		const WmRollupRow *rollup = lfirst(cell);
		const char *obstacle = rollup_not_ready(rollup, isolates && list_length(rollups) > 1);

		/* A status is read without a lock, so the rollup may have been dropped meanwhile. */
		if (obstacle != NULL && wm_find_rollup_row_by_id(rollup->id, NULL))
			return obstacle;
	}
	return NULL;
}

const char *
wm_stream_not_ready(const WmStreamRow *stream)
{
	return stream_not_ready(stream, false);
}

const char *
wm_stream_not_flushable(const WmStreamRow *stream)
{
	return stream_not_ready(stream, true);
}

const char *
wm_capture_trigger(const WmStreamRow *stream)
{
	const char *on_insert = text_to_cstring(stream->on_insert);

	if (strcmp(on_insert, "ignore") == 0)
		return NULL;
	return strcmp(on_insert, "store") == 0 ? WM_STORE_TRIGGER : WM_CONSUME_TRIGGER;
}

/*
 * The first part on which the trigger does not always fire, or InvalidOid. Unless "strictly" is
 * set, a child's may be enabled in the usual way, which is how TimescaleDB leaves that of a new
 * chunk.
 */
static Oid
table_with_lapse(Oid relid, const char *name, bool strictly)
{
	ListCell *cell;

	foreach(cell, wm_is_row_trigger(name) ? wm_stream_parts(relid) : list_make1_oid(relid))
	{
		Oid part = lfirst_oid(cell);
		char firing = trigger_firing(part, name);

		if (firing != TRIGGER_FIRES_ALWAYS && (strictly || firing != TRIGGER_FIRES_ON_ORIGIN ||
											   part == relid || get_rel_relispartition(part)))
			return part;
	}
	return InvalidOid;
}

bool
wm_ignores_changes(const WmStreamRow *stream)
{
	return stream->on_change == NULL || strcmp(text_to_cstring(stream->on_change), "ignore") == 0;
}

/* Where changes are ignored, the next flush makes a trigger that is missing. */
static const char *
not_noticing_changes(const WmStreamRow *stream)
{
	const char *const names[] = {WM_UPDATE_TRIGGER, WM_DELETE_TRIGGER, WM_EMPTYING_TRIGGER,
								 WM_EMPTIED_TRIGGER};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		bool exists = wm_has_trigger(stream->relid, names[i]);
		const char *table = exists || !wm_ignores_changes(stream)
								? get_rel_name(table_with_lapse(stream->relid, names[i], false))
								: NULL;

		if (table != NULL)
			return psprintf(
				"Trigger \"%s\" on \"%s\" is %s, so changes to stored "
				"rows go unnoticed. Call wm_alter_stream() to mend it, and wm_verify().",
				names[i], table, exists ? "not always enabled" : "missing");
	}
	return NULL;
}

const char *
wm_stream_not_capturing(const WmStreamRow *stream)
{
	const char *name = wm_capture_trigger(stream);
	Oid lapse = name == NULL ? InvalidOid : table_with_lapse(stream->relid, name, false);
	const char *table = get_rel_name(lapse); /* NULL too for a partition dropped meanwhile */

	if (table == NULL)
		return wm_restore_runs_elsewhere() ? still_restoring : not_noticing_changes(stream);
	return psprintf("Trigger \"%s\" on \"%s\" is %s go uncounted. Call wm_alter_stream() to mend "
					"it, and wm_refresh() to count them.",
					name, table,
					trigger_firing(lapse, name) == TRIGGER_FIRES_ON_ORIGIN
						? "not always enabled, so replicated rows"
						: "missing or disabled, so inserted rows");
}

bool
wm_trigger_is_off(Oid relid, const char *name)
{
	return wm_has_trigger(relid, name) && (trigger_firing(relid, name) == TRIGGER_DISABLED ||
										   trigger_firing(relid, name) == TRIGGER_FIRES_ON_REPLICA);
}

bool
wm_trigger_fires_always(Oid relid, const char *name)
{
	return !OidIsValid(table_with_lapse(relid, name, true));
}

void
wm_check_can_consume(Relation table)
{
	const char *obstacle = NULL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisunique)
			obstacle = "It has a unique index, which cannot remove duplicates that are not stored.";
		index_close(index, AccessShareLock);
	}
	if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		obstacle = "It is partitioned, and rows that are not stored belong in no partition.";
	if (obstacle != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("on_insert cannot be \"consume\" for table \"%s\"",
					   RelationGetRelationName(table)),
				errdetail("%s", obstacle), errhint("Use \"store\", or a plain table."));
}
