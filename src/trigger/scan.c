/*
 * Reading a source. See scan.h.
 *
 * One ordered cursor for each range of the time column, merged here, so that a column of mixed
 * units needs only an ordinary index and a foreign server gets plain bounds.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/role.h"
#include "catalog/owner.h"
#include "trigger/deadline.h"
#include "trigger/ranges.h"
#include "trigger/scan.h"
#include "trigger/ties.h"

#define CHUNK_BYTES ((Size) 8 * 1024 * 1024)
#define FETCH_BYTES ((Size) 256 * 1024)
#define FIRST_FETCH_ROWS 4
#define MAX_FETCH_ROWS 512
#define TIDS_PER_CURSOR 2048

typedef struct Cursor
{
	WmRange range;
	Portal portal; /* NULL once it has run dry */
	long fetch_rows;
	SPITupleTable *batch;
	uint64 position;
	HeapTuple tuple; /* its oldest row that has not been returned, or NULL */
	TimestampTz time;

	/* Among ties: the rows to read once the portal has run dry. */
	const ItemPointerData *tids;
	int64 tid_count;
} Cursor;

struct WmPolledScan
{
	const WmPolled *polled;
	WmMemo *memo;
	TimestampTz since;
	int64 timeout;
	MemoryContext memory;
	MemoryContext row_memory;
	TimestampTz until;     /* inclusive */
	TimestampTz last_time; /* of the last row returned */
	int64 ties;            /* the rows of that time so far */
	List *spent;           /* batches that only the last chunk still points into */
	Size spent_bytes;
	WmFoundRow *rows;
	int capacity;
	int count;
	Cursor cursors[WM_MAX_RANGES];
};

char *
wm_select_polled(const WmPolled *polled)
{
	StringInfoData query;

	initStringInfo(&query);
	for (int i = 0; i < polled->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(polled->columns, i);

		appendStringInfoString(&query, i == 0 ? "SELECT " : ", ");
		appendStringInfoString(
			&query, column->attisdropped ? "NULL" : quote_identifier(NameStr(column->attname)));
	}
	return query.data;
}

/* Names are qualified because the creator's search_path is in force, for the sake of views. */
static char *
scan_query(const WmPolled *polled)
{
	const char *time = quote_identifier(polled->trigger->time_column);

	return psprintf("%s FROM %s s WHERE s.%s OPERATOR(pg_catalog.>=) $1"
					" AND s.%s OPERATOR(pg_catalog.<=) $2 ORDER BY s.%s",
					wm_select_polled(polled), wm_qualified_name(RelationGetRelid(polled->relation)),
					time, time, time);
}

static bool
is_view(const WmPolled *polled)
{
	return polled->relation->rd_rel->relkind == RELKIND_VIEW;
}

/* Makes the memo's plan fit the source. */
static void
prepare_plan(const WmPolled *polled, WmMemo *memo)
{
	char *query = scan_query(polled);
	Oid types[2] = {wm_bound_type(&polled->reader), wm_bound_type(&polled->reader)};
	int options = CURSOR_OPT_NO_SCROLL | CURSOR_OPT_FAST_PLAN;
	SPIPlanPtr plan;

	if (memo->plan != NULL && memo->bound_type == types[0] && strcmp(memo->query, query) == 0)
		return;
	plan = SPI_prepare_cursor(query, 2, types,
							  is_view(polled) ? options : options | CURSOR_OPT_GENERIC_PLAN);
	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\": %s", query, SPI_result_code_string(SPI_result));
	wm_memo_set_plan(memo, query, types[0], plan);
}

/* The query finds the source by name, and no lock keeps its schema from being renamed. */
void
wm_hold_polled_cursor(const WmPolled *polled, Portal portal)
{
	TupleDesc found = portal->tupDesc;
	TupleDesc expected = polled->columns;

	for (int i = 0; i < expected->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(expected, i);

		if (!column->attisdropped && column->atttypid != TupleDescAttr(found, i)->atttypid)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("source was replaced during the poll"), errhint("Poll again."));
	}
	PinPortal(portal);
}

static void
wait_for_rows(WmPolledScan *scan, void (*work)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;

	if (scan->timeout > 0)
		wm_with_deadline(work, arg, scan->timeout, "reading the source");
	else
		work(arg);
	MemoryContextSwitchTo(caller);
}

int
wm_plan_for_polling(const WmPolled *polled)
{
	int level = NewGUCNestLevel();

	/* A plan made while the table was tiny must still follow the index when it has grown. */
	if (!is_view(polled))
		wm_set_for_now("enable_sort", "off");
	wm_set_for_now("jit", "off");
	return level;
}

