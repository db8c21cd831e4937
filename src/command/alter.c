/*
 * Comparing a rollup's new query with its old one, and the steps of the change. See alter.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/basis.h"
#include "catalog/joins.h"
#include "catalog/owner.h"
#include "catalog/stack.h"
#include "catalog/structure.h"
#include "command/alter.h"
#include "command/delete.h"
#include "command/joined.h"
#include "command/relations.h"
#include "compat.h"
#include "flush/expire.h"
#include "flush/expired.h"
#include "flush/flush.h"
#include "flush/methods.h"
#include "flush/stack.h"
#include "flush/statements.h"
#include "flush/withheld.h"
#include "ingest/imports.h"
#include "pane/stack.h"
#include "repair/letters.h"
#include "storage/streams.h"
#include "trigger/trigger.h"

/* Printing and parsing can move casts and brackets, and the old query has been through both. */
static Query *
as_stored(Query *query)
{
	int level = wm_use_portable_text();
	Oid table;

	query = wm_parse_query(pg_get_querydef(query, false), &table);
	AtEOXact_GUC(true, level);
	return query;
}

static Node *
output_expression(const Query *query, int output)
{
	return (Node *) list_nth_node(TargetEntry, wm_ungrouped_targets(unconstify(Query *, query)),
								  output)
		->expr;
}

/* Goes by the names that the table's columns have now. -1 for a name that it lacks. */
static int
old_output(const WmRollup *rollup, const char *name)
{
	AttrNumber number = get_attnum(rollup->relid, name);

	for (int i = 0; i < rollup->plan.output_count; i++)
	{
		if (wm_output_column(&rollup->plan, i) == number)
			return i;
	}
	return -1;
}

/* A key stays the same only under the same name, and with the same expression. */
static int
old_key(const WmRollup *rollup, const Query *query, SortGroupClause *clause)
{
	const TargetEntry *target = get_sortgroupclause_tle(clause, query->targetList);
	int output = old_output(rollup, target->resname);

	for (int i = 0; i < rollup->plan.layout.keys.count; i++)
	{
		if (rollup->plan.key_outputs[i] == output &&
			equal(output_expression(rollup->plan.query, output),
				  output_expression(query, target->resno - 1)))
			return i;
	}
	return -1;
}

/* The items that have an old position, in that order, and then the rest. */
static List *
kept_first(const List *items, const List *old_positions, int old_count)
{
	List *ordered = NIL;

	for (int wanted = 0; wanted <= old_count; wanted++)
	{
		for (int i = 0; i < list_length(items); i++)
		{
			if (list_nth_int(old_positions, i) == (wanted < old_count ? wanted : -1))
				ordered = lappend(ordered, list_nth(items, i));
		}
	}
	return ordered;
}

static List *
old_outputs(const WmRollup *rollup, const Query *query)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
		outputs = lappend_int(outputs, old_output(rollup, lfirst_node(TargetEntry, cell)->resname));
	return outputs;
}

static Query *
in_old_order(const WmRollup *rollup, Query *query)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, query->groupClause)
		keys = lappend_int(keys, old_key(rollup, query, lfirst(cell)));
	query->groupClause = kept_first(query->groupClause, keys, rollup->plan.layout.keys.count);
	query->targetList =
		kept_first(query->targetList, old_outputs(rollup, query), rollup->plan.output_count);
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	return as_stored(query);
}

static void
extend_reach(WmChange *change, WmReach reach)
{
	change->reach = Max(change->reach, reach);
}

