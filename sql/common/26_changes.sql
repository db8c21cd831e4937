-- Changes to stored rows: see src/ingest/changes.c and src/storage/caveats.h.

CREATE TABLE wm_catalog.caveat (
	rollup_id integer,
	kind integer,
	span_end timestamptz,
	span_start timestamptz,
	CONSTRAINT caveat_pkey PRIMARY KEY (rollup_id, kind, span_end)
) USING heap;
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.caveat', '');

CREATE FUNCTION wm_catalog.capture_insert(new_table oid) RETURNS boolean
	AS 'MODULE_PATHNAME', 'wm_sql_capture_insert' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.capture_insert IS
	'the condition of an ordinary table''s wm_store trigger: ingests the row, and is always false';

CREATE FUNCTION wm_catalog.capture_update(old_table oid) RETURNS boolean
	AS 'MODULE_PATHNAME', 'wm_sql_capture_update' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.capture_update IS
	'the condition of a stream''s wm_updated trigger: records the change, and is always false';

CREATE FUNCTION wm_catalog.capture_delete(old_table oid) RETURNS boolean
	AS 'MODULE_PATHNAME', 'wm_sql_capture_delete' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.capture_delete IS
	'the condition of a stream''s wm_deleted trigger: records the change, and is always false';

CREATE FUNCTION wm_catalog.add_missing_triggers() RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_add_missing_triggers' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.add_missing_triggers IS
	'gives the tables of streams and rollups the SQL triggers that 0.1.0 did not make';
REVOKE ALL ON FUNCTION wm_catalog.add_missing_triggers FROM PUBLIC;

CREATE FUNCTION @extschema@.wm_purge(stream regclass, before timestamptz) RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_purge' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_purge IS
	'deletes the stored rows from before a time, keeps their results, and returns their number';

CREATE FUNCTION wm_catalog.is_before(stream regclass, value anyelement, before timestamptz)
	RETURNS boolean
	AS 'MODULE_PATHNAME', 'wm_sql_is_before' LANGUAGE C STABLE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.is_before IS
	'whether a value of a stream''s time column is valid, and stands for an instant before another';

CREATE FUNCTION wm_catalog.capture_truncate() RETURNS trigger
	AS 'MODULE_PATHNAME', 'wm_sql_capture_truncate' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.capture_truncate IS
	'refuses or follows a TRUNCATE of a stream''s table, as its on_change says';

-- To find the letter of a row that has changed.
CREATE INDEX dead_letter_event_time ON wm_catalog.dead_letter (stream_id, event_time);
