/*
 * The arrays in the rows of wm_catalog. See arrays.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "base/bytes.h"
#include "storage/arrays.h"

ArrayType *
wm_make_array(const int64 *values, int count, Oid type)
{
	StaticAssertStmt(FLOAT8PASSBYVAL, "watermark needs a 64-bit platform");
	return construct_array((Datum *) values, count, type, sizeof(int64), true, TYPALIGN_DOUBLE);
}

static void *
array_contents(ArrayType *array, Size width, int *count)
{
	*count = 0;
	if (array == NULL)
		return NULL;
	array = DatumGetArrayTypeP(PointerGetDatum(array));
	*count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	if (ARR_HASNULL(array) || ARR_DATA_OFFSET(array) + *count * width > VARSIZE(array))
		wm_damaged("an array with missing elements");
	return ARR_DATA_PTR(array);
}

int64 *
wm_array_values(ArrayType *array, int *count)
{
	return array_contents(array, sizeof(int64), count);
}

ArrayType *
wm_make_id_array(const List *ids)
{
	Datum *values = palloc(list_length(ids) * sizeof(Datum));

	for (int i = 0; i < list_length(ids); i++)
		values[i] = Int32GetDatum(list_nth_int(ids, i));
	return construct_array(values, list_length(ids), INT4OID, sizeof(int32), true, TYPALIGN_INT);
}

List *
wm_array_ids(ArrayType *array)
{
	int count;
	const int32 *values = array_contents(array, sizeof(int32), &count);
	List *ids = NIL;

	for (int i = 0; i < count; i++)
		ids = lappend_int(ids, values[i]);
	return ids;
}

List *
wm_name_list(ArrayType *names)
{
	List *list = NIL;
	Datum *values;
	int count;

	deconstruct_array(names, NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR, &values, NULL, &count);
	for (int i = 0; i < count; i++)
		list = lappend(list, pstrdup(NameStr(*DatumGetName(values[i]))));
	return list;
}

ArrayType *
wm_make_name_array(const List *names)
{
	Datum *values = palloc(list_length(names) * sizeof(Datum));

	for (int i = 0; i < list_length(names); i++)
		values[i] = DirectFunctionCall1(namein, CStringGetDatum(list_nth(names, i)));
	return construct_array(values, list_length(names), NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR);
}

bool
wm_has_name(const List *names, const char *name)
{
	for (int i = 0; i < list_length(names); i++)
	{
		if (strcmp(list_nth(names, i), name) == 0)
			return true;
	}
	return false;
}
