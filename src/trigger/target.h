/*
 * Handing rows to a trigger's handler or stream. Everything here runs as its creator.
 */
#ifndef WM_TRIGGER_TARGET_H
#define WM_TRIGGER_TARGET_H

#include "trigger/polled.h"

typedef struct WmTarget WmTarget;

/* Makes the i-th row of a batch, in the source's layout. It may run user code, and fail. */
typedef HeapTuple (*WmRowMaker)(const WmPolled *polled, void *rows, int i);

/* Raises an error when no row could be delivered: the target is missing, unfit or forbidden. */
extern WmTarget *wm_open_target(const WmPolled *polled);

/* How many rows are worth handing over together. */
extern int wm_batch_size(const WmTarget *target);

/* Delivers all of the rows and returns NULL, or none and returns the error's message. */
extern char *wm_deliver(WmTarget *target, WmRowMaker make_row, void *rows, int count);

#endif
