-- Metrics. They are read from the views, so a role gets those of the objects that it may see.

CREATE OR REPLACE VIEW wm_catalog.metric AS
WITH streams AS MATERIALIZED (SELECT * FROM @extschema@.wm_streams),
	triggers AS MATERIALIZED (SELECT * FROM @extschema@.wm_triggers),
	statuses (status) AS (
		VALUES ('stopped'), ('failing'), ('behind'), ('dropping'), ('manual'), ('idle'), ('ok'))
SELECT 'watermark_stream_' || m.name AS name, m.help, s.stream::text AS stream,
	NULL AS trigger_name, NULL AS status, m.value
FROM streams s, LATERAL (VALUES
	('watermark_seconds', 'The watermark, as a Unix time.', extract(epoch FROM s.watermark)),
	('lag_seconds', 'The clock less the watermark.', extract(epoch FROM s.lag)),
	('events_total', 'Events ingested, whatever their verdict.', s.events_total),
	('on_time_total', 'Events counted in open windows.', s.on_time_total),
	('late_total', 'Events counted in a closed window.', s.late_total),
	('too_late_total', 'Events that came for a final window.', s.too_late_total),
	('future_total', 'Events too far ahead of the clock.', s.future_total),
	('invalid_total', 'Events with no usable time or id, or with keys too long.', s.invalid_total),
	('clamped_total', 'Times the watermark was ahead of the clock and set back.', s.clamped_total),
	('last_event_at_seconds', 'When events last arrived, as a Unix time.',
		extract(epoch FROM s.last_event_at)),
	('last_flush_at_seconds', 'When a flush last had work, as a Unix time.',
		extract(epoch FROM s.last_flush_at)),
	('blocked_by_pid', 'The process that holds the stream up.', s.blocked_by_pid),
	('ignored_changes_total', 'Stored rows updated or deleted without reaching the results.',
		s.ignored_changes_total),
	('changes_total', 'Updates and deletes of stored rows that were followed.', s.changes_total),
	('duplicate_total', 'Retries whose id had been counted already.', s.duplicate_total),
	('withheld_results', 'Result rows that could not be computed or written.', s.withheld_results)
) m (name, help, value)
WHERE m.value IS NOT NULL
UNION ALL
SELECT 'watermark_stream_status', '1 for the status of the stream, 0 for each other.',
	s.stream::text, NULL, x.status, (s.status = x.status)::integer
FROM streams s, statuses x
WHERE s.status IS NOT NULL
UNION ALL
SELECT 'watermark_trigger_' || m.name, m.help, NULL, t.trigger_name, NULL, m.value
FROM triggers t, LATERAL (VALUES
	('watermark_seconds', 'The watermark, as a Unix time.', extract(epoch FROM t.watermark)),
	('lag_seconds', 'The clock less the watermark.', extract(epoch FROM t.lag)),
	('delivered_total', 'Rows delivered.', t.delivered_total),
	('below_watermark_total', 'Rows that arrived behind the watermark, and were caught.',
		t.below_watermark_total),
	('event_time_rejected_total', 'Rows too far ahead of the clock to move the watermark.',
		t.event_time_rejected_total),
	('clamped_total', 'Times the watermark was ahead of the clock and set back.', t.clamped_total),
	('last_event_at_seconds', 'When rows last arrived, as a Unix time.',
		extract(epoch FROM t.last_event_at)),
	('last_poll_at_seconds', 'When the last poll began, as a Unix time.',
		extract(epoch FROM t.last_poll_at)),
	('blocked_by_pid', 'The process that holds the trigger up.', t.blocked_by_pid)
) m (name, help, value)
WHERE m.value IS NOT NULL
UNION ALL
SELECT 'watermark_trigger_status', '1 for the status of the trigger, 0 for each other.',
	NULL, t.trigger_name, x.status, (t.status = x.status)::integer
FROM triggers t, statuses x;
COMMENT ON VIEW wm_catalog.metric IS 'the samples of wm_metrics(), one a row, for an SQL exporter';

CREATE OR REPLACE FUNCTION wm_catalog.metric_label(name text, value text) RETURNS text
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
	RETURN name || '="' || pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(
		value, E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n') || '"';
COMMENT ON FUNCTION wm_catalog.metric_label(text, text) IS 'a label in Prometheus''s text format';

CREATE OR REPLACE FUNCTION @extschema@.wm_metrics() RETURNS text
	LANGUAGE sql STABLE PARALLEL RESTRICTED
	RETURN (
		SELECT coalesce(pg_catalog.string_agg(f.lines, '' ORDER BY f.name COLLATE pg_catalog."C"), '')
		FROM (
			SELECT m.name,
				pg_catalog.format(E'# HELP %1$s %2$s\n# TYPE %1$s %3$s\n', m.name, m.help,
					CASE WHEN m.name ~ '_total$' THEN 'counter' ELSE 'gauge' END)
				|| pg_catalog.string_agg(
					pg_catalog.format(E'%s{%s} %s\n', m.name, l.labels, pg_catalog.trim_scale(m.value)),
					'' ORDER BY l.labels COLLATE pg_catalog."C")
			FROM wm_catalog.metric m,
				pg_catalog.concat_ws(',', wm_catalog.metric_label('stream', m.stream),
					wm_catalog.metric_label('trigger_name', m.trigger_name),
					wm_catalog.metric_label('status', m.status)) l (labels)
			GROUP BY m.name, m.help
		) f (name, lines));
COMMENT ON FUNCTION @extschema@.wm_metrics() IS
	'the figures of wm_streams and wm_triggers in Prometheus''s text format';

