/*
 * The journal's records. See journal.h.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/compile.h"
#include "state/changes.h"
#include "state/envelope.h"
#include "state/journal.h"
#include "state/unread.h"
#include "storage/journal.h"
#include "time/clock.h"

static StringInfo
begin_record(List **pieces, char tag)
{
	if (*pieces == NIL || ((StringInfo) llast(*pieces))->len >= WM_PIECE_BYTES)
		*pieces = lappend(*pieces, makeStringInfo());
	wm_put_bytes(llast(*pieces), &tag, 1);
	return llast(*pieces);
}

static void
put_newest(StringInfo out, const WmNewest *newest)
{
	wm_put_uint(out, newest->count);
	for (int i = 0; i < newest->count; i++)
		wm_put_int(out, newest->times[i]);
}

static void
pack_unclean(List **pieces, int32 rollup_id, WmSpans *spans)
{
	wm_spans_tidy(spans);
	for (int i = 0; i < spans->count; i++)
	{
		StringInfo out = begin_record(pieces, 'U');

		wm_put_uint(out, rollup_id);
		wm_put_int(out, spans->all[i].start);
		wm_put_int(out, spans->all[i].end);
	}
}

void
wm_journal_pack_tally(List **pieces, const WmTally *tally)
{
	StringInfo out = begin_record(pieces, 'T');

	for (int i = 0; i < WM_VERDICTS; i++)
		wm_put_uint(out, tally->verdicts[i]);
	put_newest(out, tally->newest);

	if (tally->duplicates > 0)
		wm_put_uint(begin_record(pieces, 'D'), tally->duplicates);
	if (tally->ignored_changes > 0)
		wm_put_uint(begin_record(pieces, 'I'), tally->ignored_changes);
	for (int i = 0; i < tally->stream->rollup_count; i++)
		pack_unclean(pieces, tally->stream->rollups[i].id, &tally->unclean[i]);

	for (int i = 0; tally->sources != NULL && i < tally->sources->count; i++)
	{
		const WmGroup *source = tally->sources->all[i];
		WmKey key = wm_group_key(tally->sources->layout, source);

		out = begin_record(pieces, 'S');
		wm_put_string(out, key.data, (int) key.length);
		put_newest(out, *(WmNewest *const *) source->data);
	}
}

void
wm_journal_pack_panes(List **pieces, const WmPaneSet *set)
{
	const WmLayout *layout = &set->rollup->plan.layout;
	char usual_tag = wm_zone_may_change(set->rollup) ? 'Q' : 'P';
	ListCell *cell;

	wm_pane_set_settle(set);
	foreach(cell, set->panes)
	{
		const WmLocalPane *pane = lfirst(cell);
		char tag = usual_tag;

		if (pane->final_through != WM_NO_TIME)
			tag = 'L';

		for (int next = 0; pane->groups != NULL && next < pane->groups->count;)
		{
			StringInfo out = begin_record(pieces, tag);
			TimestampTz start = Max(pane->bounds.start, WM_TIME_MIN);
			int entries;

			CHECK_FOR_INTERRUPTS();
			wm_put_uint(out, set->rollup->id);
			wm_put_uint(out, layout->signature);
			wm_put_int(out, start);
			if (tag != 'P')
				wm_put_uint(out, Min(pane->bounds.end, WM_TIME_MAX + 1) - start);
			if (tag == 'L')
				wm_put_int(out, pane->final_through);
			entries = wm_begin_string(out);
			do
				wm_group_save(layout, pane->groups->all[next++], out);
			while (next < pane->groups->count && out->len < WM_PIECE_BYTES);
			wm_end_string(out, entries);
		}
	}
}

void
wm_journal_pack_changes(List **pieces, const List *records)
{
	ListCell *cell;

	foreach(cell, records)
	{
		const StringInfoData *record = lfirst(cell);

		wm_put_string(begin_record(pieces, 'C'), record->data, record->len);
	}
}

void
wm_journal_write(int32 stream_id, StringInfo envelope)
{
	wm_append_to_journal(&(WmJournalRow){.stream_id = stream_id,
										 .writer = wm_journal_writer(),
										 .written_at = wm_clock(),
										 .data = wm_envelope_close(envelope)});
}

void
wm_journal_write_remainder(const WmJournalRow *old, StringInfo envelope)
{
	wm_put_back_in_journal(&(WmJournalRow){.stream_id = old->stream_id,
										   .writer = old->writer,
										   .written_at = old->written_at,
										   .data = wm_envelope_close(envelope)});
}

static TimestampTz
get_time(WmReader *in)
{
	TimestampTz time = wm_get_int(in);

	if (!IS_VALID_TIMESTAMP(time))
		wm_damaged("a time out of range");
	return time;
}

static void
get_newest(WmReader *in, WmNewest *newest)
{
	for (uint64 count = wm_get_uint(in); count > 0; count--)
		wm_newest_add(newest, get_time(in));
}

static void
get_unclean(WmReader *in, WmTally *tally)
{
	const WmRollup *rollup = wm_stream_rollup(tally->stream, (int32) wm_get_uint(in));
	WmWindow span = {get_time(in)};

	span.end = get_time(in);
	if (rollup != NULL)
		wm_spans_add(&tally->unclean[rollup - tally->stream->rollups], span,
					 GetMemoryChunkContext(tally->unclean));
}

static void
get_changes(WmReader *in, const WmTally *tally)
{
	WmReader record = wm_get_string(in);

	if (tally->changes != NULL)
		wm_keep_changes(tally->changes, record);
}

static void
get_source(WmReader *in, WmTally *tally)
{
	WmReader key = wm_get_string(in);

	if (tally->sources == NULL)
		wm_damaged("a source, although the stream has no source_column");
	get_newest(in, wm_tally_source(
					   tally, wm_key(&tally->stream->sources.keys, key.at, wm_remaining(&key))));
}

static void
get_pane(WmReader *in, const WmStream *stream, WmRecordVisitor visit, void *arg)
{
	const char *tag = in->at - 1;
	bool has_length = *tag != 'P';
	WmPaneRecord record = {.rollup = wm_stream_rollup(stream, (int32) wm_get_uint(in))};
	uint64 signature = wm_get_uint(in);
	uint64 length;

	record.start = get_time(in);
	length = has_length ? wm_get_uint(in) : 0;
	if (record.start < WM_TIME_MIN || record.start > WM_TIME_MAX ||
		length > (uint64) (WM_TIME_MAX + 1 - record.start))
		wm_damaged("a pane outside the range of time");
	record.end = has_length ? record.start + (int64) length : WM_NO_TIME;
	record.final_through = *tag == 'L' ? get_time(in) : WM_NO_TIME;
	record.entries = wm_get_string(in);
	record.whole = (WmReader){tag, in->at};
	if (record.rollup == NULL)
		return;
	record.written_in = wm_layout_of(&record.rollup->plan.layout, signature);
	visit(&record, arg);
}

void
wm_journal_unpack(WmReader records, WmTally *tally, WmRecordVisitor visit, void *arg)
{
	while (wm_remaining(&records) > 0)
	{
		char tag = *wm_get_bytes(&records, 1);

		CHECK_FOR_INTERRUPTS();
		switch (tag)
		{
			case 'T':
				for (int i = 0; i < WM_VERDICTS; i++)
					tally->verdicts[i] = wm_get_count(&records, tally->verdicts[i]);
				get_newest(&records, tally->newest);
				break;
			case 'D':
				tally->duplicates = wm_get_count(&records, tally->duplicates);
				break;
			case 'I':
				tally->ignored_changes = wm_get_count(&records, tally->ignored_changes);
				break;
			case 'C':
				get_changes(&records, tally);
				break;
			case 'U':
				get_unclean(&records, tally);
				break;
			case 'S':
				get_source(&records, tally);
				break;
			case 'P':
			case 'Q':
			case 'L':
				get_pane(&records, tally->stream, visit, arg);
				break;
			default:
				wm_damaged("a journal record of an unknown kind");
		}
	}
}

void
wm_journal_unpack_row(const WmJournalRow *row, WmTally *tally, WmRecordVisitor visit, void *arg)
{
	bytea *data = row->data == NULL ? NULL : DatumGetByteaPP(PointerGetDatum(row->data));

	wm_journal_unpack(wm_envelope_open(data), tally, visit, arg);
	if (data != row->data)
		pfree(data);
}

static void
skip_numbers(WmReader *in, uint64 count)
{
	for (; count > 0; count--)
		(void) wm_get_uint(in);
}

static bool
any_entry_is_unstored(WmReader entries)
{
	const WmLayout opaque = {.keys.bytewise = true};
	WmEntry entry = {0};

	while (!entry.unstored && wm_remaining(&entries) > 0)
		wm_entry_read(&opaque, NULL, &entries, &entry);
	return entry.unstored;
}

bool
wm_journal_has_unstored(WmReader in, int32 rollup_id)
{
	while (wm_remaining(&in) > 0)
	{
		char tag = *wm_get_bytes(&in, 1);
		WmReader entries;
		bool is_ours;

		CHECK_FOR_INTERRUPTS();
		switch (tag)
		{
			case 'T':
				skip_numbers(&in, WM_VERDICTS);
				skip_numbers(&in, wm_get_uint(&in));
				break;
			case 'D':
			case 'I':
				skip_numbers(&in, 1);
				break;
			case 'C':
				(void) wm_get_string(&in);
				break;
			case 'U':
				skip_numbers(&in, 3);
				break;
			case 'S':
				(void) wm_get_string(&in);
				skip_numbers(&in, wm_get_uint(&in));
				break;
			case 'P':
			case 'Q':
			case 'L':
				is_ours = wm_get_uint(&in) == (uint64) rollup_id;
				skip_numbers(&in, 2 + (tag != 'P') + (tag == 'L'));
				entries = wm_get_string(&in);
				if (is_ours && any_entry_is_unstored(entries))
					return true;
				break;
			default:
				wm_damaged("a journal record of an unknown kind");
		}
	}
	return false;
}
