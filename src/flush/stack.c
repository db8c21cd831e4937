/*
 * Between a rollup and those stacked on it. See stack.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/results.h"
#include "catalog/stack.h"
#include "flush/expired.h"
#include "flush/stack.h"
#include "state/cuts.h"
#include "storage/caveats.h"
#include "storage/letters.h"
#include "storage/panes.h"
#include "storage/windows.h"

#define MOST_REVISED_ROWS 16384
#define MOST_REVISED_WINDOWS 256

typedef struct ChangedRow
{
	TimestampTz start;
	WmKey key;
} ChangedRow;

/* A tumbling window that is due for nothing but some of these rows beneath it. */
typedef struct Revision
{
	int32 rollup_id;
	TimestampTz start;
	const List *rows; /* of ChangedRow */
} Revision;

static bool
has_rows(const WmRollup *rollup, WmWindow window)
{
	WmResultIndex results = wm_open_result_index(rollup, AccessShareLock);
	bool found = wm_window_has_results(&results, window);

	wm_close_result_index(&results, NoLock);
	return found;
}

WmFixture
wm_fixture_of(const WmStreamStateRow *state, const WmRollup *rollup, Snapshot snapshot,
			  WmWindow window, bool has_record)
{
	if (!has_record && wm_was_expired(wm_expired_spans(state, rollup), window))
		return WM_FIXED_BY_RETENTION;
	if (wm_caveats(rollup->id, WM_PURGED, snapshot, window).count > 0)
		return WM_FIXED_BY_PURGE;
	if (!has_record && window.end <= rollup->imported_before && has_rows(rollup, window))
		return WM_FIXED_BY_IMPORT;
	return WM_FOLLOWS;
}

bool
wm_is_purged_beneath(const WmRollup *rollup, WmWindow span)
{
	return wm_caveats(rollup->id, WM_PURGED, SnapshotSelf, wm_windows_over(&rollup->window, span))
			   .count > 0;
}

List *
wm_stacked_on(const WmStream *stream, const WmRollup *rollup)
{
	List *above = NIL;

	for (int i = 0; i < stream->stacked_count; i++)
	{
		if (stream->stacked[i].beneath == rollup->relid)
			above = lappend(above, &stream->stacked[i]);
	}
	return above;
}

const WmRollup *
wm_beneath(const WmStream *stream, const WmRollup *rollup)
{
	return wm_stream_rollup(stream, rollup->beneath_id);
}

static bool
is_wholly_due(const WmPaneRow *pane, const WmPaneBounds *bounds, int64 last_flush_id)
{
	return pane->next_end == bounds->first_end && pane->changed_by > last_flush_id;
}

bool
wm_is_due(const WmRollup *rollup, TimestampTz time, int64 last_flush_id)
{
	WmPaneBounds bounds = wm_pane_of(&rollup->window, wm_valid_time(time));
	WmPaneRow pane;

	return wm_find_pane(rollup->id, SnapshotSelf, bounds.start, &pane) &&
		   is_wholly_due(&pane, &bounds, last_flush_id);
}

static Revision *
find_revision(const WmFlush *flush, int32 rollup_id, TimestampTz start)
{
	ListCell *cell;

	foreach(cell, flush->revisions)
	{
		Revision *revision = lfirst(cell);

		if (revision->rollup_id == rollup_id && revision->start == start)
			return revision;
	}
	return NULL;
}

/* Without rows, any group may have changed. */
static void
note_revision(WmFlush *flush, Revision revision)
{
	Revision *earlier = find_revision(flush, revision.rollup_id, revision.start);
	MemoryContext caller;

	if (earlier != NULL)
		*earlier = revision;
	if (earlier != NULL || revision.rows == NIL ||
		list_length(flush->revisions) == MOST_REVISED_WINDOWS)
		return;

	/* A copy, since work that fails goes back to the list that it began with. */
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(flush));
	flush->revisions = lappend(list_copy(flush->revisions),
							   memcpy(palloc(sizeof(Revision)), &revision, sizeof(Revision)));
	MemoryContextSwitchTo(caller);
}

