/*
 * The result_error dead letters: one for each window and group whose latest result is withheld.
 */
#ifndef WM_WITHHELD_H
#define WM_WITHHELD_H

#include "merge/finish.h"
#include "time/spans.h"

extern bool wm_any_withheld(int32 rollup_id, Snapshot snapshot);

/* Records the row that the finisher has begun, or renews its letter. */
extern void wm_withhold(const WmStream *stream, const WmFinisher *finisher, WmWindow window,
						WmKey key, const char *failure);

/* Removes the letter, if there is one. */
extern void wm_release_withheld(const WmRollup *rollup, WmWindow window, WmKey key);

/* The time that the windows of the rollup's withheld results cover. Tidy. */
extern WmSpans wm_withheld_spans(const WmRollup *rollup);

#endif
