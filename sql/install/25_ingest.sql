-- Ingest. Anyone may call these functions: each checks for INSERT on the stream's table.

CREATE TYPE @extschema@.wm_verdict AS ENUM (
	'on_time', 'late', 'too_late', 'future', 'invalid', 'duplicate');
COMMENT ON TYPE @extschema@.wm_verdict IS 'what became of an event';

CREATE FUNCTION @extschema@.wm_ingest(stream regclass, VARIADIC "any")
	RETURNS @extschema@.wm_verdict
	AS 'MODULE_PATHNAME', 'wm_sql_ingest' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_ingest(regclass, "any") IS
	'counts one event, given as values in column order, without storing it';

CREATE FUNCTION @extschema@.wm_ingest(event record) RETURNS @extschema@.wm_verdict
	AS 'MODULE_PATHNAME', 'wm_sql_ingest_record' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_ingest(record) IS
	'counts one event, given as a row of the stream''s table, without storing it';

CREATE FUNCTION @extschema@.wm_ingest_json(stream regclass, events jsonb) RETURNS jsonb
	AS 'MODULE_PATHNAME', 'wm_sql_ingest_json' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_ingest_json IS
	'counts a JSON object, or an array of them, and returns the number of each verdict';

CREATE FUNCTION wm_catalog.ingest_step(internal, regclass, VARIADIC "any") RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_sql_ingest_step' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.ingest_step IS 'the transition function of wm_ingest_agg';

CREATE FUNCTION wm_catalog.ingest_record_step(internal, record) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_sql_ingest_record_step' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.ingest_record_step IS
	'the transition function of wm_ingest_agg for rows';

CREATE FUNCTION wm_catalog.ingest_final(internal) RETURNS jsonb
	AS 'MODULE_PATHNAME', 'wm_sql_ingest_final' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.ingest_final IS 'the final function of wm_ingest_agg';

CREATE AGGREGATE @extschema@.wm_ingest_agg(stream regclass, VARIADIC "any") (
	SFUNC = wm_catalog.ingest_step, STYPE = internal, SSPACE = 40,
	FINALFUNC = wm_catalog.ingest_final, PARALLEL = UNSAFE);
COMMENT ON AGGREGATE @extschema@.wm_ingest_agg(regclass, "any") IS
	'wm_ingest for each row; returns the number of each verdict';

CREATE AGGREGATE @extschema@.wm_ingest_agg(event record) (
	SFUNC = wm_catalog.ingest_record_step, STYPE = internal, SSPACE = 40,
	FINALFUNC = wm_catalog.ingest_final, PARALLEL = UNSAFE);
COMMENT ON AGGREGATE @extschema@.wm_ingest_agg(record) IS
	'wm_ingest for each row of the stream''s type; returns the number of each verdict';

CREATE FUNCTION wm_catalog.capture(event record) RETURNS boolean
	AS 'MODULE_PATHNAME', 'wm_sql_capture' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.capture IS
	'the condition of a stream''s wm_store trigger: ingests the row, and is always false';

CREATE FUNCTION wm_catalog.consume() RETURNS trigger
	AS 'MODULE_PATHNAME', 'wm_sql_consume' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.consume IS 'ingests a row in place of storing it';
