/*
 * wm_ingest_agg with parallel workers. See parallel_agg.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/locks.h"
#include "compat.h"
#include "ingest/buffer.h"
#include "ingest/feed.h"
#include "ingest/parallel.h"
#include "ingest/parallel_agg.h"
#include "ingest/writer.h"
#include "state/wake.h"

#include WM_EXPLAIN_FORMAT_H

typedef struct Share
{
	WmShare share;
	WmWriter writer;
} Share;

typedef struct IngestScan
{
	CustomScanState scan;
	PlannedStmt *plan;
	const WmStream *stream;
	WmWriter writer; /* for the rows that are handed back */
	WmGathering gathering;
	bool has_run;
} IngestScan;

static set_rel_pathlist_hook_type previous_hook;

/* An id is written as its event is judged, and an import is looked up in the result table. */
static bool
takes_shares(const WmStream *stream)
{
	for (const WmRollup *rollup = stream->rollups; rollup < stream->rollups + stream->rollup_count;
		 rollup++)
	{
		if (!wm_counts_in_parallel(stream, rollup) || rollup->imported_before != WM_NO_TIME ||
			!rollup->is_described)
			return false;
	}
	return stream->id_count == 0;
}

static void
use_batch(Share *share, WmBatch *batch)
{
	share->writer.batch = batch;
	share->share.home = batch->home;
}

/* The stream may have changed since the plan was made. */
static WmShare *
begin_share(const void *orders)
{
	Oid relid = *(const Oid *) orders;
	WmBatch *batch = wm_batch_create(relid);
	Share *share = palloc0(sizeof(Share));

	if (!takes_shares(batch->stream))
	{
		MemoryContextDelete(batch->home);
		return NULL;
	}
	share->share.row =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(batch->stream->columns, &TTSOpsVirtual));
	share->share.budget = (Size) work_mem * 1024;
	share->writer =
		(WmWriter){.relid = relid, .event = share->share.row, .letter = &share->share.note};
	use_batch(share, batch);
	MemoryContextSetParent(batch->home, CurrentMemoryContext);
	return &share->share;
}

static bool
count_in_share(WmShare *share)
{
	share->counts[wm_write_event(&((Share *) share)->writer)]++;
	return share->note.len == 0;
}

static List *
pack_share(WmShare *share)
{
	return wm_batch_pack(((Share *) share)->writer.batch);
}

static void
renew_share(WmShare *share)
{
	use_batch((Share *) share, wm_batch_renew(((Share *) share)->writer.batch));
}

static const WmShareMethods share_methods = {{"WatermarkIngestShare", wm_create_share_scan},
											 begin_share,
											 count_in_share,
											 pack_share,
											 renew_share};

static void
take_records(WmReader records, void *scan)
{
	wm_buffer_add(((IngestScan *) scan)->stream, records);
}

static void
take_row(TupleTableSlot *row, WmReader note, void *arg)
{
	IngestScan *scan = arg;

	scan->writer.event = row;
	if (wm_remaining(&note) > 0)
		wm_record_noted_letter(scan->stream, row, note);
	else
		scan->gathering.counts[wm_write_event(&scan->writer)]++;
}

static void
check_columns(const IngestScan *scan)
{
	const List *given = scan->plan->planTree->targetlist;
	TupleDesc columns = scan->stream->columns;
	bool fits = list_length(given) == columns->natts + 1;

	for (int i = 0; fits && i < columns->natts; i++)
		fits = TupleDescAttr(columns, i)->attisdropped ||
			   TupleDescAttr(columns, i)->atttypid ==
				   exprType((Node *) list_nth_node(TargetEntry, given, i)->expr);
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("the columns of stream \"%s\" changed during the statement",
					   get_rel_name(scan->stream->relid)));
}

static TupleTableSlot *
count_all_rows(CustomScanState *node)
{
	IngestScan *scan = (IngestScan *) node;
	const EState *executor = node->ss.ps.state;
	Oid relid = scan->writer.relid;

	if (scan->has_run)
		return NULL;
	scan->has_run = true;
	wm_check_may_ingest(relid);
	scan->stream = wm_buffer_batch(relid)->stream;
	check_columns(scan);
	scan->gathering = (WmGathering){take_records, take_row, scan, scan->stream->columns};
	wm_gather_shares(&scan->gathering, scan->plan, executor->es_snapshot,
					 executor->es_param_list_info);
	if (scan->stream->flush_interval > 0)
		wm_wake_for_close(scan->stream->id);
	return NULL;
}

static void
begin_scan(CustomScanState *node, EState *executor, int flags)
{
	const List *private = ((CustomScan *) node->ss.ps.plan)->custom_private;

	((IngestScan *) node)->plan = linitial(private);
	((IngestScan *) node)->writer.relid = linitial_oid(lsecond(private));
}

static void
end_scan(CustomScanState *node)
{
}