static void
open_cursors(void *arg)
{
	WmPolledScan *scan = arg;
	int level = wm_plan_for_polling(scan->polled);

	prepare_plan(scan->polled, scan->memo);
	for (Cursor *cursor = scan->cursors; cursor < scan->cursors + scan->count; cursor++)
	{
		Datum bounds[2] = {cursor->range.from, cursor->range.to};

		cursor->portal = SPI_cursor_open(NULL, scan->memo->plan, bounds, NULL, true);
		wm_hold_polled_cursor(scan->polled, cursor->portal);
		cursor->fetch_rows = FIRST_FETCH_ROWS;
	}
	AtEOXact_GUC(true, level);
}

static void
close_cursor(Cursor *cursor)
{
	MemoryContext caller = CurrentMemoryContext;

	if (cursor->portal == NULL)
		return;
	UnpinPortal(cursor->portal);
	SPI_cursor_close(cursor->portal);
	cursor->portal = NULL;
	MemoryContextSwitchTo(caller);
}

static void
fetch_batch(void *arg)
{
	Cursor *cursor = arg;
	Size bytes = 1;

	SPI_cursor_fetch(cursor->portal, true, cursor->fetch_rows);
	cursor->batch = SPI_tuptable;
	cursor->position = 0;
	if (cursor->batch->numvals < (uint64) cursor->fetch_rows)
		close_cursor(cursor);

	for (uint64 i = 0; i < cursor->batch->numvals; i++)
		bytes += cursor->batch->vals[i]->t_len;
	cursor->fetch_rows = (long) Min(cursor->batch->numvals * FETCH_BYTES / bytes + 1,
									(uint64) Min(cursor->fetch_rows * 4, MAX_FETCH_ROWS));
}

static void
retire_batch(WmPolledScan *scan, Cursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->memory);

	if (cursor->batch != NULL)
	{
		scan->spent = lappend(scan->spent, cursor->batch);
		scan->spent_bytes += MemoryContextMemAllocated(cursor->batch->tuptabcxt, false);
	}
	cursor->batch = NULL;
	MemoryContextSwitchTo(caller);
}

static void
free_spent_batches(WmPolledScan *scan)
{
	ListCell *cell;

	foreach(cell, scan->spent)
		SPI_freetuptable(lfirst(cell));
	list_free(scan->spent);
	scan->spent = NIL;
	scan->spent_bytes = 0;
}

static bool
is_wanted(WmPolledScan *scan, Cursor *cursor)
{
	const WmPolled *polled = scan->polled;
	bool is_null;
	Datum value = heap_getattr(cursor->tuple, polled->time_column, polled->columns, &is_null);
	bool wanted = !is_null && wm_in_range(&cursor->range, value) &&
				  wm_read_row_time(&polled->reader, value, &cursor->time) &&
				  cursor->time >= scan->since;

	if (!scan->row_memory->isReset)
		MemoryContextReset(scan->row_memory);
	return wanted;
}

static void
open_next_tids(const WmPolled *polled, Cursor *cursor)
{
	MemoryContext caller = CurrentMemoryContext;
	int level = wm_plan_for_polling(polled);
	int count = (int) Min(cursor->tid_count, TIDS_PER_CURSOR);
	Datum *tids = palloc(count * sizeof(Datum));
	Datum array;

	for (int i = 0; i < count; i++)
		tids[i] = PointerGetDatum(cursor->tids++);
	cursor->tid_count -= count;
	array = PointerGetDatum(
		construct_array(tids, count, TIDOID, sizeof(ItemPointerData), false, TYPALIGN_SHORT));

	wm_set_for_now("enable_seqscan", "off");
	cursor->portal = SPI_cursor_open_with_args(
		NULL,
		psprintf("%s FROM ONLY %s s WHERE s.ctid OPERATOR(pg_catalog.=) ANY ($1)",
				 wm_select_polled(polled), wm_qualified_name(RelationGetRelid(polled->relation))),
		1, (Oid[]){TIDARRAYOID}, &array, NULL, true, CURSOR_OPT_NO_SCROLL);
	wm_hold_polled_cursor(polled, cursor->portal);
	cursor->fetch_rows = Max(cursor->fetch_rows, FIRST_FETCH_ROWS);
	AtEOXact_GUC(true, level);
	MemoryContextSwitchTo(caller);
}

