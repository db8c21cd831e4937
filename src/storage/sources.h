/*
 * The stored sources of a stream: one WmSourceRow for each value of its source_column.
 */
#ifndef WM_STORAGE_SOURCES_H
#define WM_STORAGE_SOURCES_H

#include "storage/rows.h"

extern List *wm_source_rows(int32 stream_id);

/* Those with this value in "dormant". It needs the extension to be updated. */
extern List *wm_sources_by_dormancy(int32 stream_id, int64 dormant);

extern void wm_save_source(WmSourceRow *row);
extern void wm_delete_source(const WmSourceRow *row);
extern void wm_delete_sources(int32 stream_id);

#endif
