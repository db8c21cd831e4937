/*
 * Converting the SQL objects of 0.1.0. See convert.h.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "catalog/results.h"
#include "catalog/table_triggers.h"
#include "flush/convert.h"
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
convert_stream(void *stream)
{
	Oid relid = ((const WmStream *) stream)->relid;

	if (try_lock_with_partitions(relid))
		wm_make_change_triggers(relid);
}

static void
convert_rollup(void *arg)
{
	const WmRollup *rollup = arg;

	if (try_lock_with_partitions(rollup->relid))
		wm_make_result_triggers(rollup->relid, rollup->window.gap > 0);
}

/* An error, as when the caller's own statement is using the table, is no reason to stop the flush.
 */
void
wm_convert_objects(WmFlush *flush)
{
	const WmStream *stream = flush->stream;

	if (!wm_is_updated())
		return;
	for (WmRollup *rollup = stream->rollups; rollup < stream->rollups + stream->rollup_count;
		 rollup++)
	{
		if (wm_has_result_triggers(rollup->relid))
			continue;
		wm_act_for(flush, rollup);
		(void) wm_attempt_catching(convert_rollup, rollup, wm_is_not_interrupt);
	}
	wm_act_for_stream(flush);
	if (!wm_has_change_triggers(stream->relid))
		(void) wm_attempt_catching(convert_stream, (void *) stream, wm_is_not_interrupt);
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
			convert_stream(&(WmStream){.relid = stream->relid});
	}
	foreach(cell, wm_all_rollup_rows())
	{
		const WmRollupRow *rollup = lfirst(cell);

		if (get_rel_name(rollup->relid) != NULL && try_lock_with_partitions(rollup->relid))
			wm_make_result_triggers(rollup->relid, rollup->gap != NULL);
	}
	PG_RETURN_VOID();
}
