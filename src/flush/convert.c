/*
 * Converting the SQL objects of 0.1.0. See convert.h.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "catalog/live_view.h"
#include "catalog/owner.h"
#include "catalog/results.h"
#include "catalog/table_triggers.h"
#include "flush/convert.h"
#include "storage/caveats.h"
#include "storage/installation.h"
#include "storage/streams.h"

/* Whatever reads or writes the table may be waiting for this flush, so never queue behind it. */
static bool
try_lock_with_partitions(Oid relid)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), ShareRowExclusiveLock))
			return false;
	}
	return true;
}

static void
convert_stream(void *arg)
{
	Oid relid = *(const Oid *) arg;
	WmSavedRole saved = wm_enter_catalog_role();

	if (try_lock_with_partitions(relid))
		wm_make_change_triggers(relid);
	wm_leave_role(saved);
}

static void
convert_rollup(void *arg)
{
	WmSavedRole saved = wm_enter_catalog_role();
	WmRollupRow row;

	if (wm_find_rollup_row_by_id(((const WmRollup *) arg)->id, &row) &&
		try_lock_with_partitions(row.relid))
		wm_make_result_triggers(&row);
	wm_leave_role(saved);
}

/* An error, as when the caller's own statement is using the table, must not stop the flush. */
void
wm_convert_objects(WmFlush *flush)
{
	const WmStream *stream = flush->stream;

	if (!wm_is_updated())
		return;
	for (WmRollup *rollup = stream->rollups; rollup < stream->rollups + stream->rollup_count;
		 rollup++)
	{
		(void) wm_convert_live_view(rollup->live_view, rollup->relid);
		if (!wm_has_result_triggers(rollup->relid))
			(void) wm_attempt_catching(convert_rollup, rollup, wm_is_not_interrupt);
	}

	/* Any other stream has lost them, and stays failing until its owner has looked. */
	if (stream->on_change != WM_CHANGES_IGNORED || wm_has_change_triggers(stream->relid))
		return;
	(void) wm_attempt_catching(convert_stream, (void *) &stream->relid, wm_is_not_interrupt);
	if (!wm_has_change_triggers(stream->relid))
		return;
	for (int i = 0; i < stream->rollup_count; i++)
		wm_add_caveat(stream->rollups[i].id, WM_UNCHECKED, wm_times_of_stored_rows(flush));
}

PG_FUNCTION_INFO_V1(wm_sql_add_missing_triggers);
Datum
wm_sql_add_missing_triggers(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	foreach(cell, wm_stream_rows())
	{
		const WmStreamRow *stream = lfirst(cell);

		if (get_rel_name(stream->relid) != NULL)
			convert_stream((void *) &stream->relid);
	}
	foreach(cell, wm_all_rollup_rows())
	{
		const WmRollupRow *rollup = lfirst(cell);

		if (get_rel_name(rollup->relid) != NULL && try_lock_with_partitions(rollup->relid))
			wm_make_result_triggers(rollup);
	}
	PG_RETURN_VOID();
}
