/*
 * Rows of a table of wm_catalog as bytes: the format of a bundle.
 *
 * The table's columns are integers, times, booleans and bytea. They are stored in the order of
 * schema.c, with their number, so a column that is added last reads as it does in an older row.
 */
#ifndef WM_STORAGE_PACKED_ROWS_H
#define WM_STORAGE_PACKED_ROWS_H

#include "storage/table.h"

extern bytea *wm_pack_rows(const WmTable *table, const List *rows);

/* The rows have no tids. */
extern List *wm_unpack_rows(const WmTable *table, const bytea *packed);

extern const WmColumn *wm_column_named(const WmTable *table, const char *name);

/* A bytea is given as its pointer. */
extern int64 wm_field_value(const WmColumn *column, const void *row);

/* Copies the tid and the columns, and with "keep" what those point to. */
extern void wm_copy_row(const WmTable *table, const void *from, void *to, bool keep);

#endif
