/*
 * A worker's tasks, and when each is due. See schedule.h.
 *
 * A census costs a few index scans and writes nothing, however many streams there are.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "base/hash_table.h"
#include "state/unread.h"
#include "storage/journal.h"
#include "storage/streams.h"
#include "time/clock.h"
#include "time/rules.h"
#include "trigger/trigger.h"
#include "worker/schedule.h"
#include "worker/seat.h"

#define MILLISECOND (USECS_PER_SEC / 1000)

#define MIN_CENSUS_INTERVAL (10 * MILLISECOND)
#define MAX_CENSUS_INTERVAL USECS_PER_SEC
#define URGENT_INTERVAL (20 * MILLISECOND)
#define BLOCKED_PAUSE (200 * MILLISECOND)
#define NOT_READY_PAUSE USECS_PER_SEC
#define FIRST_BACKOFF (250 * MILLISECOND)
#define MAX_BACKOFF (10 * USECS_PER_SEC)

#define NOT_STARTED PG_INT64_MIN
#define FOREVER PG_INT64_MAX

static HTAB *tasks;
static uint64 censuses;

static WmTask *
find_task(int32 id)
{
	return hash_search(tasks, &id, HASH_FIND, NULL);
}

static WmHealth
load_slot(WmTask *task)
{
	const WmSlot *slot = wm_slot_read(task->key);
	WmHealth health = {0};

	if (slot != NULL)
	{
		health = slot->health;
		task->urgent = slot->pace.urgent;
		if (slot->pace.started_at != 0)
			task->started_at = Max(task->started_at, slot->pace.started_at);
		wm_slot_release(slot);
	}
	task->failures = health.failures;
	task->failed_at = health.failed_at;
	task->last_run_at = health.last_run_at;
	return health;
}

static void
share_urgency(const WmTask *task, bool urgent)
{
	WmSlot *slot = wm_slot_write(task->key);

	slot->pace.urgent = urgent;
	wm_slot_release(slot);
}

static void
make_urgent(WmTask *task)
{
	task->urgent = true;
	share_urgency(task, true);
}

static void
note_task(WmCensus *census, WmSlotKey key, Oid relid, int64 interval)
{
	WmTask *task;
	WmHealth health;
	bool known;

	census->objects++;
	if (interval == 0)
		return;
	census->tasks++;

	task = hash_search(tasks, &key.id, HASH_ENTER, &known);
	known = known && task->key.installation == key.installation;
	if (!known)
		*task = (WmTask){.id = key.id, .key = key, .started_at = NOT_STARTED};
	task->is_new = !known;
	task->census = censuses;
	task->relid = relid;
	task->interval = interval;
	task->due_at = WM_NEVER;

	/* Another worker was running it, and that worker's locks may be why it was put off. */
	if (task->taken_at != 0)
		task->held_until = 0;
	task->taken_at = 0;

	health = load_slot(task);
	task->has_work = !OidIsValid(relid) || !health.has_run || health.blocked_by_pid != 0;
	if (!health.has_run)
		task->started_at = NOT_STARTED;
	else if (task->started_at == NOT_STARTED && !known && health.last_run_at < wm_clock())
		task->started_at = wm_ticks() - Min(wm_clock() - health.last_run_at, interval);
}

static void
note_streams(WmCensus *census, WmSlotKey key)
{
	ListCell *cell;

	foreach(cell, wm_stream_rows())
	{
		const WmStreamRow *stream = lfirst(cell);
		int64 interval = wm_interval_length(stream->flush_interval, "flush_interval");

		key.id = stream->id;
		note_task(census, key, stream->relid, interval);
		if (interval != 0)
			census->interval = Min(census->interval, Max(interval, MIN_CENSUS_INTERVAL));
	}
}

static void
note_triggers(WmCensus *census, WmSlotKey key)
{
	List *triggers = wm_trigger_list();
	ListCell *cell;

	foreach(cell, triggers)
	{
		const WmTriggerEntry *trigger = lfirst(cell);

		key.id = trigger->id;
		note_task(census, key, InvalidOid, trigger->poll_interval);
		if (trigger->poll_interval != 0)
			strlcpy(find_task(trigger->id)->name, trigger->name,
					pg_mbcliplen(trigger->name, (int) strlen(trigger->name), NAMEDATALEN - 1) + 1);
	}
}

