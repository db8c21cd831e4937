/*
 * The work of one poll. See take.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/triggers.h"
#include "time/clock.h"
#include "trigger/delivered.h"
#include "trigger/ranges.h"
#include "trigger/retry.h"
#include "trigger/scan.h"
#include "trigger/take.h"

/* How long the worker delivers for one trigger before it lets others have a turn. */
#define TURN_LENGTH USECS_PER_SEC

struct WmPass
{
	WmPoll *poll;
	WmRecorder *recorder;
	int64 max_skew;
	int64 ends_at; /* in wm_ticks; 0 before the first delivery */
	MemoryContext row_memory;
};

/* The turn is timed from the first delivery, so that even a slow poll makes progress. */
static bool
may_go_on(const WmPoll *poll, int64 *ends_at)
{
	if (poll->room <= 0)
		return false;
	if (!poll->in_worker)
		return true;
	if (*ends_at != 0)
		return wm_ticks() < *ends_at;
	*ends_at = wm_ticks() + TURN_LENGTH;
	return true;
}

static WmTarget *
target_of(WmPoll *poll)
{
	if (poll->target == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(poll->progress));

		poll->target = wm_open_target(poll->polled);
		MemoryContextSwitchTo(caller);
	}
	return poll->target;
}

static void
retry_between(WmPoll *poll, TimestampTz from, TimestampTz to, int64 *ends_at)
{
	WmProgressRow *progress = poll->progress;
	WmScan *scan = wm_scan_retries(progress->trigger_id, from, to);
	MemoryContext row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark retry", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(row_memory);
	WmRetryRow retry;

	for (; wm_scan_next_kept(scan, &retry); MemoryContextReset(row_memory))
	{
		int64 delivered = progress->delivered_total;

		if (!may_go_on(poll, ends_at))
		{
			poll->more = true;
			break;
		}
		wm_retry(poll->polled, target_of(poll), progress, &retry);
		poll->room -= progress->delivered_total - delivered;
		poll->changed = true;
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(scan);
	MemoryContextDelete(row_memory);
}

bool
wm_take_retries(WmPoll *poll)
{
	WmScan *scan = wm_scan_retries(poll->progress->trigger_id, WM_NO_TIME, WM_NEVER);
	bool any = wm_scan_next_kept(scan, NULL);
	int64 ends_at = 0;

	wm_scan_end(scan);
	if (!any)
		return false;

	/* A wait longer than any backoff was set by a clock that has since been put back. */
	retry_between(poll, wm_time_add(wm_clock(), WM_MAX_RETRY_WAIT + 1), WM_NEVER, &ends_at);
	retry_between(poll, WM_NO_TIME, wm_clock(), &ends_at);
	return true;
}

static HeapTuple
found_tuple(const WmPolled *polled, void *rows, int i)
{
	return ((WmFoundRow *) rows)[i].tuple;
}

/* Accounts for rows that were delivered, or for one whose delivery failed. */
static void
settle(WmPass *pass, const WmFoundRow *rows, int count, TimestampTz clock, const char *error)
{
	WmPoll *poll = pass->poll;
	int64 rejected = poll->progress->rejected_total;

	for (const WmFoundRow *row = rows; row < rows + count; row++)
	{
		TimestampTz time = row->identity.time;
		WmArrival arrival = {time, time<poll->watermark, time> WM_TIME_MAX ||
									   wm_is_future(time, clock, pass->max_skew)};

		wm_record(pass->recorder, &row->identity, arrival.rejected + (time > clock));
		if (error != NULL)
			wm_set_aside(poll->polled, poll->progress, row->tuple, arrival, error);
		else
			wm_count_delivery(poll->progress, arrival, clock);
	}
	if (error == NULL)
		poll->room -= count;
	wm_recent_add(wm_recent_rows(poll->progress), clock, count,
				  poll->progress->rejected_total - rejected);
	poll->changed = true;
}

WmPass *
wm_begin_pass(WmPoll *poll)
{
	WmPass *pass = palloc0(sizeof(WmPass));

	pass->poll = poll;
	pass->recorder = wm_make_recorder(poll->progress);
	pass->max_skew = wm_interval_length(poll->polled->trigger->max_skew, "max_skew");
	pass->row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark row", ALLOCSET_DEFAULT_SIZES);
	return pass;
}

/* A batch that fails is tried again row by row. */
int
wm_take_new_rows(WmPass *pass, WmFoundRow *rows, int count)
{
	WmPoll *poll = pass->poll;
	MemoryContext caller = MemoryContextSwitchTo(pass->row_memory);
	TimestampTz clock = wm_clock();
	int singly_until = 0;
	int taken = 0;

	while (taken < count && may_go_on(poll, &pass->ends_at))
	{
		int size = taken < singly_until ? 1 : wm_batch_size(target_of(poll));
		const char *error;

		size = (int) Min(Min(size, count - taken), poll->room);
		error = wm_deliver(target_of(poll), found_tuple, rows + taken, size);
		if (error != NULL && size > 1)
		{
			singly_until = taken + size;
			pass->ends_at = 0;
			continue;
		}
		settle(pass, rows + taken, size, clock, error);
		taken += size;
		MemoryContextReset(pass->row_memory);
	}
	wm_flush_recorder(pass->recorder);
	MemoryContextSwitchTo(caller);
	return taken;
}

/* Moves the new rows to the front, in order, and counts them. */
static int
keep_new_rows(WmFoundRow *rows, int count)
{
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		if (rows[i].novelty == WM_NEW_ROW)
			rows[kept++] = rows[i];
	}
	return kept;
}

