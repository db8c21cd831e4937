/*
 * Refusing a publication or a replica identity under which a flush could not revise its results.
 */
#ifndef WM_PUBLICATIONS_H
#define WM_PUBLICATIONS_H

#include "nodes/nodes.h"

/* Raises an error unless the table's rows can be updated and deleted as it is now published. */
extern void wm_check_publications(Oid result);

/* Before a command and after it. */
extern void wm_protect_identity_index(const Node *statement);
extern void wm_protect_publications(const Node *statement);

#endif
