/*
 * Planning a read of a live view.
 */
#ifndef WM_LIVE_PLAN_H
#define WM_LIVE_PLAN_H

/* Once, when the library is preloaded. */
extern void wm_register_live_scan(void);

#endif
