/*
 * Finding and checking stacked rollups. See stack.h.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/compile.h"
#include "catalog/joins.h"
#include "catalog/stack.h"
#include "storage/streams.h"

/* Nesting is checked for the years 2000 to 2039, since few zones have been regular for ever. */
#define NESTS_FROM 0
#define NESTS_UNTIL (INT64CONST(14610) * USECS_PER_DAY)

/* While no clock changes, boundaries repeat within this many panes. */
#define PANES_CHECKED 48

bool
wm_find_stackable(Oid table, WmRollupRow *beneath)
{
	return !wm_find_stream_row(table, NULL) && wm_find_rollup_row(table, beneath);
}

void
wm_refuse_live_view(Oid table)
{
	ListCell *cell;

	foreach(cell, get_rel_relkind(table) == RELKIND_VIEW ? wm_all_rollup_rows() : NIL)
	{
		const WmRollupRow *rollup = lfirst(cell);

		if (rollup->live_view == table)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("\"%s\" is not a stream", get_rel_name(table)),
					errhint("Select from \"%s\". The new live view will read this one.",
							get_rel_name(rollup->relid)));
	}
}

static Oid
table_read_by(const WmRollupRow *rollup)
{
	const Query *query = wm_rollup_query(rollup->live_view);

	return query == NULL ? InvalidOid : linitial_node(RangeTblEntry, query->rtable)->relid;
}

bool
wm_find_beneath(const WmRollupRow *rollup, WmRollupRow *beneath)
{
	Oid table = table_read_by(rollup);

	return OidIsValid(table) && wm_find_rollup_row(table, beneath) &&
		   beneath->stream_id == rollup->stream_id && beneath->id < rollup->id;
}

WmRollupRow
wm_base_of(const WmRollupRow *rollup)
{
	WmRollupRow base = *rollup;
	WmRollupRow beneath;

	while (wm_find_beneath(&base, &beneath))
		base = beneath;
	return base;
}

List *
wm_rollups_on(const WmRollupRow *rollup)
{
	List *rollups = wm_rollup_rows(rollup->stream_id);
	ListCell *cell;

	foreach(cell, rollups)
	{
		const WmRollupRow *other = lfirst(cell);

		if (other->id <= rollup->id || table_read_by(other) != rollup->relid)
			rollups = foreach_delete_current(rollups, cell);
	}
	return rollups;
}

static void
refuse_if(bool condition, const char *what, const WmRollupRow *beneath, const char *hint)
{
	if (condition)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot be used in a rollup that is stacked on \"%s\"", what,
					   get_rel_name(beneath->relid)),
				errhint("%s", hint));
}

static void
check_columns(const Query *query, const WmRollupRow *beneath)
{
	List *shown = wm_result_columns(beneath->live_view);
	ListCell *cell;

	if (shown == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("rollup \"%s\" still has the live view of version 0.1.0",
					   get_rel_name(beneath->relid)),
				errhint("Run ALTER EXTENSION watermark UPDATE, and then wm_flush()."));

	/* The last two are revision and flush_id. */
	shown = list_truncate(shown, list_length(shown) - 2);
	foreach(cell, pull_var_clause((Node *) wm_query_expressions(query), PVC_RECURSE_AGGREGATES))
	{
		AttrNumber number = lfirst_node(Var, cell)->varattno;

		if (number > 0 && !list_member_int(shown, number))
			refuse_if(true, psprintf("column \"%s\"", get_attname(beneath->relid, number, false)),
					  beneath, "Use only the columns that its live view has too.");
	}
}

static void
check_boundaries(const WmRollup *rollup, const WmRollup *beneath, TimestampTz from)
{
	TimestampTz boundary = wm_pane_of(&rollup->window, from).start;

	for (int i = 0; i < PANES_CHECKED && boundary >= WM_TIME_MIN && boundary <= WM_TIME_MAX; i++)
	{
		if (wm_pane_of(&beneath->window, boundary).start != boundary)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the windows of rollup \"%s\" do not nest in those of the new rollup",
					   get_rel_name(beneath->relid)),
				errdetail("One of them would be cut at %s.", timestamptz_to_str(boundary)),
				errhint("Use multiples of its size, and a time_zone and shift that fit its own."));
		boundary = wm_pane_of(&rollup->window, boundary).end;
	}
}

/* Looks at the boundaries from just before and after each change of one zone's clock. */
static void
check_nesting(const WmRollup *rollup, const WmRollup *beneath, const WmZoneRules *zone)
{
	check_boundaries(rollup, beneath, NESTS_FROM);
	for (WmZoneEra era = wm_zone_era(zone, NESTS_FROM); era.end < NESTS_UNTIL;
		 era = wm_zone_next_era(zone, &era))
	{
		CHECK_FOR_INTERRUPTS();
		check_boundaries(rollup, beneath, era.end - 1);
	}
}

void
wm_check_stacking(const WmRollupRow *rollup, const Query *query, const WmRollupRow *beneath)
{
	WmRollup upper;
	WmRollup lower;

	wm_compile_window(&upper, rollup);
	wm_compile_window(&lower, beneath);
	if (lower.window.kind != WM_TUMBLING)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("no rollup can be stacked on \"%s\", whose windows are not tumbling",
					   get_rel_name(beneath->relid)),
				errhint("Select from its stream, or from a rollup without slide, step or gap."));
	refuse_if(rollup->gap != NULL, "gap", beneath, "For sessions, select from the stream.");
	refuse_if(rollup->allowed_lateness != NULL, "allowed_lateness", beneath,
			  "Set it on the rollup at the bottom of the stack.");
	refuse_if(rollup->count_partly_late, "count_partly_late", beneath,
			  "Leave it out: the rollup at the bottom of the stack judges the events.");
	refuse_if(wm_join_clauses(query) != NIL, "a join", beneath,
			  "Join in the rollup at the bottom of the stack, or when reading the results.");
	check_columns(query, beneath);
	check_nesting(&upper, &lower, upper.zone);
	check_nesting(&upper, &lower, lower.zone);
}

int
wm_key_beneath(const WmRollup *rollup, const WmRollup *beneath, int key)
{
	const WmKeyColumn *own = &rollup->plan.layout.keys.columns[key];
	const WmPlan *plan = &beneath->plan;

	for (int i = 0; i < plan->layout.keys.count; i++)
	{
		const WmKeyColumn *other = &plan->layout.keys.columns[i];

		if (wm_key_column(plan, i) == rollup->plan.keys[key].column + 1 &&
			((own->bytewise && other->bytewise) ||
			 (own->type.type == other->type.type && own->collation == other->collation)))
			return i;
	}
	return -1;
}
