/*
 * Running something that may fail. See attempt.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/resowner.h"

#include "base/attempt.h"

/* The depth of triggers at which an error was last raised within an attempt. */
static int raised_at_depth;

/* The depth of triggers at which the attempt whose error is being judged began. */
static int attempt_depth;

int
wm_trigger_depth(void)
{
	LOCAL_FCINFO(call, 0);

	InitFunctionCallInfoData(*call, NULL, 0, InvalidOid, NULL, NULL);
	return DatumGetInt32(pg_trigger_depth(call));
}

/* By the time an error is caught, the triggers that it came from have been left. */
static void
note_origin(void *unused)
{
	raised_at_depth = wm_trigger_depth();
}

int
wm_triggers_behind_error(void)
{
	return raised_at_depth - attempt_depth;
}

bool
wm_is_fault_of_data(int code)
{
	switch (ERRCODE_TO_CATEGORY(code))
	{
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return false;
		default:
			return code != ERRCODE_DATA_CORRUPTED && code != ERRCODE_INDEX_CORRUPTED &&
				   code != ERRCODE_LOCK_NOT_AVAILABLE && code != ERRCODE_INSUFFICIENT_PRIVILEGE;
	}
}

ErrorData *
wm_attempt_catching(void (*work)(void *arg), void *arg, bool (*catches)(int code))
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorContextCallback origin = {error_context_stack, note_origin};
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		error_context_stack = &origin;
		work(arg);
		error_context_stack = origin.previous;
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		/* First, because copying the error may run out of memory too. */
		RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(context);
		CurrentResourceOwner = owner;
		attempt_depth = wm_trigger_depth();
		if (catches != NULL && !catches(geterrcode()))
			PG_RE_THROW();
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

ErrorData *
wm_attempt(void (*work)(void *arg), void *arg)
{
	return wm_attempt_catching(work, arg, wm_is_fault_of_data);
}

bool
wm_is_not_interrupt(int code)
{
	return ERRCODE_TO_CATEGORY(code) != ERRCODE_OPERATOR_INTERVENTION;
}
