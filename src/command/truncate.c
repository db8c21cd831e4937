/*
 * The triggers for a TRUNCATE of a stream's own table, where on_change is not "ignore".
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"

#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/owner.h"
#include "command/claim.h"
#include "command/streams.h"
#include "flush/flush.h"
#include "ingest/changes.h"
#include "repair/rescan.h"
#include "storage/caveats.h"
#include "storage/installation.h"
#include "storage/panes.h"
#include "storage/sessions.h"
#include "storage/streams.h"
#include "storage/windows.h"
#include "catalog/parts.h"

/* The start of a window or pane that took unstored events, or WM_NEVER. */
static TimestampTz
first_unstored(const WmRollup *rollup)
{
	TimestampTz found = WM_NEVER;
	WmScan *scan = wm_scan_windows(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	WmWindowRow window;
	WmPaneRow pane;
	WmSessionRow session;

	while (found == WM_NEVER && wm_scan_next(scan, &window))
		found = window.unstored ? window.start : WM_NEVER;
	wm_scan_end(scan);
	scan = wm_scan_panes(rollup->id, NULL, WM_NO_TIME, WM_NEVER);
	while (found == WM_NEVER && wm_scan_next(scan, &pane))
		found = pane.unstored ? pane.start : WM_NEVER;
	wm_scan_end(scan);
	scan = wm_scan_sessions_after_hash(rollup->id, NULL, -1, WM_NO_TIME);
	while (found == WM_NEVER && wm_scan_next(scan, &session))
		found = session.unstored ? session.start : WM_NEVER;
	wm_scan_end(scan);
	return found;
}

static void
refuse_loss(Oid stream, Oid rollup, TimestampTz start, const char *why)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot truncate stream \"%s\"", get_rel_name(stream)),
		errdetail("That would reset rollup \"%s\", whose window at %s %s.", get_rel_name(rollup),
				  timestamptz_to_str(start), why),
		errhint("Use wm_purge() to keep the results, or call wm_reset() first to give them up."));
}

static void
refuse_unstored(WmFlush *flush, void *unused)
{
	UnregisterSnapshot(wm_flush_take_in(flush, (WmFlushOptions){0}));
	CommandCounterIncrement();
	for (int i = 0; i < flush->stream->rollup_count; i++)
	{
		const WmRollup *rollup = &flush->stream->rollups[i];
		TimestampTz start = first_unstored(rollup);

		if (start != WM_NEVER)
			refuse_loss(flush->stream->relid, rollup->relid, start,
						"took events that were not stored");
	}
}

/*
 * A dropped partition leaves no trace but in the number of rows, and only wm_verify counts those.
 */
static void
refuse_purged(const WmStreamRow *stream, const WmRollupRow *rollup)
{
	Datum start;
	bool is_null;

	if (!wm_may_have_lost_parts(stream->relid, rollup->id, NULL) &&
		rollup->imported_before == WM_NO_TIME &&
		wm_caveats(rollup->id, WM_PURGED, NULL, WM_ALL_TIME).count == 0)
		return;
	SPI_connect();
	if (SPI_execute(psprintf("SELECT wm_catalog.first_unverifiable(%u)", rollup->relid), false,
					1) != SPI_OK_SELECT)
		elog(ERROR, "could not verify rollup %u", rollup->relid);
	start = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null);
	if (!is_null)
		refuse_loss(stream->relid, rollup->relid, DatumGetTimestampTz(start),
					"was purged or imported");
	SPI_finish();
}

static void
check_truncate(Oid relid)
{
	WmStreamRow stream;
	ListCell *cell;

	wm_require_read_committed("TRUNCATE of a stream that follows changes");
	stream = wm_claim_stream(relid, AccessExclusiveLock);
	(void) wm_with_flush(relid, refuse_unstored, NULL);
	foreach(cell, wm_rollup_rows(stream.id))
		refuse_purged(&stream, lfirst(cell));
}

static void
follow_truncate(const WmStream *stream)
{
	if (wm_has_stored_rows(stream))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot truncate only a part of stream \"%s\"", get_rel_name(stream->relid)),
				errhint("Leave out ONLY, or use DELETE."));
	wm_reset_stream(stream->relid);
}

PG_FUNCTION_INFO_V1(wm_sql_capture_truncate);
Datum
wm_sql_capture_truncate(PG_FUNCTION_ARGS)
{
	const TriggerData *event = (TriggerData *) fcinfo->context;
	const WmStream *stream;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BY_TRUNCATE(event->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("wm_catalog.capture_truncate must be fired by a TRUNCATE"));
	stream = wm_markers_present() ? wm_find_stream(RelationGetRelid(event->tg_relation)) : NULL;
	if (stream == NULL || stream->on_change == WM_CHANGES_IGNORED)
		return PointerGetDatum(NULL);
	if (stream->on_change == WM_CHANGES_REFUSED)
		wm_refuse_change(stream->relid, "TRUNCATE");
	if (TRIGGER_FIRED_BEFORE(event->tg_event))
		check_truncate(stream->relid);
	else
		follow_truncate(stream);
	return PointerGetDatum(NULL);
}
