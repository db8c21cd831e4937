/*
 * Counting the rows of a stream's table. See rescan.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/hash_table.h"
#include "base/receiver.h"
#include "catalog/owner.h"
#include "catalog/stored_rows.h"
#include "flush/changes.h"
#include "flush/take_in.h"
#include "ingest/accumulate.h"
#include "repair/counts.h"
#include "repair/parallel_rescan.h"
#include "repair/rescan.h"
#include "state/letters.h"
#include "storage/arrays.h"
#include "storage/backfills.h"
#include "storage/caveats.h"
#include "storage/letters.h"

#define ROWS_PER_MEMORY_CHECK 512
#define ROWS_PER_NOTICE 1000000

typedef struct Reader
{
	DestReceiver receiver;
	WmRescan *rescan;
	WmWindow range;
	WmAccumulator accumulator;
} Reader;

typedef struct LetterTime
{
	TimestampTz time;
	bool seen;
} LetterTime;

typedef struct Newcomers
{
	int64 group;
	WmCounts counts;
} Newcomers;

typedef struct LetterJudge
{
	const WmRescan *rescan;
	WmAccumulator accumulator;
	WmWindow range;
	WmLetterRow letter;

	/* Whether a scan would count its row, and where. */
	bool counts;
	TimestampTz time;
	WmKey key;
} LetterJudge;

typedef void (*LetterVisitor)(LetterJudge *judge, void *arg);

WmRescan
wm_rescan(WmFlush *flush, const WmRollup *rollup, Snapshot snapshot, bool force)
{
	wm_lock_joined_tables(rollup->plan.joins);
	return (WmRescan){flush,      rollup, snapshot,
					  wm_clock(), force,  wm_pending_times(&flush->state, rollup->id)};
}

static inline bool
is_in_range(const WmRescan *rescan, const TupleTableSlot *row, WmWindow range, TimestampTz *time)
{
	const WmStream *stream = rescan->flush->stream;

	return !row->tts_isnull[stream->time_column] &&
		   wm_read_time(&stream->time, row->tts_values[stream->time_column], time) &&
		   *time >= range.start && *time < range.end &&
		   (*time < rescan->pending.start || *time >= rescan->pending.end);
}

bool
wm_row_is_within(const WmRescan *rescan, const TupleTableSlot *row, WmWindow range,
				 TimestampTz *time)
{
	return is_in_range(rescan, row, range, time) &&
		   !wm_is_future(*time, rescan->clock, rescan->flush->stream->max_skew);
}

bool
wm_row_is_future(const WmRescan *rescan, const TupleTableSlot *row, WmWindow range,
				 TimestampTz *time)
{
	return is_in_range(rescan, row, range, time) &&
		   wm_is_future(*time, rescan->clock, rescan->flush->stream->max_skew);
}

void
wm_note_rows_read(WmRescan *rescan, int64 count)
{
	int64 told = rescan->rows - rescan->rows % ROWS_PER_NOTICE;

	rescan->rows += count;
	while ((told += ROWS_PER_NOTICE) <= rescan->rows)
		ereport(NOTICE, errmsg("rollup \"%s\" has read " INT64_FORMAT " stored rows",
							   get_rel_name(rescan->rollup->relid), told));
}

static void
spill(Reader *reader)
{
	WmPaneSet *panes = &reader->accumulator.panes;

	wm_pane_set_settle(panes);
	wm_take_in_panes(reader->rescan->flush, panes);
	MemoryContextReset(panes->home);
	*panes = wm_pane_set(panes->rollup, panes->home);
}

static bool
read_row(TupleTableSlot *row, DestReceiver *self)
{
	Reader *reader = (Reader *) self;
	WmRescan *rescan = reader->rescan;
	WmAccumulator *accumulator = &reader->accumulator;
	ExprContext *context = accumulator->evaluator.context;
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	TimestampTz time;

	slot_getallattrs(row);
	context->ecxt_scantuple = row;
	if (wm_row_is_within(rescan, row, reader->range, &time))
	{
		LetterTime *awaited = hash_get_num_entries(rescan->letter_times) == 0
								  ? NULL
								  : hash_search(rescan->letter_times, &time, HASH_FIND, NULL);

		if (awaited != NULL)
			awaited->seen = true;
		if (rescan->flush->stream->keeps_errors && wm_evaluation_error(accumulator) != NULL)
			rescan->failed_rows++;
		else if (!wm_accumulate_stored(accumulator, row, time))
		{
			rescan->unmatched_rows += accumulator->lookup.outcome >= WM_UNMATCHED;
			rescan->has_failed_row |= accumulator->lookup.outcome == WM_JOINED; /* a long key */
		}
	}
	else if (wm_row_is_future(rescan, row, reader->range, &time))
		wm_spans_add(&rescan->future, wm_cell_of(&rescan->rollup->window, time),
					 GetMemoryChunkContext(rescan->flush));
	wm_note_rows_read(rescan, 1);
	if (rescan->rows % ROWS_PER_MEMORY_CHECK == 0 &&
		MemoryContextMemAllocated(accumulator->panes.home, true) > wm_memory_budget())
		spill(reader);
	MemoryContextSwitchTo(caller);
	ResetExprContext(context);
	return true;
}

