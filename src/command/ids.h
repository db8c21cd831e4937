/*
 * Setting a stream's id_columns, and following the DDL that touches them.
 */
#ifndef WM_COMMAND_IDS_H
#define WM_COMMAND_IDS_H

#include "catalog/shape.h"
#include "storage/rows.h"

/* Whether the argument names other columns than the row does, in whatever order. */
extern bool wm_names_other_ids(const WmStreamRow *row, ArrayType *names);

/*
 * Puts the argument in the row, which is not saved, and forgets the ids unless they still hold. The
 * caller has waited for the stream's writers if wm_names_other_ids.
 */
extern void wm_set_id_columns(WmStreamRow *row, ArrayType *names);

/* Does nothing for a stream without id_columns. */
extern void wm_delete_stream_ids(const WmStreamRow *row);

/*
 * Call it before anything else follows the command: that may need the new name, or delete the row.
 */
extern void wm_ids_follow_ddl(const WmDdl *ddl, bool is_command_end);

#endif