static void
note_states(void)
{
	WmScan *scan = wm_scan_stream_states();
	TimestampTz clock = wm_clock();
	WmStreamStateRow state;

	while (wm_scan_next(scan, &state))
	{
		WmTask *task = find_task(state.stream_id);

		if (task == NULL)
			continue;
		task->due_at = state.due_at;
		if (wm_needs_clamp(state.watermark, clock))
			task->has_work = true;
	}
	wm_scan_end(scan);
}

static bool
has_unread_rows(int32 stream_id)
{
	WmStreamStateRow state = {.stream_id = stream_id};
	WmJournalRow row;
	WmUnread unread;
	bool found;

	(void) wm_find_stream_state(stream_id, NULL, &state);
	unread = wm_unread_begin(&state, NULL);
	found = wm_unread_next(&unread, &row);
	wm_unread_end(&unread);
	return found;
}

/* Skips through the index from one stream that has rows, deleted ones too, to the next. */
static void
note_journal(void)
{
	bool missed_wakes = censuses > 1 || !wm_my_seat().relieves;

	for (int32 id = wm_next_journaled_stream(0); id != 0; id = wm_next_journaled_stream(id))
	{
		WmTask *task = find_task(id);

		if (task == NULL || !has_unread_rows(id))
			continue;
		task->has_work = true;

		/* A commit that closed a window before this worker knew of the stream has woken nobody. */
		if (task->is_new && missed_wakes)
			make_urgent(task);
	}
}

static void
note_colleagues(const List *colleagues)
{
	ListCell *cell;

	foreach(cell, colleagues)
	{
		const WmSeat *seat = lfirst(cell);
		WmTask *task = find_task(seat->task);

		if (task != NULL)
			task->taken_at = seat->active_since;
	}
}

static void
remove_unseen_tasks(void)
{
	HASH_SEQ_STATUS all;
	WmTask *task;

	hash_seq_init(&all, tasks);
	while ((task = hash_seq_search(&all)) != NULL)
	{
		if (task->census != censuses)
			(void) hash_search(tasks, &task->id, HASH_REMOVE, NULL);
	}
}

void
wm_take_census(WmCensus *census)
{
	WmCensus found = {.presence = wm_hold_extension(), .interval = MAX_CENSUS_INTERVAL};

	/* List the other workers' tasks first. If one has ended by then, the scans see its work. */
	List *colleagues = wm_colleagues();

	if (tasks == NULL)
		tasks = wm_hash_table("watermark tasks", sizeof(int32), sizeof(WmTask), TopMemoryContext);
	census->presence = found.presence;
	if (found.presence == WM_BEING_DROPPED)
		return;

	censuses++;
	if (found.presence == WM_PRESENT)
	{
		note_streams(&found, wm_slot_key(0));
		note_triggers(&found, wm_slot_key(0));
	}
	remove_unseen_tasks();
	if (found.tasks > 0)
	{
		note_states();
		note_journal();
		note_colleagues(colleagues);
	}
	*census = found;
}

static List *
all_tasks(void)
{
	List *list = NIL;
	HASH_SEQ_STATUS all;
	WmTask *task;

	if (tasks == NULL)
		return NIL;
	hash_seq_init(&all, tasks);
	while ((task = hash_seq_search(&all)) != NULL)
		list = lappend(list, task);
	return list;
}

void
wm_mark_urgent(const WmIdSet *ids)
{
	List *list = wm_id_set_is_empty(ids) ? NIL : all_tasks();
	ListCell *cell;

	foreach(cell, list)
	{
		WmTask *task = lfirst(cell);

		if (wm_id_set_has(ids, task->id))
			make_urgent(task);
	}
}

static int64
time_until(TimestampTz time, TimestampTz clock)
{
	if (time <= clock)
		return 0;
	return time == WM_NEVER ? FOREVER : time - clock;
}

