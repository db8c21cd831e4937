/*
 * Writing a rollup's result table. See result.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/async.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "base/attempt.h"
#include "catalog/owner.h"
#include "flush/append.h"
#include "flush/due.h"
#include "flush/result.h"
#include "flush/stack.h"
#include "flush/statements.h"
#include "flush/withheld.h"
#include "merge/finish.h"

/* Each batch of rows is written in a subtransaction, and a transaction should have few of those. */
#define BATCH_ROWS 16384
#define BATCH_BYTES ((Size) 8 * 1024 * 1024)
#define BATCH_REMOVALS 256

/* Fewer new rows than this are not worth a batch of their own, and go with those that replace. */
#define MANY_NEW_ROWS 256

/* Whose row is waiting. */
typedef struct Origin
{
	WmWindow window;
	WmKey key;
} Origin;

struct WmResults
{
	WmFlush *flush;
	const WmRollup *rollup;
	MemoryContext context;
	WmFinisher *finisher; /* NULL until needed */
	TupleDesc columns;    /* ours: the user may have added more */
	bool any_withheld;
	int64 written;
	WmWritten windows;
	bool any_removed;
	bool is_stacked_on;
	WmChangedRows changed; /* only then */

	bool can_append;

	/* The rows that wait to be written. */
	MemoryContext batch;
	HeapTuple *rows;
	Origin *origins;
	int count;
	int capacity;
	Size bytes;
	bool rows_are_new;

	ItemPointerData removed[BATCH_REMOVALS];
	int removed_count;
	bool replaces_one; /* the batch is a single row, and "removed" go only if that is written */
	int64 refused;
};

WmResults *
wm_results_open(WmFlush *flush, const WmRollup *rollup)
{
	WmResults *results = palloc0(sizeof(WmResults));

	results->flush = flush;
	results->rollup = rollup;
	results->context = CurrentMemoryContext;
	results->is_stacked_on = wm_stacked_on(flush->stream, rollup) != NIL;
	wm_act_for(flush, rollup);
	return results;
}

WmFlush *
wm_results_flush(const WmResults *results)
{
	return results->flush;
}

const WmRollup *
wm_results_rollup(const WmResults *results)
{
	return results->rollup;
}

static WmFinisher *
finisher_of(WmResults *results)
{
	int width = WM_WINDOW_COLUMNS + results->rollup->plan.output_count + 2;
	MemoryContext caller;

	if (results->finisher != NULL)
		return results->finisher;
	caller = MemoryContextSwitchTo(results->context);
	results->finisher = wm_finisher_open(results->rollup, RowExclusiveLock);
	results->columns = CreateTemplateTupleDesc(width);
	results->can_append = wm_can_append(results->finisher->result, width);
	for (int i = 1; i <= width; i++)
	{
		AttrNumber number = wm_result_column(results->rollup->plan.result_columns, i - 1);

		TupleDescCopyEntry(results->columns, (AttrNumber) i,
						   RelationGetDescr(results->finisher->result), number);
		results->can_append &= number == i;
	}
	results->batch =
		AllocSetContextCreate(results->context, "watermark rows", ALLOCSET_DEFAULT_SIZES);
	results->capacity = 64;
	results->rows = palloc(results->capacity * sizeof(HeapTuple));
	results->origins = palloc(results->capacity * sizeof(Origin));
	results->any_withheld = wm_any_withheld(results->rollup->id, SnapshotSelf);
	results->flush->changed = true;
	MemoryContextSwitchTo(caller);
	return results->finisher;
}

static void
write_removals(WmResults *results)
{
	if (results->removed_count == 0)
		return;
	wm_delete_results_at(results->rollup, results->removed, results->removed_count);
	results->any_removed = true;
	results->removed_count = 0;
}

/* One attempt to write some of the batch. */
typedef struct Write
{
	WmResults *results;
	const HeapTuple *rows;
	int count;
	bool are_new;
	int64 written;
} Write;

static void
write_rows(void *arg)
{
	Write *write = arg;
	WmResults *results = write->results;

	if (results->removed_count > 0)
		wm_delete_results_at(results->rollup, results->removed, results->removed_count);
	write->written = write->count;
	if (write->are_new && results->can_append)
		wm_append_rows(results->finisher->result, write->rows, write->count);
	else
		write->written = (write->are_new ? wm_insert_results : wm_upsert_results)(
			results->rollup, results->columns, write->rows, write->count);
}

