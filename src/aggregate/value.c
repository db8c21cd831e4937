/*
 * Portable stored values. See value.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "aggregate/value.h"
#include "base/columns.h"
#include "base/role.h"
#include "compat.h"

bool
wm_names_objects(Oid type)
{
	switch (type)
	{
		case REGCLASSOID:
		case REGCOLLATIONOID:
		case REGCONFIGOID:
		case REGDICTIONARYOID:
		case REGNAMESPACEOID:
		case REGOPERATOROID:
		case REGOPEROID:
		case REGPROCEDUREOID:
		case REGPROCOID:
		case REGROLEOID:
		case REGTYPEOID:
		case ACLITEMOID:
			return true;
		default:
			return false;
	}
}

static bool
any_field(Oid relid, WmTypeTest test, void *arg)
{
	ListCell *cell;

	foreach(cell, wm_columns_of(relid))
	{
		Form_pg_attribute field = lfirst(cell);

		if (wm_any_part(field->atttypid, field->attcollation, test, arg))
			return true;
	}
	return false;
}

static bool
any_inner_part(const FormData_pg_type *type, Oid collation, WmTypeTest test, void *arg)
{
	switch (type->typtype)
	{
		case TYPTYPE_DOMAIN:
			return wm_any_part(type->typbasetype, collation, test, arg);
		case TYPTYPE_RANGE:
			return wm_any_part(get_range_subtype(type->oid), get_range_collation(type->oid), test,
							   arg);
		case TYPTYPE_MULTIRANGE:
			return wm_any_part(get_multirange_range(type->oid), collation, test, arg);
		case TYPTYPE_COMPOSITE:
			return any_field(type->typrelid, test, arg);
		default:
			return wm_any_part(get_element_type(type->oid), collation, test, arg);
	}
}

bool
wm_any_part(Oid type, Oid collation, WmTypeTest test, void *arg)
{
	HeapTuple tuple = OidIsValid(type) ? SearchSysCache1(TYPEOID, ObjectIdGetDatum(type)) : NULL;
	Form_pg_type form;
	bool found;

	check_stack_depth();
	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_type) GETSTRUCT(tuple);
	found = (form->typtype != TYPTYPE_DOMAIN && test(type, collation, arg)) ||
			any_inner_part(form, collation, test, arg);
	ReleaseSysCache(tuple);
	return found;
}

static bool
holds_object_ids(Oid type)
{
	Oid element = get_element_type(type);

	if (OidIsValid(element))
		return element >= FirstGenbkiObjectId || holds_object_ids(element);

	if (wm_names_objects(type))
		return true;
	switch (get_typtype(type))
	{
		case TYPTYPE_BASE:
			return false;
		case TYPTYPE_RANGE:
		case TYPTYPE_MULTIRANGE:
			return type >= FirstGenbkiObjectId;
		default:
			return true;
	}
}

WmValueType
wm_value_type(Oid type)
{
	WmValueType result = {.type = getBaseType(type)};

	get_typlenbyval(result.type, &result.length, &result.by_value);
	if (type_is_enum(result.type))
		result.form = WM_FORM_ENUM;
	else if (holds_object_ids(result.type))
		result.form = WM_FORM_TEXT;
	else if (result.by_value)
		result.form = WM_FORM_WORD;
	else
		result.form = result.length > 0 ? WM_FORM_FIXED : WM_FORM_VARLENA;
	return result;
}

int
wm_use_portable_text(void)
{
	int level = NewGUCNestLevel();

	wm_set_for_now("DateStyle", "ISO, YMD");
	wm_set_for_now("IntervalStyle", "postgres");
	wm_set_for_now("extra_float_digits", "3");
	wm_set_for_now("bytea_output", "hex");
	wm_set_for_now("lc_monetary", "C");
	wm_set_for_now("array_nulls", "on");
	return level;
}

/* Stored keys and digests are made of such text, so these values must never change. */
int
wm_use_canonical_text(const char *search_path)
{
	int level = wm_use_portable_text();

	wm_set_for_now("TimeZone", "UTC");
	wm_set_for_now("search_path", search_path);
	wm_set_for_now("quote_all_identifiers", "off");
	wm_set_for_now("xmloption", "content");
	return level;
}

