/*
 * Reading a stacked rollup's live view. See stack.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "base/hash_table.h"
#include "catalog/stack.h"
#include "flush/stack.h"
#include "live/stack.h"
#include "merge/stack.h"
#include "storage/panes.h"
#include "storage/streams.h"

/* A pane in which the live view beneath differs from its table. */
typedef struct Changed
{
	TimestampTz start;
	int64 first_row; /* its unpublished rows are among those in [first_row, end_row) */
	int64 end_row;
} Changed;

typedef struct Read
{
	const WmUnpublished *reader;
	MemoryContext home;
	WmStacker stacker;
	bool has_failed_group;

	/* What the live view beneath adds to its table. */
	Relation table;
	TupleTableSlot *stored;
	Tuplestorestate *rows;
	TupleTableSlot *row;
	HTAB *changed; /* of Changed */
	List *panes;   /* a WmPane for each */

	/* Of the rows, for the window that is being computed. */
	int64 position;
	int64 first_row;
	int64 end_row;
} Read;

static Changed *
changed_pane(Read *read, Datum start)
{
	WmPaneBounds bounds =
		wm_pane_of(&read->stacker.rollup->window, Max(DatumGetTimestampTz(start), WM_TIME_MIN));
	bool found;
	Changed *changed = hash_search(read->changed, &bounds.start, HASH_ENTER, &found);
	MemoryContext caller;
	WmPane *pane;

	if (found)
		return changed;
	*changed = (Changed){bounds.start, PG_INT64_MAX};
	caller = MemoryContextSwitchTo(read->home);
	pane = palloc(sizeof(WmPane));
	*pane = (WmPane){{.start = bounds.start,
					  .last_end = bounds.last_end,
					  .next_end = bounds.first_end,
					  .changed_by = PG_INT64_MAX}};
	read->panes = lappend(read->panes, pane);
	MemoryContextSwitchTo(caller);
	return changed;
}

static void
keep_row(Datum *values, bool *nulls, void *arg)
{
	Read *read = arg;
	Changed *changed = changed_pane(read, values[0]);

	tuplestore_putvalues(read->rows, read->row->tts_tupleDescriptor, values, nulls);
	changed->end_row = tuplestore_tuple_count(read->rows);
	changed->first_row = Min(changed->first_row, changed->end_row - 1);
}

static void
keep_replaced(ItemPointer stored, void *arg)
{
	Read *read = arg;

	(void) hash_search(read->stacker.replaced, stored, HASH_ENTER, NULL);
	if (table_tuple_fetch_row_version(read->table, stored, read->stacker.snapshot, read->stored))
		(void) changed_pane(read, slot_getattr(read->stored, 1, &(bool){false}));
	ExecClearTuple(read->stored);
}

static WmWindowBounds
bounds_beneath(const WmRollup *rollup, WmWindowBounds above)
{
	WmWindowBounds bounds = WM_ALL_WINDOWS;

	bounds.start.least =
		Max(above.start.least, wm_time_add(above.end.least, -rollup->longest_window));
	bounds.end.most = Min(above.end.most, wm_time_add(above.start.most, rollup->longest_window));
	return bounds;
}

/* NULL unless each key beneath is one of the rollup's own. */
static const WmKeyValues *
keys_beneath(const WmStacker *stacker, const WmKeyValues *keys)
{
	WmKeyValues *beneath = palloc(WM_MAX_KEYS * sizeof(WmKeyValues));
	Bitmapset *known = NULL;

	for (int i = 0; keys != NULL && i < stacker->rollup->plan.layout.keys.count; i++)
	{
		int key = wm_key_beneath(stacker->rollup, stacker->beneath, i);

		if (key < 0)
			continue;
		beneath[key] = keys[i];
		known = bms_add_member(known, key);
	}
	return known != NULL && bms_num_members(known) == stacker->beneath->plan.layout.keys.count
			   ? beneath
			   : NULL;
}

static TupleDesc
live_columns(const WmRollup *rollup, Relation table)
{
	TupleDesc columns = CreateTemplateTupleDesc(WM_WINDOW_COLUMNS + rollup->plan.output_count);

	wm_check_result_table(&rollup->plan, table);
	for (int i = 0; i < columns->natts; i++)
		TupleDescCopyEntry(columns, (AttrNumber) (i + 1), RelationGetDescr(table),
						   wm_result_column(rollup->plan.result_columns, i));
	return columns;
}

