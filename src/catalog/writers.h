/*
 * Learning, without waiting, that the transactions which were writing to some tables have ended.
 *
 * Writers are known by virtual transaction id, which they have before their first write and keep
 * when prepared. A restart makes stored ids meaningless, but it also ends every writer except the
 * prepared ones. Those come back with ids of a special form, and all of them are waited for.
 */
#ifndef WM_CATALOG_WRITERS_H
#define WM_CATALOG_WRITERS_H

#include "nodes/pg_list.h"
#include "utils/array.h"

/* The other transactions that hold a lock for writing to one of these tables, as a bigint[]. */
extern ArrayType *wm_open_writers(const List *relids);

/* Whether none of the "awaited" is among those that are "open" now. NULL awaits nobody. */
extern bool wm_none_is_open(ArrayType *awaited, ArrayType *open);

#endif
