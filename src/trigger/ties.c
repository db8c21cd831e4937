/*
 * The aids for working through many rows of one time. See ties.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/owner.h"
#include "trigger/ties.h"

#define TIDS_AT_A_TIME 1024

/* The fingerprints outgrow the processor's cache, so each slot is asked for this far ahead. */
#define LOOKAHEAD 16

/* The latest subtransaction of this transaction to have taken fingerprints, if any has. */
static SubTransactionId taken_in = InvalidSubTransactionId;
static uint64 rollbacks;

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

/* Another process may roll a prepared transaction back. */
static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		rollbacks += taken_in != InvalidSubTransactionId;
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_COMMIT)
		taken_in = InvalidSubTransactionId;
}

/* One that began later, as a handler's does, has written none of those blocks. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	rollbacks += event == SUBXACT_EVENT_ABORT_SUB && self <= taken_in;
}

bool
wm_fingerprints_are_of(const WmTies *ties, TimestampTz time)
{
	return ties->slots > 0 && ties->fingerprinted_time == time && ties->rollbacks == rollbacks;
}

void
wm_finish_fingerprints(WmTies *ties, TimestampTz time)
{
	static bool registered = false;

	if (!registered)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		registered = true;
	}
	taken_in = Max(taken_in, GetCurrentSubTransactionId());
	ties->fingerprinted_time = time;
	ties->rollbacks = rollbacks;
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
	ties->entries = 0;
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

static inline void
prefetch_slot(const WmTies *ties, const WmIdentity *identity)
{
	__builtin_prefetch(&ties->fingerprints[identity->digest[0] & (ties->slots - 1)]);
}

void
wm_add_fingerprints(WmTies *ties, const WmIdentity *identities, int count)
{
	for (int i = 0; i < count; i++)
	{
		prefetch_slot(ties, &identities[Min(i + LOOKAHEAD, count - 1)]);
		*find_slot(ties, &identities[i]) = fingerprint_of(&identities[i]);
	}
	ties->entries += count;
}

int
wm_count_without_fingerprint(const WmTies *ties, const WmFoundRow *rows, int count)
{
	int without = 0;

	for (int i = 0; i < count; i++)
	{
		prefetch_slot(ties, &rows[Min(i + LOOKAHEAD, count - 1)].identity);
		without += *find_slot(ties, &rows[i].identity) == 0;
	}
	return without;
}
