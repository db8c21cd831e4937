/*
 * wm_ingest_agg in one process. See serial_agg.h.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "ingest/feed.h"
#include "ingest/parallel_agg.h"
#include "ingest/serial_agg.h"

typedef struct FeedScan
{
	CustomScanState scan;
	WmFeed *feed; /* NULL until the first row */
	WmVerdictCounts counts;
	bool took_rows;
} FeedScan;

static create_upper_paths_hook_type previous_hook;

static WmFeed *
open_feed(const CustomScanState *node)
{
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	MemoryContext caller = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
	TupleDesc values = ExecGetResultType(outerPlanState(node));
	WmGivenType *types = palloc(values->natts * sizeof(WmGivenType));
	WmFeed *feed;

	for (int i = 0; i < values->natts; i++)
		types[i] = wm_given_type(TupleDescAttr(values, i));
	feed = wm_feed_by_position(linitial_oid(plan->custom_private), values->natts, types);
	MemoryContextSwitchTo(caller);
	return feed;
}

static TupleTableSlot *
feed_all_rows(CustomScanState *node)
{
	FeedScan *scan = (FeedScan *) node;
	PlanState *input = outerPlanState(node);
	TupleTableSlot *row = ExecProcNode(input);

	scan->took_rows = !TupIsNull(row);
	if (!scan->took_rows)
		return NULL;
	if (scan->feed == NULL)
		scan->feed = open_feed(node);
	scan->counts = (WmVerdictCounts){.has_ids = wm_feed_has_ids(scan->feed)};
	for (; !TupIsNull(row); row = ExecProcNode(input))
	{
		slot_getallattrs(row);
		scan->counts.by_verdict[wm_feed_row(scan->feed, row->tts_values, row->tts_isnull)]++;
	}
	return NULL;
}

static void
begin_scan(CustomScanState *node, EState *executor, int flags)
{
	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), executor, flags);
}

static void
end_scan(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static void
scan_again(CustomScanState *node)
{
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {.CustomName = "WatermarkFeed",
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = feed_all_rows,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = scan_again};

static const FeedScan *
scan_beneath(const PlanState *aggregation)
{
	const PlanState *node = outerPlanState(aggregation);

	return IsA(node, CustomScanState) && ((const CustomScanState *) node)->methods == &exec_methods
			   ? (const FeedScan *) node
			   : NULL;
}

const WmVerdictCounts *
wm_counts_of_scan(const PlanState *aggregation)
{
	const FeedScan *scan = scan_beneath(aggregation);

	return scan != NULL && scan->took_rows ? &scan->counts : NULL;
}

PlanState *
wm_input_of(const PlanState *aggregation)
{
	const FeedScan *scan = scan_beneath(aggregation);

	return scan != NULL ? outerPlanState(scan) : outerPlanState(aggregation);
}

static Node *
create_scan(CustomScan *plan)
{
	CustomScanState *state = (CustomScanState *) newNode(sizeof(FeedScan), T_CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {"WatermarkFeed", create_scan};

/* It has the columns that the aggregate's arguments refer to, although it gives no row of them. */
static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *columns, List *conditions,
		  List *plans)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = columns;
	scan->custom_scan_tlist = copyObject(columns);
	scan->methods = &scan_methods;
	scan->custom_private = path->custom_private;
	outerPlan(scan) = linitial(plans);
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = "WatermarkFeed",
											   .PlanCustomPath = make_plan};

/* Such as the parallel scan. Those of other extensions may expect the Agg node above them. */
static bool
is_custom(const Path *path)
{
	return IsA(IsA(path, ProjectionPath) ? ((const ProjectionPath *) path)->subpath : path,
			   CustomPath);
}

static void
put_beneath(PlannerInfo *root, AggPath *aggregation, Oid stream, List *values)
{
	Path *input = aggregation->subpath;
	PathTarget *target = create_empty_pathtarget();
	CustomPath *path = makeNode(CustomPath);

	target->exprs = copyObject(values);
	path->path.pathtype = T_CustomScan;
	path->path.parent = aggregation->path.parent;
	path->path.pathtarget = input->pathtarget;
	path->path.rows = 1;
	path->path.startup_cost = path->path.total_cost = input->total_cost;
	path->custom_paths = list_make1(create_projection_path(root, input->parent, input, target));
	path->custom_private = list_make1_oid(stream);
	path->methods = &path_methods;
	aggregation->subpath = &path->path;
}

static void
add_scans(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
		  void *extra)
{
	const Aggref *call;
	List *values = NIL;
	Oid stream;
	ListCell *cell;

	if (previous_hook != NULL)
		previous_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_GROUP_AGG || (call = wm_only_ingest_call(root)) == NULL)
		return;

	/* One row may be a whole event. A subquery would have two plans, one of them the Agg node's. */
	stream = wm_stream_of_call(call, &values);
	if (!OidIsValid(stream) || contain_subplans((Node *) values) ||
		(list_length(values) == 1 && type_is_rowtype(exprType(linitial(values)))))
		return;
	foreach(cell, output->pathlist)
	{
		AggPath *path = lfirst(cell);

		if (IsA(path, AggPath) && path->aggsplit == AGGSPLIT_SIMPLE && !is_custom(path->subpath))
			put_beneath(root, path, stream, values);
	}
}

void
wm_register_serial_ingest(void)
{
	RegisterCustomScanMethods(&scan_methods);
	previous_hook = create_upper_paths_hook;
	create_upper_paths_hook = add_scans;
}
