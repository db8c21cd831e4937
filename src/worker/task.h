/*
 * Running one task of a worker: a flush or a poll, in a transaction of its own.
 */
#ifndef WM_TASK_H
#define WM_TASK_H

#include "worker/schedule.h"

/* Once in a worker, after it has connected. */
extern void wm_prepare_for_tasks(void);

/* Records how it went in the object's slot. Raises no error of the task's. */
extern WmOutcome wm_do_task(WmTask *task);

#endif
