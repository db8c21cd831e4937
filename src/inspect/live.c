/*
 * What a live view adds to its result table: the rows that a forced flush would write if it ran
 * with the reader's snapshot, and the rows that those would replace. It writes nothing.
 */
#include "postgres.h"

#include "access/relation.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "base/settings.h"
#include "catalog/owner.h"
#include "compat.h"
#include "flush/methods.h"
#include "merge/finish.h"
#include "storage/installation.h"

typedef struct Live
{
	WmStore store;
	WmFinisher *finisher;
	MemoryContext context;

	/* A row has either the first column, the tid of a replaced result, or all the others. */
	ReturnSetInfo *out;
	Datum *values;
	bool *nulls;
	bool *hidden; /* by the view's column: the reader has no right to it */
} Live;

/* A group that has no result is left as it was last published, as a flush would leave it. */
static void
emit(WmWindow window, WmGroup *group, MemoryContext home, const WmWindow *replaced, int count,
	 void *arg)
{
	Live *live = arg;
	WmFinisher *finisher = live->finisher;
	int width = live->out->setDesc->natts;
	ItemPointerData tid;

	wm_begin_row(finisher, window, wm_group_key(&finisher->rollup->plan.layout, group));
	if (wm_finish_row(finisher, group, home) != NULL)
		return;

	live->nulls[0] = true;
	for (int i = 1; i < width; i++)
	{
		live->values[i] = finisher->values[i - 1];
		live->nulls[i] = finisher->nulls[i - 1] || live->hidden[i];
	}
	tuplestore_putvalues(live->out->setResult, live->out->setDesc, live->values, live->nulls);

	for (int i = 0; i < count; i++)
	{
		if (!wm_find_result(finisher, replaced[i], live->store.snapshot, &tid, NULL))
			continue;
		memset(live->nulls, true, width);
		live->values[0] = PointerGetDatum(&tid);
		live->nulls[0] = false;
		tuplestore_putvalues(live->out->setResult, live->out->setDesc, live->values, live->nulls);
	}
}

/* Anyone may call the function, so it must hold the reader to the view's own privileges. */
static bool *
hidden_columns(Oid view, int width)
{
	bool *hidden = palloc0(width * sizeof(bool));

	if (pg_class_aclcheck(view, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return hidden;
	if (pg_attribute_aclcheck_all(view, GetUserId(), ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(view));
	for (int i = 1; i < width; i++)
		hidden[i] =
			pg_attribute_aclcheck(view, (AttrNumber) i, GetUserId(), ACL_SELECT) != ACLCHECK_OK;
	return hidden;
}

static void
check_columns(const Live *live)
{
	TupleDesc asked = live->out->setDesc;
	TupleDesc result = RelationGetDescr(live->finisher->result);
	bool fits = asked->natts == 1 + WM_WINDOW_COLUMNS + live->store.rollup->plan.output_count &&
				TupleDescAttr(asked, 0)->atttypid == TIDOID;

	for (int i = 1; fits && i < asked->natts; i++)
		fits = TupleDescAttr(asked, i)->atttypid == TupleDescAttr(result, i - 1)->atttypid;
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the columns asked for are not those of rollup \"%s\"",
					   RelationGetRelationName(live->finisher->result)),
				errhint("Read its live view."));
}

static void
refuse_row_security(const WmRollup *rollup)
{
	Relation view = relation_open(rollup->live_view, AccessShareLock);
	Oid reader = RelationHasSecurityInvoker(view) ? InvalidOid : view->rd_rel->relowner;

	relation_close(view, NoLock);
	if (check_enable_rls(rollup->relid, reader, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the row security of \"%s\" cannot be applied to its live view",
					   get_rel_name(rollup->relid)),
				errhint("Read the result table instead."));
}

/* The rollup's own code runs as it does in a flush, whoever reads. */
static void
read_live(Live *live)
{
	const WmRollup *rollup = live->store.rollup;
	WmUnpublished reader = {live->store, emit, live};
	WmSavedRole saved;
	int width = live->out->setDesc->natts;

	live->hidden = hidden_columns(rollup->live_view, width);
	refuse_row_security(rollup);
	saved = wm_enter_role(wm_relation_owner(rollup->relid), rollup->search_path);
	live->finisher = wm_finisher_open(rollup, AccessShareLock);
	check_columns(live);
	live->values = palloc0(width * sizeof(Datum));
	live->nulls = palloc0(width * sizeof(bool));

	wm_check_snapshot_sees_state(live->store.snapshot);
	wm_unpublished_begin(&reader);
	wm_wait_point("live:journal read");
	wm_methods(rollup)->visit_unpublished(&reader);
	wm_unpublished_end(&reader);

	wm_finisher_close(live->finisher);

	wm_leave_role(saved);
}

PG_FUNCTION_INFO_V1(wm_sql_live_rows);
Datum
wm_sql_live_rows(PG_FUNCTION_ARGS)
{
	Live live = {.out = (ReturnSetInfo *) fcinfo->resultinfo};
	Oid relid;
	WmRollupRow rollup = wm_rollup_row(PG_GETARG_OID(0), &relid);
	MemoryContext caller;
	Oid outer_stream;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	live.store = (WmStore){.stream = wm_open_rollup(relid, &rollup), .closed = WM_NEVER};
	if (live.store.stream == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the rollup has been dropped"));
	live.store.rollup = live.store.stream->rollups;
	live.store.snapshot = RegisterSnapshot(GetActiveSnapshot());
	live.context =
		AllocSetContextCreate(CurrentMemoryContext, "watermark live", ALLOCSET_DEFAULT_SIZES);

	caller = MemoryContextSwitchTo(live.context);
	outer_stream = wm_reading_state_of(relid);
	PG_TRY();
	{
		read_live(&live);
	}
	PG_FINALLY();
	{
		(void) wm_reading_state_of(outer_stream);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(live.context);
	UnregisterSnapshot(live.store.snapshot);
	return (Datum) 0;
}
