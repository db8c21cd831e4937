/*
 * Dead letters, and the events in them. See letters.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "aggregate/value.h"
#include "base/attempt.h"
#include "base/role.h"
#include "state/image.h"
#include "state/letters.h"
#include "state/shared.h"
#include "storage/arrays.h"
#include "storage/letters.h"
#include "time/clock.h"

typedef struct Description
{
	const TupleTableSlot *row;
	bool *nulls;
	Jsonb *event;
} Description;

Jsonb *
wm_row_to_jsonb(TupleDesc columns, Datum *values, bool *nulls)
{
	Datum row = heap_copy_tuple_as_datum(heap_form_tuple(columns, values, nulls), columns);
	Const *argument = makeNullConst(columns->tdtypeid, columns->tdtypmod, InvalidOid);
	int level = wm_use_portable_text();
	FmgrInfo to_jsonb;
	Datum result;

	fmgr_info(F_TO_JSONB, &to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, list_make1(argument), InvalidOid,
											 InvalidOid, COERCE_EXPLICIT_CALL),
					   &to_jsonb);
	result = FunctionCall1(&to_jsonb, row);
	AtEOXact_GUC(true, level);
	return DatumGetJsonbP(result);
}

/*
 * Whether a value can be read back from what to_jsonb() makes of it. That loses the bounds of
 * arrays and the difference between a JSON null and an SQL one, and obeys any cast of a user's type
 * to json.
 */
static bool
survives_jsonb(Oid type)
{
	char category;
	bool preferred;

	type = getBaseType(type);
	get_type_category_preferred(type, &category, &preferred);
	return type_is_enum(type) || (type < FirstGenbkiObjectId && category != TYPCATEGORY_ARRAY &&
								  !type_is_rowtype(type) && type != JSONOID && type != JSONBOID);
}

static void
describe(void *arg)
{
	Description *description = arg;

	description->event = wm_row_to_jsonb(description->row->tts_tupleDescriptor,
										 description->row->tts_values, description->nulls);
}

void
wm_put_event(WmLetterRow *letter, const TupleTableSlot *row)
{
	TupleDesc columns = row->tts_tupleDescriptor;
	Description description = {row, row->tts_isnull};
	bool *without_exact = memcpy(palloc(columns->natts), row->tts_isnull, columns->natts);
	bool *needs_text = palloc(columns->natts * sizeof(bool));
	bool any = false;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		needs_text[i] =
			!column->attisdropped && !row->tts_isnull[i] && !survives_jsonb(column->atttypid);
		without_exact[i] |= needs_text[i];
		any |= needs_text[i];
	}
	if (any)
		letter->exact = wm_make_image(columns, row->tts_values, row->tts_isnull, needs_text);

	/* to_jsonb() refuses some values, such as json that holds \u0000. Show their text instead. */
	if (letter->exact == NULL)
		describe(&description);
	else if (wm_attempt(describe, &description) != NULL)
	{
		description.nulls = without_exact;
		describe(&description);
		description.event = DatumGetJsonbP(DirectFunctionCall2(
			jsonb_concat, JsonbPGetDatum(description.event), JsonbPGetDatum(letter->exact)));
	}
	letter->event = description.event;
}

bool
wm_get_event_value(const WmLetterRow *letter, Form_pg_attribute column, Datum *value, bool *is_null)
{
	return wm_image_value(letter->exact, column, WM_SAFE_SEARCH_PATH, value, is_null) ||
		   wm_image_value(letter->event, column, WM_SAFE_SEARCH_PATH, value, is_null);
}

/*
 * Not a sequence, which would change what lastval() tells the application after its INSERT. The
 * table is consulted every time because a restart forgets the counter and a restore bypasses it.
 */
static int64
next_letter_id(void)
{
	int64 id = wm_last_letter_id();
	WmSlot *slot = wm_slot_write(wm_slot_key(0));

	id = slot->last_letter_id = Max(id, slot->last_letter_id) + 1;
	wm_slot_release(slot);
	return id;
}

void
wm_record_letter(WmLetterRow *letter)
{
	letter->id = next_letter_id();
	letter->recorded_at = wm_clock();
	wm_save_letter(letter);
}

void
wm_rename_in_letter(WmLetterRow *letter, const char *from, const char *to)
{
	letter->event = wm_rename_in_image(letter->event, from, to);
	letter->exact = wm_rename_in_image(letter->exact, from, to);
	wm_save_letter(letter);
}

void
wm_note_failed_redrive(WmLetterRow *letter, const char *error)
{
	letter->detail = cstring_to_text(psprintf("A redrive failed: %s", error));
	wm_save_letter(letter);
	CommandCounterIncrement();
}

bool
wm_letter_lacks(const WmLetterRow *letter, int32 rollup_id)
{
	return !list_member_int(wm_array_ids(letter->counted_in), rollup_id) &&
		   (letter->everywhere || list_member_int(wm_array_ids(letter->rollup_ids), rollup_id));
}
