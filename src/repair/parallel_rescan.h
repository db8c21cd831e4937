/*
 * A rescan with parallel workers. See ingest/parallel.h.
 */
#ifndef WM_REPAIR_PARALLEL_RESCAN_H
#define WM_REPAIR_PARALLEL_RESCAN_H

#include "repair/rescan.h"

extern void wm_register_parallel_rescan(void);

/*
 * Adds the query's rows to the stored panes or sessions of "into", or returns false if it takes no
 * parallel plan. A row at the time of a dead letter goes to "reader" instead.
 */
extern bool wm_rescan_in_parallel(WmRescan *rescan, const WmRollup *into, WmWindow range,
								  const char *sql, DestReceiver *reader);

#endif
