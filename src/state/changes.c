/*
 * The stored form of followed changes. See changes.h.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "base/siphash.h"
#include "state/changes.h"

/* As a journal row, so that one record usually fills a page. */
#define RECORD_BYTES (BLCKSZ - 1024)

/*
 * A column that is not in use is there only for a dead letter to show, and is left out if longer.
 */
#define LONGEST_UNUSED_VALUE 256

struct WmRowForm
{
	const WmStream *stream;
	WmValueType *types;
	StringInfoData head; /* of each record */
};

typedef struct WmChangedTable
{
	const WmStream *stream;
	int column_count;
	int *columns; /* each one's position in the stream, or -1 */
	Bitmapset *compared;
} WmChangedTable;

struct WmPendingChanges
{
	const WmStream *stream;
	MemoryContext home;
	TupleDesc columns;
	Tuplestorestate *records; /* NULL while there are none */
};

/* A user's type has another OID after a restore, and so is known by its name. */
static uint64
type_mark(Oid type)
{
	const char *name;

	type = getBaseType(type);
	if (type < FirstGenbkiObjectId)
		return type;
	name = format_type_be_qualified(type);
	return FirstGenbkiObjectId + (uint64) wm_hash_bytes(name, strlen(name));
}

WmRowForm *
wm_row_form(const WmStream *stream)
{
	TupleDesc columns = stream->columns;
	WmRowForm *form = palloc(sizeof(WmRowForm));
	StringInfo head = &form->head;

	form->stream = stream;
	form->types = palloc(columns->natts * sizeof(WmValueType));
	initStringInfo(head);
	wm_put_uint(head, stream->relid);
	wm_put_uint(head, columns->natts);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		const char *name = NameStr(column->attname);

		wm_put_string(head, name, column->attisdropped ? 0 : (int) strlen(name));
		if (column->attisdropped)
			continue;
		form->types[i] = wm_value_type(column->atttypid);
		wm_put_uint(head,
					type_mark(column->atttypid) << 1 | bms_is_member(i, stream->columns_in_use));
	}
	wm_put_uint(head, stream->rollup_count);
	for (int i = 0; i < stream->rollup_count; i++)
	{
		wm_put_uint(head, stream->rollups[i].id);
		wm_put_uint(head, stream->rollups[i].plan.layout.signature);
	}
	return form;
}

/* A string, which is empty for NULL: no value is saved as nothing. */
static void
put_value(const WmValueType *type, Datum value, bool is_null, StringInfo out)
{
	int start = wm_begin_string(out);

	if (!is_null)
		wm_value_save(type, value, out);
	wm_end_string(out, start);
}

/* A dead letter's jsonb has no negative zero, and only one NaN. */
static Datum
as_in_a_letter(Oid type, Datum value)
{
	double number;

	if (type != FLOAT8OID && type != FLOAT4OID)
		return value;
	number = type == FLOAT8OID ? DatumGetFloat8(value) : DatumGetFloat4(value);
	number = isnan(number) ? get_float8_nan() : number == 0 ? 0 : number;
	return type == FLOAT8OID ? Float8GetDatum(number) : Float4GetDatum((float4) number);
}

WmDigest
wm_row_digest(const WmRowForm *form, const Bitmapset *columns, const Datum *values,
			  const bool *nulls)
{
	static uint64 key = 0;
	StringInfoData bytes;
	WmDigest digest;

	if (key == 0)
		key = pg_prng_uint64(&pg_global_prng_state);
	initStringInfo(&bytes);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		const WmValueType *type = &form->types[i];

		wm_put_uint(&bytes, i);
		put_value(type, nulls[i] ? 0 : as_in_a_letter(type->type, values[i]), nulls[i], &bytes);
	}
	wm_siphash(key, form->stream->id, bytes.data, bytes.len, digest.words);
	pfree(bytes.data);
	return digest;
}

static bool
is_left_out(const WmRowForm *form, const TupleTableSlot *row, int column)
{
	return row->tts_isnull[column] ||
		   (form->types[column].length == -1 &&
			!bms_is_member(column, form->stream->columns_in_use) &&
			toast_raw_datum_size(row->tts_values[column]) > LONGEST_UNUSED_VALUE);
}

static void
put_row(const WmRowForm *form, const TupleTableSlot *row, StringInfo out)
{
	TupleDesc columns = form->stream->columns;
	int start = wm_begin_string(out);

	for (int i = 0; i < columns->natts; i++)
		put_value(&form->types[i], row->tts_values[i],
				  TupleDescAttr(columns, i)->attisdropped || is_left_out(form, row, i), out);
	wm_end_string(out, start);
}

