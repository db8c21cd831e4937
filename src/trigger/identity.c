/*
 * A row's identity. See identity.h.
 *
 * Digests are stored, so they must be the same after a restore or an upgrade, on any machine, and
 * under any settings: they are taken over values, never over their form on disk. They are 128 bits
 * of SipHash under a key that only the trigger knows, so nobody can make one row hide another.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_constraint.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "aggregate/value.h"
#include "base/role.h"
#include "base/siphash.h"
#include "compat.h"
#include "storage/triggers.h"
#include "trigger/identity.h"
#include "trigger/windows.h"

/* A longer value is represented by its own digest. */
#define LONGEST_INLINE_VALUE 256

/* How a value is digested. */
typedef enum Form
{
	FORM_INTEGER, /* dates and timestamps too */
	FORM_BOOLEAN,
	FORM_FLOAT,
	FORM_NUMERIC,
	FORM_UUID,
	FORM_BYTES,
	FORM_PADDED,
	FORM_OUTPUT,

	/* For a rollup's keys, of which a revision may have another spelling. */
	FORM_SPAN,  /* an interval, by its length */
	FORM_HASHED /* text that ignores case or the like, by its own hash function */
} Form;

typedef struct KeyColumn
{
	AttrNumber number;
	Oid type;
	Form form;
	FmgrInfo output; /* or the hash function */
	Oid collation;
} KeyColumn;

struct WmIdentityKey
{
	const WmPolled *polled;
	bool needs_settings;
	StringInfoData bytes;
	Datum *values;
	bool *nulls;
	MemoryContext row_memory;
	int count;
	KeyColumn columns[FLEXIBLE_ARRAY_MEMBER]; /* and one more, the time column */
};

/* A column may be retyped within its family, in which equal values have equal digests. */
static const struct
{
	Oid type;
	Form form;
	const char *family; /* stored in identity_types */
} known_types[] = {
	{INT2OID, FORM_INTEGER, "integer"},
	{INT4OID, FORM_INTEGER, "integer"},
	{INT8OID, FORM_INTEGER, "integer"},
	{DATEOID, FORM_INTEGER, "date"},
	{TIMESTAMPOID, FORM_INTEGER, "timestamp"},
	{TIMESTAMPTZOID, FORM_INTEGER, "timestamptz"},
	{BOOLOID, FORM_BOOLEAN, "boolean"},
	{FLOAT4OID, FORM_FLOAT, "float"},
	{FLOAT8OID, FORM_FLOAT, "float"},
	{NUMERICOID, FORM_NUMERIC, "numeric"},
	{UUIDOID, FORM_UUID, "uuid"},
	{BYTEAOID, FORM_BYTES, "bytea"},
	{TEXTOID, FORM_BYTES, "text"},
	{VARCHAROID, FORM_BYTES, "text"},
	{BPCHAROID, FORM_PADDED, "text"},
	{NAMEOID, FORM_OUTPUT, "text"},
};

/* -1 for any other type. */
static int
known_type(Oid base_type)
{
	for (int i = 0; i < (int) lengthof(known_types); i++)
	{
		if (known_types[i].type == base_type)
			return i;
	}
	return -1;
}

/* The key's columns, and then the time column. */
static List *
columns_read(const WmTriggerRow *trigger)
{
	return lappend(list_copy(trigger->identity_columns), trigger->time_column);
}

/*
 * NULL when there is no such column. Any other built-in type is a family by itself. Users' types
 * share one, since neither their names nor their OIDs last.
 */
static const char *
column_family(Oid relid, const char *name)
{
	AttrNumber number = get_attnum(relid, name);
	Oid type = number > 0 ? get_atttype(relid, number) : InvalidOid;

	if (!OidIsValid(type))
		return NULL;
	type = getBaseType(type);
	if (known_type(type) >= 0)
		return known_types[known_type(type)].family;
	if (type < FirstGenbkiObjectId)
		return psprintf("%u", type);
	return type_is_enum(type) ? "text" : "other";
}

static void
check_given_key(const WmPolled *polled, const List *names)
{
	ListCell *cell;

	foreach(cell, names)
	{
		if (wm_polled_column(polled, lfirst(cell)) == InvalidAttrNumber)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist", (char *) lfirst(cell),
						   RelationGetRelationName(polled->relation)),
					errhint("Name only columns of the source in key_columns."));
	}
}