static void
compare_keys(WmChange *change, const WmRollup *rollup)
{
	const WmPlan *plan = &change->plan;
	int *keys = palloc(plan->layout.keys.count * sizeof(int));
	int kept = 0;

	for (int i = 0; i < plan->layout.keys.count; i++)
	{
		keys[i] = old_key(rollup, plan->query, list_nth(plan->query->groupClause, i));
		kept += keys[i] >= 0;
		if (keys[i] < 0 && list_nth_int(change->old_outputs, plan->key_outputs[i]) >= 0)
			change->redefined = lappend_int(change->redefined, plan->key_outputs[i]);
	}
	change->lineage.keys = keys;
	change->adds_key = kept < plan->layout.keys.count;
	change->drops_key = kept < change->old->layout.keys.count;
	if (change->adds_key)
		extend_reach(change, WM_REACH_COMPLETE);
	if (change->drops_key)
		extend_reach(change, WM_REACH_ALL);
}

static bool
reads_new_aggregate(const WmChange *change, int output)
{
	ListCell *cell;

	foreach(cell, wm_output_aggregates(&change->plan, output))
	{
		if (change->lineage.aggregates[lfirst_int(cell)] < 0)
			return true;
	}
	return false;
}

static void
compare_outputs(WmChange *change)
{
	const WmPlan *plan = &change->plan;
	int *aggregates = palloc(plan->aggregate_count * sizeof(int));

	for (int i = 0; i < plan->aggregate_count; i++)
		aggregates[i] = wm_position_in(change->old->calls, list_nth(plan->calls, i));
	change->lineage.aggregates = aggregates;

	for (int i = 0; i < plan->output_count; i++)
	{
		int old = list_nth_int(change->old_outputs, i);

		if (old >= 0 && reads_new_aggregate(change, i))
			change->redefined = lappend_int(change->redefined, i);
		if (old < 0 || change->redefined != NIL)
			extend_reach(change, WM_REACH_COMPLETE);
		else if (!equal(output_expression(plan->query, i),
						output_expression(change->old->query, old)))
			extend_reach(change, WM_REACH_NOT_FINAL);
	}
}

/*
 * Whether the state of some windows may lack this aggregate of the old query. -1 stands for a new
 * one.
 */
static bool
may_be_lacking(const WmPlan *old, int aggregate)
{
	const List *layouts = old->layout.stored;
	int added_in;

	if (aggregate < 0 || layouts == NIL)
		return aggregate < 0;
	added_in = ((WmStoredLayout *) llast(layouts))->added_in[aggregate];
	return ((WmStoredLayout *) list_nth(layouts, added_in))->lacking_before != WM_NO_TIME;
}

/* An output can be NULL for want of an aggregate, but a group must have a row or have none. */
static void
compare_having(WmChange *change)
{
	Node *having = wm_having_of(change->plan.query);
	ListCell *cell;

	if (equal(having, wm_having_of(change->old->query)))
		return;
	extend_reach(change, WM_REACH_COMPLETE);
	foreach(cell, wm_aggregates_in(&change->plan, having))
	{
		if (may_be_lacking(change->old, change->lineage.aggregates[lfirst_int(cell)]))
			extend_reach(change, WM_REACH_ALL);
	}
}

static const Node *
condition_of(const Query *query)
{
	const Const *condition =
		(Const *) wm_over_tables(unconstify(Query *, query), query->jointree->quals);

	return condition != NULL && IsA(condition, Const) && !condition->constisnull &&
				   DatumGetBool(condition->constvalue)
			   ? NULL
			   : (const Node *) condition;
}

/* A renamed column keeps its old name in the query that wm_rollups shows, which users copy. */
static void
refuse_former_names(const WmChange *change, const WmRollup *rollup, const Query *query)
{
	for (int i = 0; i < change->old->output_count; i++)
	{
		const char *former = list_nth_node(TargetEntry, change->old->query->targetList, i)->resname;
		const char *present = get_attname(rollup->relid, wm_output_column(change->old, i), false);
		ListCell *cell;

		foreach(cell, list_member_int(change->old_outputs, i) ? NIL : query->targetList)
		{
			if (strcmp(lfirst_node(TargetEntry, cell)->resname, former) == 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
						errmsg("column \"%s\" of rollup \"%s\" has been renamed to \"%s\"", former,
							   get_rel_name(rollup->relid), present),
						errdetail("This query would drop that column, with its history."),
						errhint("Write AS %s in the query.", quote_identifier(present)));
		}
	}
}

