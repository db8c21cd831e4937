/*
 * A worker's tasks, one for each automatic stream and trigger, and when each is due.
 *
 * Intervals are paced by wm_ticks, so that work goes on under watermark.fixed_clock. Backoff and a
 * stream's due_at follow the clock. What the tables do not say is kept in the tasks' slots, so that
 * another worker can carry the schedule on after a census.
 */
#ifndef WM_SCHEDULE_H
#define WM_SCHEDULE_H

#include "storage/lock.h"

#include "state/wake.h"
#include "worker/process.h"

typedef struct WmTask
{
	int32 id;

	/* As of the last census. */
	bool is_new;
	bool has_work; /* always, for a trigger */
	uint64 census;
	WmSlotKey key;
	Oid relid;              /* a stream's table; InvalidOid for a trigger */
	char name[NAMEDATALEN]; /* a trigger's, perhaps cut short */
	int64 interval;
	TimestampTz due_at; /* when it will have work in any case */
	int failures;
	TimestampTz failed_at;
	TimestampTz last_run_at;
	int64 taken_at; /* when another worker began the run that it is still busy with, or 0 */

	/* Copies of its WmPace. */
	bool urgent;
	int64 started_at;

	/* Known only to this process. */
	int64 held_until;
	LOCKTAG awaited; /* a lock for which its last run waited in vain */
	LOCKMODE awaited_mode;
} WmTask;

typedef enum WmOutcome
{
	WM_DONE,
	WM_MORE_TO_DO,
	WM_BLOCKED,
	WM_NOT_READY,
	WM_FAILED
} WmOutcome;

typedef struct WmCensus
{
	WmPresence presence;
	int tasks;
	int objects;    /* manual ones too */
	int64 interval; /* until the next census is needed */
} WmCensus;

/* Reads the tasks afresh. Needs a transaction. Only "presence" is set while being dropped. */
extern void wm_take_census(WmCensus *census);

extern void wm_mark_urgent(const WmIdSet *ids);

/* The tasks to run now, in order. They last until the next census. */
extern List *wm_due_tasks(void);

/* Microseconds until a task is due, at most "limit". */
extern int64 wm_time_to_next_task(int64 limit);

/*
 * When other work may be due, for a worker that is about to be busy with the task of this id, or
 * with none: by wm_ticks, or WM_NOT_NEEDED if other workers have all the rest.
 */
extern int64 wm_other_work_at(int32 id, const WmCensus *census);

/* Around each run. A wake that arrives in between is kept for the next. */
extern void wm_begin_run(WmTask *task);
extern void wm_reschedule(WmTask *task, WmOutcome outcome, int64 started_at);

#endif
