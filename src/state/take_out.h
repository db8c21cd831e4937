/*
 * Taking some groups out of a pane, so that others of the same keys can take their place. Only the
 * blocks that may hold them are read.
 */
#ifndef WM_STATE_TAKE_OUT_H
#define WM_STATE_TAKE_OUT_H

#include "state/blocks.h"

/* Picks the hashes of these groups. */
extern WmHashFilter wm_filter_of_groups(const WmGroups *groups);

/* The same blocks, but each that holds one of the keys gives way to a copy that is in no table. */
extern List *wm_blocks_without(const WmStore *store, const List *blocks, const WmGroups *keys);

/* For a stored pane. Saves its row, or deletes it if no block is left. */
extern void wm_take_out_groups(const WmStore *store, WmPaneRow *pane, const WmGroups *keys);

#endif
