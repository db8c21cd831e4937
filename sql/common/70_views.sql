-- The views, and the functions behind them. Anyone may read a view, and sees only the rows that
-- src/inspect/access.h allows. A view calls its functions as the reader, so all are open to PUBLIC.

CREATE OR REPLACE FUNCTION wm_catalog.owns_trigger(id integer) RETURNS boolean
	AS 'MODULE_PATHNAME', 'wm_sql_owns_trigger' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.owns_trigger(integer) IS
	'whether the current role has the rights of the creator of a trigger';

CREATE OR REPLACE FUNCTION wm_catalog.may_see_trigger(id integer, source regclass) RETURNS boolean
	LANGUAGE sql STABLE PARALLEL SAFE
	RETURN wm_catalog.owns_trigger(id) OR wm_catalog.may_see(coalesce(source, 0::regclass));
COMMENT ON FUNCTION wm_catalog.may_see_trigger(integer, regclass) IS
	'whether the current role owns a trigger, may read its source, or belongs to pg_monitor';

CREATE OR REPLACE FUNCTION wm_catalog.trigger_creator(id integer) RETURNS regrole
	AS 'MODULE_PATHNAME', 'wm_sql_trigger_creator' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.trigger_creator(integer) IS 'the role as which a trigger polls';

CREATE OR REPLACE FUNCTION wm_catalog.view_clock() RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'wm_sql_view_clock' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.view_clock() IS 'clock_timestamp(), or watermark.fixed_clock';

CREATE OR REPLACE FUNCTION wm_catalog.stream_status(id integer,
		OUT status text, OUT status_detail text, OUT blocked_by_pid integer,
		OUT last_run_at timestamptz)
	AS 'MODULE_PATHNAME', 'wm_sql_stream_status' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION wm_catalog.stream_status(integer) IS 'the computed columns of wm_streams';

CREATE OR REPLACE FUNCTION wm_catalog.source_status(stream_id integer, newest timestamptz[],
		seen_at timestamptz, OUT watermark timestamptz, OUT idle boolean)
	AS 'MODULE_PATHNAME', 'wm_sql_source_status' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION wm_catalog.source_status(integer, timestamptz[], timestamptz) IS
	'the computed columns of wm_sources';

CREATE OR REPLACE FUNCTION wm_catalog.trigger_status(id integer, poll_interval interval,
		last_event_at timestamptz,
		OUT status text, OUT status_detail text, OUT blocked_by_pid integer,
		OUT last_run_at timestamptz)
	AS 'MODULE_PATHNAME', 'wm_sql_trigger_status' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION wm_catalog.trigger_status(integer, interval, timestamptz) IS
	'the computed columns of wm_triggers';

CREATE OR REPLACE FUNCTION wm_catalog.rollup_query(live_view regclass) RETURNS text
	AS 'MODULE_PATHNAME', 'wm_sql_rollup_query' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION wm_catalog.rollup_query(regclass) IS 'the query of a rollup, as it reads now';

CREATE OR REPLACE FUNCTION wm_catalog.workers(OUT pid integer, OUT database name, OUT state text,
		OUT memory_bytes bigint, OUT last_error text, OUT started_at timestamptz,
		OUT state_age interval) RETURNS SETOF record
	AS 'MODULE_PATHNAME', 'wm_sql_workers' LANGUAGE C VOLATILE PARALLEL SAFE ROWS 4;
COMMENT ON FUNCTION wm_catalog.workers() IS 'the rows of wm_workers';

CREATE OR REPLACE VIEW @extschema@.wm_streams WITH (security_barrier) AS
SELECT s.relid AS stream, s.time_column, s.delay, s.allowed_lateness, s.max_skew, s.idle_timeout,
	s.flush_interval, s.time_unit, s.time_zone, s.on_insert, s.on_bad_event,
	s.dead_letter_retention, s.source_column, s.source_timeout, s.max_jump, s.jump_quorum,
	nullif(t.watermark, '-infinity') AS watermark,
	CASE WHEN pg_catalog.isfinite(t.watermark) THEN wm_catalog.view_clock() - t.watermark END AS lag,
	t.on_time_total + t.late_total + t.too_late_total + t.future_total + t.invalid_total
		AS events_total,
	t.on_time_total, t.late_total, t.too_late_total, t.future_total, t.invalid_total,
	t.clamped_total,
	nullif(t.last_event_at, '-infinity') AS last_event_at,
	nullif(t.last_flush_at, '-infinity') AS last_flush_at,
	h.blocked_by_pid, h.status, h.status_detail, coalesce(s.on_error, 'raise') AS on_error,
	coalesce(t.ignored_changes_total, 0) AS ignored_changes_total,
	(SELECT pg_catalog.count(*) FROM wm_catalog.rollup r
		JOIN wm_catalog.dead_letter l ON l.withheld_by = r.id
		WHERE r.stream_id = s.id) AS withheld_results,
	s.id_columns, coalesce(t.duplicate_total, 0) AS duplicate_total,
	coalesce(s.on_change, 'ignore') AS on_change, coalesce(t.changes_total, 0) AS changes_total,
	coalesce(s.max_lag, '0') AS max_lag
FROM wm_catalog.stream s
	LEFT JOIN wm_catalog.stream_state t ON t.stream_id = s.id
	CROSS JOIN LATERAL wm_catalog.stream_status(s.id) h
