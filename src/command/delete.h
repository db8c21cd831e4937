/*
 * Deleting the rows of a stream or rollup from wm_catalog. Nothing is decoded or compiled, so this
 * works on damaged state and on objects whose tables are gone. The caller holds the stream's locks.
 */
#ifndef WM_DELETE_H
#define WM_DELETE_H

#include "storage/rows.h"

/* What a stream and its rollups have counted, but not their definitions. */
extern void wm_delete_stream_state(int32 stream_id);

extern void wm_delete_rollup(const WmStreamRow *stream, const WmRollupRow *rollup);

/* With its rollups. */
extern void wm_delete_stream(const WmStreamRow *stream);

/* Tells every backend and the worker of a changed definition, outside a flush. */
extern void wm_announce_definition(const WmStreamRow *stream);

#endif