static int64
backoff_left(const WmTask *task, TimestampTz clock)
{
	int64 backoff = Min(FIRST_BACKOFF << Min(task->failures - 1, 10), MAX_BACKOFF);

	return clock < task->failed_at ? 0 : time_until(task->failed_at + backoff, clock);
}

static int64
interval_left(const WmTask *task, int64 now)
{
	int64 elapsed;

	if (task->started_at == NOT_STARTED)
		return 0;
	elapsed = now - task->started_at;
	if (OidIsValid(task->relid))
		return (task->urgent ? URGENT_INTERVAL : task->interval) - elapsed;

	/* Polls fall on multiples of their interval, so one turn serves all triggers that share it. */
	return task->urgent ? 0 : task->interval - Max(task->started_at, 0) % task->interval - elapsed;
}

/* Microseconds until the task is due: zero or less when it is. */
static int64
time_to_task(const WmTask *task, int64 now, TimestampTz clock)
{
	int64 wait = interval_left(task, now);

	if (task->failures > 0)
		wait = backoff_left(task, clock);
	else if (!task->has_work && !task->urgent)
		wait = Max(wait, time_until(task->due_at, clock));

	/* Trying a task that another worker may be stuck in makes the views name that worker. */
	if (task->taken_at != 0)
		wait = Max(wait, task->taken_at + WM_LONG_TASK - now);
	return Max(wait, task->held_until - now);
}

/* Those that may fail or hang again go last; then the one that has waited longest goes first. */
static int
compare_tasks(const ListCell *a, const ListCell *b)
{
	const WmTask *first = lfirst(a);
	const WmTask *second = lfirst(b);

	if ((first->failures > 0) != (second->failures > 0))
		return first->failures > 0 ? 1 : -1;
	if (first->last_run_at != second->last_run_at)
		return first->last_run_at > second->last_run_at ? 1 : -1;
	return first->id - second->id;
}

List *
wm_due_tasks(void)
{
	List *list = all_tasks();
	List *due = NIL;
	int64 now = wm_ticks();
	TimestampTz clock = wm_clock();
	ListCell *cell;

	foreach(cell, list)
	{
		if (time_to_task(lfirst(cell), now, clock) <= 0)
			due = lappend(due, lfirst(cell));
	}
	list_sort(due, compare_tasks);
	return due;
}

int64
wm_time_to_next_task(int64 limit)
{
	List *list = all_tasks();
	int64 now = wm_ticks();
	TimestampTz clock = wm_clock();
	ListCell *cell;

	foreach(cell, list)
	{
		int64 wait = time_to_task(lfirst(cell), now, clock);

		limit = Min(limit, wait);
	}
	return limit;
}

/* Only a census finds a stream's journal rows, so none may be put off by more than its interval. */
int64
wm_other_work_at(int32 id, const WmCensus *census)
{
	List *list = all_tasks();
	int64 now = wm_ticks();
	TimestampTz clock = wm_clock();
	int64 at = WM_NOT_NEEDED;
	ListCell *cell;

	foreach(cell, list)
	{
		const WmTask *task = lfirst(cell);
		int64 wait = time_to_task(task, now, clock);

		if (task->id != id && task->taken_at == 0)
			at = Min(at, now + Min(wait, census->interval));
	}
	list_free(list);
	return at;
}

void
wm_begin_run(WmTask *task)
{
	if (task->urgent)
		share_urgency(task, false);
}

void
wm_reschedule(WmTask *task, WmOutcome outcome, int64 started_at)
{
	bool ran = outcome != WM_BLOCKED && outcome != WM_NOT_READY;
	WmSlot *slot = wm_slot_write(task->key);

	slot->pace.urgent |= ran ? outcome == WM_MORE_TO_DO : task->urgent;
	if (ran)
		slot->pace.started_at = task->started_at = started_at;
	wm_slot_release(slot);
	(void) load_slot(task);
	if (!ran)
	{
		task->held_until = wm_ticks() + (outcome == WM_BLOCKED ? BLOCKED_PAUSE : NOT_READY_PAUSE);
		return;
	}
	task->has_work = !OidIsValid(task->relid);
	task->due_at = WM_NEVER;
}
