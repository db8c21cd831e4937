/*
 * Keeping joined rows from writers. See secret.h.
 */
#include "postgres.h"

#include "base/role.h"
#include "ingest/secret.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/rls.h"

#include "base/attempt.h"

WmSavedRole
wm_enter_join_owner(const WmJoins *joins)
{
	WmSavedRole saved = wm_enter_role(wm_relation_owner(joins->result), joins->search_path);
	Oid owner;
	int security_context;

	GetUserIdAndSecContext(&owner, &security_context);
	SetUserIdAndSecContext(owner, security_context & ~SECURITY_NOFORCE_RLS);
	if (!row_security)
		wm_set_for_now("row_security", "on");
	return saved;
}

bool
wm_keeps_joins_secret(const WmJoins *joins, WmLookup *lookup)
{
	if (lookup->writer != GetUserId())
	{
		lookup->is_secret = !wm_owns_relation(joins->result);
		lookup->writer = GetUserId();
	}
	return lookup->is_secret;
}

static void __attribute__((noreturn)) raise_without_text(const WmJoins *joins, MemoryContext caller)
{
	const ErrorData *error;

	MemoryContextSwitchTo(caller);
	if (!wm_is_fault_of_data(geterrcode()))
		PG_RE_THROW();
	error = CopyErrorData();
	FlushErrorState();
	ereport(ERROR, errcode(error->sqlerrcode),
			errmsg("rollup \"%s\" could not evaluate an event", joins->name),
			errdetail(WM_SECRET_DETAIL), errdetail_log("%s", error->message),
			errhint("The server's log has it."));
}

void
wm_run_in_secret(const WmJoins *joins, void (*work)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		if (joins->runs_users_code)
		{
			WmSavedRole saved = wm_enter_join_owner(joins);

			work(arg);
			wm_leave_role(saved);
		}
		else
			work(arg);
	}
	PG_CATCH();
	{
		raise_without_text(joins, caller);
	}
	PG_END_TRY();
}
