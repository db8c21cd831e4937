/*
 * A worker's housekeeping. Both functions are for wm_in_transaction.
 */
#ifndef WM_TIDY_H
#define WM_TIDY_H

/* Vacuums those tables of wm_catalog that have gathered many dead rows. */
extern void wm_vacuum_queues(void *unused);

/* Forgets the slots of this database's streams and triggers that no longer exist. */
extern void wm_forget_dropped(void *unused);

#endif
