/*
 * The extension as it is installed in this database.
 */
#ifndef WM_STORAGE_INSTALLATION_H
#define WM_STORAGE_INSTALLATION_H

#include "utils/snapshot.h"

/* Whether the extension exists here. All other functions of this folder need it. */
extern bool wm_installed(void);

extern Oid wm_catalog_namespace(void);
extern Oid wm_catalog_relid(const char *name);

/*
 * False from a restart with this library until ALTER EXTENSION watermark UPDATE. Meanwhile the
 * columns that the update adds read as zero, and a write of anything else asks for the update.
 */
extern bool wm_is_updated(void);
extern void wm_require_updated(void);

/*
 * Once the first stream or trigger exists, each table of streams holds a marker row, whose key is
 * 0. A restore loads tables in any order, and has loaded them all when every marker is there.
 */
extern void wm_write_markers(void);
extern bool wm_markers_present(void);

/* An id that no stream, rollup or trigger has. */
extern int32 wm_next_object_id(void);

/* The name of the i-th table that the worker vacuums; NULL after the last. */
extern const char *wm_queue_table(int i);

/*
 * Locks the tables of streams, for a reader whose snapshot is older than its locks. Raises a
 * serialization failure if a tool such as pg_repack has swapped one of them since the snapshot,
 * which then misses some of the copied rows.
 */
extern void wm_check_snapshot_sees_state(Snapshot snapshot);

/* Takes the same locks. A snapshot that is taken afterwards needs no check. */
extern void wm_lock_state_tables(void);

#endif
