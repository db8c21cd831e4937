/*
 * Changing how a trigger tells rows apart. See rekey.h.
 *
 * The source is read once, and each row that was taken under the old rules is recorded under the
 * new ones. If the old key can no longer be computed, a row is taken to be delivered when the
 * record has an entry to spare at its time, which is exact unless undelivered rows share that time.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "time/clock.h"
#include "trigger/delivered.h"
#include "trigger/floor.h"
#include "trigger/ranges.h"
#include "trigger/rekey.h"
#include "trigger/scan.h"

typedef struct Rekey
{
	const WmPolled *after;
	WmProgressRow *progress;
	bool times_move;
	WmIdentityKey *old_key; /* NULL when it is lost */
	WmIdentityKey *new_key;
	WmSieve *sieve;
	WmRecorder *recorder;
	TimestampTz newest; /* of the rows taken, among those that are not ahead of the clock */
} Rekey;

static void
rekey_chunk(Rekey *rekey, WmFoundRow *rows, int count)
{
	const WmPolled *after = rekey->after;
	TimestampTz clock = wm_clock();
	int taken = 0;

	if (rekey->old_key != NULL)
		wm_identify(rekey->old_key, rows, count);
	wm_sift(rekey->sieve, rows, count);
	for (int i = 0; i < count; i++)
	{
		bool is_null;
		Datum time = heap_getattr(rows[i].tuple, after->time_column, after->columns, &is_null);

		if (rows[i].novelty != WM_TAKEN_ROW && rows[i].identity.time >= rekey->progress->floor.time)
			continue;
		rows[taken] = rows[i];
		(void) wm_read_row_time(&after->reader, time, &rows[taken++].identity.time);
	}

	wm_identify(rekey->new_key, rows, taken);
	for (const WmFoundRow *row = rows; row < rows + taken; row++)
	{
		wm_record(rekey->recorder, &row->identity, row->identity.time > clock);
		if (row->identity.time <= clock && row->identity.time >= WM_TIME_MIN)
			rekey->newest = Max(rekey->newest, row->identity.time);
	}
	wm_flush_recorder(rekey->recorder);
}

static void
rekey_rows(Rekey *rekey, const WmPolled *before, TimestampTz since)
{
	MemoryContext chunk_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark chunk", ALLOCSET_DEFAULT_SIZES);
	WmMemo *memo = wm_memo(before->trigger);
	WmPolledScan *scan;
	WmFoundRow *rows;
	int count;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	scan = wm_begin_polled_scan(before, memo, since, 0);
	while ((count = wm_read_chunk(scan, WM_MAX_CHUNK_ROWS, &rows)) > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(chunk_memory);

		rekey_chunk(rekey, rows, count);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(chunk_memory);
	}
	wm_end_polled_scan(scan);
	PopActiveSnapshot();
}

static void
rekey_polled(const WmPolled *before, void *arg)
{
	Rekey *rekey = arg;
	const WmPolled *after = rekey->after;
	WmProgressRow *progress = rekey->progress;
	const WmTriggerRow *trigger = before->trigger;
	bool key_is_lost = wm_key_problem(trigger, RelationGetRelid(before->relation)) != NULL;
	int64 last_old_block = progress->version;

	rekey->times_move = before->reader.unit != after->reader.unit ||
						before->reader.zone->installed != after->reader.zone->installed;
	rekey->old_key = key_is_lost ? NULL : wm_bind_key(before);
	rekey->new_key = wm_bind_key(after);
	rekey->recorder = wm_make_recorder(progress);
	rekey->sieve = wm_make_sieve(before, progress,
								 key_is_lost               ? WM_MATCH_TIMES
								 : trigger->counts_repeats ? WM_MATCH_REPEATS
														   : WM_MATCH_KEYS,
								 false);

	/* When times move, a row may cross the floor either way. Polls will raise it again. */
	rekey_rows(rekey, before, rekey->times_move ? trigger->start_at : progress->floor.time);
	wm_forget_delivered(progress, WM_NO_TIME, WM_NEVER, last_old_block);
}

void
wm_rekey(const WmTriggerRow *before, const WmPolled *after, WmProgressRow *progress)
{
	Rekey rekey = {.after = after, .progress = progress, .newest = WM_NO_TIME};

	wm_with_polled(before, rekey_polled, &rekey);
	if (rekey.times_move)
	{
		progress->floor = wm_floor_at(before->start_at);
		progress->watermark = progress->reached = rekey.newest;
		progress->reached_before = progress->resume_at = progress->backlog_since = WM_NO_TIME;
	}
}
