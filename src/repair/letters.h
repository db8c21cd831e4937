/*
 * Bringing the dead letters of stored rows up to date in columns that come into use.
 *
 * Nothing watches a column that no rollup reads. So by then a letter may have an old value of it,
 * or none, and a redrive would count what the row does not hold.
 */
#ifndef WM_REPAIR_LETTERS_H
#define WM_REPAIR_LETTERS_H

#include "flush/frame.h"

/* "before" are the columns that were in use until the flush's stream was redefined. */
extern void wm_renew_letters(WmFlush *flush, const Bitmapset *before);

#endif
