/*
 * How many rows a live view adds to its result table, for the planner.
 */
#ifndef WM_LIVE_ESTIMATE_H
#define WM_LIVE_ESTIMATE_H

#include "catalog/stream.h"

/* From a sample of the flushed state: the journal is not read. */
extern double wm_estimate_unpublished(const WmStream *stream);

#endif
