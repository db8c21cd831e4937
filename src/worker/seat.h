/*
 * A worker's side of its seat: what it shows to the launcher, to wm_workers and to the other
 * workers of its database, and what it learns from them. Times are by wm_ticks.
 */
#ifndef WM_SEAT_H
#define WM_SEAT_H

#include "state/wake.h"

/* Other work waits for a task this long at most, before it is given another worker. */
#define WM_BRIEF_TASK (20 * USECS_PER_SEC / 1000)

/* From this age a task may be stuck, and is worth taking another database's worker away for. */
#define WM_LONG_TASK (3 * USECS_PER_SEC)

/* What the launcher passes in bgw_extra. */
typedef struct WmTicket
{
	int seat;
	uint32 generation;
} WmTicket;

/* Returns the database to serve, or InvalidOid if the seat has been given to another. */
extern Oid wm_take_seat(WmTicket ticket);

extern WmSeat wm_my_seat(void);
extern bool wm_take_census_request(void);

/* These end the process: the second if the order is at least "least", or the workers are paused. */
extern void wm_leave(WmParting parting);
extern void wm_leave_if_ordered(WmOrder least);

/*
 * Returns the time. If the worker is still busy when another is needed, the launcher is woken. A
 * worker that was relieved meanwhile tells the one on duty that its task is free again.
 */
extern int64 wm_show_busy(WmActivity activity, int32 task, int64 needed_at);
extern void wm_show_idle(void);

extern void wm_show_figures(int tasks);

/* Makes the error the worker's last_error. */
extern void wm_show_error(const char *what, const char *message);

/* Copies of the seats of the database's other workers. */
extern List *wm_colleagues(void);

#endif