static void
compare(WmChange *change, const WmRollup *rollup, const WmRollupRow *row, Query *query)
{
	query = in_old_order(rollup, as_stored(query));
	change->old = &rollup->plan;
	change->old_outputs = old_outputs(rollup, query);
	refuse_former_names(change, rollup, query);
	wm_plan_changed_query(&change->plan, query, row, change->old);
	compare_keys(change, rollup);
	compare_outputs(change);
	compare_having(change);
	change->changes_joins = !wm_same_joins(change->plan.joins, change->old->joins);
	change->changes_where =
		change->changes_joins || !equal(condition_of(query), condition_of(change->old->query));
	if (change->changes_where)
		extend_reach(change, WM_REACH_ALL);
}

/*
 * Rows that are withheld or imported stand under the old keys, and nothing can compute them again.
 */
static void
check_special_rows(const WmChange *change, const WmFlush *flush, const WmRollup *rollup)
{
	WmRollupRow imports = {.imported_before = WM_NO_TIME};
	WmSpans spoiled = wm_spoiled_spans(rollup);

	/* Even where nothing was counted, rows that pass a new WHERE may have been lost. */
	for (int i = 0; i < spoiled.count; i++)
	{
		if (spoiled.all[i].end > change->expired_through)
			wm_note_incomplete(change, rollup, spoiled.all[i]);
	}

	if ((change->adds_key || change->reach == WM_REACH_ALL) &&
		wm_any_withheld(rollup->id, SnapshotSelf))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"cannot change the keys or the WHERE of rollup \"%s\" while a result is withheld",
				get_rel_name(rollup->relid)),
			errhint("Call wm_redrive() or wm_discard() for its result_error dead letters first."));
	if (change->reach == WM_REACH_ALL && rollup->imported_before != WM_NO_TIME &&
		wm_find_imports(rollup, &imports, flush->state.watermark))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot compute rollup \"%s\" again, because it has imported rows",
				   get_rel_name(rollup->relid)),
			errhint(
				"Create a rollup with the new query under another name. wm_verify() lists the imported windows as unverifiable."));
}

static WmRescan
begin_rescan(WmFlush *flush, const WmChange *change)
{
	const WmRollup *rollup = wm_stream_rollup(flush->stream, change->rollup_id);

	wm_act_for(flush, rollup);
	wm_lock_joined_tables(rollup->plan.joins);
	CommandCounterIncrement();
	return wm_rescan(flush, rollup, RegisterSnapshot(GetLatestSnapshot()), false);
}

/* A stacked rollup's windows are complete, unless retention has deleted rows beneath them. */
static void
judge_stacked(WmChange *change, const WmRollup *rollup)
{
	WmSpans purged = wm_spoiled_spans(rollup);

	if (change->adds_key && purged.count > 0)
		change->lineage.lacking_before =
			Max(change->lineage.lacking_before, purged.all[purged.count - 1].end);
}

static void
judge_history(WmFlush *flush, void *arg)
{
	WmChange *change = arg;
	WmRescan rescan = begin_rescan(flush, change);

	/* What matters is what the new query leaves out. */
	rescan.defers_warnings = true;
	change->expired_through =
		wm_hold_for_stacks(flush, rescan.rollup, wm_retention_cut(&flush->state, rescan.rollup));
	check_special_rows(change, flush, rescan.rollup);
	if (change->adds_key)
		change->lineage.lacking_before = rescan.rollup->imported_before;
	if (wm_is_stacked(rescan.rollup))
		judge_stacked(change, rescan.rollup);
	else
		wm_methods(rescan.rollup)->judge_history(change, &rescan);
	change->old_query_fails = rescan.has_failed_row;
	UnregisterSnapshot(rescan.snapshot);

	/*
	 * The rows of coarser groups replace them all, and until then they would not be unique. They go
	 * within the flush, so that the table's triggers run as its owner.
	 */
	if (change->drops_key)
		wm_delete_results_through(rescan.rollup, WM_NEVER);
}