/* Its columns are numbered as the table's are. */
static char *
scan_query(const WmStream *stream, WmWindow range)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < stream->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(stream->columns, i);

		appendStringInfo(&sql, "%s %s", i == 0 ? "SELECT" : ",",
						 column->attisdropped ? "NULL"
											  : quote_identifier(NameStr(column->attname)));
	}
	appendStringInfo(&sql, " FROM %s WHERE %s", wm_stream_table_sql(stream->relid),
					 wm_stream_rows_sql(stream->relid));

	/* Each row's time is checked as it is read, so the condition only saves reading. */
	if (range.start > WM_TIME_MIN || range.end <= WM_TIME_MAX)
		appendStringInfo(
			&sql, " AND %s",
			wm_time_range_sql(&stream->time,
							  quote_identifier(NameStr(
								  TupleDescAttr(stream->columns, stream->time_column)->attname)),
							  range.start, range.end));
	return sql.data;
}

static void
judge_letter(void *arg)
{
	LetterJudge *judge = arg;
	WmAccumulator *accumulator = &judge->accumulator;
	TupleTableSlot *row = accumulator->evaluator.context->ecxt_scantuple;

	/* Reading a value runs its domain's checks, which the stream's owner chose. */
	WmSavedRole saved =
		wm_enter_role(wm_relation_owner(judge->rescan->flush->stream->relid), WM_SAFE_SEARCH_PATH);

	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
		(void) wm_get_event_value(&judge->letter, TupleDescAttr(row->tts_tupleDescriptor, i),
								  &row->tts_values[i], &row->tts_isnull[i]);
	wm_leave_role(saved);
	judge->counts =
		(!judge->rescan->flush->stream->keeps_errors || wm_evaluation_error(accumulator) == NULL) &&
		wm_row_is_within(judge->rescan, row, judge->range, &judge->time) &&
		wm_holds(&accumulator->evaluator, accumulator->plan->where) &&
		wm_accumulator_key(accumulator);
	if (judge->counts)
		judge->key =
			wm_key(&accumulator->plan->layout.keys, accumulator->key->data, accumulator->key->len);
}

/* The flush may have removed or marked letters since it took that snapshot. */
static Snapshot
with_own_writes(Snapshot snapshot)
{
	CommandCounterIncrement();
	PushCopiedSnapshot(snapshot);
	UpdateActiveSnapshotCommandId();
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return snapshot;
}

/* Visits the letters of stored events that the rollup lacks, and that a scan would count. */
static void
visit_letters(const WmRescan *rescan, WmWindow range, LetterVisitor visit, void *arg)
{
	const WmStream *stream = rescan->flush->stream;
	int32 id = rescan->rollup->id;
	ExprContext *context = CreateStandaloneExprContext();
	LetterJudge judge = {rescan, wm_accumulator(rescan->rollup, context, makeStringInfo(), NULL),
						 range};
	WmLetterRow *letter = &judge.letter;
	Snapshot snapshot = with_own_writes(rescan->snapshot);
	List *scans = wm_scan_letters_within(stream->id, snapshot, stream->time_reading, range);
	ListCell *cell;
	MemoryContext caller;

	judge.accumulator.lookup.snapshot = rescan->snapshot;
	context->ecxt_scantuple =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(stream->columns, &TTSOpsVirtual));
	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	foreach(cell, scans)
	{
		for (; wm_scan_next(lfirst(cell), letter); ResetExprContext(context))
		{
			if (letter->stored && wm_letter_lacks(letter, id) &&
				wm_attempt(judge_letter, &judge) == NULL && judge.counts)
				visit(&judge, arg);
		}
		wm_scan_end(lfirst(cell));
	}
	UnregisterSnapshot(snapshot);
	MemoryContextSwitchTo(caller);
}

static void
await_time(LetterJudge *judge, void *arg)
{
	WmRescan *rescan = arg;
	bool known;
	LetterTime *awaited = hash_search(rescan->letter_times, &judge->time, HASH_ENTER, &known);

	awaited->seen = known && awaited->seen;
	rescan->letter_span = (WmWindow){Min(rescan->letter_span.start, judge->time),
									 Max(rescan->letter_span.end, judge->time + 1)};
}

