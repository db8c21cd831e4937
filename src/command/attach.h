/*
 * Following commands that give a stream rows which no trigger has seen, as attaching a table does.
 */
#ifndef WM_COMMAND_ATTACH_H
#define WM_COMMAND_ATTACH_H

#include "nodes/nodes.h"

/* For ddl_command_end. */
extern void wm_follow_new_parts(const Node *statement);

/* Says that this transaction has moved a stream, so that the rows of "from" are counted ones. */
extern void wm_note_move(Oid from, Oid target);

/*
 * For ddl_command_start: a table whose triggers are enabled again may have gained rows meanwhile.
 */
extern void wm_follow_enabling(const Node *statement);

#endif
