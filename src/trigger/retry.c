/*
 * Rows whose delivery failed. See retry.h.
 *
 * A row that is set aside is kept whole, since its source may not keep it. See state/image.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "state/image.h"
#include "state/letters.h"
#include "storage/letters.h"
#include "storage/triggers.h"
#include "time/clock.h"
#include "trigger/deadline.h"
#include "trigger/retry.h"

#define FAILURES_FOR_LETTER 3
#define LONGEST_ERROR 8192
#define HANDLER_ERROR "handler_error"

typedef struct Conversion
{
	const WmPolled *polled;
	HeapTuple row;
	Jsonb *from;
	Jsonb *to;
} Conversion;

/* One second, doubling. */
static int64
backoff(int failures)
{
	return Min(USECS_PER_SEC << Min(failures - 1, 6), WM_MAX_RETRY_WAIT);
}

static char *
clipped(const char *error)
{
	return pnstrdup(error, pg_mbcliplen(error, (int) strlen(error), LONGEST_ERROR));
}

static char *
convert(void (*work)(void *arg), Conversion *conversion)
{
	return wm_try(work, conversion, wm_reading_timeout(conversion->polled));
}

static void
row_to_image(void *arg)
{
	Conversion *conversion = arg;
	TupleDesc columns = conversion->polled->columns;
	Datum *values = palloc(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	heap_deform_tuple(conversion->row, columns, values, nulls);
	conversion->to = wm_make_image(columns, values, nulls, NULL);
}

HeapTuple
wm_row_from_image(const WmPolled *polled, void *image, int unused)
{
	return wm_image_row(image, polled->columns, polled->trigger->search_path);
}

static void
image_to_event(void *arg)
{
	Conversion *conversion = arg;
	TupleDesc columns = conversion->polled->columns;
	Datum *values = palloc(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	heap_deform_tuple(wm_row_from_image(conversion->polled, conversion->from, 0), columns, values,
					  nulls);
	conversion->to = wm_row_to_jsonb(columns, values, nulls);
}

static void
write_letter(const WmPolled *polled, WmProgressRow *progress, WmArrival arrival, Jsonb *event,
			 Jsonb *image, const char *reason, const char *error)
{
	WmLetterRow letter = {.trigger_name = cstring_to_text(polled->trigger->name),
						  .reason = cstring_to_text(reason),
						  .event_time = arrival.time,
						  .everywhere = arrival.rejected,
						  .event = event,
						  .exact = image,
						  .detail = cstring_to_text(error),
						  .window_end = WM_NO_TIME};

	wm_record_letter(&letter);

	/* Count one more bad row, but no new one: it was counted when the poll found it. */
	wm_recent_add(wm_recent_rows(progress), letter.recorded_at, 0, 1);
}

void
wm_set_aside(const WmPolled *polled, WmProgressRow *progress, HeapTuple row, WmArrival arrival,
			 const char *error)
{
	Conversion conversion = {polled, row};
	const char *problem = convert(row_to_image, &conversion);
	WmRetryRow retry = {.trigger_id = progress->trigger_id,
						.retry_at = wm_time_add(wm_clock(), backoff(1)),
						.event_time = arrival.time,
						.id = ++progress->version,
						.failures = 1,
						.delivered_then = progress->delivered_total,
						.below_watermark = arrival.below_watermark,
						.rejected = arrival.rejected,
						.error = clipped(error),
						.image = conversion.to};

	if (problem == NULL)
		wm_save_retry(&retry);
	else
		write_letter(polled, progress, arrival, NULL, NULL, HANDLER_ERROR,
					 psprintf("%s (the row could not be kept: %s)", retry.error, problem));
}

void
wm_keep_as_letter(const WmPolled *polled, WmProgressRow *progress, HeapTuple row, TimestampTz time,
				  const char *reason, const char *detail)
{
	Conversion image = {polled, row};
	Conversion event = {polled};

	if (convert(row_to_image, &image) == NULL)
	{
		event.from = event.to = image.to;
		(void) convert(image_to_event, &event);
	}
	wm_recent_add(wm_recent_rows(progress), wm_clock(), 1, 0);
	write_letter(polled, progress, (WmArrival){time}, event.to, image.to, reason, detail);
}

void
wm_retry(const WmPolled *polled, WmTarget *target, WmProgressRow *progress, WmRetryRow *retry)
{
	const char *error = wm_deliver(target, wm_row_from_image, retry->image, 1);
	WmArrival arrival = {retry->event_time, retry->below_watermark, retry->rejected};
	Conversion conversion = {polled, NULL, retry->image};

	if (error == NULL)
	{
		wm_count_delivery(progress, arrival, wm_clock());
		wm_delete_retry(retry);
		return;
	}

	retry->error = clipped(error);
	retry->failures = Min(retry->failures, PG_INT32_MAX - 1) + 1;

	/* While nothing else succeeds, the fault may be the handler's and not the row's. */
	if (retry->failures < FAILURES_FOR_LETTER || progress->delivered_total == retry->delivered_then)
	{
		retry->retry_at = wm_time_add(wm_clock(), backoff(retry->failures));
		wm_save_retry(retry);
		return;
	}
	if (convert(image_to_event, &conversion) != NULL)
		conversion.to = retry->image;
	write_letter(polled, progress, arrival, conversion.to, retry->image, HANDLER_ERROR,
				 retry->error);
	wm_delete_retry(retry);
}

static MemoryContext
make_row_memory(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "watermark row", ALLOCSET_DEFAULT_SIZES);
}

void
wm_rename_kept_column(const WmTriggerRow *trigger, const char *from, const char *to)
{
	WmScan *retries = wm_scan_retries(trigger->id, WM_NO_TIME, WM_NEVER);
	WmScan *letters = wm_scan_stream_letters(0, NULL);
	MemoryContext row_memory = make_row_memory();
	MemoryContext caller = MemoryContextSwitchTo(row_memory);
	WmRetryRow retry;
	WmLetterRow letter;

	for (; wm_scan_next_kept(retries, &retry); MemoryContextReset(row_memory))
	{
		retry.image = wm_rename_in_image(retry.image, from, to);
		wm_save_retry(&retry);
	}
	for (; wm_scan_next(letters, &letter); MemoryContextReset(row_memory))
	{
		if (wm_is_letter_of(&letter, trigger->name) && letter.event != NULL && letter.exact != NULL)
			wm_rename_in_letter(&letter, from, to);
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(letters);
	wm_scan_end(retries);
	MemoryContextDelete(row_memory);
	CommandCounterIncrement();
}

bool
wm_has_undelivered_rows(const WmTriggerRow *trigger)
{
	WmScan *letters = wm_scan_stream_letters(0, NULL);
	bool found = wm_scan_first(wm_scan_retries(trigger->id, WM_NO_TIME, WM_NEVER), NULL);
	WmLetterRow letter;

	while (!found && wm_scan_next(letters, &letter))
		found = wm_is_letter_of(&letter, trigger->name);
	wm_scan_end(letters);
	return found;
}

void
wm_delete_trigger_letters(const char *name)
{
	WmScan *letters = wm_scan_stream_letters(0, NULL);
	MemoryContext row_memory = make_row_memory();
	MemoryContext caller = MemoryContextSwitchTo(row_memory);
	WmLetterRow letter;

	for (; wm_scan_next(letters, &letter); MemoryContextReset(row_memory))
	{
		if (wm_is_letter_of(&letter, name))
			wm_delete_letter(&letter);
	}
	MemoryContextSwitchTo(caller);
	wm_scan_end(letters);
	MemoryContextDelete(row_memory);
	CommandCounterIncrement();
}