/* It counts as changed by the next flush, since this one may have published its windows already. */
static void
make_pane_due(WmFlush *flush, const WmRollup *rollup, const WmPaneBounds *bounds, const List *rows)
{
	WmPaneRow pane = {.rollup_id = rollup->id,
					  .start = bounds->start,
					  .end = bounds->end,
					  .last_end = bounds->last_end,
					  .next_end = WM_NEVER};

	(void) wm_find_pane(rollup->id, SnapshotSelf, pane.start, &pane);
	note_revision(flush,
				  (Revision){rollup->id, pane.start, pane.next_end == WM_NEVER ? rows : NIL});
	if (is_wholly_due(&pane, bounds, flush->flush_id))
		return;
	pane.next_end = bounds->first_end;
	pane.changed_by = flush->flush_id + 1;
	pane.changed_at = flush->clock;
	wm_save_pane(&pane);
	flush->changed = true;
	CommandCounterIncrement();
}

static void
make_due(WmFlush *flush, const WmRollup *rollup, WmWindow span, const List *rows)
{
	CommandCounterIncrement();
	for (TimestampTz time = wm_valid_time(span.start); time <= wm_valid_time(span.end - 1);)
	{
		WmPaneBounds bounds = wm_pane_of(&rollup->window, time);

		CHECK_FOR_INTERRUPTS();
		make_pane_due(flush, rollup, &bounds, rows);
		time = bounds.end;
	}
}

void
wm_make_due(WmFlush *flush, const WmRollup *rollup, WmWindow span)
{
	make_due(flush, rollup, span, NIL);
}

/* The panes of "above" in which rows beneath start within the range. One row is read for each. */
static WmSpans
occupied_panes(const WmRollup *above, const WmRollup *beneath, WmWindow range)
{
	WmResultIndex results = wm_open_result_index(beneath, AccessShareLock);
	WmSpans panes = {0};

	range.start = Max(range.start, wm_pane_of(&above->window, WM_TIME_MIN).start);
	range.end = Min(range.end, WM_TIME_MAX + 1);
	while (range.start < range.end)
	{
		SysScanDesc scan = wm_scan_results_from(&results, range, SnapshotSelf);
		HeapTuple row = systable_getnext_ordered(scan, ForwardScanDirection);

		CHECK_FOR_INTERRUPTS();
		range.start = range.end;
		if (HeapTupleIsValid(row))
		{
			Datum start = heap_getattr(row, 1, RelationGetDescr(results.table), &(bool){false});
			WmPaneBounds pane =
				wm_pane_of(&above->window, wm_valid_time(DatumGetTimestampTz(start)));

			wm_spans_add(&panes, (WmWindow){pane.start, pane.end}, CurrentMemoryContext);
			range.start = pane.end;
		}
		systable_endscan_ordered(scan);
	}
	wm_close_result_index(&results, NoLock);
	wm_spans_tidy(&panes);
	return panes;
}

void
wm_make_history_due(WmFlush *flush, const WmRollup *rollup, WmWindow range)
{
	WmWindow span = wm_windows_over(&rollup->window, range);
	WmSpans times = occupied_panes(rollup, wm_beneath(flush->stream, rollup), span);
	WmScan *scan = wm_scan_windows(rollup->id, SnapshotSelf, range.start, span.end);
	WmWindowRow record;

	while (wm_scan_next(scan, &record))
		wm_spans_add(&times, (WmWindow){record.start, record.start + 1}, CurrentMemoryContext);
	wm_scan_end(scan);
	wm_spans_tidy(&times);
	for (int i = 0; i < times.count; i++)
		wm_make_due(flush, rollup, times.all[i]);
}

