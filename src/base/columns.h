/*
 * Reading a relation's columns without locking it.
 */
#ifndef WM_COLUMNS_H
#define WM_COLUMNS_H

#include "catalog/pg_attribute.h"
#include "catalog/pg_type_d.h"
#include "nodes/pg_list.h"

/* A Form_pg_attribute for each that is not dropped, in order. NIL if the relation is gone. */
extern List *wm_columns_of(Oid relid);

static inline bool
wm_is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

#endif
