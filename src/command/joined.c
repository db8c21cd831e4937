/*
 * Commands and DDL that bear on joins. See joined.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/joins.h"
#include "catalog/query.h"
#include "catalog/shape.h"
#include "command/joined.h"
#include "compat.h"
#include "flush/methods.h"
#include "storage/streams.h"

void
wm_check_joins_can_follow(const WmStream *stream, const WmRollup *rollup)
{
	const WmStoreMethods *methods = wm_methods(rollup);

	if (stream->on_change == WM_CHANGES_FOLLOWED && methods->check_can_follow != NULL)
		methods->check_can_follow(stream, rollup);
}

static bool
may_drop_index(const Node *statement)
{
	if (IsA(statement, DropStmt))
		return ((const DropStmt *) statement)->removeType == OBJECT_INDEX;
	return wm_alters_table(statement, AT_DropConstraint);
}

/* DROP INDEX CONCURRENTLY takes the lesser lock. */
static bool
is_locked_for_drop(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return wm_may_have_altered(relid) || wm_lock_held_by_me(&tag, ShareUpdateExclusiveLock);
}

static void
warn_for(const WmRollupRow *rollup)
{
	const Query *query = wm_rollup_query(rollup->live_view);
	const WmJoins *joins = query == NULL ? NULL : wm_find_joins(query);

	for (int i = 0; joins != NULL && i < joins->count; i++)
	{
		const WmJoin *join = &joins->all[i];

		if (is_locked_for_drop(join->table) && !wm_join_has_key(joins, join))
			ereport(
				WARNING,
				errmsg("rollup \"%s\" joins \"%s\" by columns that are no longer a unique key",
					   get_rel_name(rollup->relid), get_rel_name(join->table)),
				errdetail("Ingest may be slow, and an event that matches several rows is invalid."),
				errhint("Create a unique index on those columns."));
	}
}

void
wm_warn_of_lost_keys(const Node *statement)
{
	MemoryContext scratch;
	MemoryContext caller;
	List *rollups;
	ListCell *cell;

	if (!may_drop_index(statement))
		return;
	rollups = wm_all_rollup_rows();
	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark query", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, rollups)
	{
		CHECK_FOR_INTERRUPTS();
		warn_for(lfirst(cell));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
