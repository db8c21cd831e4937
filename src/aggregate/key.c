/*
 * Group keys. See key.h. Each column is a 0 for NULL, or a 1 and the value's stored form.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "aggregate/key.h"

WmKeyLayout
wm_key_layout(int capacity)
{
	return (WmKeyLayout){.bytewise = true, .columns = palloc(capacity * sizeof(WmKeyColumn))};
}

static bool
equal_values_have_equal_bytes(const TypeCacheEntry *type, Oid collation)
{
	Oid input = type->btree_opintype;
	Oid test = get_opfamily_proc(type->btree_opf, input, input, BTEQUALIMAGE_PROC);

	/* These claim it although padding, or '1 day' against '24 hours', says otherwise. */
	if (input == BPCHAROID || input == NAMEOID || input == INTERVALOID)
		return false;
	return OidIsValid(test) &&
		   DatumGetBool(OidFunctionCall1Coll(test, collation, ObjectIdGetDatum(input)));
}

/* Equal arrays or rows have equal text, unless they hold such a type. */
static bool
has_several_forms(Oid type, Oid collation, void *arg)
{
	return !OidIsValid(get_element_type(type)) && !type_is_rowtype(type) &&
		   !equal_values_have_equal_bytes(lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY),
										  collation);
}

/* An enum's hash is that of its OID, which a restore changes. */
static bool
is_enum(Oid type, Oid collation, void *arg)
{
	return type_is_enum(type);
}

/* A name could not be read back once its object was dropped. */
static bool
is_unstable(Oid type, Oid collation, void *arg)
{
	return wm_names_objects(type) || type == RECORDOID;
}

/* Always false, so that every part of a type is visited. */
static bool
note_hash_function(Oid type, Oid collation, void *arg)
{
	WmKeyLayout *layout = arg;
	Oid function = lookup_type_cache(type, TYPECACHE_HASH_PROC)->hash_proc;
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	/* Hash indexes rely on the built-in functions, which therefore never change. */
	if ((type >= FirstGenbkiObjectId && get_typtype(type) == TYPTYPE_BASE &&
		 !OidIsValid(get_element_type(type))) ||
		(OidIsValid(collation) && !get_collation_isdeterministic(collation)))
		layout->hash_may_change = true;
	if (HeapTupleIsValid(tuple))
	{
		layout->hash_version =
			wm_hash_step(layout->hash_version + function, HeapTupleHeaderGetRawXmin(tuple->t_data));
		ReleaseSysCache(tuple);
	}
	return false;
}

static FmgrInfo *
look_up(Oid function)
{
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	fmgr_info(function, info);
	return info;
}

bool
wm_key_add_column(WmKeyLayout *layout, Oid type, Oid collation)
{
	WmKeyColumn column = {.type = wm_value_type(type), .collation = collation};
	const TypeCacheEntry *entry = lookup_type_cache(
		column.type.type, TYPECACHE_CMP_PROC | TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_PROC);

	if (!OidIsValid(entry->cmp_proc) || wm_any_part(type, collation, is_unstable, NULL))
		return false;
	column.bytewise = column.type.form == WM_FORM_TEXT
						  ? !wm_any_part(type, collation, has_several_forms, NULL)
						  : equal_values_have_equal_bytes(entry, collation);
	column.compare = look_up(entry->cmp_proc);
	if (OidIsValid(entry->hash_proc) && !wm_any_part(type, collation, is_enum, NULL))
		column.hash = look_up(entry->hash_proc);

	layout->columns[layout->count++] = column;
	layout->bytewise &= column.bytewise;
	layout->lacks_hash |= !column.bytewise && column.hash == NULL;
	layout->hash_may_change |= layout->lacks_hash;
	(void) wm_any_part(type, collation, note_hash_function, layout);
	return true;
}

Size
wm_key_pack_any(const WmKeyColumn *column, Datum value, StringInfo out)
{
	int start = out->len + 1;

	wm_put_uint(out, 1);
	wm_value_save(&column->type, value, out);

	/* Measure the value as a flush will index it. The fields of the given one may be compressed. */
	if (column->type.form == WM_FORM_TEXT)
	{
		WmReader in = wm_reader(out->data + start, out->len - start);

		value = wm_value_load(&column->type, &in);
	}
	return column->type.length > 0 ? (Size) column->type.length
								   : toast_raw_datum_size(value) - VARHDRSZ;
}

