/*
 * wm_ingest_agg in one process, without a call of its transition function for each row.
 *
 * Where it is a query's only aggregate, and is given a constant stream and a list of values, a
 * custom scan is put between the Agg node and its input. The input computes the values. The scan
 * feeds all of its rows to the stream, and returns none. The final function then asks it for the
 * verdicts.
 */
#ifndef WM_INGEST_SERIAL_AGG_H
#define WM_INGEST_SERIAL_AGG_H

#include "nodes/execnodes.h"

#include "time/rules.h"

/* The result of wm_ingest_agg and wm_ingest_json. */
typedef struct WmVerdictCounts
{
	int64 by_verdict[WM_DUPLICATE + 1];
	bool has_ids; /* only then is "duplicate" among its keys */
} WmVerdictCounts;

extern void wm_register_serial_ingest(void);

/* NULL unless such a scan has counted at least one row for this Agg node. */
extern const WmVerdictCounts *wm_counts_of_scan(const PlanState *aggregation);

/* The node that makes the Agg node's rows, whether or not such a scan takes them. */
extern PlanState *wm_input_of(const PlanState *aggregation);

#endif
