/*
 * Telling the user that a definition will be slow. See advice.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "command/advice.h"

static bool
only_subtracts(const WmRollup *rollup)
{
	const WmLayout *layout = &rollup->plan.layout;
	bool subtracts = !wm_has_joins(&rollup->plan);

	for (int i = 0; i < layout->state_count; i++)
		subtracts &= layout->states[i].kind->negate != NULL;
	return subtracts;
}

/* In any place of the index, since a group is looked for by its keys as well. */
static bool
is_indexed(Oid relid, const char *column)
{
	Relation table = table_open(relid, NoLock);
	AttrNumber number = get_attnum(relid, column);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
			found |= index->rd_index->indkey.values[i] == number &&
					 RelationGetIndexPredicate(index) == NIL;
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

void
wm_advise_on_index(const WmStream *stream, const WmRollup *rollup)
{
	const char *column = wm_column_name(stream, stream->time_column);

	if (stream->on_change != WM_CHANGES_FOLLOWED || only_subtracts(rollup) ||
		is_indexed(stream->relid, column))
		return;
	ereport(
		NOTICE,
		errmsg("time column \"%s\" of stream \"%s\" has no index", column,
			   get_rel_name(stream->relid)),
		errdetail(
			"After an UPDATE or DELETE, rollup \"%s\" computes groups again from the stored rows.",
			get_rel_name(rollup->relid)),
		errhint("Create an index on that column, or on the keys and that column."));
}
