/*
 * What this server has found out about the surroundings of state. See checks.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"

#include "compat.h"
#include "state/checks.h"
#include "state/shared.h"

static uint64
version_of(const WmRollup *rollup)
{
	return rollup->plan.layout.keys.hash_version + rollup->plan.layout.signature;
}

bool
wm_hashes_are_checked(const WmRollup *rollup, int64 flush_id)
{
	const WmSlot *slot = wm_slot_read(wm_slot_key(rollup->id));
	WmHashCheck check;

	if (slot == NULL)
		return false;
	check = slot->hash_check;
	wm_slot_release(slot);
	return check.passed && check.hash_version == version_of(rollup) && check.flush_id <= flush_id &&
		   (check.pid == 0 ||
			(check.pid == MyProcPid && check.transaction == WM_LOCAL_TRANSACTION_ID &&
			 SubTransactionIsActive(check.subtransaction)));
}

static void
set_check(const WmRollup *rollup, WmHashCheck check)
{
	WmSlot *slot = wm_slot_write(wm_slot_key(rollup->id));

	slot->hash_check = check;
	wm_slot_release(slot);
}

void
wm_note_hashes_checked(const WmRollup *rollup, int64 flush_id, bool committed)
{
	set_check(rollup, committed
						  ? (WmHashCheck){true, version_of(rollup), flush_id}
						  : (WmHashCheck){true, version_of(rollup), flush_id, MyProcPid,
										  WM_LOCAL_TRANSACTION_ID, GetCurrentSubTransactionId()});
}

void
wm_doubt_hashes(const WmRollup *rollup)
{
	set_check(rollup, (WmHashCheck){0});
}

void
wm_note_tzdata_taken(int32 id)
{
	WmSlot *slot = wm_slot_write(wm_slot_key(id));

	slot->tzdata_loaded_after = Max(slot->tzdata_loaded_after, MyStartTimestamp);
	wm_slot_release(slot);
}

bool
wm_tzdata_may_be_stale(int32 id)
{
	const WmSlot *slot = wm_slot_read(wm_slot_key(id));
	bool stale = slot != NULL && MyStartTimestamp < slot->tzdata_loaded_after;

	if (slot != NULL)
		wm_slot_release(slot);
	return stale;
}