static void
read_beneath(Read *read, const WmKeyValues *keys)
{
	WmStacker *stacker = &read->stacker;
	const WmStream *stream = wm_open_live_rollup(stacker->rollup->beneath);
	WmLiveRows rows = {keep_row, keep_replaced, read, true};

	stacker->beneath = stream->rollups;
	stacker->replaced = wm_hash_table("watermark replaced rows", sizeof(ItemPointerData),
									  sizeof(ItemPointerData), CurrentMemoryContext);
	read->changed = wm_hash_table("watermark changed panes", sizeof(TimestampTz), sizeof(Changed),
								  CurrentMemoryContext);
	read->table = table_open(stacker->beneath->relid, AccessShareLock);
	read->stored = table_slot_create(read->table, NULL);
	read->row =
		MakeSingleTupleTableSlot(live_columns(stacker->beneath, read->table), &TTSOpsMinimalTuple);
	read->rows = tuplestore_begin_heap(false, false, work_mem);

	wm_live_rows_begin(&rows, stream, stacker->snapshot);
	wm_live_rows_read(&rows, bounds_beneath(stacker->rollup, read->reader->bounds),
					  keys_beneath(stacker, keys));
	read->has_failed_group |= rows.has_failed_group;
	wm_live_rows_end(&rows);
	ExecDropSingleTupleTableSlot(read->stored);
	table_close(read->table, NoLock);
}

static TupleTableSlot *
next_unpublished(WmWindow window, bool is_first, void *arg)
{
	Read *read = arg;
	MemoryContext caller = MemoryContextSwitchTo(read->home);
	bool found = false;

	if (is_first && read->first_row < read->end_row)
	{
		if (read->position > read->first_row)
		{
			tuplestore_rescan(read->rows);
			read->position = 0;
		}
		(void) tuplestore_skiptuples(read->rows, read->first_row - read->position, true);
		read->position = read->first_row;
	}
	for (; !found && read->position < read->end_row; read->position++)
	{
		TimestampTz start;

		(void) tuplestore_gettupleslot(read->rows, true, false, read->row);
		slot_getallattrs(read->row);
		start = DatumGetTimestampTz(read->row->tts_values[0]);
		found = start >= window.start && start < window.end;
	}
	MemoryContextSwitchTo(caller);
	return found ? read->row : NULL;
}

/* A group that fails is left as it was last published, as a flush would leave it. */
static void
emit_group(WmWindow window, WmGroup *group, MemoryContext home, const char *failure, void *arg)
{
	Read *read = arg;

	if (failure == NULL)
		read->reader->visit(window, group, home, &window, 1, read->reader->arg);
	else
		read->has_failed_group = true;
}

static void
visit_window(Read *read, const WmSurveyedWindow *window)
{
	read->first_row = PG_INT64_MAX;
	read->end_row = 0;
	for (int i = 0; i < window->pane_count; i++)
	{
		const Changed *changed =
			hash_search(read->changed, &window->panes[i].row.start, HASH_FIND, NULL);

		if (changed == NULL)
			continue;
		read->first_row = Min(read->first_row, changed->first_row);
		read->end_row = Max(read->end_row, changed->end_row);
	}
	wm_visit_stacked_groups(&read->stacker, window->bounds);
}

static const WmGroups *
wanted_groups(const WmUnpublished *reader, const WmKeyValues *keys)
{
	const WmLayout *layout = &reader->store.rollup->plan.layout;
	WmGroups *groups = wm_groups_create(layout, CurrentMemoryContext, 0);
	StringInfo packed = makeStringInfo();

	for (int i = 0; i < reader->hashes.only_count; i++)
		(void) wm_groups_find(groups, wm_chosen_key(&layout->keys, keys, i, packed));
	return groups;
}

bool
wm_visit_unpublished_stacked(const WmUnpublished *reader, const WmKeyValues *keys)
{
	const WmStore *store = &reader->store;
	Read read = {reader, CurrentMemoryContext};
	WmStreamStateRow state = {.stream_id = store->stream->id};
	List *due;
	ListCell *cell;

	read.stacker = (WmStacker){.rollup = store->rollup,
							   .snapshot = store->snapshot,
							   .visit = emit_group,
							   .arg = &read,
							   .next_unpublished = next_unpublished};
	if (reader->hashes.only != NULL)
		read.stacker.only = wanted_groups(reader, keys);
	read_beneath(&read, keys);
	(void) wm_find_stream_state(state.stream_id, store->snapshot, &state);
	due = wm_scan_all(
		wm_scan_due_panes(store->rollup->id, store->snapshot, WM_NO_TIME, reader->bounds.end.most));
	foreach(cell, wm_survey_within(store, list_concat(due, read.panes), read.panes, reader->bounds))
	{
		const WmSurveyedWindow *window = lfirst(cell);

		if (wm_awaits_publishing(window) &&
			wm_fixture_of(&state, store->rollup, store->snapshot, window->bounds,
						  window->published.published_by != 0) == WM_FOLLOWS)
			visit_window(&read, window);
	}
	ExecDropSingleTupleTableSlot(read.row);
	tuplestore_end(read.rows);
	return read.has_failed_group;
}
