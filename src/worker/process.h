/*
 * What the launcher and the workers share as background processes.
 */
#ifndef WM_PROCESS_H
#define WM_PROCESS_H

/* Sets aside the server's and the database's defaults that would break a background process. */
extern void wm_override_defaults(void);

/* Reloads the settings if the server has. */
extern void wm_obey_signals(void);

/* Waits for the latch, or for that many microseconds. */
extern void wm_nap(int64 length);

/*
 * Runs "work" in a transaction of its own. Returns NULL, or the error in the current memory context
 * after rolling back. The error is logged, unless it only says that a lock was not available.
 */
extern ErrorData *wm_in_transaction(void (*work)(void *arg), void *arg);

typedef enum WmPresence
{
	WM_PRESENT,
	WM_ABSENT,
	WM_BEING_DROPPED
} WmPresence;

/* If the extension is present, keeps it so until the transaction ends. */
extern WmPresence wm_hold_extension(void);

#endif
