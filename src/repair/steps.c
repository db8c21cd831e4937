/*
 * The steps of a concurrent backfill. See steps.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/receiver.h"
#include "base/role.h"
#include "base/settings.h"
#include "catalog/estimate.h"
#include "catalog/owner.h"
#include "catalog/stored_rows.h"
#include "repair/steps.h"

/* So many pages are quickly read. A table that has more, and no index, is sampled. */
#define FEW_PAGES 1000

#define STEPS_WITHOUT_INDEX 16

/* A foreign partition gives all of its rows to a sample. */
#define LARGEST_SAMPLE (FEW_PAGES * MaxHeapTuplesPerPage)

/* Receives a query's one column, and keeps the times that are within the range. */
typedef struct Collector
{
	DestReceiver receiver;
	const WmTimeReader *reader;
	WmWindow range;
	MemoryContext scratch;
	TimestampTz *times;
	int64 count;
	int64 limit; /* of count: the query stops there */
} Collector;

static const char *
time_column(const WmStream *stream)
{
	return wm_column_name(stream, stream->time_column);
}

WmTableSize
wm_measure_table(const WmStream *stream)
{
	WmEstimate estimate = wm_estimate_table(stream->relid, time_column(stream));

	return (WmTableSize){estimate.rows, estimate.pages, estimate.unindexed_pages > FEW_PAGES};
}

static bool
collect_time(TupleTableSlot *row, DestReceiver *self)
{
	Collector *collector = (Collector *) self;
	MemoryContext caller = MemoryContextSwitchTo(collector->scratch);
	bool is_null;
	Datum value = slot_getattr(row, 1, &is_null);
	TimestampTz time;

	if (!is_null && wm_read_time(collector->reader, value, &time) &&
		time >= collector->range.start && time < collector->range.end)
		collector->times[collector->count++] = time;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(collector->scratch);
	return collector->count < collector->limit;
}

/*
 * Adds up to "most" times. "reader" is for the condition, and the others are clauses of the query.
 */
static void
collect(Collector *collector, const WmRescan *rescan, const WmTimeReader *reader, int64 most,
		const char *sample, const char *order)
{
	const WmStream *stream = rescan->flush->stream;
	const char *column = quote_identifier(time_column(stream));

	collector->limit = collector->count + most;
	collector->times = repalloc_huge(collector->times, collector->limit * sizeof(TimestampTz));
	wm_query_stored_rows(
		stream, rescan->snapshot,
		psprintf(
			"SELECT %s FROM %s %s WHERE %s %s", column, wm_stream_table_sql(stream->relid), sample,
			wm_time_range_sql(reader, column, collector->range.start, collector->range.end), order),
		&collector->receiver);
}

/* Under time_unit "auto", only the numbers of one unit are in the order of their times. */
static void
collect_oldest(Collector *collector, const WmRescan *rescan, int64 rows)
{
	WmTimeReader reader = *collector->reader;
	bool has_any_unit = reader.unit == WM_UNIT_AUTO && reader.type != TIMESTAMPTZOID &&
						reader.type != TIMESTAMPOID && reader.type != DATEOID;
	int level = NewGUCNestLevel();

	/* The planner cannot know how few rows will be fetched. The penalty for a sort invites JIT. */
	wm_set_for_now("enable_sort", "off");
	wm_set_for_now("jit", "off");
	if (!has_any_unit)
		collect(collector, rescan, &reader, rows, "", "ORDER BY 1");
	for (reader.unit = WM_UNIT_S; has_any_unit && reader.unit <= WM_UNIT_NS; reader.unit++)
		collect(collector, rescan, &reader, rows, "", "ORDER BY 1");
	AtEOXact_GUC(true, level);
}

#define ST_SORT sort_times
#define ST_ELEMENT_TYPE TimestampTz
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

TimestampTz
wm_end_of_step(const WmRescan *rescan, WmWindow pending, WmTableSize size)
{
	Collector collector = {
		wm_receiver(collect_time), &rescan->flush->stream->time, pending,
		AllocSetContextCreate(CurrentMemoryContext, "watermark time", ALLOCSET_SMALL_SIZES),
		palloc(sizeof(TimestampTz))};
	int64 first_left = wm_backfill_rows; /* the position of the first time after the step */

	if (size.lacks_index)
	{
		double share = FEW_PAGES / size.pages;

		collect(&collector, rescan, collector.reader, LARGEST_SAMPLE,
				psprintf("TABLESAMPLE SYSTEM (%g)", 100 * share), "");
		first_left = (int64) (share * Max(wm_backfill_rows, size.rows / STEPS_WITHOUT_INDEX));
	}
	else
		collect_oldest(&collector, rescan, first_left + 1);

	if (collector.count <= first_left)
		return pending.end;
	sort_times(collector.times, collector.count);
	return Max(wm_grain_floor(collector.times[first_left]),
			   wm_grain_floor(collector.times[0]) + WM_BACKFILL_GRAIN);
}