WHERE s.id > 0 AND wm_catalog.may_see(s.relid);
COMMENT ON VIEW @extschema@.wm_streams IS 'each stream: its settings, watermark, totals and status';

CREATE OR REPLACE VIEW @extschema@.wm_rollups WITH (security_barrier) AS
SELECT r.relid AS rollup, s.relid AS stream, r.live_view, r.size, r.slide, r.step, r.gap,
	r.time_zone, r.shift, r.retention,
	wm_catalog.rollup_query(r.live_view) AS query,
	nullif(least(t.watermark, b.whole_through), '-infinity') AS closed_before,
	nullif(least(greatest(coalesce(wm_catalog.own_final_before(t.own_cuts, r.id), t.final_before),
		r.sealed_before), b.whole_through), '-infinity') AS final_before,
	coalesce(r.publish_every, '0') AS publish_every, r.allowed_lateness,
	coalesce(r.count_partly_late, false) AS count_partly_late,
	wm_catalog.backfill_progress(t.backfills, r.id) AS backfill_progress
FROM wm_catalog.rollup r
	JOIN wm_catalog.stream s ON s.id = r.stream_id
	LEFT JOIN wm_catalog.stream_state t ON t.stream_id = s.id
	CROSS JOIN LATERAL nullif(wm_catalog.whole_through(t.backfills, r.id), 'infinity') b (whole_through)
WHERE r.id > 0 AND (wm_catalog.may_see(r.relid) OR wm_catalog.owns(s.relid));
COMMENT ON VIEW @extschema@.wm_rollups IS
	'each rollup: its definition, and how far its windows are closed and final';

CREATE OR REPLACE VIEW @extschema@.wm_sources WITH (security_barrier) AS
SELECT s.relid AS stream,
	CASE WHEN wm_catalog.may_read_events(s.relid) THEN o.label END AS source,
	nullif(h.watermark, '-infinity') AS watermark, h.idle,
	nullif(o.seen_at, '-infinity') AS last_event_at
FROM wm_catalog.source o
	JOIN wm_catalog.stream s ON s.id = o.stream_id
	CROSS JOIN LATERAL wm_catalog.source_status(s.id, o.newest, o.seen_at) h
WHERE s.id > 0 AND wm_catalog.may_see(s.relid);
COMMENT ON VIEW @extschema@.wm_sources IS
	'the watermark of each value of a stream''s source_column';

CREATE OR REPLACE VIEW @extschema@.wm_triggers WITH (security_barrier) AS
SELECT g.name COLLATE pg_catalog."default" AS trigger_name, g.source, g.time_column,
	pg_catalog.quote_ident(g.handler_schema) || '.' || pg_catalog.quote_ident(g.handler_name)
		COLLATE pg_catalog."default" AS handler,
	g.stream, g.lookback, g.max_skew, g.poll_interval, g.poll_limit, g.key_columns, g.start_at,
	g.handler_timeout, g.time_unit, g.time_zone, wm_catalog.trigger_creator(g.id) AS creator,
	nullif(w.watermark, '-infinity') AS watermark,
	CASE WHEN pg_catalog.isfinite(w.watermark) THEN wm_catalog.view_clock() - w.watermark END AS lag,
	w.delivered_total, w.below_watermark_total, w.event_time_rejected_total, w.clamped_total,
	w.last_event_at, h.last_run_at AS last_poll_at, h.blocked_by_pid, h.status, h.status_detail,
	coalesce(g.fire_on, 'row') AS fire_on
FROM wm_catalog.trigger g
	LEFT JOIN wm_catalog.trigger_watermark w ON w.trigger_id = g.id
	CROSS JOIN LATERAL
		wm_catalog.trigger_status(g.id, g.poll_interval, coalesce(w.last_event_at, '-infinity')) h
WHERE g.id > 0 AND wm_catalog.may_see_trigger(g.id, g.source);
COMMENT ON VIEW @extschema@.wm_triggers IS
	'each polling trigger: its settings, watermark, totals and status';

CREATE OR REPLACE VIEW @extschema@.wm_dead_letters WITH (security_barrier) AS
SELECT l.id, s.relid AS stream, l.trigger_name,
	ARRAY(SELECT r.relid FROM wm_catalog.rollup r
		WHERE r.id = ANY (l.rollup_ids) AND (r.id = ANY (l.counted_in)) IS NOT TRUE ORDER BY r.id) AS rollups,
	l.reason, nullif(l.event_time, '-infinity') AS event_time, l.event, l.detail, l.recorded_at
FROM wm_catalog.dead_letter l
	LEFT JOIN wm_catalog.stream s ON s.id = l.stream_id AND s.id > 0
WHERE wm_catalog.owns(s.relid)
	OR l.trigger_name IN (SELECT g.name FROM wm_catalog.trigger g WHERE wm_catalog.owns_trigger(g.id));
COMMENT ON VIEW @extschema@.wm_dead_letters IS
	'the events and results that were set aside, with the reason; shown only to their owner';

CREATE OR REPLACE VIEW @extschema@.wm_workers AS SELECT * FROM wm_catalog.workers();
COMMENT ON VIEW @extschema@.wm_workers IS 'the background workers that serve a database now';


