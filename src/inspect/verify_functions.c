/*
 * The SQL functions in wm_verify's query. See verify.h.
 *
 * They may run in a parallel worker, so each reads the rollup's settings for itself.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/compile.h"
#include "catalog/owner.h"
#include "compat.h"
#include "inspect/verify.h"

/* Kept from call to call. */
typedef struct Settings
{
	WmRollup rollup; /* only its windows */
	WmTimeReader time;

	WmPaneBounds pane; /* of the last instant */
	WmWindow *windows; /* the pane's */
	int capacity;
	int count;
	int next;
} Settings;

static pg_noinline Settings *
load_settings(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Settings *settings = palloc0(sizeof(Settings));
	Oid table;
	WmRollupRow rollup = wm_rollup_row(PG_GETARG_OID(0), &table);
	WmStreamRow stream = wm_stream_row(table);

	if (!wm_owns_relation(rollup.relid))
		wm_require_owner(table);
	wm_compile_window(&settings->rollup, &rollup);
	wm_time_reader(&settings->time, NameStr(*stream.time_column),
				   get_fn_expr_argtype(fcinfo->flinfo, 1), "auto", "UTC");
	if (settings->time.type != TIMESTAMPTZOID)
		wm_time_reader(&settings->time, NameStr(*stream.time_column), settings->time.type,
					   text_to_cstring(stream.time_unit), text_to_cstring(stream.time_zone));
	settings->capacity = 16;
	settings->windows = palloc(settings->capacity * sizeof(WmWindow));
	MemoryContextSwitchTo(caller);
	return fcinfo->flinfo->fn_extra = settings;
}

static inline Settings *
settings_of(FunctionCallInfo fcinfo)
{
	Settings *settings = fcinfo->flinfo->fn_extra;

	return likely(settings != NULL && settings->rollup.relid == PG_GETARG_OID(0))
			   ? settings
			   : load_settings(fcinfo);
}

static void
add_window(WmWindow window, void *arg)
{
	Settings *settings = arg;

	if (settings->count == settings->capacity)
	{
		settings->capacity *= 2;
		settings->windows = repalloc(settings->windows, settings->capacity * sizeof(WmWindow));
	}
	settings->windows[settings->count++] = window;
}

/* An invalid time has no window. */
static inline void
find_windows(Settings *settings, TimestampTz time)
{
	const WmWindowSpec *spec = &settings->rollup.window;

	if (likely(time >= settings->pane.start && time < settings->pane.end))
		return;
	settings->count = 0;
	settings->pane = (WmPaneBounds){0};
	if (time < WM_TIME_MIN || time > WM_TIME_MAX)
		return;
	settings->pane = wm_pane_of(spec, time);
	if (spec->kind == WM_TUMBLING)
		add_window((WmWindow){settings->pane.start, settings->pane.end}, settings);
	else
		wm_visit_windows(spec, time, WM_NO_TIME, WM_NO_TIME, WM_NEVER, add_window, settings);
}

PG_FUNCTION_INFO_V1(wm_sql_verify_time);
Datum
wm_sql_verify_time(PG_FUNCTION_ARGS)
{
	TimestampTz time;

	if (!wm_read_time(&settings_of(fcinfo)->time, PG_GETARG_DATUM(1), &time))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(time);
}

PG_FUNCTION_INFO_V1(wm_sql_verify_window_start);
Datum
wm_sql_verify_window_start(PG_FUNCTION_ARGS)
{
	Settings *settings = settings_of(fcinfo);

	find_windows(settings, PG_GETARG_TIMESTAMPTZ(1));
	if (settings->count == 0)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(settings->windows[0].start);
}

/* It does without funcapi.h's macros, which would make a memory context for each stored row. */
PG_FUNCTION_INFO_V1(wm_sql_verify_bounds);
Datum
wm_sql_verify_bounds(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Settings *settings = settings_of(fcinfo);
	WmWindow window;

	if (set == NULL || !IsA(set, ReturnSetInfo))
		elog(ERROR, "set-valued function called in context that cannot accept a set");
	find_windows(settings, PG_GETARG_TIMESTAMPTZ(1));
	if (settings->next >= settings->count)
	{
		settings->next = 0;
		set->isDone = ExprEndResult;
		PG_RETURN_NULL();
	}
	window = settings->windows[settings->next++];
	set->isDone = ExprMultipleResult;
	PG_RETURN_TIMESTAMPTZ(PG_GETARG_BOOL(2) ? window.end : window.start);
}

uint32
wm_letter_bit(TimestampTz time, uint32 bits)
{
	return (uint32) (wm_hash_step(wm_hash_step(0, (uint64) time), 0) >> 32) & (bits - 1);
}

PG_FUNCTION_INFO_V1(wm_sql_verify_may_be_letter);
Datum
wm_sql_verify_may_be_letter(PG_FUNCTION_ARGS)
{
	const bytea *times = PG_GETARG_BYTEA_PP(0);
	uint32 bits = (uint32) Min(VARSIZE_ANY_EXHDR(times), PG_INT32_MAX / 8) * 8;
	uint32 bit = wm_letter_bit(PG_GETARG_TIMESTAMPTZ(1), bits);

	PG_RETURN_BOOL(bits > 0 && ((uint8) VARDATA_ANY(times)[bit / 8] & 1 << bit % 8) != 0);
}

/* Unlike sum(abs(x)), it cannot overflow where sum(x) does not. */
PG_FUNCTION_INFO_V1(wm_sql_verify_add_magnitude);
Datum
wm_sql_verify_add_magnitude(PG_FUNCTION_ARGS)
{
	double sum = PG_GETARG_FLOAT8(0) + fabs(PG_GETARG_FLOAT8(1));

	PG_RETURN_FLOAT8(sum < DBL_MAX ? sum : DBL_MAX);
}
