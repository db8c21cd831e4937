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
#include "state/letters.h"
#include "state/shared.h"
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

/* JSON tells no JSON null from an SQL one, has no array bounds, and takes casts at their word. */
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
push_string(JsonbParseState **object, JsonbIteratorToken token, char *string)
{
	(void) pushJsonbValue(
		object, token,
		&(JsonbValue){.type = jbvString, .val.string = {(int) strlen(string), string}});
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
	JsonbParseState *exact = NULL;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attisdropped || row->tts_isnull[i] || survives_jsonb(column->atttypid))
			continue;
		if (exact == NULL)
			(void) pushJsonbValue(&exact, WJB_BEGIN_OBJECT, NULL);
		push_string(&exact, WJB_KEY, NameStr(column->attname));
		push_string(&exact, WJB_VALUE, wm_to_text_form(column->atttypid, row->tts_values[i]));
		without_exact[i] = true;
	}
	if (exact != NULL)
		letter->exact = JsonbValueToJsonb(pushJsonbValue(&exact, WJB_END_OBJECT, NULL));

	/* Not all json is jsonb. Such a value is shown as its text. */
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

static JsonbValue *
field_of(Jsonb *object, const char *name)
{
	return object == NULL
			   ? NULL
			   : getKeyJsonValueFromContainer(&DatumGetJsonbP(PointerGetDatum(object))->root, name,
											  (int) strlen(name), NULL);
}

bool
wm_get_event_value(const WmLetterRow *letter, Form_pg_attribute column, Datum *value, bool *is_null)
{
	JsonbValue *field = field_of(letter->exact, NameStr(column->attname));

	if (field == NULL)
		field = field_of(letter->event, NameStr(column->attname));
	*is_null = field == NULL || field->type == jbvNull;
	if (!*is_null)
		*value = wm_from_text_form(column->atttypid,
								   field->type == jbvString
									   ? pnstrdup(field->val.string.val, field->val.string.len)
									   : JsonbToCString(NULL, &JsonbValueToJsonb(field)->root, 0));
	return field != NULL;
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

Jsonb *
wm_rename_in_event(Jsonb *event, const char *from, const char *to)
{
	Datum before = PointerGetDatum(event);
	Datum name = CStringGetTextDatum(from);
	Datum rest;

	if (event == NULL || !JB_ROOT_IS_OBJECT(DatumGetJsonbP(before)) ||
		!DatumGetBool(DirectFunctionCall2(jsonb_exists, before, name)))
		return event;
	rest = DirectFunctionCall2(jsonb_delete, before, name);
	if (to == NULL)
		return DatumGetJsonbP(rest);
	return DatumGetJsonbP(DirectFunctionCall4(
		jsonb_set, rest,
		PointerGetDatum(construct_array((Datum[]){CStringGetTextDatum(to)}, 1, TEXTOID, -1, false,
										TYPALIGN_INT)),
		DirectFunctionCall2(jsonb_object_field, before, name), BoolGetDatum(true)));
}

void
wm_rename_in_letter(WmLetterRow *letter, const char *from, const char *to)
{
	letter->event = wm_rename_in_event(letter->event, from, to);
	letter->exact = wm_rename_in_event(letter->exact, from, to);
	wm_save_letter(letter);
}

void
wm_note_failed_redrive(WmLetterRow *letter, const char *error)
{
	letter->detail = cstring_to_text(psprintf("A redrive failed: %s", error));
	wm_save_letter(letter);
	CommandCounterIncrement();
}
