/*
 * The launcher's list of databases, and which of them want a worker. Times are by wm_ticks.
 *
 * Only a process that is connected to a database can tell whether it has work. So a database wants
 * a worker when it is first seen and whenever a definition in it changes, and a worker that finds
 * nothing to do says so and leaves.
 */
#ifndef WM_DATABASES_H
#define WM_DATABASES_H

#include "state/wake.h"

#define WM_NO_SEAT (-1)

typedef struct WmDatabase
{
	Oid oid;
	TransactionId version; /* of its row in pg_database */
	bool listed;
	bool allows_connections;

	int seat; /* of its worker on duty */
	bool wants_worker;
	int64 wants_since; /* its place in the queue; may lie ahead, to put a start off */
	int64 recheck_at;  /* when to look for work again unasked, or 0 */

	int64 probed_at; /* when a worker last found no work */
	int64 probe_pause;
	int64 cancelled_at; /* when a slow task was last cancelled */
	int64 patience;
} WmDatabase;

/* Takes in the wakes, and reads pg_database if that is due. */
extern void wm_update_databases(int64 now);

/* NULL once it has been dropped. Pointers last until the next wm_update_databases. */
extern WmDatabase *wm_find_database(Oid oid);

/* Those that want a worker now and have none, the longest waiting first. */
extern List *wm_waiting_databases(int64 now);

/* One that had no work some time ago, or NULL. */
extern WmDatabase *wm_database_to_recheck(int64 now);

/* Records that the database's worker has gone, or no longer counts. */
extern void wm_database_unseated(WmDatabase *database, WmParting parting, int64 now);

/* Whether a command such as DROP DATABASE is waiting for the database's processes to leave. */
extern bool wm_database_is_claimed(Oid oid);

#endif
