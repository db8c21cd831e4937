/*
 * Triggers that deliver a stream's own stored rows to that stream. See loop.h.
 *
 * That is a way to take ingest off the writers' path, with on_insert => 'ignore'. But a stored row
 * has two other ways into a rollup, and must count only once:
 *
 * - Under on_insert => 'store', its INSERT ingests it. The two are never allowed together. Commands
 *   refuse early, and each poll checks again, since a view can be replaced and a table attached.
 * - A backfill or refresh reads it. So those first have the trigger deliver all that is waiting,
 *   while writers are locked out, and a new trigger must start after the rows that were counted.
 *
 * Only what the catalogs show is found: not a function, foreign table or handler that leads back.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "executor/tuptable.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "catalog/parts.h"
#include "catalog/structure.h"
#include "ingest/buffer.h"
#include "state/marks.h"
#include "storage/backfills.h"
#include "storage/journal.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/streams.h"
#include "storage/triggers.h"
#include "storage/windows.h"
#include "trigger/loop.h"
#include "trigger/retry.h"
#include "trigger/scan.h"

static bool
feeds_itself(const WmTriggerRow *trigger, Oid stream)
{
	Oid source = wm_resolve_relation(&trigger->source);
	List *relations;
	ListCell *cell;

	if (!OidIsValid(source) || !OidIsValid(stream) ||
		wm_resolve_relation(&trigger->stream) != stream)
		return false;
	relations = wm_lock_row_origins(source);
	foreach(cell, relations)
	{
		if (wm_is_part_of(lfirst_oid(cell), stream))
			return true;
	}
	return false;
}

static void
refuse_store(const WmTriggerRow *trigger)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("trigger \"%s\" would count each row of its source twice", trigger->name),
		errdetail("Its source has the stream's own rows, which on_insert \"store\" ingests as "
				  "they are inserted."),
		errhint(
			"Do without the trigger, or create it while the stream's on_insert is \"ignore\", and keep that."));
}

void
wm_refuse_double_count(const WmTriggerRow *trigger)
{
	Oid stream = wm_resolve_relation(&trigger->stream);

	if (OidIsValid(stream) && wm_has_trigger(stream, WM_STORE_TRIGGER) &&
		feeds_itself(trigger, stream))
		refuse_store(trigger);
}

static List *
triggers_feeding_itself(Oid stream)
{
	List *triggers = wm_all_triggers();
	ListCell *cell;

	foreach(cell, triggers)
	{
		if (!feeds_itself(lfirst(cell), stream))
			triggers = foreach_delete_current(triggers, cell);
	}
	return triggers;
}

/* Leaving 'store' is refused too: the trigger would go on to deliver the rows counted so far. */
void
wm_triggers_check_on_insert(Oid stream_relid, bool will_store)
{
	List *triggers;

	if (will_store == wm_has_trigger(stream_relid, WM_STORE_TRIGGER))
		return;
	triggers = triggers_feeding_itself(stream_relid);
	if (triggers != NIL)
		refuse_store(linitial(triggers));
}

/* Whether the rollup has counted any event that may lie at or after that time. */
static bool
has_counted_since(const WmRollupRow *rollup, TimestampTz time)
{
	WmScan *panes = wm_scan_panes(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	WmPaneRow pane;
	bool found = false;

	while (!found && wm_scan_next(panes, &pane))
		found = pane.end > time;
	wm_scan_end(panes);
	return found || wm_scan_first(wm_scan_windows(rollup->id, NULL, time, WM_NEVER), NULL) ||
		   wm_scan_first(wm_scan_sessions_after_hash(rollup->id, NULL, -1, time), NULL);
}

typedef struct Oldest
{
	TimestampTz since;
	TimestampTz time; /* WM_NEVER when there is no row */
} Oldest;

static void
find_oldest_row(const WmPolled *polled, void *arg)
{
	Oldest *oldest = arg;
	WmPolledScan *scan;
	WmFoundRow *rows;

	PushActiveSnapshot(GetLatestSnapshot());
	scan = wm_begin_polled_scan(polled, wm_memo(polled->trigger), oldest->since, 0);
	oldest->time = wm_read_chunk(scan, 1, &rows) > 0 ? rows[0].identity.time : WM_NEVER;
	wm_end_polled_scan(scan);
	PopActiveSnapshot();
}

void
wm_refuse_counted_rows(const WmTriggerRow *trigger, TimestampTz since)
{
	Oid relid = wm_resolve_relation(&trigger->stream);
	Oldest oldest = {since};
	WmStreamRow stream;
	WmStreamStateRow state;
	List *rollups;
	ListCell *cell;
	bool counted;

	if (!feeds_itself(trigger, relid) || !wm_find_stream_row(relid, &stream))
		return;

	/* Waits for a refresh, and keeps a flush from moving events while they are looked for. */
	wm_lock_stream(relid, WM_WRITE_LOCK);
	state = wm_load_state(stream.id);
	rollups = wm_rollup_rows(stream.id);
	foreach(cell, rollups)
	{
		const WmRollupRow *rollup = lfirst(cell);

		wm_refuse_while_backfilling(&state, rollup->id, rollup->relid,
									"feed a stream its own rows");
	}
	wm_with_polled(trigger, find_oldest_row, &oldest);
	if (oldest.time == WM_NEVER)
		return;
	wm_buffer_write();
	counted = rollups != NIL && !wm_journal_is_empty(stream.id);
	foreach(cell, rollups)
		counted = counted || has_counted_since(lfirst(cell), oldest.time);
	if (counted)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("trigger \"%s\" could count rows of stream \"%s\" twice", trigger->name,
					   get_rel_name(relid)),
				errdetail("It would deliver the stream's stored rows from %s on, and the stream "
						  "may have counted them already.",
						  timestamptz_to_str(oldest.time)),
				errhint("Create the trigger with a start_at after the stored rows, or before the "
						"rollups; or call wm_reset() first."));
}

