/*
 * Keeping windows final when the final cut goes back past state that is already forgotten.
 */
#ifndef WM_SEAL_H
#define WM_SEAL_H

#include "flush/frame.h"

/* Call it with the new watermark in the state, and the old final_before. */
extern void wm_seal_forgotten_windows(WmFlush *flush, const WmStreamStateRow *before);

#endif
