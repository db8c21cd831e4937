/*
 * Finding the objects that depend on another.
 */
#ifndef WM_DEPENDENTS_H
#define WM_DEPENDENTS_H

#include "nodes/pg_list.h"

/* The OIDs of those that are in the catalog "among". One may be listed several times. */
extern List *wm_dependents(Oid catalog, Oid object, Oid among);

#endif