char *
wm_output_value(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

Datum
wm_input_value(Oid type, int32 typmod, char *text)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	return OidInputFunctionCall(input, text, parameter, typmod);
}

char *
wm_to_text_form(Oid type, Datum value)
{
	int level = wm_use_canonical_text(WM_SAFE_SEARCH_PATH);
	char *text = wm_output_value(type, value);

	AtEOXact_GUC(true, level);
	return text;
}

Datum
wm_from_text_form(Oid type, char *text)
{
	int level = wm_use_canonical_text(WM_SAFE_SEARCH_PATH);
	Datum value = wm_input_value(type, -1, text);

	AtEOXact_GUC(true, level);
	return value;
}

void
wm_value_save(const WmValueType *type, Datum value, StringInfo out)
{
	struct varlena *plain;
	char *text;

	switch (type->form)
	{
		case WM_FORM_WORD:
			wm_put_int(out, wm_word_of(value, type->length));
			break;
		case WM_FORM_FIXED:
			wm_put_bytes(out, DatumGetPointer(value), type->length);
			break;
		case WM_FORM_VARLENA:
			plain = PG_DETOAST_DATUM_PACKED(value);
			wm_put_string(out, VARDATA_ANY(plain), (int) VARSIZE_ANY_EXHDR(plain));
			break;
		case WM_FORM_ENUM:
		case WM_FORM_TEXT:
			text = type->form == WM_FORM_ENUM
					   ? DatumGetCString(DirectFunctionCall1(enum_out, value))
					   : wm_to_text_form(type->type, value);
			wm_put_string(out, text, (int) strlen(text));
			break;
	}
}

Datum
wm_value_load(const WmValueType *type, WmReader *in)
{
	WmReader bytes;
	char *text;

	if (type->form == WM_FORM_WORD)
	{
		int64 word = wm_get_int(in);

		if (unlikely(word != wm_word_of((Datum) word, type->length)))
			wm_damaged("a value too large for its type");
		return (Datum) word;
	}
	if (type->form == WM_FORM_FIXED)
	{
		const char *data = wm_get_bytes(in, type->length);

		return PointerGetDatum(memcpy(palloc(type->length), data, type->length));
	}

	bytes = wm_get_string(in);
	if (type->form == WM_FORM_VARLENA)
		return PointerGetDatum(cstring_to_text_with_len(bytes.at, (int) wm_remaining(&bytes)));

	text = pnstrdup(bytes.at, wm_remaining(&bytes));
	if (type->form == WM_FORM_ENUM)
		return DirectFunctionCall2(enum_in, CStringGetDatum(text), ObjectIdGetDatum(type->type));
	return wm_from_text_form(type->type, text);
}

bytea *
wm_stored_form(const WmValueType *type, Datum value)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	wm_value_save(type, value, &out);
	SET_VARSIZE(out.data, out.len);
	return (bytea *) out.data;
}

int
wm_value_compare(const WmValueType *type, Datum a, Datum b, Oid collation)
{
	TypeCacheEntry *entry;
	int order = 0;

	if (datum_image_eq(a, b, type->by_value, type->length))
		return 0;
	entry = lookup_type_cache(type->type, TYPECACHE_CMP_PROC_FINFO);
	if (OidIsValid(entry->cmp_proc))
		order = DatumGetInt32(FunctionCall2Coll(&entry->cmp_proc_finfo, collation, a, b));
	return order != 0 ? order
					  : DatumGetInt32(
							DirectFunctionCall2(byteacmp, PointerGetDatum(wm_stored_form(type, a)),
												PointerGetDatum(wm_stored_form(type, b))));
}

Datum
wm_value_copy(const WmValueType *type, Datum value, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);

	value = type->length == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
							   : datumCopy(value, type->by_value, type->length);
	MemoryContextSwitchTo(caller);
	return value;
}
