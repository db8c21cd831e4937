/*
 * The stored rows that wm_verify expects a rollup to have counted: all but its dead letters. See
 * verify.h.
 *
 * A letter holds a copy of its row and no pointer to it, and equal rows may have had different
 * verdicts. So each letter takes away one row that equals it in the columns in use. Rows are
 * compared by their text, their "image", since not every type has an equality.
 *
 * That takes a sort, which most rows are spared: a bitmap of the letters' times tells which rows
 * cannot be one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "catalog/owner.h"
#include "compat.h"
#include "inspect/verify.h"
#include "state/letters.h"
#include "storage/arrays.h"
#include "storage/letters.h"

#define IMAGES "wm_letter_images"
#define BITMAP_BYTES (1024 * 1024)
#define BITMAP_BYTES_PER_LETTER 32

/* A parallel worker cannot read a tuplestore, so images of up to this size go in an array. */
#define MAX_ARRAY_BYTES (1024 * 1024)

typedef struct Letters
{
	const WmStream *stream;
	WmWindow times;
	List *columns; /* those in use, from 0, in order */

	/*
	 * A letter lacks the columns that were added after it, which are the last ones. Its image has
	 * the others.
	 */
	TupleDesc *image_columns; /* by their number; NULL if no letter has that many */
	Tuplestorestate *images;
	TupleDesc one_text;
	ArrayBuildState *array;
	Size array_bytes;
	int64 count;
	uint8 *bitmap;
	WmWindow span; /* of their times */

	/* The letter being read. */
	WmLetterRow letter;
	Datum *values;
	bool *nulls;
	int known;
} Letters;

static Form_pg_attribute
column_in_use(const Letters *letters, int i)
{
	return TupleDescAttr(letters->stream->columns, list_nth_int(letters->columns, i));
}

static List *
columns_in_use(const WmVerification *check)
{
	Bitmapset *used = NULL;
	List *columns = NIL;

	pull_varattnos(check->expressions, 1, &used);
	for (int i = 0; i < check->stream->columns->natts; i++)
	{
		if (i == check->stream->time_column ||
			bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, used))
			columns = lappend_int(columns, i);
	}
	return columns;
}

const char *
wm_unused_name(const WmVerification *check, const char *name)
{
	const char *unused = name;
	Oid table = check->beneath != NULL ? check->beneath->relid : check->stream->relid;

	for (int i = 1; get_attnum(table, unused) != InvalidAttrNumber; i++)
		unused = psprintf("%s_%d", name, i);
	return unused;
}

static void
read_letter(void *arg)
{
	Letters *letters = arg;

	letters->known = 0;
	while (letters->known < list_length(letters->columns) &&
		   wm_get_event_value(&letters->letter, column_in_use(letters, letters->known),
							  &letters->values[letters->known], &letters->nulls[letters->known]))
		letters->known++;
}

static Datum
image_of_letter(Letters *letters, MemoryContext home)
{
	TupleDesc *columns = &letters->image_columns[letters->known];

	if (*columns == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(home);

		*columns = CreateTemplateTupleDesc(letters->known);
		for (int i = 0; i < letters->known; i++)
			TupleDescInitEntry(*columns, (AttrNumber) (i + 1), NULL,
							   column_in_use(letters, i)->atttypid, -1, 0);
		BlessTupleDesc(*columns);
		MemoryContextSwitchTo(caller);
	}
	return CStringGetTextDatum(OidOutputFunctionCall(
		F_RECORD_OUT,
		HeapTupleGetDatum(heap_form_tuple(*columns, letters->values, letters->nulls))));
}

/* The time is read again, because the stream's unit or zone may have been altered. */
static void
add_letter(Letters *letters, MemoryContext home)
{
	int at = 0;
	TimestampTz time;
	uint32 bit;
	Datum image;

	while (list_nth_int(letters->columns, at) != letters->stream->time_column)
		at++;
	if (at >= letters->known || letters->nulls[at] ||
		!wm_read_time(&letters->stream->time, letters->values[at], &time) ||
		time < letters->times.start || time >= letters->times.end)
		return;

	bit = wm_letter_bit(time, BITMAP_BYTES * 8);
	letters->bitmap[bit / 8] |= 1 << bit % 8;
	letters->span = (WmWindow){Min(letters->span.start, time), Max(letters->span.end, time + 1)};
	letters->count++;

	image = image_of_letter(letters, home);
	tuplestore_putvalues(letters->images, letters->one_text, &image, &(bool){false});
	letters->array_bytes += VARSIZE(DatumGetPointer(image));
	if (letters->array_bytes <= MAX_ARRAY_BYTES)
		letters->array = accumArrayResult(letters->array, image, false, TEXTOID, home);
}

