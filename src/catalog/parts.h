/*
 * The parts of a stream: the tables that hold its stored rows.
 *
 * They are its own table, every partition, and each inheritance child that carries any of its row
 * triggers. PostgreSQL copies no trigger to a child, so that is for its creator to do, as
 * TimescaleDB does for a chunk. A child's triggers serve the nearest stream above it, unless it is
 * a stream itself. Nothing here takes a lock.
 */
#ifndef WM_CATALOG_PARTS_H
#define WM_CATALOG_PARTS_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* The stream that this table's row triggers would serve, or InvalidOid. */
extern Oid wm_stream_above(Oid relid);

/* Whether the table or an ancestor has been a stream, here or in the source of a dump. */
extern bool wm_is_under_stream_table(Oid relid);

/* Whether a stream's trigger of this name is for each row. */
extern bool wm_is_row_trigger(const char *name);

/* These three also serve a table that is about to be a stream, or has just ceased to be one. */
extern bool wm_is_part_of(Oid relid, Oid stream);

/* The stream's own table comes first. */
extern List *wm_stream_parts(Oid stream);

/* Only the parts that are inheritance children. */
extern List *wm_stream_children(Oid stream);

/*
 * Whether a rollup may have been purged by dropping a part. That stays so when the last child has
 * gone, or the stream has moved to a plain table, provided that it was noted before, under the
 * flush lock.
 */
extern bool wm_may_have_lost_parts(Oid stream, int32 rollup_id, Snapshot snapshot);
extern void wm_note_parts(Oid stream, int32 rollup_id);

#endif
