/*
 * Rows as bytes. See packed_rows.h.
 *
 * A CRC-32C of the rest, the version, the number of columns, and then row after row. A number is
 * stored as its difference from the value that its column's last two would predict, which for
 * evenly spaced times is zero. There is no envelope, since nothing here depends on the encoding or
 * the byte order.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "port/pg_crc32c.h"
#include "storage/itemptr.h"
#include "utils/builtins.h"

#include "base/bytes.h"
#include "storage/packed_rows.h"

#define FORMAT_VERSION 1

/* Unsigned, so that differences wrap around. */
typedef struct Trend
{
	uint64 last;
	uint64 step;
} Trend;

const WmColumn *
wm_column_named(const WmTable *table, const char *name)
{
	for (int i = 0; i < table->column_count; i++)
	{
		if (strcmp(table->columns[i].name, name) == 0)
			return &table->columns[i];
	}
	elog(ERROR, "wm_catalog.%s has no column \"%s\"", table->name, name);
}

int64
wm_field_value(const WmColumn *column, const void *row)
{
	const void *field = (const char *) row + column->field;

	if (column->type == BOOLOID)
		return *(const bool *) field;
	return column->type == INT4OID ? *(const int32 *) field : *(const int64 *) field;
}

static void
set_field(const WmColumn *column, void *row, int64 value)
{
	void *field = (char *) row + column->field;

	if (column->type == BOOLOID)
		*(bool *) field = value != 0;
	else if (column->type == INT4OID)
		*(int32 *) field = (int32) value;
	else
		*(int64 *) field = value;
}

void
wm_copy_row(const WmTable *table, const void *from, void *to, bool keep)
{
	*(ItemPointer) to = *(const ItemPointerData *) from;
	for (int i = 0; i < table->column_count; i++)
	{
		int64 value = wm_field_value(&table->columns[i], from);

		if (keep && table->columns[i].type == BYTEAOID && value != 0)
			value = (int64) PG_DETOAST_DATUM_COPY((Datum) value);
		set_field(&table->columns[i], to, value);
	}
}

static uint32
checksum_of(WmReader bytes)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes.at, wm_remaining(&bytes));
	FIN_CRC32C(crc);
	return wm_little32(crc);
}

static void
note_value(Trend *trend, uint64 value, bool is_first)
{
	trend->step = is_first ? 0 : value - trend->last;
	trend->last = value;
}

bytea *
wm_pack_rows(const WmTable *table, const List *rows)
{
	Trend trends[WM_MAX_COLUMNS] = {0};
	StringInfo out = makeStringInfo();
	const int header = VARHDRSZ + sizeof(uint32);
	uint32 checksum;
	ListCell *cell;

	appendStringInfoSpaces(out, header);
	wm_put_uint(out, FORMAT_VERSION);
	wm_put_uint(out, table->column_count);
	foreach(cell, rows)
	{
		for (int i = 0; i < table->column_count; i++)
		{
			uint64 value = wm_field_value(&table->columns[i], lfirst(cell));

			if (table->columns[i].type == BYTEAOID)
			{
				const bytea *bytes = DatumGetByteaPP((Datum) value);

				wm_put_string(out, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
				continue;
			}
			wm_put_int(out, (int64) (value - trends[i].last - trends[i].step));
			note_value(&trends[i], value, cell == list_head(rows));
		}
	}
	checksum = checksum_of(wm_reader(out->data + header, out->len - header));
	memcpy(out->data + VARHDRSZ, &checksum, sizeof(checksum));
	SET_VARSIZE(out->data, out->len);
	return (bytea *) out->data;
}

/* Returns the number of columns. */
static int
read_header(const WmTable *table, WmReader *in)
{
	const char *stored = wm_get_bytes(in, sizeof(uint32));
	uint32 checksum = checksum_of(*in);
	uint64 columns;

	if (memcmp(stored, &checksum, sizeof(checksum)) != 0)
		wm_damaged("a bundle with a wrong checksum");
	if (wm_get_uint(in) != FORMAT_VERSION)
		wm_damaged("a bundle of an unknown format version");
	columns = wm_get_uint(in);
	if (columns == 0 || columns > (uint64) table->column_count ||
		(columns < (uint64) table->column_count && !table->columns[columns].added))
		wm_damaged("a bundle with other columns than its table");
	return (int) columns;
}

List *
wm_unpack_rows(const WmTable *table, const bytea *packed)
{
	const bytea *plain = packed == NULL ? NULL : DatumGetByteaPP(PointerGetDatum(packed));
	WmReader in =
		plain == NULL ? wm_reader("", 0) : wm_reader(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain));
	int columns = read_header(table, &in);
	Trend trends[WM_MAX_COLUMNS] = {0};
	List *rows = NIL;

	while (wm_remaining(&in) > 0)
	{
		void *row = wm_empty_row(table);

		for (int i = 0; i < columns; i++)
		{
			uint64 value;

			if (table->columns[i].type == BYTEAOID)
			{
				WmReader bytes = wm_get_string(&in);

				value = (uint64) cstring_to_text_with_len(bytes.at, (int) wm_remaining(&bytes));
			}
			else
			{
				value = (uint64) wm_get_int(&in) + trends[i].last + trends[i].step;
				note_value(&trends[i], value, rows == NIL);
			}
			set_field(&table->columns[i], row, (int64) value);
		}
		rows = lappend(rows, row);
	}
	return rows;
}
