/*
 * Recognizing a restore, so that the rows of a dump count once.
 *
 * A whole dump carries the streams' state, in which its rows are counted already. Usually they load
 * before their table has triggers. They do not when the schema was restored first, or when
 * pg_restore --jobs lets a partitioned table's triggers overtake the rows of its partitions. And
 * rows that are restored without that state may be new to the stream or not: only the user knows.
 *
 * A session that loads the state holds a lock for as long as it goes on restoring. The jobs of one
 * pg_restore all stay connected until the last row has loaded, so each sees the others' locks.
 */
#ifndef WM_RESTORE_H
#define WM_RESTORE_H

/* Whether this session has the settings with which every output of pg_dump begins. */
extern bool wm_session_is_restoring(void);

/* Whether a session that has loaded state, this one aside, is still restoring. */
extern bool wm_restore_runs_elsewhere(void);

/* Whether the state that this database has, if any, is that of the dump being restored. */
extern bool wm_state_is_being_restored(void);

/* Says that this session has loaded all the rows of its dump. */
extern void wm_end_restore(void);

typedef enum WmRowsFate
{
	WM_ROWS_NEW,
	WM_ROWS_COUNTED, /* they come from a dump, and are only stored */
	WM_ROWS_IN_DOUBT /* the same, but a followed DELETE may have taken them out of the results */
} WmRowsFate;

/*
 * What the rows are that a statement inserts into a stream. Raises an error when that is for the
 * user to say. "table" is the stream's own, or a partition.
 */
extern WmRowsFate wm_fate_of_rows(Oid stream, Oid table);

#endif
