/*
 * The result_error dead letters. See withheld.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "flush/withheld.h"
#include "state/letters.h"
#include "storage/arrays.h"
#include "storage/letters.h"

bool
wm_any_withheld(int32 rollup_id, Snapshot snapshot)
{
	return wm_scan_first(wm_scan_withheld(rollup_id, snapshot, WM_NO_TIME, WM_NEVER), NULL);
}

static WmLetterRow *
find_letter(const WmRollup *rollup, WmWindow window, WmKey key)
{
	ListCell *cell;

	foreach(cell, wm_withheld_of_hash(rollup->id, window.end, key.hash))
	{
		WmLetterRow *letter = lfirst(cell);

		if (letter->event_time == window.start &&
			wm_key_equal(&rollup->plan.layout.keys, key,
						 wm_stored_key(letter->group_key, key.hash)))
		{
			CommandCounterIncrement();
			return letter;
		}
	}
	return NULL;
}

/* The window and the keys, under the result table's names for them. */
static Jsonb *
describe_group(const WmFinisher *finisher)
{
	const WmPlan *plan = &finisher->rollup->plan;
	int count = WM_WINDOW_COLUMNS + plan->layout.keys.count;
	TupleDesc columns = CreateTemplateTupleDesc(count);
	Datum values[WM_WINDOW_COLUMNS + WM_MAX_KEYS];
	bool nulls[WM_WINDOW_COLUMNS + WM_MAX_KEYS];

	for (int i = 0; i < count; i++)
	{
		int key = i - WM_WINDOW_COLUMNS;

		TupleDescCopyEntry(
			columns, (AttrNumber) (i + 1), RelationGetDescr(finisher->result),
			wm_result_column(plan->result_columns,
							 key < 0 ? i : WM_WINDOW_COLUMNS + plan->key_outputs[key]));
		values[i] = key < 0 ? finisher->values[i] : finisher->group_row->tts_values[key];
		nulls[i] = key >= 0 && finisher->group_row->tts_isnull[key];
	}
	return wm_row_to_jsonb(BlessTupleDesc(columns), values, nulls);
}

void
wm_withhold(const WmStream *stream, const WmFinisher *finisher, WmWindow window, WmKey key,
			const char *failure)
{
	MemoryContext caller =
		MemoryContextSwitchTo(finisher->evaluator.context->ecxt_per_tuple_memory);
	const WmRollup *rollup = finisher->rollup;
	WmLetterRow *letter = find_letter(rollup, window, key);

	if (letter != NULL)
	{
		letter->detail = cstring_to_text(failure);
		wm_save_letter(letter);
	}
	else
		wm_record_letter(&(WmLetterRow){
			.stream_id = stream->id,
			.rollup_ids = wm_make_id_array(list_make1_int(rollup->id)),
			.reason = cstring_to_text("result_error"),
			.event_time = window.start,
			.event = describe_group(finisher),
			.detail = cstring_to_text(failure),
			.withheld_by = rollup->id,
			.window_end = window.end,
			.group_hash = key.hash,
			.group_key = cstring_to_text_with_len(key.data, (int) key.length),
		});
	MemoryContextSwitchTo(caller);
}

void
wm_release_withheld(const WmRollup *rollup, WmWindow window, WmKey key)
{
	const WmLetterRow *letter = find_letter(rollup, window, key);

	if (letter != NULL)
		wm_delete_letter(letter);
}

WmSpans
wm_withheld_spans(const WmRollup *rollup)
{
	WmScan *scan = wm_scan_withheld(rollup->id, SnapshotSelf, WM_NO_TIME, WM_NEVER);
	WmSpans spans = {0};
	WmLetterRow letter;

	while (wm_scan_next(scan, &letter))
		wm_spans_add(&spans, (WmWindow){letter.event_time, letter.window_end},
					 CurrentMemoryContext);
	wm_scan_end(scan);
	wm_spans_tidy(&spans);
	return spans;
}
