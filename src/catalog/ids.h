/*
 * A stream's id_columns, and the stored form of an id.
 *
 * Two ids have the same bytes exactly when they are equal by their types, on any machine and under
 * any locale. A type for which that cannot be promised is refused. An id has a part for each
 * column, in the order of id_columns: a byte of length and the value, or for a long value its
 * SHA-256.
 */
#ifndef WM_CATALOG_IDS_H
#define WM_CATALOG_IDS_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"

#include "storage/rows.h"

typedef struct WmIdColumn
{
	int column; /* from 0 */
	Oid type;   /* a base type */
} WmIdColumn;

/*
 * Checks these names of columns, with errors for the user, and returns the row's id_types. A column
 * may be retyped as long as its entry there stays the same.
 */
extern List *wm_id_types(Oid relid, const List *names);

/* One for each of the row's id_columns. Raises an error if the table no longer fits them. */
extern WmIdColumn *wm_compile_ids(const WmStreamRow *row);

/* Appends the part for a value that is not NULL. May allocate in the current memory context. */
extern void wm_put_id_part(StringInfo out, const WmIdColumn *column, Datum value);

/* Whether the id's part at that position is the one given. */
extern bool wm_id_has_part(const bytea *id, int position, const StringInfoData *part);

#endif
