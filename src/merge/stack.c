/*
 * Computing a stacked rollup's window. See stack.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "catalog/stack.h"
#include "ingest/accumulate.h"
#include "merge/stack.h"
#include "storage/letters.h"

#define ROWS_BETWEEN_MEMORY_CHECKS 256
#define ROWS_WORTH_A_PROBE 8
#define ALL_HASHES_WIDE (UINT64CONST(1) << 32)

/* One reading of the rows beneath, for one range of hashes. */
typedef struct Pass
{
	const WmStacker *stacker;
	WmWindow window;
	WmHashFilter filter;
	bool is_careful;       /* each row is added in a subtransaction */
	const WmGroup *probed; /* the one of "only" whose rows are being read, if any */

	MemoryContext home;
	TupleTableSlot *row; /* with the columns of the table beneath */
	WmAccumulator accumulator;
	WmLocalPane pane;
	List *failures; /* a failed group's changed_by is its position here, from 1 */
	int64 rows;
	bool is_too_large;
} Pass;

/* Two probes may find one row, which counts only for the group that it belongs to. */
static bool
is_picked(const Pass *pass, WmKey key)
{
	const WmGroup *wanted;

	if (key.hash < pass->filter.from || key.hash > pass->filter.to)
		return false;
	if (pass->stacker->only == NULL)
		return true;
	wanted = wm_groups_lookup(pass->stacker->only, key);
	return pass->probed != NULL ? wanted == pass->probed : wanted != NULL;
}

static WmKey
packed_key(const Pass *pass)
{
	const StringInfoData *key = pass->accumulator.key;

	return wm_key(&pass->accumulator.plan->layout.keys, key->data, key->len);
}

static void
pack_key(void *arg)
{
	if (!wm_accumulator_key(&((Pass *) arg)->accumulator))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the keys are over %d bytes together", WM_MAX_KEY_BYTES));
}

static void
add_row(void *arg)
{
	Pass *pass = arg;
	WmAccumulator *accumulator = &pass->accumulator;

	if (!wm_holds(&accumulator->evaluator, accumulator->plan->where))
		return;
	pack_key(pass);
	if (is_picked(pass, packed_key(pass)) &&
		(pass->failures == NIL ||
		 wm_groups_find(pass->pane.groups, packed_key(pass))->changed_by == 0))
		wm_accumulate(accumulator, &pass->pane, pass->window.start, true);
}

/* A function's cached state may not survive an error, so the expressions are prepared again. */
static const ErrorData *
attempt(Pass *pass, void (*work)(void *arg))
{
	WmAccumulator *accumulator = &pass->accumulator;
	const ErrorData *error = wm_attempt(work, pass);
	MemoryContext caller;

	if (error == NULL)
		return NULL;
	MemoryContextReset(accumulator->renewed);
	caller = MemoryContextSwitchTo(accumulator->renewed);
	accumulator->evaluator =
		wm_evaluator(accumulator->plan->event_expressions, accumulator->evaluator.context);
	MemoryContextSwitchTo(caller);
	return error;
}

static void
add_row_or_fail(Pass *pass)
{
	const WmKeyLayout *keys = &pass->accumulator.plan->layout.keys;
	const ErrorData *error = attempt(pass, add_row);
	MemoryContext caller;
	WmGroup *group;

	if (error == NULL)
		return;
	if (attempt(pass, pack_key) != NULL)
	{
		resetStringInfo(pass->accumulator.key);
		for (int i = 0; i < keys->count; i++)
			(void) wm_key_pack(&keys->columns[i], (Datum) 0, true, pass->accumulator.key);
	}
	if (!is_picked(pass, packed_key(pass)))
		return;
	group = wm_groups_find(pass->pane.groups, packed_key(pass));
	if (group->changed_by != 0)
		return;
	caller = MemoryContextSwitchTo(pass->home);
	pass->failures = lappend(pass->failures, pstrdup(error->message));
	MemoryContextSwitchTo(caller);
	group->changed_by = list_length(pass->failures);
}

static void
take_row(Pass *pass)
{
	ExprContext *context = pass->accumulator.evaluator.context;
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	if (pass->is_careful)
		add_row_or_fail(pass);
	else
		add_row(pass);
	MemoryContextSwitchTo(caller);
	ResetExprContext(context);

	if (++pass->rows % ROWS_BETWEEN_MEMORY_CHECKS == 0 && pass->pane.groups->count > 1 &&
		pass->filter.from < pass->filter.to)
		pass->is_too_large = MemoryContextMemAllocated(pass->home, true) > wm_memory_budget();
}

