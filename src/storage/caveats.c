/*
 * The stored caveats of rollups. See caveats.h.
 */
#include "postgres.h"

#include "access/xact.h"

#include "storage/caveats.h"
#include "storage/installation.h"
#include "storage/rows.h"
#include "storage/schema.h"

/* Those that overlap or touch the range. */
static List *
rows_near(int32 rollup_id, WmCaveat kind, Snapshot snapshot, WmWindow range)
{
	List *rows = NIL;
	WmCaveatRow row;
	WmScan *scan;

	if (!wm_is_updated())
		return NIL;
	scan = wm_scan_table(&wm_caveat_table, "caveat_pkey", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", rollup_id), WM_EQ("kind", kind),
								  WM_GE("span_end", range.start)));
	while (wm_scan_next(scan, &row) && row.start <= range.end)
		rows = lappend(rows, memcpy(palloc(sizeof(row)), &row, sizeof(row)));
	wm_scan_end(scan);
	return rows;
}

WmSpans
wm_caveats(int32 rollup_id, WmCaveat kind, Snapshot snapshot, WmWindow range)
{
	WmSpans spans = {0};
	ListCell *cell;

	foreach(cell, rows_near(rollup_id, kind, snapshot, range))
	{
		const WmCaveatRow *row = lfirst(cell);

		if (wm_overlap(range, (WmWindow){row->start, row->end}))
			wm_spans_add(&spans, (WmWindow){row->start, row->end}, CurrentMemoryContext);
	}
	return spans;
}

static void
insert_span(int32 rollup_id, WmCaveat kind, TimestampTz start, TimestampTz end)
{
	if (start < end)
		wm_insert_row(
			&wm_caveat_table,
			&(WmCaveatRow){.rollup_id = rollup_id, .kind = kind, .start = start, .end = end});
}

void
wm_add_caveat(int32 rollup_id, WmCaveat kind, WmWindow span)
{
	ListCell *cell;

	if (!wm_is_updated())
		return;
	foreach(cell, rows_near(rollup_id, kind, NULL, span))
	{
		const WmCaveatRow *row = lfirst(cell);

		if (row->start <= span.start && row->end >= span.end)
			return;
		span = (WmWindow){Min(span.start, row->start), Max(span.end, row->end)};
		wm_delete_row(&wm_caveat_table, row);
	}
	insert_span(rollup_id, kind, span.start, span.end);
	CommandCounterIncrement();
}

void
wm_add_edited_spans(int32 rollup_id, WmSpans *spans)
{
	wm_spans_tidy(spans);
	for (int i = 0; i < spans->count; i++)
	{
		wm_add_caveat(rollup_id, WM_UNCLEAN, spans->all[i]);
		wm_add_caveat(rollup_id, WM_EDITED, spans->all[i]);
	}
}

bool
wm_remove_caveats(int32 rollup_id, WmWindow span)
{
	bool any = false;
	ListCell *cell;

	for (WmCaveat kind = WM_UNCLEAN; kind <= WM_EDITED; kind++)
	{
		foreach(cell, rows_near(rollup_id, kind, NULL, span))
		{
			const WmCaveatRow *row = lfirst(cell);

			if (!wm_overlap(span, (WmWindow){row->start, row->end}))
				continue;
			wm_delete_row(&wm_caveat_table, row);
			insert_span(rollup_id, kind, row->start, span.start);
			insert_span(rollup_id, kind, span.end, row->end);
			any = true;
		}
	}
	CommandCounterIncrement();
	return any;
}
