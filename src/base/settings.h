/*
 * The extension's settings.
 */
#ifndef WM_SETTINGS_H
#define WM_SETTINGS_H

#include "datatype/timestamp.h"

/* What a stream does with the rows of a dump that comes without its state. */
typedef enum WmRestoredRows
{
	WM_RESTORED_REFUSE,
	WM_RESTORED_COUNT,
	WM_RESTORED_SKIP
} WmRestoredRows;

extern int wm_restored_rows; /* a WmRestoredRows */
extern int wm_max_memory_kb;
extern int wm_max_workers;
extern int wm_backfill_rows;
extern int wm_loose_panes;
extern bool wm_enabled;
extern TimestampTz wm_fixed_clock; /* -infinity unless set; only time/clock.c reads it */

/* False when the library was loaded on demand. It then has no settings and no shared memory. */
extern bool wm_preloaded;

extern void wm_define_settings(void);
extern void wm_require_preload(void);

/*
 * Turns a race into a repeatable test: with watermark.wait_points on, waits while another session
 * holds pg_advisory_lock(hashtext(name)).
 */
extern void wm_wait_point(const char *name);

#endif