void
wm_choose_key(const WmPolled *polled, WmTriggerRow *trigger)
{
	Oid relid = RelationGetRelid(polled->relation);
	Oid constraint;
	Bitmapset *primary_key = get_primary_key_attnos(relid, true, &constraint);
	bool of_rollup = wm_fires_on_windows(trigger);
	List *names;

	check_given_key(polled, trigger->key_columns);
	trigger->counts_repeats = !of_rollup && trigger->key_columns == NIL && primary_key == NULL;
	trigger->identity_columns =
		of_rollup ? wm_key_column_names(wm_rollup_of_polled(wm_stream_of_polled(polled), polled))
				  : list_copy(trigger->key_columns);
	for (int i = 0; !of_rollup && trigger->key_columns == NIL && i < polled->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(polled->columns, i);

		if (trigger->counts_repeats
				? !column->attisdropped
				: bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, primary_key))
			trigger->identity_columns =
				lappend(trigger->identity_columns, pstrdup(NameStr(column->attname)));
	}

	names = columns_read(trigger);
	trigger->identity_types = NIL;
	for (int i = 0; i < list_length(names); i++)
		trigger->identity_types =
			lappend(trigger->identity_types, pstrdup(column_family(relid, list_nth(names, i))));
}

char *
wm_key_problem(const WmTriggerRow *trigger, Oid source)
{
	List *names = columns_read(trigger);

	for (int i = 0; i < list_length(names); i++)
	{
		const char *family = column_family(source, list_nth(names, i));

		if (family == NULL || i >= list_length(trigger->identity_types) ||
			strcmp(family, list_nth(trigger->identity_types, i)) != 0)
			return psprintf(
				"Column \"%s\", by which it tells rows apart, %s. %s", (char *) list_nth(names, i),
				family == NULL ? "has been dropped" : "has a new type",
				wm_fires_on_windows(trigger)
					? "Drop the trigger and create it again, with start_at."
					: "Call wm_alter_trigger with key_columns; '{}' picks the default key.");
	}
	return NULL;
}

static void
ignore_spelling(KeyColumn *column, Oid collation)
{
	Oid hash = lookup_type_cache(column->type, TYPECACHE_HASH_EXTENDED_PROC)->hash_extended_proc;
	char category;
	bool is_preferred;

	get_type_category_preferred(column->type, &category, &is_preferred);
	if (column->type == INTERVALOID)
		column->form = FORM_SPAN;
	else if (category == TYPCATEGORY_STRING && OidIsValid(hash) &&
			 (known_type(column->type) < 0 || !get_collation_isdeterministic(collation)))
	{
		column->form = FORM_HASHED;
		column->collation = collation;
		fmgr_info(hash, &column->output);
	}
}

WmIdentityKey *
wm_bind_key(const WmPolled *polled)
{
	List *names = columns_read(polled->trigger);
	WmIdentityKey *key =
		palloc0(offsetof(WmIdentityKey, columns) + list_length(names) * sizeof(KeyColumn));

	key->polled = polled;
	key->count = list_length(names) - 1;
	key->values = palloc(polled->columns->natts * sizeof(Datum));
	key->nulls = palloc(polled->columns->natts * sizeof(bool));
	key->row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "watermark identity", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&key->bytes);
	for (int i = 0; i <= key->count; i++)
	{
		KeyColumn *column = &key->columns[i];
		Oid output;
		bool is_varlena;

		column->number = wm_polled_column(polled, list_nth(names, i));
		column->type = getBaseType(TupleDescAttr(polled->columns, column->number - 1)->atttypid);
		column->form =
			known_type(column->type) < 0 ? FORM_OUTPUT : known_types[known_type(column->type)].form;
		if (wm_fires_on_windows(polled->trigger))
			ignore_spelling(column,
							TupleDescAttr(polled->columns, column->number - 1)->attcollation);
		if (column->form != FORM_OUTPUT)
			continue;
		getTypeOutputInfo(column->type, &output, &is_varlena);
		fmgr_info(output, &column->output);
		key->needs_settings = true;
	}
	return key;
}

static int64
integer_value(Oid type, Datum value)
{
	if (type == INT2OID)
		return DatumGetInt16(value);
	return type == INT4OID || type == DATEOID ? DatumGetInt32(value) : DatumGetInt64(value);
}

static void
put_bytes(WmIdentityKey *key, const char *data, Size length)
{
	uint64 digest[2];

	wm_put_uint(&key->bytes, length);
	if (length <= LONGEST_INLINE_VALUE)
	{
		wm_put_bytes(&key->bytes, data, (int) length);
		return;
	}
	wm_siphash(key->polled->trigger->salt, 1, data, length, digest);
	wm_put_fixed64(&key->bytes, digest[0]);
	wm_put_fixed64(&key->bytes, digest[1]);
}

