/*
 * wm_verify for sessions, each of which belongs to one group. See verify.h.
 */
#include "postgres.h"

#include "ingest/imports.h"
#include "inspect/verify.h"
#include "storage/sessions.h"

static int
compare(const WmVerification *check, const TupleTableSlot *a, const TupleTableSlot *b)
{
	int order = wm_compare_row_keys(check, a, b);

	return order != 0 ? order : wm_compare_row_windows(a, b);
}

static WmFit
fit(const WmVerification *check, const TupleTableSlot *part, const TupleTableSlot *whole)
{
	WmWindow a = wm_window_of_row(part);
	WmWindow b = wm_window_of_row(whole);
	bool is_within = wm_lies_in(a, b);

	if ((!is_within && !wm_overlap(a, b)) || wm_compare_row_keys(check, part, whole) != 0)
		return WM_APART;
	return is_within ? WM_WITHIN : WM_OUTGROWS;
}

/*
 * A session can reach any distance beyond the range. The view's sessions say how far to read, and
 * where the stored rows turn out to go on from there, all of them on that side are read.
 */
static void
read_expected(const WmVerification *check, WmWindow shown, const List *measures, WmSortedRows *rows)
{
	int64 gap = check->rollup->window.gap;
	TimestampTz from = wm_time_add(Max(check->range.start, check->expired), -gap);
	WmWindow times = {wm_time_add(Min(from, shown.start), -gap),
					  wm_time_add(Max(check->range.end, shown.end), gap)};
	WmWindow found = wm_read_expected(check, times, measures, rows);
	bool goes_back = wm_time_add(found.start, -gap) < times.start;
	bool goes_on = found.end > times.end;

	if (!goes_back && !goes_on)
		return;
	wm_end_sorted_rows(rows);
	(void) wm_read_expected(
		check, (WmWindow){goes_back ? WM_NO_TIME : times.start, goes_on ? WM_NEVER : times.end},
		measures, rows);
}

/* Gives each row the time of the last one, itself included, that came after a whole gap. */
static char *
with_session_starts(const WmVerification *check, const char *rows, const char *time,
					const char *start, const char *gap)
{
	const char *previous = wm_unused_name(check, "previous");
	const char *window = check->keys == NIL
							 ? psprintf("ORDER BY %s", time)
							 : psprintf("PARTITION BY %s ORDER BY %s",
										wm_verify_list_sql(check, check->keys) + 1, time);

	return psprintf("SELECT *, max(%s) FILTER (WHERE %s IS NULL OR %s + %s <= %s)"
					" OVER (%s ROWS UNBOUNDED PRECEDING) AS %s"
					" FROM (SELECT *, lag(%s) OVER (%s) AS %s FROM (%s) e) e",
					time, previous, previous, gap, time, window, start, time, window, previous,
					rows);
}

static void
add_windows(const WmVerification *check, WmWindowSql *sql)
{
	const char *gap =
		psprintf("interval '" INT64_FORMAT " microseconds'", check->rollup->window.gap);

	sql->rows = with_session_starts(check, sql->rows, sql->time, sql->start, gap);
	sql->end = psprintf("max(%s) + %s", sql->time, gap);
}

/* One outside the range may have been joined to one inside it, by events still in the journal. */
static void
list_stored(WmLister *lister)
{
	const WmVerification *check = lister->check;
	WmScan *scan =
		wm_scan_sessions_after_hash(check->rollup->id, check->snapshot, -1, check->expired);
	WmSessionRow session;

	while (wm_scan_next(scan, &session))
	{
		if (session.unstored)
			wm_list_stored_group(lister, (WmWindow){session.start, session.end}, session.key,
								 session.hash);
	}
	wm_scan_end(scan);
}

static void
list_unflushed(WmLister *lister, const WmLocalPane *pieces)
{
	const WmRollup *rollup = lister->check->rollup;

	for (int i = 0; pieces->groups != NULL && i < pieces->groups->count; i++)
	{
		const WmGroup *group = pieces->groups->all[i];
		const WmSpan *span = wm_span_of(group);

		if (group->unstored)
			wm_list_group(lister, (WmWindow){span->first, span->last + rollup->window.gap},
						  wm_group_key(&rollup->plan.layout, group));
	}
}

/* A session that is about to change is compared as it stands. */
static void
note_change(WmLister *lister, TimestampTz time, int gain)
{
	int64 gap = lister->check->rollup->window.gap;

	wm_spans_add(lister->unclean, (WmWindow){time - gap, time + gap}, CurrentMemoryContext);
}

static bool
is_imported(const WmVerification *check, const TupleTableSlot *result)
{
	return !wm_has_session(check->rollup, check->snapshot, wm_key_of_sorted_row(check, result),
						   wm_window_of_row(result));
}

/* Goes by the stored sessions that the row overlaps, and leaves out the unflushed events. */
static WmWindow
counted(const WmVerification *check, const TupleTableSlot *result, const List *unflushed,
		int64 *events)
{
	WmWindow window = wm_window_of_row(result);
	WmWindow times = window;
	WmKey key = wm_key_of_sorted_row(check, result);
	WmScan *scan =
		wm_scan_sessions_of_hash(check->rollup->id, check->snapshot, key.hash, window.start);
	WmSessionRow row;
	int64 sum = 0;

	while (wm_scan_next_kept(scan, &row) && row.start < window.end)
	{
		if (!wm_key_equal(&check->rollup->plan.layout.keys, key, wm_stored_key(row.key, key.hash)))
			continue;
		sum += row.events;
		times = (WmWindow){Min(times.start, row.start), Max(times.end, row.end)};
	}
	wm_scan_end(scan);
	if (events != NULL)
		*events = sum;
	return times;
}

const WmVerifyMethods wm_verify_session_methods = {
	.first_sort_column = WM_WINDOW_COLUMNS,
	.compare = compare,
	.fit = fit,
	.read_expected = read_expected,
	.add_windows = add_windows,
	.list_stored = list_stored,
	.list_unflushed = list_unflushed,
	.note_change = note_change,
	.is_imported = is_imported,
	.counted = counted,
};
