/*
 * Taking hold of a stream for a command. See claim.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/locks.h"
#include "catalog/owner.h"
#include "command/claim.h"
#include "flush/frame.h"
#include "storage/streams.h"

WmStreamRow
wm_claim_stream(Oid relid, LOCKMODE mode)
{
	/* Before the lock, so that nobody can hold up a table that is not theirs. */
	if (get_rel_name(relid) != NULL || !superuser())
		wm_require_owner(relid);
	(void) wm_stream_row(relid);
	wm_refuse_during_flush(relid);
	wm_lock_stream(relid, mode);
	return wm_stream_row(relid);
}

WmRollupRow
wm_claim_rollup(Oid relid, LOCKMODE mode, WmStreamRow *stream)
{
	WmRollupRow rollup;
	Oid table;

	(void) wm_rollup_row(relid, &table);
	*stream = wm_claim_stream(table, mode);
	rollup = wm_rollup_row(relid, &table);
	if (table != stream->relid)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the stream of rollup \"%s\" has just moved", get_rel_name(relid)),
				errhint("Try again."));
	return rollup;
}

bool
wm_lock_stream_by_id(int32 id, LOCKMODE mode, WmStreamRow *stream)
{
	for (Oid locked = InvalidOid; wm_find_stream_row_by_id(id, stream); locked = stream->relid)
	{
		if (stream->relid == locked)
			return true;
		wm_refuse_during_flush(stream->relid);
		wm_lock_stream(stream->relid, mode);
	}
	return false;
}
