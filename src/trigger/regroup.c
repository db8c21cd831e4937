/*
 * Carrying the triggers that fire on a rollup's windows over a change of its keys. See trigger.h.
 *
 * The groups of a window that has fired are split or joined, and none has its old identity. So each
 * trigger first fires all that is due, and afterwards takes every row that is due as having fired.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/siphash.h"
#include "catalog/locks.h"
#include "flush/expired.h"
#include "flush/withheld.h"
#include "storage/streams.h"
#include "storage/triggers.h"
#include "trigger/beneath.h"
#include "trigger/delivered.h"
#include "trigger/fire.h"
#include "trigger/identity.h"
#include "trigger/windows.h"

static void
require_fired_just_what_is_due(const WmPolled *polled, void *unused)
{
	const WmStream *stream = wm_stream_of_polled(polled);
	const WmRollup *rollup = wm_rollup_of_polled(stream, polled);
	WmBounds bounds = wm_bounds_of(stream, rollup, NULL);

	if (wm_load_progress(polled->trigger)->reached > wm_firing_bound(polled->trigger, bounds))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot change the keys of rollup \"%s\" now",
					   RelationGetRelationName(polled->relation)),
				errdetail("Trigger \"%s\" has fired on windows that have opened again.",
						  polled->trigger->name),
				errhint("Wait until the watermark has passed them, or drop the trigger."));
	if (wm_any_withheld(rollup->id, SnapshotSelf) ||
		wm_levels_withholding(stream, rollup, SnapshotSelf) != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot change the keys of rollup \"%s\" now",
					   RelationGetRelationName(polled->relation)),
				errdetail("Trigger \"%s\" waits for a withheld result, and would never fire on it.",
						  polled->trigger->name),
				errhint("Redrive or discard the result_error letters in wm_dead_letters first."));
}

void
wm_triggers_before_regrouping(Oid relid)
{
	ListCell *cell;

	foreach(cell, wm_window_triggers(relid))
	{
		const WmTriggerRow *trigger;

		wm_refuse_in_poll("wm_alter_rollup()");
		if ((trigger = wm_lock_trigger(lfirst(cell))) == NULL)
			continue;
		wm_lock_trigger_definition(trigger->id);
		wm_drain_trigger(trigger);
		wm_with_polled(trigger, require_fired_just_what_is_due, NULL);
	}
}

/* The windows that retention has deleted have no rows to pass over, and a refresh may bring them
 * back. */
static void
raise_floor_over_expired(const WmPolled *polled, WmProgressRow *progress)
{
	const WmStream *stream = wm_stream_of_polled(polled);
	const WmRollup *rollup = wm_rollup_of_polled(stream, polled);
	TimestampTz final = wm_bounds_of(stream, rollup, NULL).final;
	WmStreamStateRow state;
	ListCell *cell;

	if (!wm_find_stream_state(stream->id, NULL, &state))
		return;
	foreach(cell, wm_expired_spans(&state, rollup))
	{
		TimestampTz end = ((const WmExpired *) lfirst(cell))->span.end;

		progress->floor.time = Max(progress->floor.time, wm_time_add(Min(end, final), 1));
	}
}

static void
pass_over(const WmPolled *polled, void *unused)
{
	WmPoll poll = {polled, wm_load_progress(polled->trigger), .room = PG_INT32_MAX};

	raise_floor_over_expired(polled, poll.progress);
	wm_pass_over_windows(&poll);
	wm_save_progress(poll.progress);
}

/*
 * The salt changes by this for the old keys and for the new. So no group passes for one of other
 * keys, and if the old keys come back, so do the identities of their groups.
 */
static int64
salt_of_keys(const WmTriggerRow *trigger)
{
	uint64 digest[2] = {0};
	ListCell *cell;

	foreach(cell, trigger->identity_columns)
		wm_siphash(digest[0], digest[1], lfirst(cell), strlen(lfirst(cell)), digest);
	return (int64) digest[0];
}

void
wm_triggers_after_regrouping(Oid relid)
{
	ListCell *cell;

	foreach(cell, wm_window_triggers(relid))
	{
		WmTriggerRow *trigger = lfirst(cell);
		WmPolled *polled = wm_open_polled(trigger);

		trigger->salt ^= salt_of_keys(trigger);
		wm_choose_key(polled, trigger);
		trigger->salt ^= salt_of_keys(trigger);
		wm_close_polled(polled);
		wm_save_trigger(trigger);
		wm_with_polled(trigger, pass_over, NULL);
	}
}
