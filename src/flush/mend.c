/*
 * Keeping stored state right when its surroundings change. See mend.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "flush/convert.h"
#include "flush/expired.h"
#include "flush/mend.h"
#include "flush/methods.h"
#include "ingest/imports.h"
#include "state/checks.h"
#include "storage/caveats.h"
#include "storage/installation.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "time/zone_rules.h"

static void
rehash_withheld(WmFlush *flush, const WmRollup *rollup)
{
	WmScan *scan = wm_scan_withheld(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark letter", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmLetterRow letter;

	for (; wm_scan_next_kept(scan, &letter); MemoryContextReset(scratch))
	{
		WmKey key = wm_rehash_key(&rollup->plan.layout.keys, letter.group_key);

		if (key.hash == letter.group_hash)
			continue;
		letter.group_hash = key.hash;
		wm_save_letter(&letter);
		flush->changed = true;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
}

static void
check_hashes(WmFlush *flush, const WmRollup *rollup)
{
	WmStore store = wm_flush_store(flush, rollup);

	wm_act_for(flush, rollup);
	store.hashes_in_doubt = true;
	rehash_withheld(flush, rollup);
	if (!wm_is_stacked(rollup))
		wm_methods(rollup)->rehash(flush, &store);
	CommandCounterIncrement();
}

static void
describe_rollup(WmFlush *flush, const WmRollup *rollup)
{
	WmRollupRow row;

	(void) wm_find_rollup_row_by_id(rollup->id, &row);
	if (row.layouts == NULL)
		row.layouts = wm_describe_plan(&rollup->plan);
	if (row.zone_rules == NULL)
		row.zone_rules = wm_save_zone_rules(rollup->zone);
	wm_set_expired_spans(flush, rollup, wm_expired_spans(&flush->state, rollup));

	/* 0.1.0 took no note of rows that it had not counted, or that were put in by hand. */
	wm_add_caveat(rollup->id, WM_UNCHECKED, wm_times_of_stored_rows(flush));
	wm_act_for(flush, rollup);
	(void) wm_find_imports(rollup, &row, flush->state.watermark);
	wm_save_rollup_row(&row);
	wm_note_tzdata_taken(rollup->id);
	wm_flush_redefined(flush);
}

static void
mend_rollup(WmFlush *flush, const WmRollup *rollup, void *unused)
{
	bool describes = !rollup->is_described && wm_is_updated();
	bool hash_may_change = rollup->plan.layout.keys.hash_may_change;
	bool checks = (hash_may_change || !rollup->is_described) &&
				  !wm_hashes_are_checked(rollup, flush->state.flush_id);

	if (checks && hash_may_change)
		check_hashes(flush, rollup);

	/* Without stored rules, only the stored panes can show a change: look once for each start. */
	if (wm_methods(rollup)->follow_zone != NULL &&
		(rollup->coming != NULL ? !wm_tzdata_may_be_stale(rollup->id)
								: !rollup->is_described && (checks || describes)))
		wm_methods(rollup)->follow_zone(flush, rollup->id);
	if (describes)
		describe_rollup(flush, wm_stream_rollup(flush->stream, rollup->id));

	if (checks)
		wm_note_hashes_checked(rollup, flush->state.flush_id,
							   !flush->changed && !flush->state_is_ours);
}

static bool
needs_a_look(const WmRollup *rollup)
{
	return !rollup->is_described || rollup->coming != NULL ||
		   rollup->plan.layout.keys.hash_may_change;
}

void
wm_mend_state(WmFlush *flush)
{
	for (int i = 0; i < wm_all_rollups(flush->stream); i++)
	{
		if (needs_a_look(&flush->stream->rollups[i]))
			wm_work_on_rollup(flush, i, mend_rollup, NULL);
	}
	wm_act_for_stream(flush);
	wm_convert_objects(flush);
}
