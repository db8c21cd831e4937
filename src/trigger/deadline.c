/*
 * Running a user's code that may hang or fail. See deadline.h.
 *
 * The timer cancels the work just as a client would, since that is the one interrupt which all
 * code must honour. It has a timeout id of its own, so statement_timeout runs on undisturbed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/timeout.h"

#include "base/attempt.h"
#include "trigger/deadline.h"

static volatile sig_atomic_t expired;
static volatile sig_atomic_t cancel_is_ours;

static void
on_deadline(void)
{
	expired = true;
	if (QueryCancelPending)
		return;
	cancel_is_ours = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

static TimeoutId
timer(void)
{
	static bool registered;
	static TimeoutId id;

	if (!registered)
		id = RegisterTimeout(USER_TIMEOUT, on_deadline);
	registered = true;
	return id;
}

bool
wm_is_cancel(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED && error->funcname != NULL &&
		   strcmp(error->funcname, "ProcessInterrupts") == 0;
}

/* Stops the timer, and withdraws its cancel if that is still pending. Returns whether it was. */
static bool
disarm(void)
{
	disable_timeout(timer(), false);
	if (!cancel_is_ours || !QueryCancelPending || get_timeout_indicator(STATEMENT_TIMEOUT, false))
		return false;
	QueryCancelPending = false;
	return true;
}

static bool
caught_our_cancel(MemoryContext context)
{
	bool withdrawn = disarm();
	ErrorData *error;
	bool ours;

	if (withdrawn || !cancel_is_ours)
		return false;
	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	ours = wm_is_cancel(error) && strstr(error->message_id, "user request") != NULL;
	FreeErrorData(error);
	return ours;
}

void
wm_with_deadline(void (*work)(void *arg), void *arg, int64 timeout, const char *what)
{
	MemoryContext context = CurrentMemoryContext;
	int ms = (int) Min((timeout + 999) / 1000, PG_INT32_MAX);

	expired = cancel_is_ours = false;

	/* The cancel is repeated, for code that catches it and carries on. */
	enable_timeouts(&(EnableTimeoutParams){.id = timer(), .type = TMPARAM_EVERY, .delay_ms = ms},
					1);
	PG_TRY();
	{
		work(arg);
		(void) disarm();
	}
	PG_CATCH();
	{
		if (!caught_our_cancel(context))
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();

	if (expired)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("%s was canceled after handler_timeout", what),
				errhint("Make it faster, or raise handler_timeout with wm_alter_trigger."));
}

typedef struct Trial
{
	void (*work)(void *arg);
	void *arg;
	int64 timeout;
} Trial;

static void
do_trial(void *arg)
{
	const Trial *trial = arg;
	int level = NewGUCNestLevel();

	if (trial->timeout > 0)
		wm_with_deadline(trial->work, trial->arg, trial->timeout, "the delivery");
	else
		trial->work(trial->arg);
	AtEOXact_GUC(false, level);
}

char *
wm_try(void (*work)(void *arg), void *arg, int64 timeout)
{
	ErrorData *error = wm_attempt_catching(do_trial, &(Trial){work, arg, timeout}, NULL);

	if (error == NULL)
		return NULL;
	if (wm_is_cancel(error))
		ReThrowError(error);
	return error->message != NULL ? error->message : pstrdup("unknown error");
}
