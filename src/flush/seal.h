/*
 * Keeping windows final when the final cut goes back past state that is already forgotten.
 */
#ifndef WM_SEAL_H
#define WM_SEAL_H

#include "flush/frame.h"

/* Call it with the new watermark and final cuts in the state, and each old final_before. */
extern void wm_seal_forgotten_windows(WmFlush *flush, const WmStreamStateRow *before);

#endif
