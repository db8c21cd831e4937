/*
 * Following a command that gives another meaning to a function that a rollup calls.
 *
 * It is allowed, since that is how a failing function is mended. But what a stored row would now
 * add to a result is no longer what it did add, so it must not be subtracted.
 */
#ifndef WM_COMMAND_FUNCTIONS_H
#define WM_COMMAND_FUNCTIONS_H

#include "nodes/nodes.h"

/* For ddl_command_start and ddl_command_end. */
extern void wm_remember_functions(const Node *statement);
extern void wm_follow_functions(const Node *statement);

#endif