/* The final function refuses a second run, as it does in a serial plan. */
static void
scan_again(CustomScanState *node)
{
	((IngestScan *) node)->has_run = false;
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	const IngestScan *scan = (IngestScan *) node;

	ExplainPropertyInteger("Workers Planned", NULL,
						   castNode(Gather, scan->plan->planTree)->num_workers, explain);
	if (scan->has_run)
		ExplainPropertyInteger("Workers Launched", NULL, scan->gathering.workers, explain);
}

static const CustomExecMethods exec_methods = {.CustomName = "WatermarkIngest",
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = count_all_rows,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = scan_again,
											   .ExplainCustomScan = explain_scan};

static Node *
create_scan(CustomScan *plan)
{
	CustomScanState *state = (CustomScanState *) newNode(sizeof(IngestScan), T_CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {"WatermarkIngest", create_scan};

/* A condition that reads no column is tested by a Result, which may never run the scan. */
const int64 *
wm_verdicts_of_workers(const PlanState *aggregation)
{
	const PlanState *node = outerPlanState(aggregation);
	const IngestScan *scan;

	while (node != NULL && IsA(node, ResultState))
		node = outerPlanState(node);
	if (node == NULL || !IsA(node, CustomScanState) ||
		((const CustomScanState *) node)->methods != &exec_methods)
		return NULL;
	scan = (const IngestScan *) node;
	return scan->has_run ? scan->gathering.counts : NULL;
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *table, CustomPath *path, List *columns, List *conditions,
		  List *plans)
{
	const PlannedStmt *inner = linitial(path->custom_private);
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = columns;
	scan->scan.scanrelid = table->relid;
	scan->methods = &scan_methods;
	scan->custom_private = path->custom_private;
	root->glob->relationOids = list_concat(
		list_concat(root->glob->relationOids, inner->relationOids), lsecond(path->custom_private));
	root->glob->invalItems = list_concat(root->glob->invalItems, inner->invalItems);
	root->glob->transientPlan |= inner->transientPlan;
	root->glob->dependsOnRole |= inner->dependsOnRole;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = "WatermarkIngest",
											   .PlanCustomPath = make_plan};

const Aggref *
wm_only_ingest_call(const PlannerInfo *root)
{
	const Query *query = root->parse;
	List *calls;
	const Aggref *call;

	if (query->groupClause != NIL || query->groupingSets != NIL || root->hasHavingQual)
		return NULL;
	calls = pull_var_clause((Node *) root->processed_tlist, PVC_INCLUDE_AGGREGATES |
																PVC_RECURSE_WINDOWFUNCS |
																PVC_INCLUDE_PLACEHOLDERS);
	call = list_length(calls) == 1 && IsA(linitial(calls), Aggref) ? linitial(calls) : NULL;
	return call != NULL && call->aggfilter == NULL && call->aggorder == NIL &&
				   call->aggdistinct == NIL && !call->aggvariadic &&
				   wm_is_own_aggregate(call, "wm_ingest_agg")
			   ? call
			   : NULL;
}

Oid
wm_stream_of_call(const Aggref *call, List **values)
{
	const Const *name;
	ListCell *cell;

	foreach(cell, call->args)
		*values = lappend(*values, lfirst_node(TargetEntry, cell)->expr);
	if (list_length(*values) == 1)
		return get_typ_typrelid(exprType(linitial(*values)));
	name = linitial(*values);
	*values = list_delete_first(*values);
	return IsA(name, Const) && !name->constisnull ? DatumGetObjectId(name->constvalue) : InvalidOid;
}

/* A whole event's values. NIL unless it has the stream's type, and is not computed for each. */
static List *
fields_of(Expr *event, TupleDesc columns)
{
	List *fields = NIL;

	if (exprType((Node *) event) != columns->tdtypeid || (!IsA(event, Var) && !IsA(event, RowExpr)))
		return NIL;
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		FieldSelect *field = makeNode(FieldSelect);

		field->arg = event;
		field->fieldnum = column->attnum;
		field->resulttype = column->atttypid;
		field->resulttypmod = column->atttypmod;
		field->resultcollid = column->attcollation;
		fields = column->attisdropped ? fields : lappend(fields, field);
	}
	return fields;
}

/*
 * NULL if a feed has to compute the column, or is to refuse the value. The planner has simplified
 * "given", and taken out its COLLATE clauses, so its collations must not be worked out again.
 */
static Node *
value_for(Relation table, Form_pg_attribute column, Node *given)
{
	Node *value = given != NULL ? copyObject(given) : build_column_default(table, column->attnum);
	Oid type;

	if (column->attgenerated != '\0')
		return NULL;
	if (value == NULL)
		value = (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid);
	type = exprType(value);

	/* As in a feed, a literal such as 'now' is read when the plan runs. */
	if (type == UNKNOWNOID && !IsA(value, Const))
		return NULL;
	if (type == UNKNOWNOID)
		((Const *) value)->consttype = CSTRINGOID;
	return wm_cast_to_column(value, type, column);
}

/* A target list that makes an event of the values, or NIL. */
static List *
event_columns(const WmStream *stream, List *values)
{
	Relation table = table_open(stream->relid, NoLock);
	List *columns = NIL;
	int used = 0;

	if (list_length(values) == 1 && type_is_rowtype(exprType(linitial(values))))
		values = fields_of(linitial(values), stream->columns);
	for (int i = 0; values != NIL && i < stream->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(stream->columns, i);
		Node *value = column->attisdropped
						  ? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
						  : value_for(table, column,
									  used < list_length(values) ? list_nth(values, used++) : NULL);

		if (value == NULL)
			break;
		columns = lappend(columns, makeTargetEntry((Expr *) value, column->attnum, NULL, false));
	}
	table_close(table, NoLock);
	return used == list_length(values) && list_length(columns) == stream->columns->natts ? columns
																						 : NIL;
}

static bool
is_self_contained(Node *expressions)
{
	ListCell *cell;

	if (contain_subplans(expressions))
		return false;
	foreach(cell, pull_var_clause(expressions, PVC_INCLUDE_PLACEHOLDERS))
	{
		if (!IsA(lfirst(cell), Var))
			return false;
	}
	return true;
}

/* Reads the table with the privileges that the outer query reads it with. */
static Query *
query_of_events(PlannerInfo *root, const RelOptInfo *table, RangeTblEntry *entry, List *columns)
{
	List *conditions = copyObject(extract_actual_clauses(table->baserestrictinfo, false));
	ParseState *parser = make_parsestate(NULL);
	Relation relation;
	Query *query = makeNode(Query);
	RangeTblRef *from = makeNode(RangeTblRef);

	if (columns == NIL || !is_self_contained((Node *) list_make2(columns, conditions)))
		return NULL;
	relation = table_open(entry->relid, NoLock);
	(void) addRangeTableEntryForRelation(parser, relation, entry->rellockmode, NULL, entry->inh,
										 true);
	table_close(relation, NoLock);
	wm_take_range_table(query, parser);
	wm_first_table_rights(query)->checkAsUser = wm_table_rights(root->parse, entry)->checkAsUser;
	wm_first_table_rights(query)->selectedCols = wm_table_rights(root->parse, entry)->selectedCols;

	ChangeVarNodes((Node *) list_make2(columns, conditions), (int) table->relid, 1, 0);
	from->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->targetList = columns;
	query->jointree = makeFromExpr(list_make1(from), (Node *) make_ands_explicit(conditions));
	return query;
}

/* Whether the scan is all that the query reads, and is large enough to be worth a second plan. */
static bool
is_candidate(const PlannerInfo *root, const RelOptInfo *table, const RangeTblEntry *entry)
{
	return root->parse->hasAggs && !root->glob->parallelModeOK &&
		   max_parallel_workers_per_gather > 0 && table->reloptkind == RELOPT_BASEREL &&
		   entry->rtekind == RTE_RELATION && entry->tablesample == NULL &&
		   root->qual_security_level == 0 && bms_membership(root->all_baserels) == BMS_SINGLETON &&
		   table->pathlist != NIL &&
		   ((Path *) linitial(table->pathlist))->total_cost > parallel_setup_cost;
}

/* Whatever stands in the way is left for the serial plan to report. */
static const WmStream *
stream_for_shares(Oid relid)
{
	const WmStream *stream;

	if (!OidIsValid(relid) || RecoveryInProgress() || XactReadOnly || get_rel_name(relid) == NULL ||
		pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) != ACLCHECK_OK)
		return NULL;
	LockRelationOid(relid, WM_WRITE_LOCK);
	stream = wm_find_stream(relid);
	return stream != NULL && takes_shares(stream) ? stream : NULL;
}

