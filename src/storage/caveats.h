/*
 * Caveats: the stretches of time in which a rollup's results cannot be checked against, or computed
 * again from, the rows that the stream's table holds.
 *
 * Stretches of one kind never overlap or touch. They are written under the stream's flush lock.
 * Until the extension is updated there is no table for them: none is found, and none is kept.
 */
#ifndef WM_STORAGE_CAVEATS_H
#define WM_STORAGE_CAVEATS_H

#include "utils/snapshot.h"

#include "time/spans.h"
#include "time/window.h"

/* These numbers are stored. */
typedef enum WmCaveat
{
	WM_UNCLEAN = 1,   /* a stored row may be neither counted as it stands, nor a dead letter */
	WM_UNCHECKED = 2, /* rows may never have been counted; it is clean where their numbers agree */
	WM_PURGED = 3,    /* counted rows have been removed, and their results kept */
	WM_IN_PARTS = 4,  /* counted rows have been in child tables, which can go without a trace */
	WM_EDITED = 5     /* it is unclean by a change to its rows, which may be why some are missing */
} WmCaveat;

/* The stretches that overlap the range, whole and tidy. */
extern WmSpans wm_caveats(int32 rollup_id, WmCaveat kind, Snapshot snapshot, WmWindow range);

extern void wm_add_caveat(int32 rollup_id, WmCaveat kind, WmWindow span);

/* Adds each as both WM_UNCLEAN and WM_EDITED, once it has tidied them. */
extern void wm_add_edited_spans(int32 rollup_id, WmSpans *spans);

/* Takes the span out of the stretches of every kind. Returns whether it was in any. */
extern bool wm_remove_caveats(int32 rollup_id, WmWindow span);

#endif
