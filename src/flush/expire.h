/*
 * Forgetting: the state of final windows, and results and dead letters past their retention.
 */
#ifndef WM_EXPIRE_H
#define WM_EXPIRE_H

#include "flush/frame.h"

/*
 * Sets flush->safe_cuts, which stays NULL if nothing more can become final. For each of wm_all_cuts
 * it has the time by which no writer can add to a window any more. Must come before the snapshot
 * that takes in the journal.
 */
extern void wm_find_safe_cuts(WmFlush *flush);

/* Moves each final_before to its safe cut, and forgets. Closed windows must have been published. */
extern void wm_expire(WmFlush *flush);

/* Forgets one rollup's state behind final_before. */
extern void wm_forget_final(WmFlush *flush, const WmRollup *rollup);

/* Before a letter is deleted uncounted: a stored row is then neither counted nor a letter. */
extern void wm_note_letter_given_up(const WmStream *stream, const WmLetterRow *letter);

#endif
