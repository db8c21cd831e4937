/*
 * Dead letters, and the events in them.
 *
 * A letter's "event" is its row as to_jsonb() shows it, for people to read. Its "exact" is an image
 * (see image.h) of at least those columns that cannot be read back from there.
 */
#ifndef WM_LETTERS_H
#define WM_LETTERS_H

#include "executor/tuptable.h"

#include "storage/rows.h"

/* A row as jsonb, by column name, and exact whatever the settings. "columns" must be blessed. */
extern Jsonb *wm_row_to_jsonb(TupleDesc columns, Datum *values, bool *nulls);

/* Keeps an event in the letter. */
extern void wm_put_event(WmLetterRow *letter, const TupleTableSlot *row);

/* Reads back one value of the event. Returns false, and a null, for a column added since. */
extern bool wm_get_event_value(const WmLetterRow *letter, Form_pg_attribute column, Datum *value,
							   bool *is_null);

/* Follows the rename of a column, or its drop if "to" is NULL. Updates the letter's row. */
extern void wm_rename_in_letter(WmLetterRow *letter, const char *from, const char *to);

/* Puts the error in the letter's detail, and updates its row. */
extern void wm_note_failed_redrive(WmLetterRow *letter, const char *error);

/* Sets the letter's id and recorded_at, and inserts it. */
extern void wm_record_letter(WmLetterRow *letter);

/* Whether the letter's event has yet to be counted in that rollup. */
extern bool wm_letter_lacks(const WmLetterRow *letter, int32 rollup_id);

#endif
