/*
 * Partial merges of neighbouring panes, through which a window costs a logarithm of its panes.
 *
 * The panes form a binary tree by the bits of their starts, so a node holds the same panes in every
 * window and in every flush. Its merge is kept in shared memory for as long as an open window can
 * use it, under a digest of its blocks' ids: see state/cache.h. A node that cannot be kept there is
 * merged for the windows at hand alone, if they are several. Nothing is ever subtracted.
 */
#ifndef WM_MERGE_TREE_H
#define WM_MERGE_TREE_H

#include "merge/survey.h"

typedef struct WmPaneTree WmPaneTree;

/* The panes are in order, and have their blocks listed. It lives in the current memory context. */
extern WmPaneTree *wm_pane_tree(const WmStore *store, const WmPane *panes, int count);

/*
 * Finds the window's nodes in shared memory, and adds those that are missing, unless the filter
 * picks too few groups to repay that. Returns a bound on the window's footprint.
 */
extern int64 wm_tree_prepare(WmPaneTree *tree, const WmSurveyedWindow *window, WmHashFilter filter);

/* Begins a pass through prepared windows, in order. It uses the current memory context. */
extern void wm_tree_begin_pass(WmPaneTree *tree, WmHashFilter filter, int windows);
extern void wm_tree_merge(WmPaneTree *tree, const WmSurveyedWindow *window, WmGroups *into);

/* For _PG_init. */
extern void wm_register_tree_callback(void);

#endif
