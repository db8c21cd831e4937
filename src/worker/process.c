/*
 * What the launcher and the workers share. See process.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/timeout.h"

#include "base/role.h"
#include "catalog/locks.h"
#include "time/clock.h"
#include "worker/process.h"

/* However often the latch is set, a process takes no more turns than this allows. */
#define MIN_TURN (5 * USECS_PER_SEC / 1000)

void
wm_override_defaults(void)
{
	static const char *const settings[][2] = {
		{"search_path", WM_SAFE_SEARCH_PATH},
		{"role", "none"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"default_transaction_deferrable", "off"},
		{"statement_timeout", "0"},
		{"transaction_timeout", "0"},
		{"idle_in_transaction_session_timeout", "0"},
		{"lock_timeout", "0"},
		{"exit_on_error", "off"},
		{"zero_damaged_pages", "off"},
		{"stats_fetch_consistency", "none"},
	};
	MemoryContext caller = CurrentMemoryContext;

	StartTransactionCommand();
	for (size_t i = 0; i < lengthof(settings); i++)
	{
		/* Older versions lack some. */
		if (GetConfigOption(settings[i][0], true, false) != NULL)
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	}
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

void
wm_obey_signals(void)
{
	/* Between transactions there is nothing to cancel. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

void
wm_nap(int64 length)
{
	static int64 woke_at;
	int64 too_soon;

	if (length > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 (length + 999) / 1000, PG_WAIT_EXTENSION);
		too_soon = woke_at + MIN_TURN - wm_ticks();
		if (too_soon > 0)
			pg_usleep(too_soon);
	}
	else
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
	woke_at = wm_ticks();
	ResetLatch(MyLatch);
	wm_obey_signals();
}

ErrorData *
wm_in_transaction(void (*work)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		work(arg);
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		disable_all_timeouts(false);
		QueryCancelPending = false;
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
			EmitErrorReport();
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	return error;
}

/* DROP EXTENSION takes this lock before any table's, so holding it also rules out a deadlock. */
WmPresence
wm_hold_extension(void)
{
	Oid extension = get_extension_oid("watermark", true);
	LOCKTAG tag;

	if (!OidIsValid(extension))
		return WM_ABSENT;
	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, extension, 0);
	return wm_try_lock(&tag, AccessShareLock) && get_extension_oid("watermark", true) == extension
			   ? WM_PRESENT
			   : WM_BEING_DROPPED;
}