/*
 * Reading a plain table needs no timeout: it runs no user code, and the worker has its lock. A
 * view, a policy or a foreign table may hang.
 */
int64
wm_scan_timeout(const WmPoll *poll)
{
	if (!poll->in_worker || wm_is_plain_table(poll->polled))
		return 0;
	return wm_reading_timeout(poll->polled);
}

static WmPlace
place_of(const WmPolled *polled, const WmFoundRow *row)
{
	TimestampTz time = wm_earliest_after(&polled->reader, row->identity.time);

	return (WmPlace){time, time == row->identity.time ? row->ties : 0};
}

static WmPlace
take_from_scan(WmPoll *poll, WmPolledScan *scan, WmFoundRow *rows, int count)
{
	const WmTriggerRow *trigger = poll->polled->trigger;
	WmIdentityKey *key = wm_bind_key(poll->polled);
	WmSieve *sieve = wm_make_sieve(poll->polled, poll->progress,
								   trigger->counts_repeats ? WM_MATCH_REPEATS : WM_MATCH_KEYS,
								   !trigger->counts_repeats);
	WmPass *pass = wm_begin_pass(poll);
	MemoryContext chunk_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark chunk", ALLOCSET_DEFAULT_SIZES);
	int64 delivered = poll->progress->delivered_total;
	int64 read = 0;

	while (count > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(chunk_memory);
		int fresh;
		int taken;

		wm_identify(key, rows, count);
		wm_sift(sieve, rows, count);
		fresh = keep_new_rows(rows, count);
		taken = wm_take_new_rows(pass, rows, fresh);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(chunk_memory);
		if (taken < fresh)
			return place_of(poll->polled, &rows[taken]);

		/* Read one row more than may be delivered, to learn whether more are waiting. */
		read += count;
		count = wm_read_chunk(
			scan,
			(int) Min(Max(poll->room + 1, read - (poll->progress->delivered_total - delivered)),
					  WM_MAX_CHUNK_ROWS),
			&rows);
	}
	return (WmPlace){WM_NEVER};
}

WmPlace
wm_take_rows(WmPoll *poll, WmPlace since)
{
	WmPlace covered = {WM_NEVER};
	WmPolledScan *scan;
	WmFoundRow *rows;
	int count;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	scan = wm_begin_polled_scan(poll->polled, poll->memo, since.time, wm_scan_timeout(poll));
	if (since.ties > 0)
		wm_resume_among_ties(scan, since.ties);
	count = wm_read_chunk(scan, (int) Min(poll->room + 1, WM_MAX_CHUNK_ROWS), &rows);
	if (count > 0)
		covered = take_from_scan(poll, scan, rows, count);
	wm_end_polled_scan(scan);
	PopActiveSnapshot();
	return covered;
}