/*
 * Whether the table has refused a row for its content or its size. A foreign key is a trigger too.
 */
static bool
is_refusal(int code)
{
	int category = ERRCODE_TO_CATEGORY(code);

	if (wm_triggers_behind_error() > 0)
		return wm_triggers_behind_error() == 1 && code == ERRCODE_FOREIGN_KEY_VIOLATION;
	return category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		   category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		   category == ERRCODE_PLPGSQL_ERROR;
}

/*
 * Writes the waiting rows [first, first + count), and halves them until it has found any that the
 * table refuses. A row that was to be new may have met one that was put in by hand, and replaces
 * it.
 */
static void
write_or_withhold(WmResults *results, int first, int count, bool are_new)
{
	Write write = {results, results->rows + first, count, are_new};
	const ErrorData *error = wm_attempt_catching(write_rows, &write, is_refusal);
	const Origin *origins = results->origins + first;

	if (error == NULL)
	{
		results->written += write.written;
		for (int i = 0; results->any_withheld && i < count; i++)
			wm_release_withheld(results->rollup, origins[i].window, origins[i].key);
	}
	else if (are_new)
		write_or_withhold(results, first, count, false);
	else if (count > 1)
	{
		write_or_withhold(results, first, count / 2, false);
		write_or_withhold(results, first + count / 2, count - count / 2, false);
	}
	else
	{
		wm_begin_row(results->finisher, origins->window, origins->key);
		wm_withhold(results->flush->stream, results->finisher, origins->window, origins->key,
					error->message);
		results->refused++;
	}
}

static void
write_batch(WmResults *results)
{
	MemoryContext caller = MemoryContextSwitchTo(results->batch);

	if (!results->replaces_one)
		write_removals(results);
	if (results->count > 0)
		write_or_withhold(results, 0, results->count, results->rows_are_new);
	results->removed_count = 0;
	results->replaces_one = false;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(results->batch);
	results->count = 0;
	results->bytes = 0;
}

/* Takes the row that the finisher has completed. */
static void
queue_row(WmResults *results, WmWindow window, WmKey key, int64 revision, bool is_new)
{
	WmFinisher *finisher = results->finisher;
	MemoryContext caller;

	wm_add_written(&results->windows, window);
	if (results->is_stacked_on)
		wm_add_changed_row(results->flush, &results->changed, window, key);
	finisher->values[results->columns->natts - 2] = Int64GetDatum(revision);
	finisher->values[results->columns->natts - 1] = Int64GetDatum(results->flush->flush_id);
	if (results->count == results->capacity)
	{
		results->capacity *= 2;
		results->rows = repalloc(results->rows, results->capacity * sizeof(HeapTuple));
		results->origins = repalloc(results->origins, results->capacity * sizeof(Origin));
	}

	caller = MemoryContextSwitchTo(results->batch);
	key.data = memcpy(palloc(key.length), key.data, key.length);
	results->origins[results->count] = (Origin){window, key};
	results->rows[results->count] =
		heap_form_tuple(results->columns, finisher->values, finisher->nulls);
	MemoryContextSwitchTo(caller);

	results->rows_are_new = is_new && (results->count == 0 || results->rows_are_new);
	results->bytes += results->rows[results->count++]->t_len + key.length;
}

/* First makes room, since writing the batch may use the finisher. */
static bool
finish_row(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home, bool is_new)
{
	WmFinisher *finisher = finisher_of(results);
	WmKey key = wm_group_key(&results->rollup->plan.layout, group);
	const char *failure;

	if (results->count == BATCH_ROWS || results->bytes > BATCH_BYTES ||
		(results->rows_are_new && !is_new && results->count >= MANY_NEW_ROWS))
		write_batch(results);
	wm_begin_row(finisher, window, key);
	failure = wm_finish_row(finisher, group, home);
	if (failure != NULL)
		wm_withhold(results->flush->stream, finisher, window, key, failure);
	return failure == NULL;
}

/* Returns the revision of the present keys' row in that window, or 0. */
static int64
retire_row(WmResults *results, WmWindow window, bool remove)
{
	int64 revision = 0;

	if (results->removed_count == BATCH_REMOVALS)
		write_removals(results);
	if (wm_find_result(results->finisher, window, GetLatestSnapshot(),
					   &results->removed[results->removed_count], &revision) &&
		remove)
		results->removed_count++;
	return revision;
}

