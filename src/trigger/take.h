/*
 * The work of one poll: taking rows from the source, and from among those set aside.
 */
#ifndef WM_TRIGGER_TAKE_H
#define WM_TRIGGER_TAKE_H

#include "trigger/identity.h"
#include "trigger/memo.h"
#include "trigger/target.h"

/* Lives under the poll lock, in a connection to SPI, as the trigger's creator. */
typedef struct WmPoll
{
	const WmPolled *polled;
	WmProgressRow *progress;
	WmMemo *memo;
	bool in_worker;        /* others are waiting for their turn */
	uint64 completed;      /* in the worker: the transactions that had ended when the poll began */
	TimestampTz watermark; /* when the poll began */
	int64 room;            /* how many more rows it may deliver */
	WmTarget *target;      /* opened for the first row */
	bool changed;          /* the progress must be saved */
	bool more;             /* it left rows that it could have taken */
} WmPoll;

/* Tries again the rows whose time has come. Returns whether any were set aside at all. */
extern bool wm_take_retries(WmPoll *poll);

/* The deliveries of one scan. In the worker they share one turn. */
typedef struct WmPass WmPass;

extern WmPass *wm_begin_pass(WmPoll *poll);

/* Delivers or sets aside new rows, and records them. Returns how many it had room and time for. */
extern int wm_take_new_rows(WmPass *pass, WmFoundRow *rows, int count);

/* How long one wait for the source may last, or 0. */
extern int64 wm_scan_timeout(const WmPoll *poll);

/* Fewer ties than this are simply read again by the poll that resumes among them. */
#define WM_MANY_TIES 1000

/* A place in a scan: at a time, and past so many of the rows that have it. */
typedef struct WmPlace
{
	TimestampTz time;
	int64 ties;
} WmPlace;

/*
 * Delivers or sets aside the new rows from "since" on, under a fresh snapshot. Returns the place
 * before which it has left none: WM_NEVER unless it ran out of room or, in the worker, of time.
 *
 * If "since" is among ties, it looks only at the rest of those, and so may overlook new rows.
 */
extern WmPlace wm_take_rows(WmPoll *poll, WmPlace since);

#endif
