/*
 * Rows whose delivery failed: setting them aside, trying them again, and giving up.
 *
 * Everything here needs the poll lock. The first three run as the trigger's creator.
 */
#ifndef WM_TRIGGER_RETRY_H
#define WM_TRIGGER_RETRY_H

#include "trigger/tally.h"
#include "trigger/target.h"

#define WM_MAX_RETRY_WAIT USECS_PER_MINUTE

extern void wm_set_aside(const WmPolled *polled, WmProgressRow *progress, HeapTuple row,
						 WmArrival arrival, const char *error);

/* Makes a dead letter of a row that no handler has had. */
extern void wm_keep_as_letter(const WmPolled *polled, WmProgressRow *progress, HeapTuple row,
							  TimestampTz time, const char *reason, const char *detail);

/* Delivers the row, sets it aside for longer, or makes it a dead letter. */
extern void wm_retry(const WmPolled *polled, WmTarget *target, WmProgressRow *progress,
					 WmRetryRow *retry);

/* A row from its image, as in the "exact" of a dead letter. A WmRowMaker. */
extern HeapTuple wm_row_from_image(const WmPolled *polled, void *image, int unused);

/* Follows a column's new name (NULL: its drop) in the rows set aside, and in the dead letters. */
extern void wm_rename_kept_column(const WmTriggerRow *trigger, const char *from, const char *to);

/* Whether any of its rows is set aside, or is a dead letter. */
extern bool wm_has_undelivered_rows(const WmTriggerRow *trigger);

extern void wm_delete_trigger_letters(const char *name);

#endif
