/*
 * The watermark in shared memory. See marks.h.
 *
 * Nothing happens at commit. A flush changes the state row and then invalidates the copy. A writer
 * that finds no copy reads the row, and shares it only if no one is changing it and no
 * invalidation came in between. So the copy is never ahead of a commit, nor behind one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "state/cuts.h"
#include "state/marks.h"
#include "storage/streams.h"

static void
share_marks(WmSlotKey key, const WmMarks *marks, uint64 generation)
{
	WmSlot *slot = wm_slot_write(key);

	if (slot->marks_generation <= generation)
	{
		slot->marks = *marks;
		slot->marks_valid = true;
	}
	wm_slot_release(slot);
}

static ArrayType *
copy_for_transaction(ArrayType *array)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ArrayType *copy = DatumGetArrayTypePCopy(PointerGetDatum(array));

	MemoryContextSwitchTo(caller);
	return copy;
}

bool
wm_read_marks(const WmStream *stream, WmMarks *marks, ArrayType **held_cuts)
{
	uint64 generation = pg_atomic_read_u64(wm_marks_generation);
	const WmSlot *slot = wm_slot_read(wm_stream_key(stream));
	bool valid = slot != NULL && slot->marks_valid;
	WmStreamStateRow state;
	WmScan *scan;
	bool in_doubt;

	*held_cuts = NULL;
	if (valid)
		*marks = slot->marks;
	if (slot != NULL)
		wm_slot_release(slot);
	if (valid)
		return true;

	pg_read_barrier();
	scan = wm_scan_stream_state(stream->id, NULL);
	if (!wm_scan_next(scan, &state))
		wm_damaged("no state row");
	*marks = (WmMarks){state.version, state.watermark, state.common.final_cut, state.next_close,
					   state.writer_epoch};
	in_doubt = wm_scan_row_in_doubt(scan);
	if (wm_any_own_cut_is_held(state.own_cuts))
		*held_cuts = copy_for_transaction(state.own_cuts);
	else if (!in_doubt && !wm_scan_row_is_ours(scan))
		share_marks(wm_stream_key(stream), marks, generation);
	wm_scan_end(scan);
	return !in_doubt;
}

WmStreamStateRow
wm_load_state(int32 stream_id)
{
	WmStreamStateRow state;

	if (!wm_find_stream_state(stream_id, NULL, &state))
		wm_damaged("no state row");
	return state;
}

void
wm_save_state(WmStreamStateRow *state)
{
	WmSlot *slot;

	wm_write_stream_state(state);
	CommandCounterIncrement();

	slot = wm_slot_write(wm_slot_key(state->stream_id));
	slot->marks_valid = false;
	slot->marks_generation = pg_atomic_add_fetch_u64(wm_marks_generation, 1);
	wm_slot_release(slot);
}
