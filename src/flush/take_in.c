/*
 * Taking the journal into the stores and the totals. See take_in.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "flush/methods.h"
#include "flush/take_in.h"
#include "merge/fold.h"
#include "state/unread.h"
#include "storage/arrays.h"
#include "time/clock.h"

void
wm_take_in_panes(WmFlush *flush, const WmPaneSet *set)
{
	WmStore store = wm_flush_store(flush, set->rollup);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark pane", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	/* Quiet begins now, and not when a long flush began. */
	flush->clock = wm_clock();
	flush->changed = true;
	wm_act_for(flush, set->rollup);
	foreach(cell, set->panes)
	{
		const WmLocalPane *pane = lfirst(cell);

		if (pane->groups == NULL)
			continue;
		wm_methods(set->rollup)->add(flush, &store, pane);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	CommandCounterIncrement();
}

static void
spill_to_store(const WmPaneSet *set, void *flush)
{
	wm_take_in_panes(flush, set);
}

static void
add_to_totals(WmFlush *flush, const int64 *verdicts)
{
	int64 recent[WM_RECENT_LENGTH] = {0};
	int64 bad = verdicts[WM_TOO_LATE] + verdicts[WM_FUTURE] + verdicts[WM_INVALID];
	int length;
	const int64 *stored = wm_array_values(flush->state.recent, &length);

	for (int i = 0; i < WM_VERDICTS; i++)
		flush->state.totals[i] += verdicts[i];
	if (length == WM_RECENT_LENGTH)
		memcpy(recent, stored, sizeof(recent));
	wm_recent_add(recent, flush->clock, bad + verdicts[WM_ON_TIME] + verdicts[WM_LATE], bad);
	flush->state.recent = wm_make_array(recent, WM_RECENT_LENGTH, INT8OID);
	flush->state.last_event_at = flush->clock;
	flush->changed = true;
}

static void
act_for_rollup(const WmRollup *rollup, void *flush)
{
	wm_act_for(flush, rollup);
}

WmTally
wm_take_in_journal(WmFlush *flush, Snapshot snapshot)
{
	WmFold fold = {
		.deletes = true, .begin_rollup = act_for_rollup, .spill = spill_to_store, .arg = flush};
	bool any;

	wm_fold_begin(&fold, flush->stream);
	any = wm_fold_journal(&fold, &flush->state, snapshot);
	flush->state.unread = wm_unread_after(snapshot);
	wm_fold_end(&fold);
	if (any)
		add_to_totals(flush, fold.tally.verdicts);
	return fold.tally;
}