/* The letter's row may have been deleted. A row at its very time is taken to be it. */
static bool
was_scanned(const LetterJudge *judge)
{
	const LetterTime *awaited =
		hash_search(judge->rescan->letter_times, &judge->time, HASH_FIND, NULL);

	return awaited != NULL && awaited->seen;
}

static void
note_if_counted(LetterJudge *judge, void *arg)
{
	WmLeftOut left_out = *(WmLeftOut *) arg;
	const WmRescan *rescan = judge->rescan;
	WmLetterRow *letter = &judge->letter;

	if (!was_scanned(judge) || (left_out != NULL && left_out(rescan, judge->key, judge->time)))
		return;
	letter->counted_in =
		wm_make_id_array(lappend_int(wm_array_ids(letter->counted_in), rescan->rollup->id));
	wm_save_letter(letter);
}

void
wm_note_recounted(const WmRescan *rescan, WmLeftOut left_out)
{
	for (int i = 0; i < rescan->future.count; i++)
		wm_add_caveat(rescan->rollup->id, WM_UNCHECKED, rescan->future.all[i]);
	if (rescan->letter_times != NULL && hash_get_num_entries(rescan->letter_times) > 0)
		visit_letters(rescan, rescan->letter_span, note_if_counted, &left_out);
	CommandCounterIncrement();
}

static void
add_newcomer(LetterJudge *judge, void *home)
{
	const WmRescan *rescan = judge->rescan;
	int64 group =
		rescan->rollup->window.kind == WM_SESSION ? (int64) judge->key.hash : WM_ALL_GROUPS;
	MemoryContext caller;
	Newcomers *found;
	bool known;

	if (!was_scanned(judge))
		return;
	caller = MemoryContextSwitchTo(home);
	found = hash_search(rescan->newcomers, &group, HASH_ENTER, &known);
	if (!known)
		found->counts = wm_counts();
	wm_counts_add(&found->counts, judge->time, 1);
	MemoryContextSwitchTo(caller);
}

void
wm_find_newcomers(WmRescan *rescan, WmWindow range)
{
	int32 id = rescan->rollup->id;
	WmSpans unchecked;
	HASH_SEQ_STATUS scan;
	Newcomers *next;

	rescan->newcomers = wm_hash_table("watermark newcomers", sizeof(int64), sizeof(Newcomers),
									  CurrentMemoryContext);
	if (rescan->force)
		return;
	if (rescan->letter_times != NULL && hash_get_num_entries(rescan->letter_times) > 0)
		visit_letters(rescan, rescan->letter_span, add_newcomer, CurrentMemoryContext);
	hash_seq_init(&scan, rescan->newcomers);
	while ((next = hash_seq_search(&scan)) != NULL)
		wm_counts_tidy(&next->counts);

	rescan->purged = wm_caveats(id, WM_PURGED, NULL, range);
	rescan->doubted = wm_caveats(id, WM_UNCLEAN, NULL, range);
	unchecked = wm_caveats(id, WM_UNCHECKED, NULL, range);
	for (int i = 0; i < unchecked.count; i++)
		wm_spans_add(&rescan->doubted, unchecked.all[i], CurrentMemoryContext);
	wm_spans_tidy(&rescan->doubted);
}

typedef struct TimeVisit
{
	WmTimeVisitor visit;
	void *arg;
} TimeVisit;

static void
pass_time(LetterJudge *judge, void *arg)
{
	((TimeVisit *) arg)->visit(judge->time, ((TimeVisit *) arg)->arg);
}

void
wm_visit_letter_times(const WmRescan *rescan, WmTimeVisitor visit, void *arg)
{
	visit_letters(rescan, (WmWindow){WM_NO_TIME, WM_NEVER}, pass_time, &(TimeVisit){visit, arg});
}

