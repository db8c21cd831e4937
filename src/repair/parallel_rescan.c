/*
 * A rescan with parallel workers. See parallel_rescan.h.
 *
 * The leader holds the flush lock, so each process compiles the same rollup from the catalog.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "parser/parse_relation.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "catalog/owner.h"
#include "catalog/stored_rows.h"
#include "compat.h"
#include "flush/take_in.h"
#include "ingest/accumulate.h"
#include "ingest/parallel.h"
#include "merge/fold.h"
#include "repair/parallel_rescan.h"
#include "state/journal.h"
#include "storage/streams.h"

/* Their times go to each worker in its plan. */
#define MOST_LETTERS 100000

typedef struct Orders
{
	Oid relid;
	int32 rollup_id; /* negated for a draft */
	WmWindow range;
	WmWindow pending;
	TimestampTz clock;
	int letter_count;
	TimestampTz letter_times[FLEXIBLE_ARRAY_MEMBER]; /* in order */
} Orders;

typedef struct Share
{
	WmShare share; /* its first count is that of the rows read */
	const Orders *orders;
	WmFlush flush; /* only its stream is set */
	WmRescan rescan;
	WmRollup rollup;
	WmAccumulator accumulator;
} Share;

typedef struct Leader
{
	WmFlush *flush;
	DestReceiver *reader;
	WmFold fold;
} Leader;

static int
compare_times(const void *a, const void *b)
{
	return (*(const TimestampTz *) a > *(const TimestampTz *) b) -
		   (*(const TimestampTz *) a < *(const TimestampTz *) b);
}

static WmShare *
begin_share(const void *arg)
{
	const Orders *orders = arg;
	Share *share = palloc0(sizeof(Share));
	ExprContext *context = CreateStandaloneExprContext();
	const WmStream *stream;
	WmRollupRow row;

	if (!wm_find_rollup_row_by_id(abs(orders->rollup_id), &row) ||
		(stream = wm_open_rollup(orders->relid, &row)) == NULL)
		return NULL;
	share->orders = orders;
	share->flush.stream = stream;
	share->rescan =
		(WmRescan){.flush = &share->flush, .clock = orders->clock, .pending = orders->pending};
	share->rollup = stream->rollups[0];
	share->rollup.id = orders->rollup_id;
	share->share.row = context->ecxt_scantuple =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(stream->columns, &TTSOpsVirtual));
	share->share.home =
		AllocSetContextCreate(CurrentMemoryContext, "watermark panes", ALLOCSET_DEFAULT_SIZES);
	share->share.budget = wm_memory_budget();
	share->accumulator =
		wm_accumulator(&share->rollup, context, makeStringInfo(), share->share.home);
	return &share->share;
}

static bool
count_in_share(WmShare *base)
{
	Share *share = (Share *) base;
	const Orders *orders = share->orders;
	WmAccumulator *accumulator = &share->accumulator;
	MemoryContext scratch = accumulator->evaluator.context->ecxt_per_tuple_memory;
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool is_for_leader = false;
	TimestampTz time;

	if (wm_row_is_within(&share->rescan, base->row, orders->range, &time))
	{
		is_for_leader =
			orders->letter_count > 0 && bsearch(&time, orders->letter_times, orders->letter_count,
												sizeof(time), compare_times) != NULL;
		if (!is_for_leader)
			is_for_leader = !wm_accumulate_stored(accumulator, base->row, time);
	}
	else
		is_for_leader = wm_row_is_future(&share->rescan, base->row, orders->range, &time);
	base->counts[0] += !is_for_leader;
	MemoryContextSwitchTo(caller);
	if (!scratch->isReset)
		MemoryContextReset(scratch);
	return !is_for_leader;
}

static List *
pack_share(WmShare *share)
{
	MemoryContext caller = MemoryContextSwitchTo(share->home);
	List *pieces = NIL;

	wm_journal_pack_panes(&pieces, &((Share *) share)->accumulator.panes);
	MemoryContextSwitchTo(caller);
	return pieces;
}

static void
renew_share(WmShare *base)
{
	Share *share = (Share *) base;

	MemoryContextReset(base->home);
	share->accumulator.panes = wm_pane_set(&share->rollup, base->home);
}

static const WmShareMethods share_methods = {{"WatermarkRescanShare", wm_create_share_scan},
											 begin_share,
											 count_in_share,
											 pack_share,
											 renew_share};

void
wm_register_parallel_rescan(void)
{
	RegisterCustomScanMethods(&share_methods.scan);
}

/* The table is read with its owner's privileges, although the plan runs as the rollup's owner. */
static PlannedStmt *
plan_shares(const WmRescan *rescan, const WmRollup *into, WmWindow range, const char *sql)
{
	Oid relid = rescan->flush->stream->relid;
	Size size = offsetof(Orders, letter_times) +
				hash_get_num_entries(rescan->letter_times) * sizeof(TimestampTz);
	Orders *orders = palloc0(size);
	WmSavedRole saved = wm_enter_table_reader(rescan->flush->stream, rescan->snapshot);
	Query *query = linitial(
		pg_analyze_and_rewrite_fixedparams(linitial(pg_parse_query(sql)), sql, NULL, 0, NULL));
	HASH_SEQ_STATUS all;
	const TimestampTz *time;
	PlannedStmt *plan;

	*orders = (Orders){relid, into->id, range, rescan->pending, rescan->clock};
	hash_seq_init(&all, rescan->letter_times);
	while ((time = hash_seq_search(&all)) != NULL)
		orders->letter_times[orders->letter_count++] = *time;
	qsort(orders->letter_times, orders->letter_count, sizeof(TimestampTz), compare_times);

	wm_first_table_rights(query)->checkAsUser = wm_relation_owner(relid);
	plan = wm_plan_shares(query, NULL, &share_methods, orders, size);
	wm_leave_table_reader(saved);
	return plan;
}

static void
take_records(WmReader records, void *leader)
{
	wm_fold_records(records, &((Leader *) leader)->fold);
}

static void
take_row(TupleTableSlot *row, WmReader note, void *leader)
{
	DestReceiver *reader = ((Leader *) leader)->reader;

	(void) reader->receiveSlot(row, reader);
}

static void
spill(const WmPaneSet *set, void *leader)
{
	wm_take_in_panes(((Leader *) leader)->flush, set);
}

bool
wm_rescan_in_parallel(WmRescan *rescan, const WmRollup *into, WmWindow range, const char *sql,
					  DestReceiver *reader)
{
	WmStream part = *rescan->flush->stream;
	Leader leader = {
		rescan->flush,
		reader,
		{.state = &(WmStreamStateRow){.backfills = NULL}, .spill = spill, .arg = &leader}};
	WmGathering gathering = {take_records, take_row, &leader, part.columns};
	PlannedStmt *plan;

	if (max_parallel_workers_per_gather == 0 || !wm_counts_in_parallel(&part, into) ||
		hash_get_num_entries(rescan->letter_times) > MOST_LETTERS ||
		(plan = plan_shares(rescan, into, range, sql)) == NULL)
		return false;

	part.rollups = unconstify(WmRollup *, into);
	part.rollup_count = 1;
	wm_fold_begin(&leader.fold, &part);
	wm_gather_shares(&gathering, plan, rescan->snapshot, NULL);
	wm_fold_end(&leader.fold);
	wm_note_rows_read(rescan, gathering.counts[0]);
	return true;
}
