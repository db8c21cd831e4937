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

/*
 * Whether the rows that a statement inserts into a stream are to be stored and not counted, because
 * they come from a dump. Raises an error when that is for the user to say. "table" is the stream's
 * own, or a partition.
 */
extern bool wm_skips_restored_rows(Oid stream, Oid table);

#endif
