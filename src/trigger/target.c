/*
 * Handing rows to a handler or a stream. See target.h.
 *
 * A handler gets a subtransaction for each row, so that no row's failure makes it run twice on
 * another. A stream has no effects that a rollback would miss, and takes rows in batches.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "ingest/feed.h"
#include "trigger/deadline.h"
#include "trigger/target.h"

#define STREAM_BATCH_ROWS 4096

struct WmTarget
{
	const WmPolled *polled;
	int64 timeout;
	Oid handler;
	Oid stream;
	WmFeed *feed;
	MemoryContext feed_memory;
	MemoryContext call_memory;
	Datum *values;
	bool *nulls;
};

typedef struct Batch
{
	WmTarget *target;
	WmRowMaker make_row;
	void *rows;
	int count;
} Batch;

static void
open_feed(WmTarget *target)
{
	MemoryContext caller = MemoryContextSwitchTo(target->feed_memory);

	MemoryContextReset(target->feed_memory);
	target->feed = wm_feed_by_name(target->stream, target->polled->columns);

	/*
	 * That has checked the rights. The stream's own rows are then fed as stored ones, so that a
	 * redrive does not count a dead letter whose row a backfill or refresh has counted.
	 */
	if (RelationGetRelid(target->polled->relation) == target->stream &&
		(target->polled->relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
		 !target->polled->relation->rd_rel->relhassubclass))
		target->feed = wm_feed_from_table(target->stream, true);
	MemoryContextSwitchTo(caller);
}

WmTarget *
wm_open_target(const WmPolled *polled)
{
	const WmTriggerRow *trigger = polled->trigger;
	WmTarget *target = palloc0(sizeof(WmTarget));

	target->polled = polled;
	target->timeout = wm_interval_length(trigger->handler_timeout, "handler_timeout");
	target->handler = wm_current_handler(trigger, RelationGetRelid(polled->relation));
	target->stream = wm_resolve_relation(&trigger->stream);
	target->call_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark delivery", ALLOCSET_DEFAULT_SIZES);
	if (OidIsValid(target->handler))
	{
		AclResult rights = wm_function_aclcheck(target->handler, GetUserId());

		if (rights != ACLCHECK_OK)
			aclcheck_error(rights, OBJECT_FUNCTION, trigger->handler_name);
		InvokeFunctionExecuteHook(target->handler);
		return target;
	}
	if (!OidIsValid(target->stream))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the handler or stream of trigger \"%s\" does not exist", trigger->name));

	target->values = palloc(polled->columns->natts * sizeof(Datum));
	target->nulls = palloc(polled->columns->natts * sizeof(bool));
	target->feed_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark feed", ALLOCSET_DEFAULT_SIZES);
	open_feed(target);
	return target;
}

int
wm_batch_size(const WmTarget *target)
{
	return OidIsValid(target->handler) ? 1 : STREAM_BATCH_ROWS;
}

/* The function is looked up each time, because what it caches may not outlive a subtransaction. */
static void
call_handler(const WmTarget *target, HeapTuple row)
{
	LOCAL_FCINFO(call, 1);
	PgStat_FunctionCallUsage usage;
	FmgrInfo *handler = palloc(sizeof(FmgrInfo));

	fmgr_info(target->handler, handler);
	InitFunctionCallInfoData(*call, handler, 1, InvalidOid, NULL, NULL);
	call->args[0].value = heap_copy_tuple_as_datum(row, target->polled->columns);
	call->args[0].isnull = false;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	pgstat_init_function_usage(call, &usage);
	(void) FunctionCallInvoke(call);
	pgstat_end_function_usage(&usage, true);
	PopActiveSnapshot();
}

static void
deliver_batch(void *arg)
{
	const Batch *batch = arg;
	WmTarget *target = batch->target;

	for (int i = 0; i < batch->count; i++)
	{
		HeapTuple row = batch->make_row(target->polled, batch->rows, i);

		CHECK_FOR_INTERRUPTS();
		if (OidIsValid(target->handler))
		{
			call_handler(target, row);
			continue;
		}
		heap_deform_tuple(row, target->polled->columns, target->values, target->nulls);
		(void) wm_feed_row(target->feed, target->values, target->nulls);
	}
}

char *
wm_deliver(WmTarget *target, WmRowMaker make_row, void *rows, int count)
{
	MemoryContext caller = CurrentMemoryContext;
	Batch batch = {target, make_row, rows, count};
	char *error;

	if (!OidIsValid(target->handler) && target->feed == NULL)
		open_feed(target);

	MemoryContextSwitchTo(target->call_memory);
	error = wm_try(deliver_batch, &batch, target->timeout);
	MemoryContextSwitchTo(caller);

	if (error != NULL)
	{
		error = pstrdup(error);
		target->feed = NULL;

		/* PL/pgSQL keeps failing after a field has been retyped, and a worker never reconnects. */
		if (OidIsValid(target->handler))
			ResetPlanCache();
	}
	MemoryContextReset(target->call_memory);
	return error;
}
