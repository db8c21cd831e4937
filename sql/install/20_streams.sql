-- Streams and rollups. Anyone may call these functions: each checks the rights on its table.

CREATE FUNCTION @extschema@.wm_reset(stream regclass) RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_reset' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_reset IS
	'forgets the state, totals, dead letters and results of a stream';

CREATE FUNCTION @extschema@.wm_drop_stream(stream regclass, cascade boolean = false) RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_drop_stream' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_drop_stream IS
	'makes a stream a plain table again; cascade drops its rollups and the triggers that feed it';

CREATE FUNCTION @extschema@.wm_drop_rollup(rollup regclass, drop_table boolean = false) RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_drop_rollup' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_drop_rollup IS
	'drops a rollup and its live view, and if asked its result table';

CREATE FUNCTION @extschema@.wm_flush(stream regclass = NULL, force boolean = false) RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_flush' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_flush IS
	'takes in the events of a stream, or of all the caller''s, and counts the result rows written';

CREATE FUNCTION @extschema@.wm_advance(stream regclass, watermark timestamptz) RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_advance' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_advance IS
	'moves a watermark forward, at most to the clock, and flushes';

CREATE FUNCTION @extschema@.wm_rewind(stream regclass, watermark timestamptz) RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_rewind' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_rewind IS 'takes a watermark back, to undo a jump';

CREATE FUNCTION @extschema@.wm_refresh(
	rollup regclass, since timestamptz, until timestamptz, force boolean = false)
	RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_refresh' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_refresh IS
	'computes the windows that overlap [since, until) again from the stored rows';

CREATE FUNCTION @extschema@.wm_redrive(ids bigint[] = NULL) RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_redrive' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_redrive IS
	'tries dead letters again, and removes and counts those that succeed';

CREATE FUNCTION @extschema@.wm_discard(ids bigint[]) RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_discard' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_discard IS 'deletes dead letters for good, and counts them';

CREATE FUNCTION wm_catalog.live_rows(rollup regclass) RETURNS SETOF record
	AS 'MODULE_PATHNAME', 'wm_sql_live_rows' LANGUAGE C STABLE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.live_rows IS
	'the rows that a live view adds to its result table, and the ctids of those that they replace';
