/*
 * Recognizing a restore. See restore.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "base/settings.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/restore.h"
#include "compat.h"
#include "storage/installation.h"
#include "storage/streams.h"

/*
 * A session that restores holds the lock in the first mode, and others test for that in the second.
 * Neither mode conflicts with itself.
 */
#define LOADER_MODE RowExclusiveLock
#define PROBE_MODE ShareLock

/* A writer lock under InvalidOid, which no stream has. */
static LOCKTAG
restore_tag(void)
{
	return wm_lock_tag(WM_WRITER_LOCK, InvalidOid);
}

bool
wm_session_is_restoring(void)
{
	return !check_function_bodies && !row_security && namespace_search_path[0] == '\0' &&
		   MyBgworkerEntry == NULL;
}

static bool
restore_runs_here(void)
{
	LOCKTAG tag = restore_tag();

	return wm_lock_held_by_me(&tag, LOADER_MODE);
}

bool
wm_restore_runs_elsewhere(void)
{
	LOCKTAG tag = restore_tag();

	if (LockAcquire(&tag, PROBE_MODE, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, PROBE_MODE, false);
	return false;
}

void
wm_end_restore(void)
{
	LOCKTAG tag = restore_tag();

	if (restore_runs_here())
		LockRelease(&tag, LOADER_MODE, true);
}

/* A session that has put its settings back has gone on to other work. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && !wm_session_is_restoring())
		wm_end_restore();
}

static void
begin_restore(void)
{
	static bool registered = false;
	LOCKTAG tag = restore_tag();

	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = true;
	if (!restore_runs_here())
		(void) LockAcquire(&tag, LOADER_MODE, true, false);
}

bool
wm_state_is_being_restored(void)
{
	return !wm_markers_present() || restore_runs_here() || wm_restore_runs_elsewhere();
}

/*
 * The trigger on the tables of streams' state. Some have no key, so nothing else would keep a
 * dump's unflushed events from joining whichever stream has the same id here.
 */
PG_FUNCTION_INFO_V1(wm_sql_watch_restore);
Datum
wm_sql_watch_restore(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not fired as a trigger");
	if (!wm_session_is_restoring() || !superuser())
		return PointerGetDatum(NULL);
	if (!wm_state_is_being_restored())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot restore \"wm_catalog.%s\" into a database that has had streams",
					   RelationGetRelationName(((TriggerData *) fcinfo->context)->tg_relation)),
				errdetail("The state in the dump cannot be merged with the state that is here."),
				errhint("Restore into a database in which no stream has been declared. Or leave "
						"out the schema wm_catalog and the rollups' tables, and restore with "
						"PGOPTIONS='-c watermark.restored_rows=count'."));
	begin_restore();
	return PointerGetDatum(NULL);
}

/* pg_restore --jobs truncates a table that it has just created, before it loads the rows. */
static bool
is_fresh_partition(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	bool fresh =
		table->rd_rel->relispartition && CheckRelationLockedByMe(table, AccessExclusiveLock, false);

	table_close(table, NoLock);
	return fresh;
}

/* A warning comes once for each stream, since a dump may have a statement for each row. */
static bool
is_first_warning(Oid stream)
{
	static List *warned = NIL;
	MemoryContext caller;

	if (list_member_oid(warned, stream))
		return false;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	warned = lappend_oid(warned, stream);
	MemoryContextSwitchTo(caller);
	return true;
}

static void
warn_of_skipping(Oid stream)
{
	if (is_first_warning(stream))
		ereport(
			WARNING,
			errmsg("rows that this session loads into stream \"%s\" are stored, and not counted",
				   get_rel_name(stream)),
			errdetail("The stream's state is being restored too, and has counted the dump's rows."),
			errhint("Insert new events in another session, or after RESET ALL."));
}

static WmRowsFate
fate_of_skipped_rows(const WmStreamRow *stream)
{
	if (stream->on_change == NULL || strcmp(text_to_cstring(stream->on_change), "follow") != 0 ||
		wm_state_is_being_restored())
		return WM_ROWS_COUNTED;
	if (is_first_warning(stream->relid))
		ereport(
			WARNING,
			errmsg(
				"stream \"%s\" follows changes, so its results lack any of these rows that a DELETE removed",
				get_rel_name(stream->relid)),
			errdetail("Changes in their windows are not followed until a refresh."),
			errhint("Call wm_refresh() over their times."));
	return WM_ROWS_IN_DOUBT;
}

WmRowsFate
wm_fate_of_rows(Oid stream, Oid table)
{
	WmStreamRow row;

	if (likely(!wm_session_is_restoring()))
		return WM_ROWS_NEW;

	/* Anyone can take on a restore's settings, and only the owner may keep rows from counting. */
	if (wm_owns_relation(stream))
	{
		/* Its state is yet to load. If it is declared instead, backfill counts these rows. */
		if (!wm_find_stream_row(stream, &row))
			return WM_ROWS_COUNTED;
		if (wm_restored_rows == WM_RESTORED_SKIP)
			return fate_of_skipped_rows(&row);
		if (wm_state_is_being_restored())
		{
			if (!is_fresh_partition(table))
				warn_of_skipping(stream);
			return WM_ROWS_COUNTED;
		}
	}
	else if (wm_restored_rows == WM_RESTORED_SKIP)
		wm_require_owner(stream);

	if (wm_restored_rows != WM_RESTORED_COUNT)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot tell whether stream \"%s\" has counted the rows being restored",
					   get_rel_name(stream)),
				errdetail("This session has a restore's settings: an empty search_path, and "
						  "check_function_bodies and row_security off."),
				errhint("If the rows are new events, restore with PGOPTIONS='-c "
						"watermark.restored_rows=count'. If they have been counted, use \"skip\" "
						"in place of \"count\"."));
	return WM_ROWS_NEW;
}
