/*
 * Joined tables are read with the rights of the rollup's owner, and a writer who lacks those must
 * not learn what they hold.
 */
#ifndef WM_INGEST_SECRET_H
#define WM_INGEST_SECRET_H

#include "catalog/owner.h"
#include "ingest/lookup.h"

#define WM_SECRET_DETAIL                                                                           \
	"The error is shown only to the rollup's owner, since it may quote a joined row."

/* Becomes the rollup's owner, under its row security, whatever the writer has set or is doing. */
extern WmSavedRole wm_enter_join_owner(const WmJoins *joins);

/* Whether the current role lacks the privileges of the rollup's owner. */
extern bool wm_keeps_joins_secret(const WmJoins *joins, WmLookup *lookup);

/*
 * Runs work that reads joined rows for such a role. An error loses its text, which may quote them,
 * and users' functions run as the owner, since the role's search_path could choose what they call.
 */
extern void wm_run_in_secret(const WmJoins *joins, void (*work)(void *arg), void *arg);

#endif
