/*
 * Whether a table can be a stream. The caller has locked it.
 */
#ifndef WM_STREAM_CHECKS_H
#define WM_STREAM_CHECKS_H

#include "storage/rows.h"

/*
 * Also locks the table's partitions. "vacated" is a table that is about to be a stream no longer,
 * and so may share rows with this one; else InvalidOid.
 */
extern void wm_check_stream_table(Oid relid, Oid vacated);

/* For a stream that has just been given its triggers. */
extern void wm_warn_of_uncounted_children(Oid relid);

extern void wm_check_stream_settings(const WmStreamRow *row);

#endif