static void
read_scan(Pass *pass, const WmResultIndex *beneath, SysScanDesc scan)
{
	const WmStacker *stacker = pass->stacker;
	HeapTuple tuple;

	while (!pass->is_too_large &&
		   HeapTupleIsValid(tuple = systable_getnext_ordered(scan, ForwardScanDirection)))
	{
		CHECK_FOR_INTERRUPTS();
		if (stacker->replaced != NULL &&
			hash_search(stacker->replaced, &tuple->t_self, HASH_FIND, NULL) != NULL)
			continue;
		heap_deform_tuple(tuple, RelationGetDescr(beneath->table), pass->row->tts_values,
						  pass->row->tts_isnull);
		take_row(pass);
	}
	systable_endscan_ordered(scan);
}

/* How many of the first keys beneath are among the rollup's own, and which of those each is. */
static int
leading_keys(const WmStacker *stacker, int *own)
{
	int count = 0;

	memset(own, -1, (WM_MAX_KEYS + 1) * sizeof(int));
	for (int i = 0; i < stacker->rollup->plan.layout.keys.count; i++)
	{
		int key = wm_key_beneath(stacker->rollup, stacker->beneath, i);

		if (key >= 0)
			own[key] = i;
	}
	while (own[count] >= 0)
		count++;
	return count;
}

static bool
has_more_rows_than(const Pass *pass, WmResultIndex *beneath, WmWindow window, int64 count)
{
	SysScanDesc scan = wm_scan_for_result(beneath, window, NULL, NULL, pass->stacker->snapshot);

	while (count >= 0 && systable_getnext_ordered(scan, ForwardScanDirection) != NULL)
		count--;
	systable_endscan_ordered(scan);
	return count < 0;
}

static void
probe_window(Pass *pass, WmResultIndex *beneath, WmWindow window, const int *own, int leading)
{
	const WmGroups *only = pass->stacker->only;
	MemoryContext scratch =
		AllocSetContextCreate(pass->home, "watermark probe", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < only->count; i++, MemoryContextReset(scratch))
	{
		Datum values[2][WM_MAX_KEYS];
		bool nulls[2][WM_MAX_KEYS];

		pass->probed = only->all[i];
		wm_key_unpack(&only->layout->keys, wm_group_key(only->layout, pass->probed), values[0],
					  nulls[0]);
		for (int key = 0; key < leading; key++)
		{
			values[1][key] = values[0][own[key]];
			nulls[1][key] = nulls[0][own[key]];
		}
		read_scan(pass, beneath,
				  wm_scan_by_leading_keys(beneath, window, leading, values[1], nulls[1],
										  pass->stacker->snapshot));
	}
	pass->probed = NULL;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* Either way each group takes its rows in the order of the index, so float sums come out alike. */
static void
read_stored(Pass *pass, WmResultIndex *beneath)
{
	const WmStacker *stacker = pass->stacker;
	WmWindow window = {pass->window.start, WM_NO_TIME};
	int own[WM_MAX_KEYS + 1];
	int leading = stacker->only == NULL ? 0 : leading_keys(stacker, own);
	bool probes = false;

	if (leading == 0)
	{
		read_scan(pass, beneath, wm_scan_results_from(beneath, pass->window, stacker->snapshot));
		return;
	}
	while (wm_next_result_window(beneath, &window, pass->window.end, stacker->snapshot))
	{
		probes = probes || has_more_rows_than(pass, beneath, window,
											  (int64) ROWS_WORTH_A_PROBE * stacker->only->count);
		if (probes)
			probe_window(pass, beneath, window, own, leading);
		else
			read_scan(pass, beneath,
					  wm_scan_for_result(beneath, window, NULL, NULL, stacker->snapshot));
	}
}

static void
read_unpublished(Pass *pass)
{
	const WmStacker *stacker = pass->stacker;
	const TupleTableSlot *row;

	for (bool is_first = true;
		 !pass->is_too_large &&
		 (row = stacker->next_unpublished(pass->window, is_first, stacker->arg)) != NULL;
		 is_first = false)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
		{
			int column = wm_result_column(stacker->beneath->plan.result_columns, i) - 1;

			pass->row->tts_values[column] = row->tts_values[i];
			pass->row->tts_isnull[column] = row->tts_isnull[i];
		}
		take_row(pass);
	}
}