static void
put_span(WmIdentityKey *key, const Interval *interval)
{
	int64 days = wm_floor_div(interval->time, USECS_PER_DAY);

	wm_put_int(&key->bytes, (int64) interval->month * DAYS_PER_MONTH + interval->day + days);
	wm_put_uint(&key->bytes, (uint64) interval->time - (uint64) days * USECS_PER_DAY);
}

static void
put_value(WmIdentityKey *key, KeyColumn *column, Datum value)
{
	if (column->form == FORM_NUMERIC || column->form == FORM_OUTPUT)
	{
		const char *text = column->form == FORM_NUMERIC
							   ? numeric_normalize(DatumGetNumeric(value))
							   : OutputFunctionCall(&column->output, value);

		put_bytes(key, text, strlen(text));
	}
	else if (column->form == FORM_BYTES || column->form == FORM_PADDED)
	{
		bytea *bytes = DatumGetByteaPP(value);
		int length = (int) VARSIZE_ANY_EXHDR(bytes);

		put_bytes(key, VARDATA_ANY(bytes),
				  column->form == FORM_PADDED ? bpchartruelen(VARDATA_ANY(bytes), length) : length);
	}
	else if (column->form == FORM_FLOAT)
	{
		double number = column->type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value);

		/* All NaNs must give one digest, and so must 0 and -0. */
		wm_put_double(&key->bytes, isnan(number) ? get_float8_nan() : number + 0.0);
	}
	else if (column->form == FORM_SPAN)
		put_span(key, DatumGetIntervalP(value));
	else if (column->form == FORM_HASHED)
		wm_put_fixed64(&key->bytes, DatumGetUInt64(FunctionCall2Coll(
										&column->output, column->collation, value,
										Int64GetDatum(key->polled->trigger->salt))));
	else if (column->form == FORM_UUID)
		wm_put_bytes(&key->bytes, DatumGetUUIDP(value)->data, UUID_LEN);
	else if (column->form == FORM_BOOLEAN)
		wm_put_uint(&key->bytes, DatumGetBool(value));
	else
		wm_put_int(&key->bytes, integer_value(column->type, value));
}

/* What tells apart two values of the time column that read as the same microsecond. */
static void
put_rest_of_time(WmIdentityKey *key, TimestampTz time)
{
	KeyColumn *column = &key->columns[key->count];
	Datum value = key->values[column->number - 1];
	WmTimeUnit unit = key->polled->reader.unit;
	int64 number;

	if ((column->type != INT2OID && column->type != INT4OID && column->type != INT8OID) ||
		time < WM_TIME_MIN || time > WM_TIME_MAX)
	{
		put_value(key, column, value);
		return;
	}

	/* The same instant in another unit is the same time. */
	number = integer_value(column->type, value);
	if (unit == WM_UNIT_AUTO && number / WM_AUTO_SECONDS_LIMIT / 1000000 != 0)
		unit = WM_UNIT_NS;
	wm_put_int(&key->bytes, unit == WM_UNIT_NS ? number % 1000 : 0);
}

void
wm_identify(WmIdentityKey *key, WmFoundRow *rows, int count)
{
	int level = key->needs_settings ? wm_use_canonical_text(WM_SAFE_SEARCH_PATH) : 0;
	MemoryContext caller = MemoryContextSwitchTo(key->row_memory);

	for (WmFoundRow *row = rows; row < rows + count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		heap_deform_tuple(row->tuple, key->polled->columns, key->values, key->nulls);
		key->bytes.len = 0;
		for (KeyColumn *column = key->columns; column < key->columns + key->count; column++)
		{
			wm_put_uint(&key->bytes, key->nulls[column->number - 1]);
			if (!key->nulls[column->number - 1])
				put_value(key, column, key->values[column->number - 1]);
		}
		if (!wm_fires_on_windows(key->polled->trigger))
			put_rest_of_time(key, row->identity.time);
		wm_siphash(key->polled->trigger->salt, 0, key->bytes.data, key->bytes.len,
				   row->identity.digest);
		if (!key->row_memory->isReset)
			MemoryContextReset(key->row_memory);
	}
	MemoryContextSwitchTo(caller);
	if (key->needs_settings)
		AtEOXact_GUC(true, level);
}