static bool
stands_for_uncounted_row(const WmLetterRow *letter, int32 rollup_id)
{
	return letter->stored && !list_member_int(wm_array_ids(letter->counted_in), rollup_id) &&
		   (letter->everywhere || list_member_int(wm_array_ids(letter->rollup_ids), rollup_id));
}

static void
collect_letters(const WmVerification *check, Letters *letters)
{
	WmScan *scan = wm_scan_stream_letters(check->stream->id, check->snapshot);
	int width = list_length(letters->columns);
	MemoryContext home = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(home, "watermark letter", ALLOCSET_DEFAULT_SIZES);

	letters->image_columns = palloc0((width + 1) * sizeof(TupleDesc));
	letters->images = tuplestore_begin_heap(false, false, work_mem);
	letters->one_text = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(letters->one_text, 1, "image", TEXTOID, -1, 0);
	letters->bitmap = palloc0(BITMAP_BYTES);
	letters->span = (WmWindow){WM_NEVER, WM_NO_TIME};
	letters->values = palloc(width * sizeof(Datum));
	letters->nulls = palloc(width * sizeof(bool));

	/* A letter whose values no longer fit their columns equals no row. */
	MemoryContextSwitchTo(scratch);
	for (; wm_scan_next(scan, &letters->letter); MemoryContextReset(scratch))
	{
		if (stands_for_uncounted_row(&letters->letter, check->rollup->id) &&
			wm_attempt(read_letter, letters) == NULL)
			add_letter(letters, home);
	}
	MemoryContextSwitchTo(home);
	MemoryContextDelete(scratch);
	wm_scan_end(scan);
}

/* A plan carries the bitmap to each worker, so it is folded to the size that the letters need. */
static Datum
small_bitmap(const Letters *letters)
{
	int size = BITMAP_BYTES;

	while (size / 2 >= letters->count * BITMAP_BYTES_PER_LETTER)
	{
		size /= 2;
		for (int i = 0; i < size; i++)
			letters->bitmap[i] |= letters->bitmap[size + i];
	}
	return PointerGetDatum(cstring_to_text_with_len((char *) letters->bitmap, size));
}

/* Makes the bitmap the query's $1. Returns the SQL of a relation of the images. */
static const char *
hand_over(const Letters *letters, WmVerifyQuery *query)
{
	bool in_array = letters->array_bytes <= MAX_ARRAY_BYTES;
	EphemeralNamedRelation images = palloc0(sizeof(EphemeralNamedRelationData));

	images->md = (EphemeralNamedRelationMetadataData){.name = IMAGES,
													  .tupdesc = letters->one_text,
													  .enrtype = ENR_NAMED_TUPLESTORE,
													  .enrtuples = (double) letters->count};
	images->reldata = letters->images;
	query->relations = create_queryEnv();
	register_ENR(query->relations, images);
	if (letters->count == 0)
		return NULL;

	query->parameters = makeParamList(in_array ? 2 : 1);
	query->parameters->params[0] =
		(ParamExternData){small_bitmap(letters), false, PARAM_FLAG_CONST, BYTEAOID};
	if (!in_array)
		return IMAGES;
	query->parameters->params[1] =
		(ParamExternData){makeArrayResult(letters->array, CurrentMemoryContext), false,
						  PARAM_FLAG_CONST, TEXTARRAYOID};
	return "unnest($2)";
}

void
wm_release_letters(WmVerifyQuery *query)
{
	tuplestore_end(get_ENR(query->relations, IMAGES)->reldata);
}