/* Runs in the row's memory context. */
static void
advance(WmPolledScan *scan, Cursor *cursor)
{
	bool batch_unused = false;

	for (;;)
	{
		while (cursor->batch != NULL && cursor->position < cursor->batch->numvals)
		{
			cursor->tuple = cursor->batch->vals[cursor->position++];
			if (is_wanted(scan, cursor))
				return;
		}
		if (batch_unused)
		{
			SPI_freetuptable(cursor->batch);
			cursor->batch = NULL;
		}
		retire_batch(scan, cursor);
		cursor->tuple = NULL;
		if (cursor->portal == NULL && cursor->tid_count > 0)
			open_next_tids(scan->polled, cursor);
		if (cursor->portal == NULL)
			return;
		CHECK_FOR_INTERRUPTS();
		wait_for_rows(scan, fetch_batch, cursor);
		batch_unused = true;
	}
}

WmPolledScan *
wm_begin_polled_scan(const WmPolled *polled, WmMemo *memo, TimestampTz since, int64 timeout)
{
	WmPolledScan *scan = palloc(sizeof(WmPolledScan));
	WmRange ranges[WM_MAX_RANGES];

	*scan = (WmPolledScan){
		polled, memo, since, timeout, CurrentMemoryContext, .until = WM_NEVER, .last_time = since};
	scan->row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark scan", ALLOCSET_DEFAULT_SIZES);
	scan->count = wm_ranges_since(&polled->reader, since, ranges);
	for (int i = 0; i < scan->count; i++)
		scan->cursors[i].range = ranges[i];
	wait_for_rows(scan, open_cursors, scan);

	MemoryContextSwitchTo(scan->row_memory);
	for (int i = 0; i < scan->count; i++)
		advance(scan, &scan->cursors[i]);
	MemoryContextSwitchTo(scan->memory);
	return scan;
}

static Cursor *
oldest_cursor(WmPolledScan *scan)
{
	Cursor *oldest = NULL;

	for (Cursor *cursor = scan->cursors; cursor < scan->cursors + scan->count; cursor++)
	{
		if (cursor->tuple != NULL && cursor->time <= scan->until &&
			(oldest == NULL || cursor->time < oldest->time))
			oldest = cursor;
	}
	return oldest;
}

static void
pass_ties(void *arg)
{
	WmPolledScan *scan = arg;
	Cursor *cursor = oldest_cursor(scan);
	int64 fetched = (int64) (cursor->batch->numvals - cursor->position) + 1;
	WmTies *ties = wm_aided_ties(scan->memo);
	bool is_null;
	Datum value =
		heap_getattr(cursor->tuple, scan->polled->time_column, scan->polled->columns, &is_null);

	if (ties != NULL && wm_list_ties(ties, scan->polled, value) && scan->ties < ties->tid_count)
	{
		close_cursor(cursor);
		cursor->tids = ties->tids + scan->ties;
		cursor->tid_count = ties->tid_count - scan->ties;
	}
	else if (cursor->portal != NULL && scan->ties > fetched)
		SPI_cursor_move(cursor->portal, true, scan->ties - fetched);
	cursor->position = cursor->batch->numvals;
}

void
wm_resume_among_ties(WmPolledScan *scan, int64 ties)
{
	Cursor *cursor;

	scan->until = scan->since;
	scan->ties = ties;
	cursor = oldest_cursor(scan);
	if (cursor == NULL)
		return;
	MemoryContextSwitchTo(scan->row_memory);
	wait_for_rows(scan, pass_ties, scan);
	advance(scan, cursor);
	MemoryContextSwitchTo(scan->memory);
}

static void
grow_chunk(WmPolledScan *scan)
{
	Size size = (scan->capacity = Max(64, 2 * scan->capacity)) * sizeof(WmFoundRow);

	scan->rows =
		scan->rows == NULL ? MemoryContextAlloc(scan->memory, size) : repalloc(scan->rows, size);
}

int
wm_read_chunk(WmPolledScan *scan, int wanted, WmFoundRow **rows)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->row_memory);
	Cursor *cursor;
	int count = 0;

	free_spent_batches(scan);
	while (count < wanted && scan->spent_bytes < CHUNK_BYTES &&
		   (cursor = oldest_cursor(scan)) != NULL)
	{
		if (count == scan->capacity)
			grow_chunk(scan);
		if (cursor->time != scan->last_time)
			scan->ties = 0;
		scan->last_time = cursor->time;
		scan->rows[count++] = (WmFoundRow){cursor->tuple, {cursor->time}, .ties = scan->ties++};
		advance(scan, cursor);
	}
	MemoryContextSwitchTo(caller);
	*rows = scan->rows;
	return count;
}

void
wm_end_polled_scan(WmPolledScan *scan)
{
	for (Cursor *cursor = scan->cursors; cursor < scan->cursors + scan->count; cursor++)
	{
		close_cursor(cursor);
		retire_batch(scan, cursor);
	}
	free_spent_batches(scan);
	MemoryContextDelete(scan->row_memory);
	if (scan->rows != NULL)
		pfree(scan->rows);
}