static void
set_paths(PlannerInfo *root, RelOptInfo *table, Index number, RangeTblEntry *entry)
{
	const Aggref *call;
	const WmStream *stream;
	List *values = NIL;
	Query *query;
	PlannedStmt *plan;
	CustomPath *path;

	if (previous_hook != NULL)
		previous_hook(root, table, number, entry);
	if (!is_candidate(root, table, entry) || (call = wm_only_ingest_call(root)) == NULL ||
		(stream = stream_for_shares(wm_stream_of_call(call, &values))) == NULL ||
		(query = query_of_events(root, table, entry, event_columns(stream, values))) == NULL)
		return;
	plan =
		wm_plan_shares(query, root->glob->boundParams, &share_methods, &stream->relid, sizeof(Oid));
	if (plan == NULL)
		return;

	path = makeNode(CustomPath);
	path->path.pathtype = T_CustomScan;
	path->path.parent = table;
	path->path.pathtarget = table->reltarget;
	path->path.rows = 1;
	path->path.startup_cost = path->path.total_cost = plan->planTree->total_cost;
	path->custom_private = list_make2(plan, list_make1_oid(stream->relid));
	path->methods = &path_methods;
	table->pathlist = list_make1(path);

	/* Or the planner would make a partitioned table's paths again, from those of its partitions. */
	table->nparts = 0;
}

void
wm_register_parallel_ingest(void)
{
	RegisterCustomScanMethods(&scan_methods);
	RegisterCustomScanMethods(&share_methods.scan);
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_paths;
}
