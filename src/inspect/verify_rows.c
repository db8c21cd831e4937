/*
 * Sorting the rows that wm_verify compares, and running the queries that give them. See verify.h.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "rewrite/rewriteDefine.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/receiver.h"
#include "catalog/joins.h"
#include "catalog/owner.h"
#include "compat.h"
#include "inspect/verify.h"

typedef struct Receiver
{
	DestReceiver receiver;
	const WmVerification *check;
	WmSortedRows *rows;
	WmWindow span;
	WmPaneBounds pane;
	MemoryContext scratch;
} Receiver;

static Oid
order_of(const Node *value)
{
	return lookup_type_cache(exprType(value), TYPECACHE_LT_OPR)->lt_opr;
}

/* Any order will do that keeps equal values together, and that of their bytes is the fastest. */
static Oid
collation_of(const Node *value)
{
	Oid collation = exprCollation(value);

	return OidIsValid(collation) && get_collation_isdeterministic(collation) &&
				   getBaseType(exprType(value)) < FirstGenbkiObjectId
			   ? C_COLLATION_OID
			   : collation;
}

static List *
leading_columns(const WmVerification *check)
{
	Const *time = makeNullConst(TIMESTAMPTZOID, -1, InvalidOid);

	return list_concat(list_make2(time, time), check->keys);
}

WmSortedRows
wm_sorted_rows(const WmVerification *check, const List *rest)
{
	List *types = list_concat(leading_columns(check), rest);
	TupleDesc columns = ExecTypeFromExprList(types);
	int count = wm_leading_columns(check);
	int first = check->methods->first_sort_column;
	AttrNumber numbers[WM_WINDOW_COLUMNS + WM_MAX_KEYS];
	Oid operators[WM_WINDOW_COLUMNS + WM_MAX_KEYS];
	Oid collations[WM_WINDOW_COLUMNS + WM_MAX_KEYS];
	bool nulls_first[WM_WINDOW_COLUMNS + WM_MAX_KEYS] = {false};

	for (int i = 0; i < count; i++)
	{
		int column = (first + i) % count;

		numbers[i] = (AttrNumber) (column + 1);
		operators[i] = order_of(list_nth(types, column));
		collations[i] = collation_of(list_nth(types, column));
	}
	return (WmSortedRows){tuplesort_begin_heap(columns, count, numbers, operators, collations,
											   nulls_first, work_mem, NULL, TUPLESORT_RANDOMACCESS),
						  MakeSingleTupleTableSlot(columns, &TTSOpsVirtual),
						  MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple)};
}

void
wm_add_sorted_row(WmSortedRows *rows, WmWindow window, const Datum *values, const bool *nulls)
{
	TupleTableSlot *row = ExecClearTuple(rows->in);

	row->tts_values[WM_START_COLUMN] = TimestampTzGetDatum(window.start);
	row->tts_values[WM_END_COLUMN] = TimestampTzGetDatum(window.end);
	row->tts_isnull[WM_START_COLUMN] = row->tts_isnull[WM_END_COLUMN] = false;
	for (int i = WM_WINDOW_COLUMNS; i < row->tts_tupleDescriptor->natts; i++)
	{
		row->tts_isnull[i] = values == NULL || nulls[i - WM_WINDOW_COLUMNS];
		row->tts_values[i] = row->tts_isnull[i] ? 0 : values[i - WM_WINDOW_COLUMNS];
	}
	tuplesort_puttupleslot(rows->sort, ExecStoreVirtualTuple(row));
}

void
wm_sort_rows(WmSortedRows *rows)
{
	tuplesort_performsort(rows->sort);
	wm_next_sorted_row(rows);
}

void
wm_next_sorted_row(WmSortedRows *rows)
{
	CHECK_FOR_INTERRUPTS();
	if (tuplesort_gettupleslot(rows->sort, true, false, rows->row, NULL))
		slot_getallattrs(rows->row);
}

void
wm_rewind_sorted_rows(WmSortedRows *rows)
{
	tuplesort_rescan(rows->sort);
	wm_next_sorted_row(rows);
}

void
wm_end_sorted_rows(WmSortedRows *rows)
{
	ExecDropSingleTupleTableSlot(rows->in);
	ExecDropSingleTupleTableSlot(rows->row);
	tuplesort_end(rows->sort);
}

void
wm_prepare_key_order(WmVerification *check)
{
	check->key_order = palloc0(list_length(check->keys) * sizeof(SortSupportData));
	for (int i = 0; i < list_length(check->keys); i++)
	{
		check->key_order[i].ssup_cxt = CurrentMemoryContext;
		check->key_order[i].ssup_collation = collation_of(list_nth(check->keys, i));
		PrepareSortSupportFromOrderingOp(order_of(list_nth(check->keys, i)), &check->key_order[i]);
	}
}

int
wm_compare_row_keys(const WmVerification *check, const TupleTableSlot *a, const TupleTableSlot *b)
{
	int order = 0;

	for (int i = WM_WINDOW_COLUMNS; order == 0 && i < wm_leading_columns(check); i++)
		order = ApplySortComparator(a->tts_values[i], a->tts_isnull[i], b->tts_values[i],
									b->tts_isnull[i], &check->key_order[i - WM_WINDOW_COLUMNS]);
	return order;
}

int
wm_compare_row_windows(const TupleTableSlot *a, const TupleTableSlot *b)
{
	WmWindow x = wm_window_of_row(a);
	WmWindow y = wm_window_of_row(b);

	return x.start != y.start ? timestamp_cmp_internal(x.start, y.start)
							  : timestamp_cmp_internal(x.end, y.end);
}

