/*
 * The arrays in the rows of wm_catalog.
 */
#ifndef WM_STORAGE_ARRAYS_H
#define WM_STORAGE_ARRAYS_H

#include "nodes/pg_list.h"
#include "utils/array.h"

/* One-dimensional arrays of bigint or timestamptz. A NULL array is empty. */
extern ArrayType *wm_make_array(const int64 *values, int count, Oid type);
extern int64 *wm_array_values(ArrayType *array, int *count);

/* Arrays of integer, as integer lists. */
extern ArrayType *wm_make_id_array(const List *ids);
extern List *wm_array_ids(ArrayType *array);

/* Arrays of name, as lists of C strings. */
extern ArrayType *wm_make_name_array(const List *names);
extern List *wm_name_list(ArrayType *names);
extern bool wm_has_name(const List *names, const char *name);

#endif
