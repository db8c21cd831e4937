/*
 * Rights that name a function of ours by the arguments that it had in 0.1.0.
 *
 * A dump of that release does, and it is restored into the present objects with no update script.
 * Its REVOKE would fail, and leave the function open. The install script cannot help: a function
 * with the old arguments would take the rights for itself, and make every call ambiguous.
 */
#ifndef WM_COMMAND_GRANTS_H
#define WM_COMMAND_GRANTS_H

#include "nodes/nodes.h"

/* Before a GRANT or REVOKE runs: adds the missing arguments to each such name, in place. */
extern void wm_complete_old_signatures(Node *statement);

#endif