/* A letter does not keep the sign of a float's zero, and adding zero takes it off. */
static char *
columns_sql(const Letters *letters, int count, bool for_image)
{
	StringInfo sql = makeStringInfo();

	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = column_in_use(letters, i);
		Oid type = getBaseType(column->atttypid);

		appendStringInfo(sql, "%s%s%s", i == 0 ? "" : ", ",
						 quote_identifier(NameStr(column->attname)),
						 for_image && (type == FLOAT4OID || type == FLOAT8OID) ? " + 0::real" : "");
	}
	return sql->data;
}

static char *
range_sql(const WmStream *stream, WmWindow times)
{
	Form_pg_attribute time = TupleDescAttr(stream->columns, stream->time_column);

	return wm_time_range_sql(&stream->time, quote_identifier(NameStr(time->attname)), times.start,
							 times.end);
}

static char *
stored_rows_sql(const Letters *letters, WmWindow times)
{
	const WmStream *stream = letters->stream;

	return psprintf("SELECT %s FROM %s e WHERE %s AND %s",
					columns_sql(letters, list_length(letters->columns), false),
					wm_stream_table_sql(stream->relid), wm_stream_rows_sql(stream->relid),
					range_sql(stream, times));
}

/*
 * Numbers the rows of each image, and keeps those beyond the number of its letters. The letters
 * with the most columns take their rows first. Images with different numbers of columns differ.
 */
static char *
without_letters(const WmVerification *check, const Letters *letters, char *rows, const char *images)
{
	const char *columns = columns_sql(letters, list_length(letters->columns), false);
	const char *image = wm_unused_name(check, "image");
	const char *number = wm_unused_name(check, "number");

	for (int known = list_length(letters->columns); known > 0; known--)
	{
		if (letters->image_columns[known] == NULL)
			continue;
		rows = psprintf(
			"SELECT %s FROM (SELECT *, row_number() OVER (PARTITION BY %s) AS %s"
			" FROM (SELECT *, ROW(%s)::text COLLATE \"C\" AS %s FROM (%s) e) e) e"
			" LEFT JOIN (SELECT image COLLATE \"C\", count(*) FROM %s l (image) GROUP BY 1)"
			" l (%s, %s) USING (%s) WHERE e.%s > coalesce(l.%s, 0)",
			columns, image, number, columns_sql(letters, known, true), image, rows, images, image,
			number, image, number, number);
	}
	return rows;
}

/*
 * The planner may test conditions in any order. A WHERE that can fail must not meet the rows that
 * do not count, on some of which it may have failed already.
 */
static char *
with_where(const WmVerification *check, const char *counts)
{
	Node *where = check->where;

	if (where == NULL)
		return pstrdup(counts);
	return psprintf(contain_leaked_vars(where) ? "CASE WHEN %s THEN %s END" : "%s AND %s", counts,
					wm_verify_sql(check, where));
}

void
wm_select_counted_rows(const WmVerification *check, WmWindow times, const char *time,
					   WmVerifyQuery *query)
{
	Letters letters = {check->stream, times, columns_in_use(check)};
	const char *is_valid = psprintf("%s BETWEEN '0001-01-01 00:00Z' AND"
									" '9999-12-31 23:59:59.999999Z'",
									time);
	const char *images;
	const char *marked;

	/* The range of times leaves out the invalid ones, except for a few of a float or in a zone. */
	if (check->where == NULL && !wm_has_joins(&check->rollup->plan) &&
		check->methods->skips_invalid_times)
		is_valid = "true";

	collect_letters(check, &letters);
	images = hand_over(&letters, query);
	appendStringInfo(query->sql, "%s AND ", stored_rows_sql(&letters, times));
	if (images == NULL)
	{
		appendStringInfoString(query->sql, with_where(check, is_valid));
		return;
	}

	marked = psprintf("(%s AND wm_catalog.verify_may_be_letter($1, %s))",
					  range_sql(check->stream, letters.span), time);
	appendStringInfo(
		query->sql, "%s UNION ALL SELECT * FROM (%s OFFSET 0) e WHERE %s",
		with_where(check, psprintf("%s AND NOT %s", is_valid, marked)),
		without_letters(check, &letters,
						psprintf("%s AND %s", stored_rows_sql(&letters, times), marked), images),
		with_where(check, is_valid));
}
