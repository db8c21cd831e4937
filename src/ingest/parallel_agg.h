/*
 * wm_ingest_agg with parallel workers.
 *
 * The aggregate is PARALLEL UNSAFE, so PostgreSQL never runs it in a worker, and the query around
 * it is serial. Where it is a query's only aggregate, over one table, that table's scan is replaced
 * by a custom scan. This runs a parallel query of its own (see parallel.h), counts all of its rows,
 * and returns none. The final function then asks it for the verdicts.
 *
 * Each process judges by the watermark that it finds when it begins. The leader joins the stream's
 * writers before any of them, and so keeps their windows' state. It also writes their dead letters.
 */
#ifndef WM_INGEST_PARALLEL_AGG_H
#define WM_INGEST_PARALLEL_AGG_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

extern void wm_register_parallel_ingest(void);

/* The query's only aggregate, if that is a plain call of wm_ingest_agg over all of its rows. */
extern const Aggref *wm_only_ingest_call(const PlannerInfo *root);

/* The stream that the call names for all of its rows, if any. Appends the values that it gives. */
extern Oid wm_stream_of_call(const Aggref *call, List **values);

/* By WmVerdict. NULL unless such a scan has counted the rows of this Agg node. */
extern const int64 *wm_verdicts_of_workers(const PlanState *aggregation);

#endif