/* Locks out the writers of every partition. Returns whether any has a row. */
static bool
lock_stored_rows(Oid stream)
{
	List *tables;
	Snapshot snapshot;
	bool found = false;
	ListCell *cell;

	LockRelationOid(stream, WM_DEFINE_LOCK);
	(void) find_all_inheritors(stream, WM_DEFINE_LOCK, NULL);
	tables = wm_stream_parts(stream);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	foreach(cell, tables)
	{
		Relation table = relation_open(lfirst_oid(cell), NoLock);

		found |= table->rd_rel->relkind == RELKIND_FOREIGN_TABLE;
		if (!found && table->rd_rel->relkind == RELKIND_RELATION)
		{
			TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
			TupleTableSlot *row = table_slot_create(table, NULL);

			found = table_scan_getnextslot(scan, ForwardScanDirection, row);
			ExecDropSingleTupleTableSlot(row);
			table_endscan(scan);
		}
		relation_close(table, NoLock);
	}
	UnregisterSnapshot(snapshot);
	return found;
}

/* A view or a policy can hide a stored row now, and show it later. */
static bool
sees_every_row(const WmTriggerRow *trigger)
{
	Oid source = wm_resolve_relation(&trigger->source);
	char kind = get_rel_relkind(source);

	return (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) &&
		   check_enable_rls(source, wm_trigger_creator(trigger->id), true) != RLS_ENABLED;
}

static void
refuse_rescan(const WmTriggerRow *trigger, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot count stored rows that trigger \"%s\" may deliver later", trigger->name),
			errdetail("%s", detail), errhint("%s", hint));
}

void
wm_triggers_refuse_backfill(Oid stream_relid)
{
	List *triggers = triggers_feeding_itself(stream_relid);

	if (triggers != NIL)
		refuse_rescan(
			linitial(triggers),
			"It feeds the stream from the stream's own table, so a backfill must lock writers out.",
			"Create the rollup without concurrently => true.");
}

void
wm_triggers_deliver_own_rows(Oid stream_relid, const char *command)
{
	ListCell *cell;

	foreach(cell, triggers_feeding_itself(stream_relid))
	{
		wm_refuse_in_poll(command);
		wm_drain_trigger(lfirst(cell));
	}
}

void
wm_triggers_catch_up(Oid stream_relid)
{
	List *triggers = triggers_feeding_itself(stream_relid);
	ListCell *cell;

	if (triggers == NIL || !lock_stored_rows(stream_relid))
		return;
	wm_refuse_in_poll("a backfill or refresh of this stream");
	foreach(cell, triggers)
	{
		const WmTriggerRow *trigger = lfirst(cell);

		if (!sees_every_row(trigger))
			refuse_rescan(trigger,
						  "It feeds the stream from the stream's own table, through a view or row "
						  "security.",
						  "Create rollups with backfill => false, or drop the trigger first.");
		wm_drain_trigger(trigger);
		if (wm_has_undelivered_rows(trigger))
			refuse_rescan(
				trigger,
				"It feeds the stream from the stream's own table, and has failed to "
				"deliver some rows.",
				"See wm_triggers and wm_dead_letters, and have those rows delivered first.");
	}
}