uint32
wm_key_hash_values(const WmKeyLayout *layout, const char *data, uint32 length)
{
	WmReader in = wm_reader(data, length);
	uint64 hash = 0;

	for (int i = 0; i < layout->count; i++)
	{
		const WmKeyColumn *column = &layout->columns[i];
		const char *start = in.at;
		uint32 part = 0;

		if (wm_get_uint(&in) != 0)
		{
			Datum value = wm_value_load(&column->type, &in);

			if (column->bytewise)
				part = wm_hash_bytes(start, in.at - start);
			else if (column->hash != NULL)
				part = DatumGetUInt32(FunctionCall1Coll(column->hash, column->collation, value));
		}
		hash = wm_hash_step(hash + 1, part);
	}
	return (uint32) (wm_hash_step(hash, 0) >> 32);
}

void
wm_key_unpack(const WmKeyLayout *layout, WmKey key, Datum *values, bool *nulls)
{
	WmReader in = wm_reader(key.data, key.length);

	for (int i = 0; i < layout->count; i++)
	{
		nulls[i] = wm_get_uint(&in) == 0;
		values[i] = nulls[i] ? (Datum) 0 : wm_value_load(&layout->columns[i].type, &in);
	}
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline WmReader
get_payload(const WmValueType *type, WmReader *in)
{
	return type->form == WM_FORM_FIXED ? wm_reader(wm_get_bytes(in, type->length), type->length)
									   : wm_get_string(in);
}

static inline int
order_values(const WmValueType *type, WmReader *a, WmReader *b)
{
	WmReader x;
	WmReader y;
	int order;

	if (type->form == WM_FORM_WORD)
	{
		int64 first = wm_get_int(a);
		int64 second = wm_get_int(b);

		return COMPARE(first, second);
	}
	x = get_payload(type, a);
	y = get_payload(type, b);
	order = memcmp(x.at, y.at, Min(wm_remaining(&x), wm_remaining(&y)));
	return order != 0 ? order : COMPARE(wm_remaining(&x), wm_remaining(&y));
}

WmReader
wm_key_next_column(const WmValueType *type, WmReader *key)
{
	const char *start = key->at;

	if (wm_get_uint(key) == 0)
		return (WmReader){start, key->at};
	if (type->form == WM_FORM_WORD)
		(void) wm_get_int(key);
	else
		(void) get_payload(type, key);
	return (WmReader){start, key->at};
}

/* Sorting calls this many times without a reset of memory, so it frees what it loads. */
static int
compare_values(const WmKeyColumn *column, WmReader *a, WmReader *b)
{
	Datum x = wm_value_load(&column->type, a);
	Datum y = wm_value_load(&column->type, b);
	int order = DatumGetInt32(FunctionCall2Coll(column->compare, column->collation, x, y));

	if (!column->type.by_value)
	{
		pfree(DatumGetPointer(x));
		pfree(DatumGetPointer(y));
	}
	return order;
}

static pg_attribute_always_inline int
compare_keys(const WmKeyLayout *layout, WmKey a, WmKey b, bool by_type)
{
	WmReader x = wm_reader(a.data, a.length);
	WmReader y = wm_reader(b.data, b.length);
	int order = 0;

	for (int i = 0; order == 0 && i < layout->count; i++)
	{
		const WmKeyColumn *column = &layout->columns[i];
		bool x_is_null = wm_get_uint(&x) == 0;
		bool y_is_null = wm_get_uint(&y) == 0;

		if (x_is_null || y_is_null)
			order = x_is_null - y_is_null;
		else if (by_type && !column->bytewise)
			order = compare_values(column, &x, &y);
		else
			order = order_values(&column->type, &x, &y);
	}
	return order;
}

int
wm_key_order(const WmKeyLayout *layout, WmKey a, WmKey b)
{
	return compare_keys(layout, a, b, false);
}

int
wm_key_compare(const WmKeyLayout *layout, WmKey a, WmKey b)
{
	CHECK_FOR_INTERRUPTS();
	return compare_keys(layout, a, b, true);
}