void
wm_add_changed_row(const WmFlush *flush, WmChangedRows *changed, WmWindow window, WmKey key)
{
	MemoryContext caller =
		MemoryContextSwitchTo(GetMemoryChunkContext(unconstify(WmFlush *, flush)));
	WmSpans *times = &changed->times;

	if (times->count == 0 || times->all[times->count - 1].end != window.end)
		wm_spans_add(times, window, CurrentMemoryContext);
	if (++changed->count <= MOST_REVISED_ROWS)
	{
		ChangedRow *row = palloc(sizeof(ChangedRow) + key.length);

		key.data = memcpy(row + 1, key.data, key.length);
		*row = (ChangedRow){window.start, key};
		changed->rows = lappend(changed->rows, row);
	}
	else
	{
		list_free_deep(changed->rows);
		changed->rows = NIL;
	}
	MemoryContextSwitchTo(caller);
}

/* Whether the keys of a row beneath say which group it belongs to, whatever its values are. */
static bool
keeps_keys(const WmRollup *above, const WmRollup *beneath)
{
	bool keeps = above->plan.layout.keys.count > 0;

	for (int i = 0; keeps && i < above->plan.layout.keys.count; i++)
		keeps = wm_key_beneath(above, beneath, i) >= 0;
	return keeps;
}

const WmGroups *
wm_revised_groups(const WmFlush *flush, const WmRollup *rollup, WmWindow window)
{
	const Revision *revision = find_revision(flush, rollup->id, window.start);
	const WmRollup *beneath = wm_beneath(flush->stream, rollup);
	const WmKeyLayout *keys = &rollup->plan.layout.keys;
	StringInfo packed;
	WmGroups *groups;
	ListCell *cell;

	if (revision == NULL || revision->rows == NIL || rollup->window.kind != WM_TUMBLING ||
		!keeps_keys(rollup, beneath))
		return NULL;
	packed = makeStringInfo();
	groups = wm_groups_create(&rollup->plan.layout, CurrentMemoryContext, 0);
	foreach(cell, revision->rows)
	{
		const ChangedRow *row = lfirst(cell);
		Datum values[WM_MAX_KEYS];
		bool nulls[WM_MAX_KEYS];

		if (row->start < window.start || row->start >= window.end)
			continue;
		wm_key_unpack(&beneath->plan.layout.keys, row->key, values, nulls);
		resetStringInfo(packed);
		for (int i = 0; i < keys->count; i++)
		{
			int key = wm_key_beneath(rollup, beneath, i);

			(void) wm_key_pack(&keys->columns[i], values[key], nulls[key], packed);
		}
		(void) wm_groups_find(groups, wm_key(keys, packed->data, packed->len));
	}
	return groups->count > 0 ? groups : NULL;
}

/* The panes of a rollup above that hold those times. */
static WmSpans
panes_over(const WmRollup *above, const WmSpans *times)
{
	WmSpans panes = {0};

	for (int i = 0; i < times->count; i++)
		wm_spans_add(
			&panes,
			(WmWindow){wm_pane_of(&above->window, wm_valid_time(times->all[i].start)).start,
					   wm_pane_of(&above->window, wm_valid_time(times->all[i].end - 1)).end},
			CurrentMemoryContext);
	wm_spans_tidy(&panes);
	return panes;
}

static void
warn_if_purged(WmFlush *flush, const WmRollup *above, WmWindow span)
{
	MemoryContext caller;

	if (list_member_int(flush->warned_of, above->id) || !wm_is_purged_beneath(above, span))
		return;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(flush));
	flush->warned_of = lappend_int(flush->warned_of, above->id);
	MemoryContextSwitchTo(caller);
	ereport(WARNING,
			errmsg("rollup \"%s\" keeps its figures where retention has deleted rows of \"%s\"",
				   get_rel_name(above->relid), get_rel_name(above->beneath)),
			errhint("wm_verify() lists those windows as unverifiable."));
}

