/*
 * Results that are withheld beneath a stack. See beneath.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "aggregate/groups.h"
#include "catalog/stack.h"
#include "flush/withheld.h"
#include "storage/letters.h"
#include "storage/streams.h"
#include "trigger/beneath.h"
#include "trigger/windows.h"

typedef struct Level
{
	const WmRollup *top;
	const WmRollup *rollup;
	Snapshot snapshot;
	int keys[WM_MAX_KEYS]; /* which of this rollup's keys each of the top's is, or -1 */

	/* The results that are withheld in one window of the top. */
	MemoryContext home;
	WmWindow window;
	WmGroups *groups; /* by the top's keys, with NULL for those that this rollup lacks */
	bool is_any_group;
} Level;

static bool
any_withheld_beneath(const WmRollup *rollup, Snapshot snapshot)
{
	WmRollupRow row;
	WmRollupRow beneath;

	if (!wm_is_stacked(rollup) || !wm_find_rollup_row_by_id(rollup->id, &row))
		return false;
	for (; wm_find_beneath(&row, &beneath); row = beneath)
	{
		if (wm_any_withheld(beneath.id, snapshot))
			return true;
	}
	return false;
}

/* wm_lock_polled_rollup has locked every level. */
static const WmRollup *
open_beneath(const WmStream *stream, const WmRollup *above)
{
	WmRollupRow row;
	const WmStream *opened = wm_find_rollup_row_by_id(above->beneath_id, &row)
								 ? wm_open_rollup(stream->relid, &row)
								 : NULL;

	if (opened == NULL)
		elog(ERROR, "could not open the rollup beneath rollup %u", above->relid);
	return wm_stream_rollup(opened, row.id);
}

List *
wm_levels_withholding(const WmStream *stream, const WmRollup *rollup, Snapshot snapshot)
{
	int count = rollup->plan.layout.keys.count;
	Level level = {rollup, rollup, snapshot};
	List *levels = NIL;

	for (int i = 0; i < count; i++)
		level.keys[i] = i;
	while (any_withheld_beneath(level.rollup, snapshot))
	{
		const WmRollup *above = level.rollup;

		level.rollup = open_beneath(stream, above);
		for (int i = 0; i < count; i++)
			level.keys[i] =
				level.keys[i] < 0 ? -1 : wm_key_beneath(above, level.rollup, level.keys[i]);
		level.home = AllocSetContextCreate(CurrentMemoryContext, "watermark withheld",
										   ALLOCSET_DEFAULT_SIZES);
		levels = lappend(levels, memcpy(palloc(sizeof(Level)), &level, sizeof(Level)));
	}
	return levels;
}

/* The values are in the order of the level's keys. */
static WmKey
key_at_top(const Level *level, const Datum *values, const bool *nulls)
{
	const WmKeyLayout *keys = &level->top->plan.layout.keys;
	StringInfo packed = makeStringInfo();

	for (int i = 0; i < keys->count; i++)
	{
		int own = level->keys[i];

		(void) wm_key_pack(&keys->columns[i], own < 0 ? 0 : values[own], own < 0 || nulls[own],
						   packed);
	}
	return wm_key(keys, packed->data, packed->len);
}

static void
read_withheld(Level *level, WmWindow window)
{
	const WmKeyLayout *keys = &level->rollup->plan.layout.keys;
	MemoryContext caller = MemoryContextSwitchTo(level->home);
	WmLetterRow letter;
	WmScan *scan;

	MemoryContextReset(level->home);
	level->window = window;
	level->groups = wm_groups_create(&level->top->plan.layout, level->home, 0);
	level->is_any_group = false;
	scan = wm_scan_withheld(level->rollup->id, level->snapshot, window.start, window.end);
	while (wm_scan_next(scan, &letter))
	{
		Datum values[WM_MAX_KEYS];
		bool nulls[WM_MAX_KEYS];

		wm_key_unpack(keys, wm_stored_key(letter.group_key, letter.group_hash), values, nulls);
		(void) wm_groups_find(level->groups, key_at_top(level, values, nulls));

		/* That is how a stacked rollup withholds a group whose keys it cannot compute. */
		level->is_any_group |=
			wm_is_stacked(level->rollup) && memchr(nulls, false, keys->count) == NULL;
	}
	wm_scan_end(scan);
	MemoryContextSwitchTo(caller);
}

static bool
lacks_result(Level *level, const WmPolled *polled, HeapTuple row, WmWindow window)
{
	Datum values[WM_MAX_KEYS];
	bool nulls[WM_MAX_KEYS];

	if (level->groups == NULL || level->window.start != window.start ||
		level->window.end != window.end)
		read_withheld(level, window);
	for (int i = 0; i < level->top->plan.layout.keys.count; i++)
	{
		int own = level->keys[i];

		if (own >= 0)
			values[own] = heap_getattr(row, wm_key_column(&level->top->plan, i), polled->columns,
									   &nulls[own]);
	}
	return level->is_any_group ||
		   wm_groups_lookup(level->groups, key_at_top(level, values, nulls)) != NULL;
}

bool
wm_lacks_result_beneath(const List *levels, const WmPolled *polled, HeapTuple row, WmWindow window)
{
	ListCell *cell;

	foreach(cell, levels)
	{
		if (lacks_result(lfirst(cell), polled, row, window))
			return true;
	}
	return false;
}