void
wm_rescan_range(WmRescan *rescan, const WmRollup *into, WmWindow range)
{
	Reader reader = {wm_receiver(read_row), rescan, range};
	const char *sql;

	if (range.end <= rescan->pending.end)
		range.end = Min(range.end, rescan->pending.start);
	if (range.start >= range.end)
		return;
	wm_act_for(rescan->flush, into);
	if (rescan->letter_times == NULL)
	{
		rescan->letter_times = wm_hash_table("watermark letter times", sizeof(TimestampTz),
											 sizeof(LetterTime), CurrentMemoryContext);
		rescan->letter_span = (WmWindow){WM_NEVER, WM_NO_TIME};
	}
	visit_letters(rescan, range, await_time, rescan);
	reader.accumulator = wm_accumulator(
		into, CreateStandaloneExprContext(), makeStringInfo(),
		AllocSetContextCreate(CurrentMemoryContext, "watermark panes", ALLOCSET_DEFAULT_SIZES));
	reader.accumulator.lookup.snapshot = rescan->snapshot;
	sql = scan_query(rescan->flush->stream, range);
	if (!wm_rescan_in_parallel(rescan, into, range, sql, &reader.receiver))
		wm_query_stored_rows(rescan->flush->stream, rescan->snapshot, sql, &reader.receiver);
	spill(&reader);
	MemoryContextDelete(reader.accumulator.panes.home);

	rescan->has_failed_row |= rescan->failed_rows > 0;
	if (rescan->defers_warnings)
		return;
	if (rescan->failed_rows > 0)
		ereport(WARNING,
				errmsg("rollup \"%s\" leaves out " INT64_FORMAT
					   " stored rows on which an expression fails",
					   get_rel_name(into->relid), rescan->failed_rows),
				errhint("To see the error, run its query on the stream's table."));
	if (rescan->unmatched_rows > 0)
		ereport(
			WARNING,
			errmsg("rollup \"%s\" leaves out " INT64_FORMAT " stored rows that a join cannot match",
				   get_rel_name(into->relid), rescan->unmatched_rows),
			errhint("Call wm_refresh() once the joined table has their rows, or use LEFT JOIN."));
	rescan->failed_rows = rescan->unmatched_rows = 0;
}

static void
refuse(const WmRescan *rescan, WmWindow window, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("refreshing rollup \"%s\" would lose events from %s on",
				   get_rel_name(rescan->rollup->relid), timestamptz_to_str(window.start)),
			errdetail("%s", detail),
			errhint("Choose another range, or use force => true to count the stored rows alone."));
}

void
wm_require_stored(const WmRescan *rescan, WmWindow window, bool unstored)
{
	if (unstored && !rescan->force)
		refuse(rescan, window,
			   "The window took events that were not stored in the stream's table.");
}

void
wm_require_no_fewer(const WmRescan *rescan, WmWindow window, int64 group, int64 before, int64 after)
{
	const Newcomers *newcomers = hash_search(rescan->newcomers, &group, HASH_FIND, NULL);

	if (newcomers != NULL)
		after = Max(0, after - wm_counts_within(&newcomers->counts, window));
	if (after < before)
		before -= wm_unapplied_removals(rescan->flush, rescan->rollup->id, window);
	if (after < before && !rescan->force && wm_has_joins(&rescan->rollup->plan))
		refuse(
			rescan, window,
			psprintf(
				"The window would lose " INT64_FORMAT " of its " INT64_FORMAT
				" events, because stored rows, or the rows that they joined, have been removed or changed.",
				before - after, before));
	if (after < before && !rescan->force)
		refuse(
			rescan, window,
			psprintf(
				"The window would lose " INT64_FORMAT " of its " INT64_FORMAT
				" events, because the stream's table has fewer rows for it than were counted. Rows have been deleted or updated, a partition has been dropped or truncated, or a row that moved to another partition was counted twice.",
				before - after, before));
	if (before > 0 && wm_spans_overlap(&rescan->purged, window) &&
		wm_spans_overlap(&rescan->doubted, window))
		refuse(
			rescan, window,
			"Rows of the window have been purged, and it has others that it may not have counted.");
}

TimestampTz
wm_ended_by(const WmFlush *flush)
{
	return Max(flush->state.watermark, wm_ended_by_clock(flush->clock, flush->stream->delay));
}

void
wm_require_no_import(const WmRescan *rescan, WmWindow window, bool has_import)
{
	if (has_import && !rescan->force)
		refuse(rescan, window,
			   "The window holds rows that were put into the result table by hand.");
}

bool
wm_has_stored_rows(const WmStream *stream)
{
	bool any = false;
	ListCell *cell;

	foreach(cell, find_all_inheritors(stream->relid, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		any |= table->rd_rel->relkind == RELKIND_FOREIGN_TABLE ||
			   (table->rd_rel->relkind == RELKIND_RELATION && RelationGetNumberOfBlocks(table) > 0);
		table_close(table, NoLock);
	}
	return any;
}

void
wm_require_unchanged(const WmRescan *rescan, WmWindow window, bool unstored)
{
	if (unstored && !rescan->force)
		refuse(
			rescan, window,
			"Retention has deleted the window, and it or a neighbour took events that were not stored.");
	if (!rescan->force && wm_caveats(rescan->rollup->id, WM_UNCLEAN, NULL, window).count +
								  wm_caveats(rescan->rollup->id, WM_PURGED, NULL, window).count >
							  0)
		refuse(
			rescan, window,
			"Retention has deleted the window, and its stored rows have changed since they were counted.");
}

void
wm_doubt_stored_rows(const WmFlush *flush, int32 rollup_id)
{
	if (wm_has_stored_rows(flush->stream))
		wm_add_caveat(rollup_id, WM_UNCHECKED, wm_times_of_stored_rows(flush));
}
