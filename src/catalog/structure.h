/*
 * The ordinary objects that a stream and its rollups rely on, and whether they are all there.
 */
#ifndef WM_STRUCTURE_H
#define WM_STRUCTURE_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#include "storage/rows.h"

/* Triggers on a stream's table. The second sorts late, so that the user's own fire before it. */
#define WM_STORE_TRIGGER "wm_store"
#define WM_CONSUME_TRIGGER "zz_wm_consume"
#define WM_COLUMNS_TRIGGER "wm_columns"
#define WM_UPDATE_TRIGGER "wm_updated"
#define WM_DELETE_TRIGGER "wm_deleted"
#define WM_EMPTYING_TRIGGER "wm_emptying"
#define WM_EMPTIED_TRIGGER "wm_emptied"

/* The numbers of a result table's window and key columns, and its unique index on them, if any. */
extern List *wm_result_key_columns(Oid live_view, const Query *query);
extern Oid wm_result_index(Oid result, const List *key_columns);

/*
 * NULL when the stream has all that it needs. Otherwise a sentence that says what is missing, as
 * during a restore, when the stream must be left alone. Takes no lock on its tables.
 */
extern const char *wm_stream_not_ready(const WmStreamRow *stream);

/*
 * The same for an ordinary flush, in which a rollup that has lost its index fails alone. One that
 * has lost its live view has lost its query, so no writer can count an event for it.
 */
extern const char *wm_stream_not_flushable(const WmStreamRow *stream);

/* NULL, or a sentence that says why inserted rows are not being ingested. Takes no lock. */
extern const char *wm_stream_not_capturing(const WmStreamRow *stream);

/* The name of the trigger that on_insert calls for, or NULL. */
extern const char *wm_capture_trigger(const WmStreamRow *stream);

extern bool wm_ignores_changes(const WmStreamRow *stream);

extern void wm_check_can_consume(Relation table);

extern bool wm_has_trigger(Oid relid, const char *name);
extern bool wm_trigger_is_off(Oid relid, const char *name); /* on this very table */
extern bool wm_trigger_fires_always(Oid relid, const char *name);

#endif