static const char *
column_name(const WmRollup *rollup, int output)
{
	return quote_identifier(
		get_attname(rollup->relid, wm_output_column(&rollup->plan, output), false));
}

/* The rows that have not been written again hold what the column used to mean. */
static void
clear_redefined(const WmChange *change, const WmFlush *flush, const WmRollup *rollup)
{
	const char *revision = column_name(rollup, rollup->plan.output_count);
	const char *flush_id = column_name(rollup, rollup->plan.output_count + 1);
	StringInfo cleared = makeStringInfo();
	ListCell *cell;

	foreach(cell, change->redefined)
		appendStringInfo(cleared, "%s = NULL, ", column_name(rollup, lfirst_int(cell)));

	wm_change_every_row(
		psprintf("UPDATE ONLY %s SET %s%s = %s OPERATOR(pg_catalog.+) 1, %s = " INT64_FORMAT
				 " WHERE %s OPERATOR(pg_catalog.<>) " INT64_FORMAT,
				 wm_qualified_name(rollup->relid), cleared->data, revision, revision, flush_id,
				 flush->flush_id, flush_id, flush->flush_id));
}

static void
warn_of_cleared(const WmChange *change, const WmRollup *rollup)
{
	TimestampTz before = Max(change->lineage.lacking_before, rollup->imported_before);
	WmSpans purged = wm_is_stacked(rollup) ? wm_spoiled_spans(rollup) : (WmSpans){0};

	if (purged.count > 0)
		before = Max(before, purged.all[purged.count - 1].end);
	for (int i = 0; before != WM_NO_TIME && i < rollup->plan.output_count; i++)
	{
		if (list_member_int(change->redefined, i))
			ereport(
				WARNING,
				errmsg(
					"column \"%s\" of rollup \"%s\" is now NULL in windows that are not complete",
					get_attname(rollup->relid, wm_output_column(&rollup->plan, i), false),
					get_rel_name(rollup->relid)),
				errdetail(
					"It reads a new aggregate, which some windows before %s cannot give. Triggers get those NULLs, and stacked aggregates skip them.",
					timestamptz_to_str(before)),
				errhint(
					"To keep the old figures, roll back and give the new column another name."));
	}
}

static void
change_own_history(WmFlush *flush, WmChange *change)
{
	WmRescan rescan = begin_rescan(flush, change);

	wm_methods(rescan.rollup)->change_history(change, &rescan);
	UnregisterSnapshot(rescan.snapshot);
	if (change->redefined != NIL)
		clear_redefined(change, flush, rescan.rollup);
	wm_forget_final(flush, rescan.rollup);
}

static void
change_history(WmFlush *flush, void *arg)
{
	WmChange *change = arg;
	const WmRollup *rollup;

	wm_flush_redefined(flush);
	wm_renew_letters(flush, change->used_before);
	if (change->reach == WM_REACH_NOTHING)
		return;
	rollup = wm_stream_rollup(flush->stream, change->rollup_id);
	wm_check_joins_can_follow(flush->stream, rollup);
	if (wm_is_stacked(rollup))
	{
		wm_act_for(flush, rollup);
		if (change->redefined != NIL)
			clear_redefined(change, flush, rollup);
		wm_make_history_due(flush, rollup, WM_ALL_TIME);
	}
	else
		change_own_history(flush, change);
	warn_of_cleared(change, rollup);
	wm_note_changed_history(flush, rollup, WM_ALL_TIME);
	wm_settle_stack(flush, rollup, WM_NO_RANGE);
}

/* Unlike an ordinary flush, this one cannot leave a failing rollup's events in the journal. */
static void
empty_journal(WmFlush *flush, void *unused)
{
	UnregisterSnapshot(wm_flush_take_in(flush, (WmFlushOptions){0}));
	wm_flush_give_out(flush, false);
}

