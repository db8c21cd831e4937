/*
 * Telling whether a stored row is a dead letter.
 *
 * A letter holds a copy of its row and no pointer to it, and equal rows may have had different
 * verdicts. So each letter stands for one row that has its time and equals it in some columns.
 */
#ifndef WM_MERGE_LETTER_ROWS_H
#define WM_MERGE_LETTER_ROWS_H

#include "utils/snapshot.h"

#include "state/changes.h"

typedef struct WmLetterRows WmLetterRows;

/*
 * The letters of stored rows that the snapshot sees. Unless "lacking" is 0, only those which that
 * rollup has not counted. Those that "before" has taken are left out. It may be NULL.
 */
extern WmLetterRows *wm_letter_rows(const WmStream *stream, Snapshot snapshot, int32 lacking,
									const WmLetterRows *before);

/* Whether any has that time. Cheap, where the next needs the row's values. */
extern bool wm_any_letter_at(WmLetterRows *letters, TimestampTz time);

/* Whether one of that time, taken or not, has the reason "future". */
extern bool wm_any_future_letter_at(WmLetterRows *letters, TimestampTz time);

/* A letter, without its event, that stands for the row and has not been taken yet. Else NULL. */
extern const WmLetterRow *wm_take_letter_row(WmLetterRows *letters, TimestampTz time,
											 const Bitmapset *columns, const Datum *values,
											 const bool *nulls);

#endif
