/*
 * The work of one poll of a trigger that fires on windows.
 */
#ifndef WM_TRIGGER_FIRE_H
#define WM_TRIGGER_FIRE_H

#include "trigger/take.h"

/*
 * Delivers or sets aside the rows that are due. Returns the window_start at which it was cut short,
 * or WM_NEVER.
 */
extern WmPlace wm_fire_windows(WmPoll *poll);

/* Takes every row that is due, or has fired, as having fired, and delivers none. */
extern void wm_pass_over_windows(WmPoll *poll);

#endif