/* Starts afresh each time. */
static void
read_rows(void *arg)
{
	Pass *pass = arg;
	const WmRollup *rollup = pass->stacker->rollup;
	WmResultIndex beneath = wm_open_result_index(pass->stacker->beneath, AccessShareLock);
	MemoryContext caller;
	ExprContext *context;

	wm_check_result_table(&pass->stacker->beneath->plan, beneath.table);
	MemoryContextReset(pass->home);
	caller = MemoryContextSwitchTo(pass->home);
	context = CreateStandaloneExprContext();
	context->ecxt_scantuple = pass->row = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(
		CreateTupleDescCopy(RelationGetDescr(beneath.table)), &TTSOpsVirtual));
	pass->accumulator = wm_accumulator(rollup, context, makeStringInfo(), pass->home);
	pass->accumulator.renewed =
		AllocSetContextCreate(pass->home, "watermark expressions", ALLOCSET_SMALL_SIZES);
	pass->pane.groups = wm_groups_create(&rollup->plan.layout, pass->home, 0);
	pass->is_too_large = false;
	pass->probed = NULL;

	read_stored(pass, &beneath);
	if (pass->stacker->next_unpublished != NULL)
		read_unpublished(pass);
	FreeExprContext(context, true);
	MemoryContextSwitchTo(caller);
	wm_close_result_index(&beneath, NoLock);
}

static void
keep_key(Pass *pass, WmKey key)
{
	if (is_picked(pass, key))
		(void) wm_groups_find(pass->pane.groups, key);
}

/* Gives a group to each key that has a result row, or a withheld result. */
static void
add_former_groups(Pass *pass)
{
	const WmRollup *rollup = pass->stacker->rollup;
	WmResultIndex results = wm_open_result_index(rollup, AccessShareLock);
	SysScanDesc rows =
		wm_scan_for_result(&results, pass->window, NULL, NULL, pass->stacker->snapshot);
	WmScan *letters = wm_scan_withheld(rollup->id, pass->stacker->snapshot, pass->window.end - 1,
									   pass->window.end);
	MemoryContext scratch =
		AllocSetContextCreate(pass->home, "watermark key", ALLOCSET_SMALL_SIZES);
	WmLetterRow letter;
	HeapTuple tuple;

	wm_check_result_table(&rollup->plan, results.table);
	while (HeapTupleIsValid(tuple = systable_getnext_ordered(rows, ForwardScanDirection)))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		keep_key(pass,
				 wm_key_of_result(&results.rollup->plan, tuple, RelationGetDescr(results.table)));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	while (wm_scan_next(letters, &letter))
	{
		if (letter.event_time == pass->window.start)
			keep_key(pass, wm_rehash_key(&rollup->plan.layout.keys, letter.group_key));
	}
	wm_scan_end(letters);
	systable_endscan_ordered(rows);
	wm_close_result_index(&results, NoLock);
}

static void
visit_groups(Pass *pass)
{
	const WmGroups *only = pass->stacker->only;
	WmGroups *groups = pass->pane.groups;
	MemoryContext caller = MemoryContextSwitchTo(pass->home);

	if (only == NULL)
		add_former_groups(pass);
	for (int i = 0; only != NULL && i < only->count; i++)
		keep_key(pass, wm_group_key(only->layout, only->all[i]));
	wm_sort_groups(groups->layout, groups->all, groups->count);
	for (int i = 0; i < groups->count; i++)
	{
		WmGroup *group = groups->all[i];

		CHECK_FOR_INTERRUPTS();
		pass->stacker->visit(
			pass->window, group, pass->home,
			group->changed_by == 0 ? NULL : list_nth(pass->failures, (int) group->changed_by - 1),
			pass->stacker->arg);
	}
	MemoryContextSwitchTo(caller);
}

void
wm_visit_stacked_groups(const WmStacker *stacker, WmWindow window)
{
	Pass pass = {stacker, window};
	uint64 width = ALL_HASHES_WIDE;

	pass.home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark stack", ALLOCSET_DEFAULT_SIZES);
	for (uint64 from = 0; from < ALL_HASHES_WIDE;)
	{
		pass.filter.from = (uint32) from;
		pass.filter.to = (uint32) Min(from + width - 1, PG_UINT32_MAX);
		pass.failures = NIL;
		if (!pass.is_careful && wm_attempt(read_rows, &pass) != NULL)
			pass.is_careful = true;
		if (pass.is_careful)
			read_rows(&pass);
		if (pass.is_too_large)
		{
			width = Max(width / 2, 1);
			continue;
		}

		from += width;
		if (MemoryContextMemAllocated(pass.home, true) < wm_memory_budget() / 4)
			width = Min(width * 2, ALL_HASHES_WIDE);
		visit_groups(&pass);
	}
	MemoryContextDelete(pass.home);
}
