/*
 * wm_catalog.live_rows(), which unconverted live views call. See unconverted.h.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "live/rows.h"
#include "live/unconverted.h"
#include "storage/installation.h"

/* A row has either the first column, the tid of a replaced result, or all the others. */
typedef struct Output
{
	ReturnSetInfo *set;
	Datum *values;
	bool *nulls;
	bool *hidden; /* by the view's column: the reader has no right to it */
} Output;

static void
add_row(Datum *values, bool *nulls, void *arg)
{
	Output *out = arg;

	out->nulls[0] = true;
	for (int i = 1; i < out->set->setDesc->natts; i++)
	{
		out->values[i] = values[i - 1];
		out->nulls[i] = nulls[i - 1] || out->hidden[i];
	}
	tuplestore_putvalues(out->set->setResult, out->set->setDesc, out->values, out->nulls);
}

static void
add_replaced(ItemPointer stored, void *arg)
{
	Output *out = arg;

	memset(out->nulls, true, out->set->setDesc->natts);
	out->values[0] = PointerGetDatum(stored);
	out->nulls[0] = false;
	tuplestore_putvalues(out->set->setResult, out->set->setDesc, out->values, out->nulls);
}

/* The role with whose rights the view reads its result table. */
static Oid
reads_as(Oid live_view)
{
	Relation view = relation_open(live_view, AccessShareLock);
	Oid role = RelationHasSecurityInvoker(view) ? GetUserId() : view->rd_rel->relowner;

	relation_close(view, NoLock);
	return role;
}

static bool
may_read(Oid relid, int column, Oid role)
{
	return pg_class_aclcheck(relid, role, ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck(relid, (AttrNumber) column, role, ACL_SELECT) == ACLCHECK_OK;
}

/* Anyone may call the function, so it must hold the reader to what the view itself demands. */
static bool *
hidden_columns(const WmRollup *rollup, int width)
{
	Oid table_reader = reads_as(rollup->live_view);
	bool *hidden = palloc0(width * sizeof(bool));
	bool shows_any = false;

	for (int i = 1; i < width; i++)
	{
		if (!may_read(rollup->relid, i, table_reader))
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(rollup->relid));
		hidden[i] = !may_read(rollup->live_view, i, GetUserId());
		shows_any |= !hidden[i];
	}
	if (!shows_any)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(rollup->live_view));
	return hidden;
}

/* The view reads the table under its owner's policies, which would be the wrong ones. */
void
wm_refuse_unconverted_row_security(Oid result)
{
	const WmRollup *rollup = wm_open_live_rollup(result)->rollups;

	if (check_enable_rls(result, InvalidOid, true) == RLS_ENABLED ||
		check_enable_rls(result, reads_as(rollup->live_view), true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the row security of \"%s\" cannot be applied to its live view",
					   get_rel_name(result)),
				errdetail("The view has the definition that version 0.1.0 gave it."),
				wm_is_updated() ? errhint("Have the stream's owner call wm_flush() to convert it.")
								: errhint("Run ALTER EXTENSION watermark UPDATE."));
}

PG_FUNCTION_INFO_V1(wm_sql_live_rows);
Datum
wm_sql_live_rows(PG_FUNCTION_ARGS)
{
	const WmStream *stream = wm_open_live_rollup(PG_GETARG_OID(0));
	Output out = {.set = (ReturnSetInfo *) fcinfo->resultinfo};
	WmLiveRows rows = {add_row, add_replaced, &out};
	TupleDesc columns;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	columns = out.set->setDesc;
	out.hidden =
		hidden_columns(stream->rollups, 1 + WM_WINDOW_COLUMNS + stream->rollups->plan.output_count);
	wm_refuse_unconverted_row_security(PG_GETARG_OID(0));
	wm_check_live_columns(stream->rollups, columns, 1);
	if (TupleDescAttr(columns, 0)->atttypid != TIDOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the first column asked for is not of type tid"),
				errhint("Read the rollup's live view."));
	out.values = palloc0(columns->natts * sizeof(Datum));
	out.nulls = palloc0(columns->natts * sizeof(bool));

	wm_live_rows_begin(&rows, stream, GetActiveSnapshot());
	wm_live_rows_read(&rows, WM_ALL_WINDOWS, NULL);
	wm_live_rows_end(&rows);
	return (Datum) 0;
}