static StringInfo
record_with_room(List **records, MemoryContext home, const WmRowForm *form)
{
	if (*records == NIL || ((StringInfo) llast(*records))->len >= RECORD_BYTES + form->head.len)
	{
		MemoryContext caller = MemoryContextSwitchTo(home);

		*records = lappend(*records, makeStringInfo());
		wm_put_bytes(llast(*records), form->head.data, form->head.len);
		MemoryContextSwitchTo(caller);
	}
	return llast(*records);
}

void
wm_pack_change(List **records, MemoryContext home, const WmRowForm *form, const WmRowChange *change,
			   TupleTableSlot *const *rows)
{
	StringInfo out = record_with_room(records, home, form);

	wm_put_uint(out, change->kind);
	if (change->kind != WM_UPDATED)
		wm_put_bytes(out, &change->digest, sizeof(WmDigest));
	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		if (!wm_has_side(change, side))
			continue;
		wm_put_int(out, change->times[side]);
		put_row(form, rows[side], out);
	}
	for (int i = 0; i < form->stream->rollup_count; i++)
	{
		const WmChangePart *part = &change->parts[i];

		wm_put_uint(out, part->flags);
		for (WmSide side = WM_OLD; side < WM_SIDES; side++)
		{
			if (part->flags & WM_COUNTS(side))
				wm_put_string(out, part->entries[side].at,
							  (int) wm_remaining(&part->entries[side]));
		}
	}
}

static int
get_length(WmReader *in)
{
	uint64 length = wm_get_uint(in);

	if (length > wm_remaining(in))
		wm_damaged("a record of changes that is cut short");
	return (int) length;
}

static int
column_named(TupleDesc columns, WmReader name)
{
	for (int i = 0; i < columns->natts; i++)
	{
		const char *own = NameStr(TupleDescAttr(columns, i)->attname);

		if (strlen(own) == wm_remaining(&name) && memcmp(own, name.at, strlen(own)) == 0)
			return i;
	}
	return -1;
}

/* A widened column saves its values in the same bytes as before. */
static bool
can_read(Form_pg_attribute column, uint64 mark)
{
	uint64 own = column->attisdropped ? 0 : type_mark(column->atttypid);

	if (own == TEXTOID || own == VARCHAROID)
		return mark == TEXTOID || mark == VARCHAROID;
	if (own == INT4OID || own == INT8OID)
		return mark == own || mark == INT4OID || mark == INT2OID;
	return own != 0 && mark == own;
}

/* A restored table may get its old OID by chance, but lacks the columns that were dropped. */
static bool
keeps_positions(TupleDesc columns, int count, WmReader in)
{
	for (int i = 0; i < count && i < columns->natts; i++)
	{
		WmReader name = wm_get_string(&in);

		if (wm_remaining(&name) > 0)
			(void) wm_get_uint(&in);
		else if (!TupleDescAttr(columns, i)->attisdropped)
			return false;
	}
	return count <= columns->natts;
}

/*
 * In the same table a column keeps its position through a rename. After a restore it has its name.
 */
static WmChangedTable
get_table(const WmStream *stream, WmReader *in)
{
	TupleDesc columns = stream->columns;
	bool is_same_table = wm_get_uint(in) == stream->relid;
	WmChangedTable table = {stream, get_length(in)};

	is_same_table = is_same_table && keeps_positions(columns, table.column_count, *in);
	table.columns = palloc(table.column_count * sizeof(int));
	for (int i = 0; i < table.column_count; i++)
	{
		WmReader name = wm_get_string(in);
		uint64 mark = wm_remaining(&name) == 0 ? 0 : wm_get_uint(in);
		int column = is_same_table ? i : column_named(columns, name);

		if (column >= 0 && !can_read(TupleDescAttr(columns, column), mark >> 1))
			column = -1;
		table.columns[i] = column;
		if (column >= 0 && (mark & 1))
			table.compared = bms_add_member(table.compared, column);
	}
	return table;
}

static void
get_part(WmReader *in, WmChangePart *part)
{
	part->flags = (int) (wm_get_uint(in) & 0xFF);
	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		part->entries[side] = part->flags & WM_COUNTS(side) ? wm_get_string(in) : (WmReader){0};
	}
}

static void
get_change(WmReader *in, WmRowChange *change, const List *parts)
{
	uint64 kind = wm_get_uint(in);
	int sides = 0;
	ListCell *cell;

	if (kind > WM_PUT_BACK)
		wm_damaged("a change of an unknown kind");
	change->kind = kind;
	if (kind != WM_UPDATED)
		memcpy(&change->digest, wm_get_bytes(in, sizeof(WmDigest)), sizeof(WmDigest));
	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		TimestampTz time = wm_has_side(change, side) ? wm_get_int(in) : WM_NO_TIME;

		if (time != WM_NO_TIME && (time < WM_TIME_MIN || time > WM_TIME_MAX))
			wm_damaged("a time out of range");
		sides |= time != WM_NO_TIME ? WM_COUNTS(side) : 0;
		change->times[side] = time;
		if (wm_has_side(change, side))
			change->rows[side] = wm_get_string(in);
	}
	foreach(cell, parts)
	{
		WmChangePart *part = lfirst(cell);

		get_part(in, part);
		if (part->flags & (WM_COUNTS(WM_OLD) | WM_COUNTS(WM_NEW)) & ~sides)
			wm_damaged("a counted row without a time");
	}
}