/* An event with longer keys is invalid, and a backfill skips it without leaving a dead letter. */
static bool
keys_fit(const WmKeyLayout *keys, const Datum *values, const bool *nulls)
{
	StringInfoData packed;
	Size size = 0;

	initStringInfo(&packed);
	for (int i = 0; i < keys->count; i++)
		size += wm_key_pack(&keys->columns[i], values[i], nulls[i], &packed);
	return size <= WM_MAX_KEY_BYTES;
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;
	const WmRollup *rollup = receiver->check->rollup;
	MemoryContext caller = MemoryContextSwitchTo(receiver->scratch);
	WmWindow window;

	slot_getallattrs(row);
	window = wm_window_of_row(row);
	if (row->tts_isnull[WM_END_COLUMN] && !row->tts_isnull[WM_START_COLUMN])
	{
		if (receiver->pane.start != window.start)
			receiver->pane = wm_pane_of(&rollup->window, Max(window.start, WM_TIME_MIN));
		window.end = receiver->pane.end;
	}
	if (!row->tts_isnull[WM_START_COLUMN] && wm_is_verified(receiver->check, window) &&
		keys_fit(&rollup->plan.layout.keys, row->tts_values + WM_WINDOW_COLUMNS,
				 row->tts_isnull + WM_WINDOW_COLUMNS))
	{
		wm_add_sorted_row(receiver->rows, window, row->tts_values + WM_WINDOW_COLUMNS,
						  row->tts_isnull + WM_WINDOW_COLUMNS);
		receiver->span = (WmWindow){Min(receiver->span.start, window.start),
									Max(receiver->span.end, window.end)};
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(receiver->scratch);
	return true;
}

/* The view's owner can replace its definition. */
static void
check_columns(DestReceiver *self, int operation, TupleDesc given)
{
	const Receiver *receiver = (Receiver *) self;
	TupleDesc wanted = receiver->rows->in->tts_tupleDescriptor;
	bool fits = given->natts == wanted->natts;

	for (int i = 0; fits && i < wanted->natts; i++)
		fits = getBaseType(TupleDescAttr(given, i)->atttypid) ==
			   getBaseType(TupleDescAttr(wanted, i)->atttypid);
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the columns of live view \"%s\" are not those of its rollup's query",
					   get_rel_name(receiver->check->rollup->live_view)),
				errhint("Drop the rollup with wm_drop_rollup(), and create it again."));
}

/* Each joined table is read by a subquery of its own. */
static bool
read_joins_as_owner(Node *node, void *arg)
{
	const WmJoins *joins = arg;
	Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return false;
	if (query->rtable != NIL &&
		wm_joins_table(joins, linitial_node(RangeTblEntry, query->rtable)->relid))
		setRuleCheckAsUser(node, wm_relation_owner(joins->result));
	return query_tree_walker(query, read_joins_as_owner, arg, 0);
}

/* As in a view of the stream's owner, the tables are read with that role's rights and policies. */
static Query *
analyze(const WmVerification *check, const WmVerifyQuery *query)
{
	int count = query->parameters == NULL ? 0 : query->parameters->numParams;
	Oid *types = palloc(count * sizeof(Oid));
	WmSavedRole saved = wm_enter_role(GetUserId(), WM_SAFE_SEARCH_PATH);
	Query *analyzed;

	for (int i = 0; i < count; i++)
		types[i] = query->parameters->params[i].ptype;
	analyzed = parse_analyze_fixedparams(linitial(pg_parse_query(query->sql->data)),
										 query->sql->data, types, count, query->relations);
	wm_leave_role(saved);
	setRuleCheckAsUser((Node *) analyzed, wm_relation_owner(check->stream->relid));
	(void) read_joins_as_owner((Node *) analyzed, check->rollup->plan.joins);
	return linitial_node(Query, pg_rewrite_query(analyzed));
}

WmWindow
wm_add_query_rows(const WmVerification *check, const WmVerifyQuery *query, WmSortedRows *rows)
{
	Receiver receiver = {.receiver = wm_checked_receiver(receive_row, check_columns),
						 .check = check,
						 .rows = rows,
						 .span = {WM_NEVER, WM_NO_TIME},
						 .pane.start = WM_NEVER,
						 .scratch = AllocSetContextCreate(CurrentMemoryContext, "watermark row",
														  ALLOCSET_DEFAULT_SIZES)};
	PlannedStmt *plan = pg_plan_query(analyze(check, query), query->sql->data,
									  CURSOR_OPT_PARALLEL_OK, query->parameters);
	QueryDesc *running =
		CreateQueryDesc(plan, query->sql->data, check->snapshot, InvalidSnapshot,
						&receiver.receiver, query->parameters, query->relations, 0);

	ExecutorStart(running, 0);
	wm_run_to_end(running);
	ExecutorFinish(running);
	ExecutorEnd(running);
	FreeQueryDesc(running);
	MemoryContextDelete(receiver.scratch);
	return receiver.span;
}

WmKey
wm_key_of_sorted_row(const WmVerification *check, const TupleTableSlot *row)
{
	const WmKeyLayout *keys = &check->rollup->plan.layout.keys;
	StringInfo packed = makeStringInfo();

	for (int i = 0; i < keys->count; i++)
		(void) wm_key_pack(&keys->columns[i], row->tts_values[WM_WINDOW_COLUMNS + i],
						   row->tts_isnull[WM_WINDOW_COLUMNS + i], packed);
	return wm_key(keys, packed->data, packed->len);
}
