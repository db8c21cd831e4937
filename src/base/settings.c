/*
 * The extension's settings. See settings.h.
 */
#include "postgres.h"

#include <limits.h>

#include "common/hashfn.h"
#include "fmgr.h"
#include "utils/datetime.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"

#include "base/settings.h"
#include "compat.h"

int wm_restored_rows = WM_RESTORED_REFUSE;
int wm_max_memory_kb = 256 * 1024;
int wm_max_workers = 4;
int wm_backfill_rows = 100000;
int wm_loose_panes = 1024;
bool wm_enabled = true;
TimestampTz wm_fixed_clock = DT_NOBEGIN;
bool wm_preloaded = false;

static const struct config_enum_entry restored_rows_options[] = {
	{"refuse", WM_RESTORED_REFUSE}, {"count", WM_RESTORED_COUNT}, {"skip", WM_RESTORED_SKIP}, {0}};

static char *fixed_clock_text;
static bool wait_points = false;

/* Not timestamptz_in: a check hook must not raise an error, and may run in the postmaster. */
static bool
parse_timestamp(const char *value, TimestampTz *result)
{
	char work[MAXDATELEN + MAXDATEFIELDS];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int count;
	int kind;
	int zone;
	fsec_t fraction;
	struct pg_tm parts;

	return ParseDateTime(value, work, sizeof(work), fields, types, MAXDATEFIELDS, &count) == 0 &&
		   wm_decode_date_time(fields, types, count, &kind, &parts, &fraction, &zone) == 0 &&
		   (kind == DTK_DATE || kind == DTK_EPOCH) &&
		   (kind == DTK_EPOCH ? (*result = SetEpochTimestamp(), true)
							  : tm2timestamp(&parts, fraction, &zone, result) == 0);
}

static bool
check_fixed_clock(char **value, void **extra, GucSource source)
{
	TimestampTz clock = DT_NOBEGIN;

	if (**value != '\0' && !parse_timestamp(*value, &clock))
	{
		GUC_check_errhint("Give a finite timestamp, or an empty string for the real clock.");
		return false;
	}
	*extra = wm_guc_malloc(sizeof(clock));
	if (*extra == NULL)
		return false;
	*(TimestampTz *) *extra = clock;
	return true;
}

static void
assign_fixed_clock(const char *value, void *extra)
{
	wm_fixed_clock = *(TimestampTz *) extra;
}

void
wm_define_settings(void)
{
	DefineCustomIntVariable("watermark.max_memory", "Shared memory for open panes.",
							"Panes that do not fit stay on disk.", &wm_max_memory_kb, 256 * 1024,
							1024, MAX_KILOBYTES, PGC_POSTMASTER, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("watermark.max_workers", "Most workers, in all databases together.",
							"Further databases take turns.", &wm_max_workers, 4, 0, 1024,
							PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("watermark.backfill_rows", "Rows in a step of a concurrent backfill.",
							NULL, &wm_backfill_rows, 100000, 1, 10000000, PGC_USERSET, 0, NULL,
							NULL, NULL);
	DefineCustomIntVariable("watermark.loose_panes",
							"Panes behind the watermark that are not bundled.",
							"A bundled pane takes less room, and more work to change.",
							&wm_loose_panes, 1024, 0, PG_INT32_MAX, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("watermark.enabled", "Lets the workers flush and poll.", NULL,
							 &wm_enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("watermark.restored_rows",
							 "Whether rows that are restored into a working stream are new events.",
							 "It has no effect outside a restore.", &wm_restored_rows,
							 WM_RESTORED_REFUSE, restored_rows_options, PGC_USERSET, 0, NULL, NULL,
							 NULL);
	DefineCustomStringVariable("watermark.fixed_clock", "A time that stands in for the clock.",
							   "For tests only.", &fixed_clock_text, "", PGC_SUSET, 0,
							   check_fixed_clock, assign_fixed_clock, NULL);
	DefineCustomBoolVariable("watermark.wait_points", "Lets advisory locks pause a flush or poll.",
							 "For tests only.", &wait_points, false, PGC_SUSET, GUC_NOT_IN_SAMPLE,
							 NULL, NULL, NULL);
	MarkGUCPrefixReserved("watermark");
	wm_preloaded = true;
}

void
wm_require_preload(void)
{
	if (!wm_preloaded)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("watermark must be loaded by shared_preload_libraries"),
				errhint("Add watermark to shared_preload_libraries in postgresql.conf, and "
						"restart the server."));
}

PG_FUNCTION_INFO_V1(wm_sql_require_preload);
Datum
wm_sql_require_preload(PG_FUNCTION_ARGS)
{
	wm_require_preload();
	PG_RETURN_VOID();
}

void
wm_wait_point(const char *name)
{
	Datum key;

	if (!wait_points)
		return;
	key = Int64GetDatum((int32) hash_bytes((const unsigned char *) name, (int) strlen(name)));
	DirectFunctionCall1(pg_advisory_lock_shared_int8, key);
	DirectFunctionCall1(pg_advisory_unlock_shared_int8, key);
}