/* Returns the number that follows the last change's. */
static int64
read_record(const WmStream *stream, WmReader in, int64 number, WmChangeVisitor visit, void *arg)
{
	WmChangedTable table = get_table(stream, &in);
	WmRowChange change = {.parts = palloc0((stream->rollup_count + 1) * sizeof(WmChangePart)),
						  .number = number,
						  .table = &table};
	List *parts = NIL;

	/* Those of a dropped rollup are read into the spare one at the end. */
	for (int count = get_length(&in); count > 0; count--)
	{
		const WmRollup *rollup = wm_stream_rollup(stream, (int32) wm_get_uint(&in));
		uint64 signature = wm_get_uint(&in);
		WmChangePart *part =
			&change.parts[rollup == NULL ? stream->rollup_count : rollup - stream->rollups];

		if (rollup != NULL)
			part->written_in = wm_layout_of(&rollup->plan.layout, signature);
		parts = lappend(parts, part);
	}
	for (; wm_remaining(&in) > 0; change.number++)
	{
		CHECK_FOR_INTERRUPTS();
		get_change(&in, &change, parts);
		visit(&change, arg);
	}
	return change.number;
}

void
wm_changed_row(const WmRowChange *change, WmSide side, bool only_compared, Datum *values,
			   bool *nulls)
{
	TupleDesc columns = change->table->stream->columns;
	WmReader in = change->rows[side];

	memset(nulls, true, columns->natts);
	for (int i = 0; i < change->table->column_count; i++)
	{
		WmReader value = wm_get_string(&in);
		int column = change->table->columns[i];
		bool is_compared = column >= 0 && bms_is_member(column, change->table->compared);
		WmValueType type;

		if (column < 0 || wm_remaining(&value) == 0 || (only_compared && !is_compared))
			continue;
		type = wm_value_type(TupleDescAttr(columns, column)->atttypid);
		values[column] = wm_value_load(&type, &value);
		nulls[column] = false;

		/* The stored rows and the dead letters may have gained decimals since. */
		if (type.type == NUMERICOID && is_compared)
			values[column] = DirectFunctionCall2(
				numeric, values[column], Int32GetDatum(TupleDescAttr(columns, column)->atttypmod));
	}
}

const Bitmapset *
wm_compared_columns(const WmRowChange *change)
{
	return change->table->compared;
}

WmPendingChanges *
wm_open_changes(const WmStream *stream)
{
	WmPendingChanges *pending = palloc(sizeof(WmPendingChanges));

	*pending = (WmPendingChanges){stream, CurrentMemoryContext};
	return pending;
}

void
wm_keep_changes(WmPendingChanges *pending, WmReader record)
{
	Datum bytes = PointerGetDatum(cstring_to_text_with_len(record.at, (int) wm_remaining(&record)));

	if (pending->records == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(pending->home);

		pending->columns = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(pending->columns, 1, "record", BYTEAOID, -1, 0);
		pending->records = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(caller);
	}
	tuplestore_putvalues(pending->records, pending->columns, &bytes, &(bool){false});
}

bool
wm_any_changes(const WmPendingChanges *pending)
{
	return pending->records != NULL;
}

void
wm_visit_changes(WmPendingChanges *pending, WmChangeVisitor visit, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch;
	TupleTableSlot *slot;
	int64 number = 0;

	if (!wm_any_changes(pending))
		return;
	slot = MakeSingleTupleTableSlot(pending->columns, &TTSOpsMinimalTuple);
	scratch = AllocSetContextCreate(caller, "watermark changes", ALLOCSET_DEFAULT_SIZES);
	tuplestore_rescan(pending->records);
	while (tuplestore_gettupleslot(pending->records, true, false, slot))
	{
		const bytea *record = (bytea *) DatumGetPointer(slot_getattr(slot, 1, &(bool){false}));

		MemoryContextSwitchTo(scratch);
		number =
			read_record(pending->stream, wm_reader(VARDATA_ANY(record), VARSIZE_ANY_EXHDR(record)),
						number, visit, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(slot);
}

void
wm_close_changes(WmPendingChanges *pending)
{
	if (pending->records != NULL)
		tuplestore_end(pending->records);
	pfree(pending);
}
