/*
 * What this process remembers of a trigger. See memo.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/hash_table.h"
#include "compat.h"
#include "trigger/memo.h"
#include "trigger/ties.h"

static HTAB *memos;

static void
free_plan(WmMemo *memo)
{
	if (memo->plan != NULL)
		SPI_freeplan(memo->plan);
	if (memo->query != NULL)
		pfree(memo->query);
	memo->plan = NULL;
	memo->query = NULL;
}

static void
forget(WmMemo *memo)
{
	free_plan(memo);
	wm_forget_ties(memo);
	if (memo->floor.writers != NULL)
		pfree(memo->floor.writers);
	(void) hash_search(memos, &memo->id, HASH_REMOVE, NULL);
}

WmMemo *
wm_find_memo(int32 id)
{
	return memos != NULL ? hash_search(memos, &id, HASH_FIND, NULL) : NULL;
}

WmMemo *
wm_memo(const WmTriggerRow *trigger)
{
	WmSlotKey slot = wm_slot_key(trigger->id);
	WmMemo *memo = wm_find_memo(trigger->id);

	if (memo != NULL && memo->salt == trigger->salt && memo->slot.installation == slot.installation)
		return memo;
	if (memo != NULL)
		forget(memo);
	if (memos == NULL)
		memos =
			wm_hash_table("watermark triggers", sizeof(int32), sizeof(WmMemo), TopMemoryContext);
	memo = hash_search(memos, &trigger->id, HASH_ENTER, NULL);
	*memo = (WmMemo){.id = trigger->id, .salt = trigger->salt, .slot = slot, .version = -1};
	return memo;
}

void
wm_memo_set_plan(WmMemo *memo, const char *query, Oid bound_type, SPIPlanPtr plan)
{
	free_plan(memo);
	memo->query = MemoryContextStrdup(TopMemoryContext, query);
	memo->bound_type = bound_type;
	SPI_keepplan(plan);
	memo->plan = plan;
}

WmFloor
wm_memo_floor(const WmMemo *memo)
{
	return (WmFloor){memo->floor.time, memo->floor.next,
					 DatumGetArrayTypePCopy(PointerGetDatum(memo->floor.writers))};
}

void
wm_memo_set_floor(WmMemo *memo, const WmProgressRow *progress)
{
	Size size = VARSIZE(progress->floor.writers);
	ArrayType *writers = MemoryContextAlloc(TopMemoryContext, size);

	memcpy(writers, progress->floor.writers, size);
	if (memo->floor.writers != NULL)
		pfree(memo->floor.writers);
	memo->floor = (WmFloor){progress->floor.time, progress->floor.next, writers};
	memo->version = progress->version;
}

void
wm_keep_memos(const List *triggers)
{
	HASH_SEQ_STATUS scan;
	WmMemo *memo;

	if (memos == NULL)
		return;
	hash_seq_init(&scan, memos);
	while ((memo = hash_seq_search(&scan)) != NULL)
	{
		bool exists = false;

		for (int i = 0; i < list_length(triggers) && !exists; i++)
			exists = ((WmTriggerRow *) list_nth(triggers, i))->id == memo->id;
		if (!exists)
			forget(memo);
	}
}
