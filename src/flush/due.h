/*
 * What a flush tells the triggers that fire on a rollup's windows.
 *
 * Such a trigger never searches the result table. Whoever writes rows there leaves it a note, in
 * the same transaction, of the stretch of windows written. The trigger reads those rows once their
 * windows are closed or final, and then deletes the note. So a group that first appears in an old
 * window is found at the cost of that window, and retention need only stay behind the notes.
 *
 * A flush inserts notes without the poll lock. Changing or deleting one takes that lock, except for
 * a WM_DUE_HALTED, which only a flush touches.
 */
#ifndef WM_FLUSH_DUE_H
#define WM_FLUSH_DUE_H

#include "flush/frame.h"
#include "storage/trigger_rows.h"

#define WM_WRITTEN_STRETCHES 8

/* Covers the windows of some result rows, and may cover more. Starts as zeros. */
typedef struct WmWritten
{
	int count;
	WmDueRow stretches[WM_WRITTEN_STRETCHES];
} WmWritten;

extern void wm_add_written(WmWritten *written, WmWindow window);

/* Leaves the notes for rows that this flush has written. */
extern void wm_note_written(const WmFlush *flush, const WmRollup *rollup, const WmWritten *written);

/* And for rows that may be anywhere in a result table, with any flush_id. */
extern void wm_note_written_by_hand(Oid relid);
extern WmDueRow wm_everything_due(int32 trigger_id, WmDueKind kind);

/* At the end of a flush: halts the triggers of failed rollups, and wakes the others. */
extern void wm_tell_triggers(const WmFlush *flush);

/* Halts the triggers of every level above, until a flush has published that level. */
extern void wm_halt_triggers_above(const WmFlush *flush, const WmRollup *rollup);

/*
 * Retention would delete rows through that time. Returns it, or an earlier one if a trigger has yet
 * to read some of them.
 */
extern TimestampTz wm_hold_for_triggers(const WmRollup *rollup, TimestampTz through);

/*
 * Sorts notes by first_end, and joins those that overlap, and all that begin after "bound". Those
 * that begin behind the trigger's floor stay apart from the rest, and so keep their "since".
 */
extern List *wm_join_notes(List *notes, TimestampTz floor, TimestampTz bound);

/* Sorts both lists. */
extern bool wm_same_notes(List *some, List *others);

/* Stores these WmDueRows in place of those. Needs the poll lock. */
extern void wm_replace_notes(const List *old, const List *notes);

#endif
