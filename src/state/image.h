/*
 * Row images: a row kept as a jsonb object that maps column names to the text forms of their
 * values.
 *
 * Unlike to_jsonb(), a text form gives back every value exactly, under any settings and after a
 * dump. The rows that a trigger sets aside are images, and so is the "exact" column of any dead
 * letter.
 */
#ifndef WM_STATE_IMAGE_H
#define WM_STATE_IMAGE_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "utils/jsonb.h"

/* An image of the columns that "chosen" marks, or of all of them if it is NULL. */
extern Jsonb *wm_make_image(TupleDesc columns, const Datum *values, const bool *nulls,
							const bool *chosen);

/*
 * One value of an image, or of a plain JSON object. Returns false, and a null value, if the image
 * is NULL or lacks the column. The checks of domains run under "search_path".
 */
extern bool wm_image_value(Jsonb *image, Form_pg_attribute column, const char *search_path,
						   Datum *value, bool *is_null);

/* The same for the whole row. A column that was added since is null. */
extern HeapTuple wm_image_row(Jsonb *image, TupleDesc columns, const char *search_path);

/* Follows the rename of a column, or its drop if "to" is NULL. The image may be NULL. */
extern Jsonb *wm_rename_in_image(Jsonb *image, const char *from, const char *to);

#endif
