-- wm_definitions(). Its script leaves the settings of the session that runs it as they were.

CREATE OR REPLACE FUNCTION wm_catalog.format_call(function regproc, VARIADIC names_and_values text[])
	RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
	RETURN (
		SELECT pg_catalog.format(E'SELECT %s(\n%s    if_not_exists => true);\n', function,
			pg_catalog.string_agg(
				pg_catalog.format(E'    %s => %L,\n', names_and_values[i - 1], names_and_values[i]),
				'' ORDER BY i))
		FROM pg_catalog.generate_series(2, pg_catalog.cardinality(names_and_values), 2) i
		WHERE names_and_values[i] IS NOT NULL);
COMMENT ON FUNCTION wm_catalog.format_call(regproc, text[]) IS
	'a statement that calls a wm_create_* function with those arguments that are not NULL';

CREATE OR REPLACE FUNCTION wm_catalog.format_under(setting text, value text, statements text,
		saved_in text = 'wm_call')
	RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
	RETURN CASE WHEN value IS NULL OR statements IS NULL THEN statements ELSE pg_catalog.format(
		E'SELECT pg_catalog.set_config(%4$L, pg_catalog.current_setting(%1$L), false);\n'
		'SELECT pg_catalog.set_config(%1$L, %2$L, false);\n'
		'%3$s'
		'SELECT pg_catalog.set_config(%1$L, pg_catalog.current_setting(%4$L), false);\n',
		setting, value, statements, saved_in || '.' || setting) END;
COMMENT ON FUNCTION wm_catalog.format_under(text, text, text, text) IS
	'statements between others that change a setting, unless its value is NULL, and change it back';

CREATE OR REPLACE FUNCTION wm_catalog.renamed_columns(rollup regclass) RETURNS text[]
	AS 'MODULE_PATHNAME', 'wm_sql_renamed_columns' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION wm_catalog.renamed_columns(regclass) IS
	'the declared and the present name of each renamed column of a result table, or NULL';

CREATE OR REPLACE FUNCTION wm_catalog.rename_columns(rollup regclass, pairs text[]) RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_rename_columns' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION wm_catalog.rename_columns(regclass, text[]) IS
	'repeats what renamed_columns gave, in the columns that still have their declared names';

-- A stream may read a rollup's table, and a trigger either: hence the order of creation, triggers last.
-- One that feeds a stream with its own rows comes right after it, before any rollup has counted them.
CREATE OR REPLACE VIEW wm_catalog.definition WITH (security_barrier) AS
SELECT false AS is_trigger, s.id,
	wm_catalog.format_call('@extschema@.wm_create_stream',
		'stream', s.relid::text, 'time_column', s.time_column::text, 'delay', s.delay::text,
		'allowed_lateness', s.allowed_lateness::text, 'max_skew', s.max_skew::text,
		'idle_timeout', s.idle_timeout::text, 'flush_interval', s.flush_interval::text,
		'time_unit', s.time_unit, 'time_zone', s.time_zone, 'on_insert', s.on_insert,
		'on_bad_event', s.on_bad_event, 'dead_letter_retention', s.dead_letter_retention::text,
		'source_column', s.source_column::text, 'source_timeout', s.source_timeout::text,
		'max_jump', s.max_jump::text, 'jump_quorum', s.jump_quorum::text,
		'on_error', coalesce(s.on_error, 'raise'), 'on_change', coalesce(s.on_change, 'ignore'),
		'id_columns', s.id_columns::text, 'max_lag', nullif(s.max_lag, '0')::text)
	COLLATE pg_catalog."default" AS statements, s.id::numeric AS place
FROM wm_catalog.stream s
WHERE s.id > 0 AND wm_catalog.may_see(s.relid)
UNION ALL
SELECT false, r.id,
	CASE WHEN q.query IS NULL THEN
		pg_catalog.format(E'-- Rollup %s is left out: its live view is gone.\n',
			pg_catalog.to_json(r.relid::text))
	ELSE wm_catalog.format_under('search_path', nullif(r.search_path, 'public, pg_temp'),
		wm_catalog.format_call('@extschema@.wm_create_rollup',
			'name', r.relid::text, 'query', q.query, 'size', r.size::text, 'slide', r.slide::text,
			'step', r.step::text, 'gap', r.gap::text, 'time_zone', r.time_zone,
			'shift', r.shift::text, 'retention', r.retention::text,
			'publish_every', nullif(r.publish_every, '0')::text,
			'allowed_lateness', r.allowed_lateness::text,
			'count_partly_late', nullif(r.count_partly_late, false)::text))
		|| CASE WHEN q.renamed IS NULL THEN '' ELSE
			pg_catalog.format(E'SELECT wm_catalog.rename_columns(%L, %L);\n', r.relid, q.renamed) END
	END, r.id
FROM wm_catalog.rollup r
	JOIN wm_catalog.stream s ON s.id = r.stream_id
	CROSS JOIN LATERAL ROWS FROM (wm_catalog.rollup_query(r.live_view),
		wm_catalog.renamed_columns(r.relid)) q (query, renamed)
WHERE r.id > 0 AND (wm_catalog.may_see(r.relid) OR wm_catalog.owns(s.relid))
UNION ALL
SELECT true, g.id,
	CASE WHEN g.source IS NULL OR (g.stream IS NULL AND g.handler_name IS NULL) THEN
		pg_catalog.format(E'-- Trigger %s is left out: its source or its stream is gone.\n',
			pg_catalog.to_json(g.name))
	ELSE wm_catalog.format_under('role', nullif(pg_catalog.pg_get_userbyid(c.creator), CURRENT_USER),
		wm_catalog.format_under('search_path', nullif(g.search_path, 'public, pg_temp'),
			wm_catalog.format_call('@extschema@.wm_create_trigger',
				'name', g.name, 'source', g.source::text, 'time_column', g.time_column::text,
				'handler', pg_catalog.quote_ident(g.handler_schema) || '.'
					|| pg_catalog.quote_ident(g.handler_name),
				'stream', g.stream::text, 'lookback', g.lookback::text,
				'max_skew', g.max_skew::text, 'poll_interval', g.poll_interval::text,
				'poll_limit', g.poll_limit::text, 'key_columns', g.key_columns::text,
				'start_at', g.start_at::text, 'handler_timeout', g.handler_timeout::text,
				'time_unit', g.time_unit, 'time_zone', g.time_zone, 'fire_on', nullif(g.fire_on, 'row'))))
	END COLLATE pg_catalog."default",
	(SELECT s.id + 0.5 FROM wm_catalog.stream s WHERE s.relid = g.stream AND s.relid = g.source)
FROM wm_catalog.trigger g
	CROSS JOIN LATERAL wm_catalog.trigger_creator(g.id) c (creator)
WHERE g.id > 0 AND wm_catalog.may_see_trigger(g.id, g.source);
COMMENT ON VIEW wm_catalog.definition IS 'the parts of wm_definitions(), one an object';

CREATE OR REPLACE FUNCTION @extschema@.wm_definitions() RETURNS text
	LANGUAGE sql STABLE PARALLEL RESTRICTED
	SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres
	SET TimeZone = 'UTC' SET extra_float_digits = 3 SET standard_conforming_strings = on
	RETURN (
		SELECT coalesce(wm_catalog.format_under('search_path', 'public',
			pg_catalog.string_agg(E'\n' || d.statements, '' ORDER BY d.place, d.id) || E'\n',
			'wm_script'), '')
		FROM wm_catalog.definition d);
COMMENT ON FUNCTION @extschema@.wm_definitions() IS
	'the SQL that declares every stream, rollup and trigger that the current role may see';

