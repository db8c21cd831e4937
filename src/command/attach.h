/*
 * Following a table that becomes a part of a stream while it has rows, which no trigger has seen.
 */
#ifndef WM_COMMAND_ATTACH_H
#define WM_COMMAND_ATTACH_H

#include "nodes/nodes.h"

/* For ddl_command_end. */
extern void wm_follow_new_parts(const Node *statement);

/* Says that this transaction has moved a stream, so that the rows of "from" are counted ones. */
extern void wm_note_move(Oid from, Oid target);

#endif
