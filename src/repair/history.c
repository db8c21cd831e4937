/*
 * What panes and sessions share when a rollup's query changes. See history.h.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "repair/history.h"
#include "storage/caveats.h"

WmSpans
wm_spoiled_spans(const WmRollup *rollup)
{
	WmSpans spans = wm_caveats(rollup->id, WM_UNCLEAN, NULL, WM_ALL_TIME);
	WmSpans purged = wm_caveats(rollup->id, WM_PURGED, NULL, WM_ALL_TIME);

	for (int i = 0; i < purged.count; i++)
		wm_spans_add(&spans, purged.all[i], CurrentMemoryContext);
	wm_spans_tidy(&spans);
	return spans;
}

static const char *
what_needs_all(const WmChange *change)
{
	/* From PostgreSQL 16 on, a column under a LEFT JOIN is another key than under a JOIN. */
	if (change->changes_joins)
		return "change the joins";
	if (change->drops_key)
		return "drop a key";
	return change->changes_where ? "change the WHERE" : "add an aggregate to the HAVING";
}

void
wm_note_incomplete(const WmChange *change, const WmRollup *rollup, WmWindow window)
{
	if (change->reach == WM_REACH_ALL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot %s of rollup \"%s\", because its window at %s is not complete",
				   what_needs_all(change), get_rel_name(rollup->relid),
				   timestamptz_to_str(window.start)),
			errdetail(
				"Every window would be computed again, and the stream's table does not hold exactly the events that this one counted."),
			errhint(
				"Create a rollup with the new query under another name, or first call wm_refresh() with force => true to count the stored rows alone."));
}

void
wm_keep_incomplete(WmChange *change, const WmRollup *rollup, WmWindow window)
{
	wm_note_incomplete(change, rollup, window);
	change->lineage.lacking_before = Max(change->lineage.lacking_before, window.end);
}

/* Whether some of what is computed for an event goes, and something else comes. */
static bool
replaces_expressions(const WmChange *change)
{
	int kept = 0;

	for (int i = 0; i < change->plan.aggregate_count; i++)
		kept += change->lineage.aggregates[i] >= 0;
	return (change->drops_key || kept < change->old->aggregate_count) &&
		   (change->adds_key || kept < change->plan.aggregate_count);
}

void
wm_require_same_events(const WmChange *change, const WmRescan *rescan, int64 events)
{
	const WmRollup *rollup = rescan->rollup;

	if (change->changes_where)
		return;

	/* More rows can make new windows and join sessions, which takes all of them to be complete. */
	if (events > change->events && !change->drops_key)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the new query of rollup \"%s\" counts stored rows on which the old one fails",
				   get_rel_name(rollup->relid)),
			errdetail("It counts " INT64_FORMAT ", and the old one " INT64_FORMAT ".", events,
					  change->events),
			errhint(
				"Take two steps: drop the column that fails and call wm_redrive(), and then add the new one."));
	if (events < change->events)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the new query of rollup \"%s\" counts " INT64_FORMAT " of its " INT64_FORMAT
					   " stored events",
					   get_rel_name(rollup->relid), events, change->events),
				errdetail("A new expression fails on some rows, or a new key is too long."),
				errhint("Write the new columns so that they can be computed for every row."));

	/* Rows that no longer fail could make up for as many that fail now. */
	if (change->old_query_fails && rescan->has_failed_row && replaces_expressions(change))
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the new query of rollup \"%s\" may fail on other stored rows than the old one",
				   get_rel_name(rollup->relid)),
			errhint("Take two steps: drop the old columns, and then add the new ones."));
}

WmRollup *
wm_draft_of(const WmRollup *rollup)
{
	WmRollup *draft = palloc(sizeof(WmRollup));

	*draft = *rollup;
	draft->id = -rollup->id;
	return draft;
}
