/*
 * Refusing DDL that would break a stream or a rollup, where no dependency of PostgreSQL's does.
 */
#ifndef WM_PROTECT_H
#define WM_PROTECT_H

#include "nodes/parsenodes.h"

#include "storage/rows.h"

/* Runs before the command. */
extern void wm_protect_from_attaching(const Node *statement);

/* These run after the change has been made, and raise an error to undo it. */
extern void wm_protect_from(const Node *statement);
extern void wm_protect_from_drops(const List *dropped_columns);
extern void wm_protect_label(Oid type, const char *from, const char *to);

/*
 * Those checks cannot see a stream or a rollup that is not yet committed. So its creator locks the
 * types that it uses, and DDL on them waits.
 */
extern void wm_hold_stream_types(const WmStreamRow *stream);
extern void wm_hold_rollup_types(const Query *query);

#endif
