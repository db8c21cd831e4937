/*
 * The rows that this transaction has deleted. See deleted.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "base/hash_table.h"
#include "ingest/deleted.h"

typedef struct Deleted
{
	WmDigest row;
	int64 count;
} Deleted;

/* What a subtransaction has done to a count, to be undone if it aborts. */
typedef struct Step
{
	Deleted *deleted;
	SubTransactionId owner;
	int32 added;
} Step;

/* Both are in TopTransactionContext. The steps are an array, oldest first. */
static HTAB *rows;
static Step *steps;
static int64 step_count;
static int64 step_capacity;

static void
on_transaction(XactEvent event, void *arg)
{
	rows = NULL;
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	if (rows == NULL)
		return;
	if (event == SUBXACT_EVENT_COMMIT_SUB && parent == TopSubTransactionId)
		step_count = 0;
	for (;
		 event == SUBXACT_EVENT_ABORT_SUB && step_count > 0 && steps[step_count - 1].owner >= self;
		 step_count--)
		steps[step_count - 1].deleted->count -= steps[step_count - 1].added;
}

static void
begin_remembering(void)
{
	static bool registered = false;

	if (!registered)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		registered = true;
	}
	step_count = 0;
	step_capacity = 16;
	steps = MemoryContextAlloc(TopTransactionContext, step_capacity * sizeof(Step));
	rows = wm_hash_table("watermark deleted rows", sizeof(WmDigest), sizeof(Deleted),
						 TopTransactionContext);
}

static void
add_to_count(Deleted *deleted, int32 added)
{
	if (IsSubTransaction())
	{
		if (step_count == step_capacity)
		{
			steps = repalloc_huge(steps, 2 * step_capacity * sizeof(Step));
			step_capacity *= 2;
		}
		steps[step_count++] = (Step){deleted, GetCurrentSubTransactionId(), added};
	}
	deleted->count += added;
}

bool
wm_has_deleted_rows(void)
{
	return rows != NULL;
}

void
wm_note_deleted_row(WmDigest row)
{
	Deleted *deleted;
	bool found;

	if (rows == NULL)
		begin_remembering();
	deleted = hash_search(rows, &row,
						  hash_get_num_entries(rows) < WM_MAX_DELETED_ROWS ? HASH_ENTER : HASH_FIND,
						  &found);
	if (deleted == NULL)
		return;
	if (!found)
		deleted->count = 0;
	add_to_count(deleted, 1);
}

bool
wm_take_deleted_row(WmDigest row)
{
	Deleted *deleted = rows == NULL ? NULL : hash_search(rows, &row, HASH_FIND, NULL);

	if (deleted == NULL || deleted->count == 0)
		return false;
	add_to_count(deleted, -1);
	return true;
}
