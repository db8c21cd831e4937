/*
 * The columns of an id, and its stored form. See ids.h.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/uuid.h"

#include "base/bytes.h"
#include "catalog/ids.h"
#include "compat.h"

/* With INDEX_MAX_KEYS such parts, an id still fits in an index, and its row is never toasted. */
#define LONGEST_PART 56

/* In place of a length: a SHA-256 follows. */
#define DIGEST_MARK 255
#define DIGEST_BYTES 32

/* NULL for a type that cannot be in an id. A precision rounds values, and so is part of it. */
static const char *
family_of(Oid type, int32 typmod)
{
	switch (type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return "integer";
		case TEXTOID:
		case VARCHAROID:
			return "text";
		case BPCHAROID:
			return "character";
		case NAMEOID:
		case BYTEAOID:
		case UUIDOID:
		case BOOLOID:
		case DATEOID:
		case PG_LSNOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return psprintf("%u/%d", type, typmod);
		default:
			return NULL;
	}
}

/* Returns the column's family, or NULL if it cannot be in an id. */
static const char *
describe_column(Oid relid, AttrNumber number, WmIdColumn *column)
{
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(relid, number, &column->type, &typmod, &collation);
	column->column = number - 1;
	column->type = getBaseTypeAndTypmod(column->type, &typmod);
	if (OidIsValid(collation) && !get_collation_isdeterministic(collation))
		return NULL;
	return family_of(column->type, typmod);
}

static const char *
checked_family(Oid relid, const char *name, Bitmapset **seen)
{
	AttrNumber number = get_attnum(relid, name);
	WmIdColumn column;
	const char *family;

	if (number <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of table \"%s\" does not exist", name, get_rel_name(relid)),
				errhint("Name only columns of the stream's table in id_columns."));
	if (bms_is_member(number, *seen))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("column \"%s\" appears twice in id_columns", name),
				errhint("Name each column once."));
	*seen = bms_add_member(*seen, number);

	family = describe_column(relid, number, &column);
	if (family == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" of type %s cannot be in id_columns", name,
					   format_type_be(get_atttype(relid, number))),
				errdetail("An id is made of numbers, uuid, bytea, boolean, pg_lsn, dates, times, "
						  "and text under a deterministic collation."),
				errhint("Add a generated column of such a type, and name that."));
	return family;
}

List *
wm_id_types(Oid relid, const List *names)
{
	Bitmapset *seen = NULL;
	List *types = NIL;
	ListCell *cell;

	if (list_length(names) > INDEX_MAX_KEYS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("id_columns has %d columns", list_length(names)),
				errhint("Name at most %d.", INDEX_MAX_KEYS));
	foreach(cell, names)
		types = lappend(types, pstrdup(checked_family(relid, lfirst(cell), &seen)));
	return types;
}

WmIdColumn *
wm_compile_ids(const WmStreamRow *row)
{
	WmIdColumn *columns = palloc(list_length(row->id_columns) * sizeof(WmIdColumn));

	for (int i = 0; i < list_length(row->id_columns); i++)
	{
		const char *name = list_nth(row->id_columns, i);
		AttrNumber number = get_attnum(row->relid, name);
		const char *family = number > 0 ? describe_column(row->relid, number, &columns[i]) : NULL;

		if (family == NULL || i >= list_length(row->id_types) ||
			strcmp(family, list_nth(row->id_types, i)) != 0)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					number > 0 ? errmsg("id column \"%s\" of stream \"%s\" cannot have that type",
										name, get_rel_name(row->relid))
							   : errmsg("stream \"%s\" lacks its id column \"%s\"",
										get_rel_name(row->relid), name),
					errdetail("The ids that the stream remembers would no longer match."),
					errhint("Keep the column as it was, or set id_columns to '{}' first."));
	}
	return columns;
}

static void
put_bytes(StringInfo out, const void *data, Size length)
{
	if (length <= LONGEST_PART)
	{
		pq_sendbyte(out, (uint8) length);
		appendBinaryStringInfo(out, data, (int) length);
		return;
	}
	pq_sendbyte(out, DIGEST_MARK);
	appendBinaryStringInfo(
		out,
		VARDATA(DatumGetByteaP(DirectFunctionCall1(
			sha256_bytea, PointerGetDatum(cstring_to_text_with_len(data, (int) length))))),
		DIGEST_BYTES);
}

/* Most significant byte first, so that ids which grow go to the end of the index. */
static void
put_integer(StringInfo out, int64 value)
{
	pq_sendbyte(out, sizeof(int64));
	pq_sendint64(out, value);
}

/* In UTF-8, so that a dump may be restored under another encoding. */
static void
put_text(StringInfo out, const char *data, int length)
{
	const char *converted =
		GetDatabaseEncoding() == PG_SQL_ASCII ? data : pg_server_to_any(data, length, PG_UTF8);

	put_bytes(out, converted, converted == data ? (Size) length : strlen(converted));
}

static void
put_varlena(StringInfo out, Oid type, Datum value)
{
	bytea *bytes = DatumGetByteaPP(value);
	char *data = VARDATA_ANY(bytes);
	int length = (int) VARSIZE_ANY_EXHDR(bytes);

	if (type == BYTEAOID)
		put_bytes(out, data, length);
	else
		put_text(out, data, type == BPCHAROID ? bpchartruelen(data, length) : length);
}

/* All NaNs are equal, and so are 0 and -0. */
static void
put_float(StringInfo out, double value)
{
	pq_sendbyte(out, isnan(value) || value == 0 ? 1 : sizeof(double));
	if (isnan(value) || value == 0)
		pq_sendbyte(out, value == 0);
	else
		pq_sendfloat8(out, value);
}

static void
put_string(StringInfo out, const char *string)
{
	put_text(out, string, (int) strlen(string));
}

void
wm_put_id_part(StringInfo out, const WmIdColumn *column, Datum value)
{
	switch (column->type)
	{
		case BOOLOID:
			put_integer(out, DatumGetBool(value));
			break;
		case INT2OID:
			put_integer(out, DatumGetInt16(value));
			break;
		case INT4OID:
		case DATEOID:
			put_integer(out, DatumGetInt32(value));
			break;
		case INT8OID:
		case PG_LSNOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			put_integer(out, DatumGetInt64(value));
			break;
		case FLOAT4OID:
			put_float(out, DatumGetFloat4(value));
			break;
		case FLOAT8OID:
			put_float(out, DatumGetFloat8(value));
			break;
		case NUMERICOID:
			put_string(out, numeric_normalize(DatumGetNumeric(value)));
			break;
		case NAMEOID:
			put_string(out, NameStr(*DatumGetName(value)));
			break;
		case UUIDOID:
			put_bytes(out, DatumGetUUIDP(value)->data, UUID_LEN);
			break;
		default:
			put_varlena(out, column->type, value);
	}
}

bool
wm_id_has_part(const bytea *id, int position, const StringInfoData *part)
{
	WmReader in = wm_reader(VARDATA_ANY(id), VARSIZE_ANY_EXHDR(id));

	for (; position > 0; position--)
	{
		uint8 length = (uint8) *wm_get_bytes(&in, 1);

		(void) wm_get_bytes(&in, length == DIGEST_MARK ? DIGEST_BYTES : length);
	}
	return (Size) wm_remaining(&in) >= (Size) part->len &&
		   memcmp(in.at, part->data, part->len) == 0;
}
