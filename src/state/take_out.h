/*
 * Taking some groups out of a pane: to erase them, or so that others of the same keys can take
 * their place. Where their keys are known, only the blocks that may hold them are read.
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

/*
 * Writes again, without them, the blocks that hold groups whose key passes the test. Brings the
 * pane's row up to date and saves it, or deletes it if no group is left.
 */
typedef bool (*WmKeyTest)(WmKey key, void *arg);
extern void wm_remove_groups(const WmStore *store, WmPaneRow *pane, WmKeyTest test, void *arg);

#endif
