/*
 * The aids for working through many rows of one time. See ties.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/owner.h"
#include "trigger/ties.h"

#define TIDS_AT_A_TIME 1024

void
wm_forget_ties(WmMemo *memo)
{
	if (memo->ties != NULL)
		MemoryContextDelete(memo->ties->memory);
	memo->ties = NULL;
}

void
wm_resume_ties(WmMemo *memo, TimestampTz time)
{
	if (memo->ties == NULL || memo->ties->time != time)
	{
		MemoryContext memory;

		wm_forget_ties(memo);
		memory = AllocSetContextCreate(TopMemoryContext, "watermark ties", ALLOCSET_SMALL_SIZES);
		memo->ties = MemoryContextAlloc(memory, sizeof(WmTies));
		*memo->ties = (WmTies){memory, time};
	}
	memo->ties->polls++;
}

WmTies *
wm_aided_ties(const WmMemo *memo)
{
	return memo->ties != NULL && memo->ties->polls > 1 ? memo->ties : NULL;
}

static int
by_tid(const void *a, const void *b)
{
	return ItemPointerCompare((ItemPointer) a, (ItemPointer) b);
}

static Portal
open_tids(const WmPolled *polled, Datum value)
{
	Oid type = getBaseType(TupleDescAttr(polled->columns, polled->time_column - 1)->atttypid);

	return SPI_cursor_open_with_args(
		NULL,
		psprintf("SELECT s.ctid FROM ONLY %s s WHERE s.%s OPERATOR(pg_catalog.=) $1",
				 wm_qualified_name(RelationGetRelid(polled->relation)),
				 quote_identifier(polled->trigger->time_column)),
		1, &type, &value, NULL, true, CURSOR_OPT_NO_SCROLL);
}

bool
wm_list_ties(WmTies *ties, const WmPolled *polled, Datum value)
{
	StringInfoData tids;
	Portal portal;
	bool is_sorted = true;

	if (!wm_is_plain_table(polled) || pg_class_aclcheck(RelationGetRelid(polled->relation),
														GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		return false;
	if (ties->tids != NULL)
		return true;

	initStringInfo(&tids);
	portal = open_tids(polled, value);
	for (uint64 count = TIDS_AT_A_TIME;
		 count == TIDS_AT_A_TIME && tids.len / sizeof(ItemPointerData) < WM_MOST_AIDED_TIES;)
	{
		SPI_cursor_fetch(portal, true, TIDS_AT_A_TIME);
		count = SPI_processed;
		for (uint64 i = 0; i < count; i++)
		{
			bool is_null;
			char *tid = DatumGetPointer(
				heap_getattr(SPI_tuptable->vals[i], 1, SPI_tuptable->tupdesc, &is_null));

			is_sorted &=
				tids.len == 0 || by_tid(tids.data + tids.len - sizeof(ItemPointerData), tid) < 0;
			appendBinaryStringInfo(&tids, tid, sizeof(ItemPointerData));
		}
		SPI_freetuptable(SPI_tuptable);
	}
	SPI_cursor_close(portal);

	ties->tid_count = tids.len / (int) sizeof(ItemPointerData);
	if (!is_sorted)
		qsort(tids.data, ties->tid_count, sizeof(ItemPointerData), by_tid);
	ties->tids = memcpy(MemoryContextAlloc(ties->memory, tids.len), tids.data, tids.len);
	pfree(tids.data);
	return true;
}

void
wm_clear_fingerprints(WmTies *ties, int64 count)
{
	uint32 slots = pg_nextpower2_32((uint32) Min(4 * count + 1, 2 * WM_MOST_AIDED_TIES));

	if (ties->fingerprints != NULL)
		pfree(ties->fingerprints);
	ties->fingerprints = NULL;
	ties->slots = 0;
	ties->last_block = 0;
	ties->blocks_hash = 0;
	ties->fingerprints = MemoryContextAllocZero(ties->memory, slots * sizeof(uint32));
	ties->slots = slots;
}

/* Never 0. The other half of the digest's first word picks the slot. */
static inline uint32
fingerprint_of(const WmIdentity *identity)
{
	return (uint32) (identity->digest[0] >> 32) | 1;
}

static inline uint32 *
find_slot(const WmTies *ties, const WmIdentity *identity)
{
	for (uint32 at = (uint32) identity->digest[0];; at++)
	{
		uint32 *slot = &ties->fingerprints[at & (ties->slots - 1)];

		if (*slot == 0 || *slot == fingerprint_of(identity))
			return slot;
	}
}

void
wm_add_fingerprint(WmTies *ties, const WmIdentity *identity)
{
	*find_slot(ties, identity) = fingerprint_of(identity);
}

bool
wm_has_fingerprint(const WmTies *ties, const WmIdentity *identity)
{
	return *find_slot(ties, identity) != 0;
}
