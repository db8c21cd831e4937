/*
 * The unpublished rows of a stacked rollup's live view: its query over the live view beneath, in
 * the windows that await publishing and those in which that view differs from its table.
 */
#ifndef WM_LIVE_STACK_H
#define WM_LIVE_STACK_H

#include "live/rows.h"

/*
 * Stands in for the visit method, with the reader's bounds, hashes and visitor. Returns whether it
 * met a group that fails, in this rollup or beneath it.
 */
extern bool wm_visit_unpublished_stacked(const WmUnpublished *reader, const WmKeyValues *keys);

#endif