void
wm_note_changed_rows(WmFlush *flush, const WmRollup *rollup, WmChangedRows *changed)
{
	ListCell *cell;

	foreach(cell, wm_stacked_on(flush->stream, rollup))
	{
		const WmRollup *above = lfirst(cell);
		WmSpans panes = panes_over(above, &changed->times);

		for (int i = 0; i < panes.count; i++)
		{
			make_due(flush, above, panes.all[i], changed->rows);
			warn_if_purged(flush, above, panes.all[i]);
		}
	}
}

void
wm_note_changed_history(WmFlush *flush, const WmRollup *rollup, WmWindow range)
{
	ListCell *cell;

	foreach(cell, wm_stacked_on(flush->stream, rollup))
	{
		wm_make_history_due(flush, lfirst(cell), range);
		warn_if_purged(flush, lfirst(cell), range);
	}
}

bool
wm_awaits_beneath(const WmFlush *flush, const WmRollup *rollup, WmWindow window)
{
	bool awaits = false;

	while (!awaits && wm_is_stacked(rollup))
	{
		rollup = wm_beneath(flush->stream, rollup);
		awaits = wm_scan_first(
			wm_scan_due_panes(rollup->id, SnapshotSelf, window.start, window.end), NULL);
	}
	return awaits;
}

TimestampTz
wm_hold_for_withheld(const WmFlush *flush, const WmRollup *rollup, TimestampTz through)
{
	WmLetterRow letter;

	for (; rollup != NULL;
		 rollup = wm_is_stacked(rollup) ? wm_beneath(flush->stream, rollup) : NULL)
	{
		if (wm_scan_first(wm_scan_withheld(rollup->id, SnapshotSelf, WM_NO_TIME, through), &letter))
			through = letter.window_end - 1;
	}
	return through;
}

/* The windows that end by this time are final and published, and lack no withheld result. */
static TimestampTz
settled_through(const WmFlush *flush, const WmRollup *rollup)
{
	TimestampTz through = wm_final_before(&flush->state, rollup);
	WmPaneRow pane;

	if (wm_scan_first(wm_scan_due_panes(rollup->id, SnapshotSelf, WM_NO_TIME, through), &pane))
		through = pane.next_end - 1;
	return wm_hold_for_withheld(flush, rollup, through);
}

TimestampTz
wm_hold_for_stacks(const WmFlush *flush, const WmRollup *rollup, TimestampTz through)
{
	ListCell *cell;

	foreach(cell, wm_stacked_on(flush->stream, rollup))
	{
		const WmRollup *above = lfirst(cell);
		TimestampTz needed =
			wm_windows_span(&above->window, wm_valid_time(settled_through(flush, above))).start;

		through = Min(through, needed);
	}
	return through;
}

void
wm_note_expiring_rows(const WmFlush *flush, const WmRollup *rollup, TimestampTz through)
{
	ListCell *cell;

	foreach(cell, wm_stacked_on(flush->stream, rollup))
	{
		const WmRollup *above = lfirst(cell);
		WmSpans panes = occupied_panes(
			above, rollup,
			(WmWindow){WM_NO_TIME, wm_pane_of(&rollup->window, wm_valid_time(through)).start});

		for (int i = 0; i < panes.count; i++)
			wm_add_caveat(above->id, WM_PURGED, panes.all[i]);
	}
}

List *
wm_add_purged_above(List *spans, const WmStream *stream, const WmRollup *rollup)
{
	for (const WmRollup *above = stream->stacked; above < stream->stacked + stream->stacked_count;
		 above++)
	{
		WmSpans purged = {0};

		if (above->base_id == rollup->id)
			purged = wm_caveats(above->id, WM_PURGED, SnapshotSelf, WM_ALL_TIME);
		for (int i = 0; i < purged.count; i++)
		{
			WmExpired *more = palloc0(sizeof(WmExpired));

			more->span = wm_windows_over(&above->window, purged.all[i]);
			spans = lappend(spans, more);
		}
	}
	return spans;
}