static bool
is_no_change(const WmChange *change)
{
	return change->reach == WM_REACH_NOTHING &&
		   change->plan.output_count == change->old->output_count;
}

/* Adds the levels above with any key but those of "kept", which are positions among the rollup's.
 */
static List *
add_regrouped_above(List *relids, const WmStream *stream, const WmRollup *rollup,
					const Bitmapset *kept)
{
	ListCell *cell;

	foreach(cell, wm_stacked_on(stream, rollup))
	{
		const WmRollup *above = lfirst(cell);
		Bitmapset *kept_above = NULL;

		for (int i = 0; i < above->plan.layout.keys.count; i++)
		{
			int key = wm_key_beneath(above, rollup, i);

			if (key >= 0 && bms_is_member(key, kept))
				kept_above = bms_add_member(kept_above, i);
		}
		if (bms_num_members(kept_above) < above->plan.layout.keys.count)
			relids = lappend_oid(relids, above->relid);
		relids = add_regrouped_above(relids, stream, above, kept_above);
	}
	return relids;
}

/* The result tables whose events may come under other keys, and so look new to a trigger. */
static List *
regrouped_tables(const WmChange *change, const WmStream *stream)
{
	const WmRollup *rollup = wm_stream_rollup(stream, change->rollup_id);
	Bitmapset *kept = NULL;

	if (!change->adds_key && !change->drops_key)
		return NIL;
	for (int i = 0; i < change->plan.layout.keys.count; i++)
	{
		if (change->lineage.keys[i] >= 0)
			kept = bms_add_member(kept, change->lineage.keys[i]);
	}
	return add_regrouped_above(list_make1_oid(rollup->relid), stream, rollup, kept);
}

void
wm_change_query(const WmStreamRow *stream, int32 rollup_id, Query *query)
{
	WmChange change = {rollup_id, CurrentMemoryContext, .lineage.lacking_before = WM_NO_TIME};
	const char *obstacle = wm_stream_not_ready(stream);
	const WmPlan *plan = &change.plan;
	WmRollupRow row;
	List *regrouped;
	ListCell *cell;

	(void) wm_find_rollup_row_by_id(rollup_id, &row);
	if (obstacle != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the query of rollup \"%s\" cannot be changed now", get_rel_name(row.relid)),
				errhint("%s", obstacle));
	(void) wm_result_column_definitions(query);
	wm_require_owner(row.live_view);

	/* In the order in which a read of the live view takes them. */
	LockRelationOid(row.live_view, AccessExclusiveLock);
	LockRelationOid(row.relid, AccessExclusiveLock);
	(void) find_all_inheritors(stream->relid, AccessShareLock, NULL);
	(void) wm_with_flush(stream->relid, empty_journal, NULL);

	(void) wm_find_rollup_row_by_id(rollup_id, &row);
	compare(&change, wm_stream_rollup(wm_get_stream(stream->relid), rollup_id), &row, query);
	if (is_no_change(&change))
		return;
	change.used_before = bms_copy(wm_get_stream(stream->relid)->columns_in_use);
	regrouped = regrouped_tables(&change, wm_get_stream(stream->relid));
	foreach(cell, regrouped)
		wm_triggers_before_regrouping(lfirst_oid(cell));
	if (change.reach >= WM_REACH_COMPLETE)
		(void) wm_with_flush(stream->relid, judge_history, &change);

	wm_change_relations(&change, &row);
	row.layouts =
		wm_append_layout(row.layouts, &plan->layout, plan->aggregates, plan->aggregate_count,
						 wm_save_basis(wm_rollup_query(row.live_view)), change.lineage);
	wm_save_rollup_row(&row);
	wm_announce_definition(stream);
	(void) wm_with_flush(stream->relid, change_history, &change);
	foreach(cell, regrouped)
		wm_triggers_after_regrouping(lfirst_oid(cell));
}
