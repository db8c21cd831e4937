/*
 * What a trigger remembers of the windows that it has fired on. See fired.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/results.h"
#include "storage/sessions.h"
#include "storage/triggers.h"
#include "trigger/fired.h"

/* Final windows are forgotten while more rows than this are remembered. */
#define ROWS_REMEMBERED 100000

/* A poll looks for some to forget whenever one in this many of the remembered rows is new. */
#define PARTS 16

#define SESSIONS_AT_A_TIME 4096

static bool
has_sessions(const WmFired *fired)
{
	return fired->rollup->window.kind == WM_SESSION;
}

WmFired *
wm_open_fired(const WmPolled *polled, const WmRollup *rollup, WmProgressRow *progress)
{
	WmFired *fired = palloc(sizeof(WmFired));

	*fired = (WmFired){polled, rollup, progress, wm_bind_key(polled)};
	fired->sieve = wm_make_sieve(polled, progress, WM_MATCH_KEYS, true);
	fired->recorder = wm_make_recorder(progress);
	return fired;
}

/* Sessions are matched by overlap, so a session's start takes the place of half of the digest. */
void
wm_recognize(WmFired *fired, WmFoundRow *rows, int count)
{
	wm_identify(fired->key, rows, count);
	for (WmFoundRow *row = rows; row < rows + count; row++)
	{
		WmWindow window = wm_window_of_result(row->tuple, fired->polled->columns);

		row->identity.time = window.end;
		row->identity.digest[1] =
			(has_sessions(fired) ? 0 : row->identity.digest[1]) ^ (uint64) window.start;
	}
	(has_sessions(fired) ? wm_sift_stretches : wm_sift)(fired->sieve, rows, count);
}

/* A result row with the session's window and keys, and nothing else. */
static HeapTuple
row_of_session(const WmFired *fired, const WmSessionRow *session)
{
	const WmKeyLayout *layout = &fired->rollup->plan.layout.keys;
	TupleDesc columns = fired->polled->columns;
	Datum *values = palloc0(columns->natts * sizeof(Datum));
	bool *nulls =
		memset(palloc(columns->natts * sizeof(bool)), true, columns->natts * sizeof(bool));
	Datum keys[WM_MAX_KEYS];
	bool null_keys[WM_MAX_KEYS];

	values[0] = TimestampTzGetDatum(session->start);
	values[1] = TimestampTzGetDatum(session->end);
	nulls[0] = nulls[1] = false;
	wm_key_unpack(layout, wm_stored_key(session->key, session->hash), keys, null_keys);
	for (int i = 0; i < layout->count; i++)
	{
		values[wm_key_column(&fired->rollup->plan, i) - 1] = keys[i];
		nulls[wm_key_column(&fired->rollup->plan, i) - 1] = null_keys[i];
	}
	return heap_form_tuple(columns, values, nulls);
}

static void
renew_if_fired(WmFired *fired, WmFoundRow *rows, int count)
{
	wm_recognize(fired, rows, count);
	for (int i = 0; i < count; i++)
	{
		if (rows[i].novelty == WM_TAKEN_ROW)
			wm_record(fired->recorder, &rows[i].identity, 0);
	}
	wm_flush_recorder(fired->recorder);
}

/* A session may grow for any time after it has fired, so it is recorded again as it is now. */
static void
keep_grown_sessions(WmFired *fired, TimestampTz floor, Snapshot snapshot)
{
	WmScan *scan = wm_scan_sessions_with_state(fired->rollup->id, snapshot, WM_NEVER);
	WmFoundRow *rows = palloc(SESSIONS_AT_A_TIME * sizeof(WmFoundRow));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark chunk", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	WmSessionRow session;
	int count = 0;

	while (wm_scan_next(scan, &session))
	{
		CHECK_FOR_INTERRUPTS();
		if (session.start >= floor || session.end < floor)
			continue;
		rows[count++] = (WmFoundRow){row_of_session(fired, &session)};
		if (count < SESSIONS_AT_A_TIME)
			continue;
		renew_if_fired(fired, rows, count);
		count = 0;
		MemoryContextReset(scratch);
	}
	if (count > 0)
		renew_if_fired(fired, rows, count);
	MemoryContextSwitchTo(caller);
	wm_scan_end(scan);
	MemoryContextDelete(scratch);
}

void
wm_forget_fired(WmFired *fired, TimestampTz through, Snapshot snapshot)
{
	WmProgressRow *progress = fired->progress;
	int64 excess = progress->remembered - ROWS_REMEMBERED;
	TimestampTz floor = progress->floor.time;
	WmDeliveredRow block;
	WmScan *scan;

	if (excess <= 0 || progress->unswept < progress->remembered / PARTS)
		return;
	scan = wm_scan_delivered(progress->trigger_id, WM_NO_TIME, through, WM_NEVER);
	for (; excess > 0 && wm_scan_next(scan, &block); excess -= block.entries)
		floor = Max(floor, block.last_time + 1);
	wm_scan_end(scan);

	if (floor > progress->floor.time)
	{
		if (has_sessions(fired))
			keep_grown_sessions(fired, floor, snapshot);
		wm_forget_delivered(progress, WM_NO_TIME, floor, PG_INT64_MAX);
		progress->floor.time = floor;
	}
	progress->unswept = 0;
}
