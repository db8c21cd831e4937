/*
 * The layers of large sessions (session/layers.c). Each is a row of wm_catalog.block that belongs
 * to no pane, and lasts while some session's row lists its id. It never changes.
 */
#ifndef WM_STORAGE_LAYERS_H
#define WM_STORAGE_LAYERS_H

#include "storage/rows.h"

/* Returns its id. */
extern int64 wm_insert_layer(bytea *data);

/* For an id in a session's row that a snapshot still held has seen. A missing layer is damage. */
extern bytea *wm_layer_data(int64 id);
extern int64 wm_layer_bytes(int64 id);

extern void wm_delete_layer(int64 id);

/* Those of the stored row that has this one's tid. */
extern void wm_delete_layers_of(const WmSessionRow *session);

#endif
