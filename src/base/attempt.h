/*
 * Running something that may fail, and carrying on.
 */
#ifndef WM_ATTEMPT_H
#define WM_ATTEMPT_H

/*
 * Runs "work" in a subtransaction and in the current memory context. Returns NULL, or the error
 * after rolling back. An error that is no fault of the data (a cancel, a deadlock, a shortage of
 * memory or disk, damaged storage) is raised again instead.
 */
extern ErrorData *wm_attempt(void (*work)(void *arg), void *arg);

/* The same, but returns the errors whose SQLSTATE "catches" accepts; all of them if it is NULL. */
extern ErrorData *wm_attempt_catching(void (*work)(void *arg), void *arg,
									  bool (*catches)(int code));

/* As pg_trigger_depth(). */
extern int wm_trigger_depth(void);

/*
 * For "catches": within how many of the attempt's triggers, one in another, the error was raised.
 */
extern int wm_triggers_behind_error(void);

/* For "catches": the errors that wm_attempt returns. */
extern bool wm_is_fault_of_data(int code);

/* For "catches": all but a cancel or a shutdown. */
extern bool wm_is_not_interrupt(int code);

#endif