bool
wm_put_result(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home, bool is_new)
{
	WmKey key = wm_group_key(&results->rollup->plan.layout, group);

	if (!finish_row(results, window, group, home, is_new))
		return false;
	if (results->finisher->has_row)
		queue_row(results, window, key, 1, is_new);
	else if (!is_new || results->any_withheld || results->rollup->imported_before != WM_NO_TIME)
		wm_remove_result(results, window, key);
	return true;
}

void
wm_revise_result(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home)
{
	WmKey key = wm_group_key(&results->rollup->plan.layout, group);

	if (!finish_row(results, window, group, home, false))
		return;
	if (!results->finisher->has_row)
		wm_remove_result(results, window, key);
	else if (!wm_row_is_stored(results->finisher, window, GetLatestSnapshot()))
		queue_row(results, window, key, 1, false);
	else if (results->any_withheld)
		wm_release_withheld(results->rollup, window, key);
}

void
wm_withhold_result(WmResults *results, WmWindow window, const WmGroup *group, const char *failure)
{
	WmKey key = wm_group_key(&results->rollup->plan.layout, group);

	wm_begin_row(finisher_of(results), window, key);
	wm_withhold(results->flush->stream, results->finisher, window, key, failure);
}

static bool
may_refuse(WmResults *results)
{
	const TupleConstr *constraints = RelationGetDescr(finisher_of(results)->result)->constr;

	return constraints != NULL && constraints->num_check > 0;
}

bool
wm_put_session_result(WmResults *results, WmWindow window, WmGroup *group, MemoryContext home,
					  const WmWindow *replaced, int count, int64 revision)
{
	WmKey key = wm_group_key(&results->rollup->plan.layout, group);
	int64 refused = 0;
	bool alone = count > 0 && count < BATCH_REMOVALS && may_refuse(results);
	bool finished;

	/*
	 * Where the table may refuse the new row, it is tried at once, so that the old ones can stay.
	 */
	if (alone)
	{
		write_batch(results);
		refused = results->refused;
	}
	finished = finish_row(results, window, group, home, count == 0 && revision == 0);
	if (finished && !results->finisher->has_row)
	{
		for (int i = 0; i < count; i++)
		{
			if (replaced[i].start != window.start || replaced[i].end != window.end)
				wm_remove_result(results, replaced[i], key);
		}
		wm_remove_result(results, window, key);
		return true;
	}

	for (int i = 0; i < count; i++)
	{
		bool same = replaced[i].start == window.start && replaced[i].end == window.end;
		int64 previous = finished ? retire_row(results, replaced[i], !same) : 0;

		revision = Max(revision, previous);
		if (results->any_withheld && !same)
			wm_release_withheld(results->rollup, replaced[i], key);
	}
	if (finished)
		queue_row(results, window, key, revision + 1, count == 0 && revision == 0);
	if (!finished || !alone)
		return finished;
	results->replaces_one = true;
	write_batch(results);
	return results->refused == refused;
}

int64
wm_result_revision(WmResults *results, WmWindow window, WmKey key)
{
	wm_begin_row(finisher_of(results), window, key);
	return retire_row(results, window, false);
}

void
wm_remove_result(WmResults *results, WmWindow window, WmKey key)
{
	wm_begin_row(finisher_of(results), window, key);
	if (results->is_stacked_on)
		wm_add_changed_row(results->flush, &results->changed, window, key);
	(void) retire_row(results, window, true);
	if (results->any_withheld)
		wm_release_withheld(results->rollup, window, key);
}

static void
notify(const WmResults *results)
{
	StringInfoData payload;

	initStringInfo(&payload);
	appendStringInfoString(&payload, "{\"rollup\": ");
	escape_json(&payload, wm_qualified_name(results->rollup->relid));
	appendStringInfo(&payload, ", \"flush_id\": " INT64_FORMAT "}", results->flush->flush_id);
	Async_Notify("watermark", payload.data);
}

void
wm_results_close(WmResults *results)
{

	if (results->finisher != NULL)
	{
		write_batch(results);
		MemoryContextDelete(results->batch);
		wm_finisher_close(results->finisher);
	}
	if (results->written > 0 || results->any_removed)
		notify(results);
	if (results->written > 0)
		wm_note_written(results->flush, results->rollup, &results->windows);
	if (results->changed.count > 0)
		wm_note_changed_rows(results->flush, results->rollup, &results->changed);
	results->flush->rows_written += results->written;
	pfree(results);
}
