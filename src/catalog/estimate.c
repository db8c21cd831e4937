/*
 * The planner's estimate of a table's size. See estimate.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "optimizer/plancat.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/estimate.h"

static bool
has_ordered_index(Relation table, const char *column)
{
	AttrNumber number = get_attnum(RelationGetRelid(table), column);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
				 index->rd_index->indkey.values[0] == number &&
				 RelationGetIndexPredicate(index) == NIL;
		index_close(index, AccessShareLock);
	}
	return found;
}

WmEstimate
wm_estimate_table(Oid relid, const char *column)
{
	WmEstimate estimate = {0};
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);
		BlockNumber pages;
		double rows;
		double all_visible;

		estimate_rel_size(table, NULL, &pages, &rows, &all_visible);
		estimate.rows += Max(rows, 0);
		if (table->rd_rel->relkind == RELKIND_RELATION)
		{
			estimate.pages += pages;
			if (column != NULL && !has_ordered_index(table, column))
				estimate.unindexed_pages += pages;
		}
		table_close(table, NoLock);
	}
	return estimate;
}
