/*
 * The SQL type wm_sketch, and the functions and aggregates that make, merge and read its values.
 *
 * A value is a sketch's stored form (sketch.c), which means the same on every server. That is also
 * its binary form, and in hexadecimal its text. Input is decoded and saved again, so every value is
 * well formed, and equal sketches have equal bytes.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "aggregate/sketch.h"
#include "aggregate/support.h"

#define SHOWN_BYTES 40

PG_FUNCTION_INFO_V1(wm_sketch_in);
PG_FUNCTION_INFO_V1(wm_sketch_out);
PG_FUNCTION_INFO_V1(wm_sketch_receive);
PG_FUNCTION_INFO_V1(wm_sketch_agg_add);
PG_FUNCTION_INFO_V1(wm_sketch_merge_add);
PG_FUNCTION_INFO_V1(wm_sketch_combine);
PG_FUNCTION_INFO_V1(wm_sketch_serial);
PG_FUNCTION_INFO_V1(wm_sketch_deserial);
PG_FUNCTION_INFO_V1(wm_sql_sketch_percentile);

Datum
wm_sketch_value(const WmSketch *sketch)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	wm_sketch_save(sketch, &out);
	return wm_serial_end(&out);
}

static WmReader
bytes_of(Datum value)
{
	const bytea *bytes = DatumGetByteaPP(value);

	return wm_reader(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
}

static WmSketch *
load(WmReader in)
{
	WmSketch *sketch = wm_sketch_create(CurrentMemoryContext);

	wm_sketch_merge_saved(sketch, &in);
	wm_deserial_end(&in);
	return sketch;
}

/* "text" is NULL for binary input. */
static void __attribute__((noreturn)) refuse_input(const char *text, const char *detail)
{
	int shown = text == NULL ? 0 : pg_mbcliplen(text, (int) strlen(text), SHOWN_BYTES);

	ereport(ERROR,
			errcode(text == NULL ? ERRCODE_INVALID_BINARY_REPRESENTATION
								 : ERRCODE_INVALID_TEXT_REPRESENTATION),
			text == NULL ? errmsg("invalid binary value for type wm_sketch")
						 : errmsg("invalid input syntax for type wm_sketch: \"%.*s%s\"", shown,
								  text, text[shown] == '\0' ? "" : "..."),
			errdetail("%s", detail), errhint("Use a value that wm_sketch_agg() gave, unchanged."));
}

/* What the decoder calls damage is here the caller's mistake. */
static Datum
accept_input(WmReader in, const char *text)
{
	MemoryContext caller = CurrentMemoryContext;
	WmSketch *volatile sketch = NULL;

	PG_TRY();
	{
		sketch = load(in);
	}
	PG_CATCH();
	{
		const ErrorData *error;

		if (geterrcode() != ERRCODE_DATA_CORRUPTED)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		refuse_input(text, error->detail);
	}
	PG_END_TRY();
	return wm_sketch_value(sketch);
}

Datum
wm_sketch_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	size_t length = strlen(text);
	char *bytes;

	if (length % 2 != 0 || strspn(text, "0123456789abcdefABCDEF") != length)
		refuse_input(text, "It is not made of pairs of hexadecimal digits.");
	bytes = palloc(length / 2);
	return accept_input(wm_reader(bytes, hex_decode(text, length, bytes)), text);
}

Datum
wm_sketch_out(PG_FUNCTION_ARGS)
{
	WmReader bytes = bytes_of(PG_GETARG_DATUM(0));
	char *text = palloc(2 * wm_remaining(&bytes) + 1);

	text[hex_encode(bytes.at, wm_remaining(&bytes), text)] = '\0';
	PG_RETURN_CSTRING(text);
}

Datum
wm_sketch_receive(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	int length = message->len - message->cursor;

	return accept_input(wm_reader(pq_getmsgbytes(message, length), length), NULL);
}

static WmSketch *
state_of(FunctionCallInfo fcinfo)
{
	WmSketch *sketch = wm_support_state(fcinfo, 0);

	return sketch != NULL ? sketch : wm_sketch_create(wm_support_context(fcinfo));
}

Datum
wm_sketch_agg_add(PG_FUNCTION_ARGS)
{
	WmSketch *sketch = wm_support_state(fcinfo, 0);

	if (!PG_ARGISNULL(1))
	{
		sketch = state_of(fcinfo);
		wm_sketch_add(sketch, PG_GETARG_FLOAT8(1));
	}
	return wm_support_return(fcinfo, sketch);
}

Datum
wm_sketch_merge_add(PG_FUNCTION_ARGS)
{
	WmSketch *sketch = wm_support_state(fcinfo, 0);

	if (!PG_ARGISNULL(1))
	{
		sketch = state_of(fcinfo);
		wm_sketch_merge_value(sketch, bytes_of(PG_GETARG_DATUM(1)));
	}
	return wm_support_return(fcinfo, sketch);
}

Datum
wm_sketch_combine(PG_FUNCTION_ARGS)
{
	WmSketch *sketch = wm_support_state(fcinfo, 0);

	if (!PG_ARGISNULL(1))
	{
		sketch = state_of(fcinfo);
		wm_sketch_merge(sketch, wm_support_state(fcinfo, 1));
	}
	return wm_support_return(fcinfo, sketch);
}

/* Also the final function: the serial form is the value. */
Datum
wm_sketch_serial(PG_FUNCTION_ARGS)
{
	return wm_sketch_value(wm_support_state(fcinfo, 0));
}

Datum
wm_sketch_deserial(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(load(bytes_of(PG_GETARG_DATUM(0))));
}

Datum
wm_sql_sketch_percentile(PG_FUNCTION_ARGS)
{
	double result;

	if (!wm_sketch_percentile(load(bytes_of(PG_GETARG_DATUM(0))), PG_GETARG_FLOAT8(1), &result))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(result);
}
