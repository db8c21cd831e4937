/*
 * PostgreSQL's hash tables, for keys that compare as bytes.
 */
#ifndef WM_BASE_HASH_TABLE_H
#define WM_BASE_HASH_TABLE_H

#include "utils/hsearch.h"

/* It starts small, and goes with "home". */
static inline HTAB *
wm_hash_table(const char *name, Size key, Size entry, MemoryContext home)
{
	return hash_create(name, 16, &(HASHCTL){.keysize = key, .entrysize = entry, .hcxt = home},
					   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

#endif
