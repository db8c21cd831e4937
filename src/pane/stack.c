/*
 * The windows of stacked rollups. See stack.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "flush/expired.h"
#include "flush/stack.h"
#include "merge/stack.h"
#include "pane/pane.h"
#include "pane/stack.h"
#include "storage/caveats.h"
#include "storage/windows.h"

typedef struct Publisher
{
	WmResults *results;
	bool is_new;
} Publisher;

typedef struct Refresh
{
	WmFlush *flush;
	const WmRollup *rollup;
	WmWindow range;
	bool force;
} Refresh;

static bool
has_record(const WmSurveyedWindow *window)
{
	return window->published.published_by != 0;
}

static WmFixture
fixture_of(const WmFlush *flush, const WmRollup *rollup, const WmSurveyedWindow *window)
{
	return wm_fixture_of(&flush->state, rollup, SnapshotSelf, window->bounds, has_record(window));
}

static void
put_group(WmWindow window, WmGroup *group, MemoryContext home, const char *failure, void *arg)
{
	const Publisher *publisher = arg;

	if (failure != NULL)
		wm_withhold_result(publisher->results, window, group, failure);
	else if (publisher->is_new)
		(void) wm_put_result(publisher->results, window, group, home, true);
	else
		wm_revise_result(publisher->results, window, group, home);
}

static bool
publish_groups(WmResults *results, const WmSurveyedWindow *window, const WmGroups *only)
{
	const WmFlush *flush = wm_results_flush(results);
	const WmRollup *rollup = wm_results_rollup(results);
	Publisher publisher = {results, !has_record(window)};
	WmStacker stacker = {rollup, wm_beneath(flush->stream, rollup), NULL, put_group, &publisher,
						 only};

	if (fixture_of(flush, rollup, window) != WM_FOLLOWS)
		return false;
	CommandCounterIncrement();
	stacker.snapshot = RegisterSnapshot(GetLatestSnapshot());
	wm_visit_stacked_groups(&stacker, window->bounds);
	UnregisterSnapshot(stacker.snapshot);
	return true;
}

bool
wm_publish_stacked(WmResults *results, const WmSurveyedWindow *window)
{
	return publish_groups(results, window,
						  has_record(window)
							  ? wm_revised_groups(wm_results_flush(results),
												  wm_results_rollup(results), window->bounds)
							  : NULL);
}

/*
 * The group of NULLs may stand for rows whose keys had failed, and which now belong to any other.
 */
void
wm_retry_stacked(WmResults *results, const WmLetterRow *letter)
{
	const WmRollup *rollup = wm_results_rollup(results);
	const WmLayout *layout = &rollup->plan.layout;
	WmSurveyedWindow window = {{letter->event_time, letter->window_end}};
	WmKey key = wm_rehash_key(&layout->keys, letter->group_key);
	WmGroups *only = wm_groups_create(layout, CurrentMemoryContext, 1);
	Datum values[WM_MAX_KEYS];
	bool nulls[WM_MAX_KEYS];
	bool has_value = false;

	wm_key_unpack(&layout->keys, key, values, nulls);
	for (int i = 0; i < layout->keys.count; i++)
		has_value |= !nulls[i];
	(void) wm_groups_find(only, key);
	(void) wm_find_window(rollup->id, SnapshotSelf, window.bounds, &window.published);
	(void) publish_groups(results, &window, has_value ? only : NULL);
}

static bool
choose_repaired(WmSurveyedWindow *window, void *arg)
{
	const Refresh *refresh = arg;

	return has_record(window) ||
		   wm_is_closed(window->bounds.end, refresh->flush->state.watermark) ||
		   (wm_overlap(window->bounds, refresh->range) &&
			window->bounds.end <= wm_ended_by(refresh->flush));
}

void
wm_settle_stack(WmFlush *flush, const WmRollup *rollup, WmWindow range)
{
	ListCell *cell;

	if (wm_is_stacked(rollup))
		wm_publish_chosen(flush, rollup, choose_repaired, &(Refresh){flush, rollup, range});
	foreach(cell, wm_stacked_on(flush->stream, rollup))
		wm_settle_stack(flush, lfirst(cell), range);
}

static void
require_force(const Refresh *refresh, WmWindow window, const char *why)
{
	if (!refresh->force)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot refresh the window of rollup \"%s\" that starts at %s",
					   get_rel_name(refresh->rollup->relid), timestamptz_to_str(window.start)),
				errdetail("%s", why),
				errhint("Choose another range. With force => true, it is computed from the rows "
						"that \"%s\" has now.",
						get_rel_name(refresh->rollup->beneath)));
}

/* A window with a record is neither imported nor expired. */
static void
release_window(const Refresh *refresh, WmSurveyedWindow *window)
{
	const WmRollup *rollup = refresh->rollup;
	WmFixture fixture;

	while ((fixture = fixture_of(refresh->flush, rollup, window)) != WM_FOLLOWS)
	{
		if (fixture == WM_FIXED_BY_PURGE)
		{
			require_force(refresh, window->bounds, "Retention has deleted rows beneath it.");
			(void) wm_remove_caveats(rollup->id, window->bounds);
		}
		else
		{
			if (fixture == WM_FIXED_BY_IMPORT)
				require_force(refresh, window->bounds, "It has imported rows.");
			window->published = (WmWindowRow){.rollup_id = rollup->id,
											  .end = window->bounds.end,
											  .start = window->bounds.start,
											  .published_by = refresh->flush->flush_id};
			wm_save_window(&window->published);
		}
		CommandCounterIncrement();
	}
}

static bool
choose_refreshed(WmSurveyedWindow *window, void *arg)
{
	const Refresh *refresh = arg;

	if (wm_overlap(window->bounds, refresh->range) &&
		(has_record(window) ||
		 window->bounds.end > wm_retention_cut(&refresh->flush->state, refresh->rollup)))
		release_window(refresh, window);
	return choose_repaired(window, arg);
}

void
wm_refresh_stacked(WmFlush *flush, const WmRollup *rollup, WmWindow range, bool force)
{
	wm_make_history_due(flush, rollup, range);
	wm_publish_chosen(flush, rollup, choose_refreshed, &(Refresh){flush, rollup, range, force});
	wm_settle_stack(flush, rollup, range);
}
