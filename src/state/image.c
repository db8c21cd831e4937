/*
 * Row images. See image.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "aggregate/value.h"
#include "base/role.h"
#include "state/image.h"

static JsonbValue
json_string(char *string)
{
	return (JsonbValue){.type = jbvString, .val.string = {(int) strlen(string), string}};
}

Jsonb *
wm_make_image(TupleDesc columns, const Datum *values, const bool *nulls, const bool *chosen)
{
	int level = wm_use_canonical_text(WM_SAFE_SEARCH_PATH);
	JsonbParseState *image = NULL;

	(void) pushJsonbValue(&image, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		JsonbValue name = json_string(NameStr(column->attname));
		JsonbValue text = {.type = jbvNull};

		if (column->attisdropped || (chosen != NULL && !chosen[i]))
			continue;
		if (!nulls[i])
			text = json_string(wm_output_value(column->atttypid, values[i]));
		(void) pushJsonbValue(&image, WJB_KEY, &name);
		(void) pushJsonbValue(&image, WJB_VALUE, &text);
	}
	AtEOXact_GUC(true, level);
	return JsonbValueToJsonb(pushJsonbValue(&image, WJB_END_OBJECT, NULL));
}

/* NULL if the image lacks the column. */
static JsonbValue *
find_field(Jsonb *image, Form_pg_attribute column)
{
	const char *name = NameStr(column->attname);

	if (image == NULL || column->attisdropped)
		return NULL;
	image = DatumGetJsonbP(PointerGetDatum(image));
	if (!JB_ROOT_IS_OBJECT(image))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("a dead letter or a row that was set aside is damaged"),
				errdetail("Its row is not a JSON object."));
	return getKeyJsonValueFromContainer(&image->root, name, (int) strlen(name), NULL);
}

/* Needs the canonical settings. */
static Datum
read_field(JsonbValue *field, Form_pg_attribute column)
{
	char *text = field->type == jbvString
					 ? pnstrdup(field->val.string.val, field->val.string.len)
					 : JsonbToCString(NULL, &JsonbValueToJsonb(field)->root, 0);

	return wm_input_value(column->atttypid, column->atttypmod, text);
}

bool
wm_image_value(Jsonb *image, Form_pg_attribute column, const char *search_path, Datum *value,
			   bool *is_null)
{
	JsonbValue *field = find_field(image, column);

	*is_null = field == NULL || field->type == jbvNull;
	if (!*is_null)
	{
		int level = wm_use_canonical_text(search_path);

		*value = read_field(field, column);
		AtEOXact_GUC(true, level);
	}
	return field != NULL;
}

HeapTuple
wm_image_row(Jsonb *image, TupleDesc columns, const char *search_path)
{
	Datum *values = palloc0(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));
	int level = wm_use_canonical_text(search_path);

	image = DatumGetJsonbP(PointerGetDatum(image));
	for (int i = 0; i < columns->natts; i++)
	{
		JsonbValue *field = find_field(image, TupleDescAttr(columns, i));

		nulls[i] = field == NULL || field->type == jbvNull;
		if (!nulls[i])
			values[i] = read_field(field, TupleDescAttr(columns, i));
	}
	AtEOXact_GUC(true, level);
	return heap_form_tuple(columns, values, nulls);
}

Jsonb *
wm_rename_in_image(Jsonb *image, const char *from, const char *to)
{
	Datum before = PointerGetDatum(image);
	Datum name = CStringGetTextDatum(from);
	Datum rest;

	if (image == NULL || !JB_ROOT_IS_OBJECT(DatumGetJsonbP(before)) ||
		!DatumGetBool(DirectFunctionCall2(jsonb_exists, before, name)))
		return image;
	rest = DirectFunctionCall2(jsonb_delete, before, name);
	if (to == NULL)
		return DatumGetJsonbP(rest);
	return DatumGetJsonbP(DirectFunctionCall4(
		jsonb_set, rest,
		PointerGetDatum(construct_array((Datum[]){CStringGetTextDatum(to)}, 1, TEXTOID, -1, false,
										TYPALIGN_INT)),
		DirectFunctionCall2(jsonb_object_field, before, name), BoolGetDatum(true)));
}
