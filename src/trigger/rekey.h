/*
 * Changing how a trigger tells rows apart, without delivering any again.
 */
#ifndef WM_TRIGGER_REKEY_H
#define WM_TRIGGER_REKEY_H

#include "storage/trigger_rows.h"
#include "trigger/polled.h"

/*
 * Rewrites the record of delivered rows for a new key, time_unit or time_zone. Needs the poll lock.
 * The caller saves the progress.
 */
extern void wm_rekey(const WmTriggerRow *before, const WmPolled *after, WmProgressRow *progress);

#endif
