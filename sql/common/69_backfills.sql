-- What wm_rollups shows of a concurrent backfill: see src/storage/backfills.h.

CREATE FUNCTION wm_catalog.backfill_progress(backfills bigint[], rollup_id integer) RETURNS float8
	AS 'MODULE_PATHNAME', 'wm_sql_backfill_progress' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.backfill_progress IS
	'how much of a rollup''s backfill is done, from 0 to 1';

CREATE FUNCTION wm_catalog.whole_through(backfills bigint[], rollup_id integer) RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'wm_sql_whole_through' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.whole_through IS
	'the time up to which a rollup has counted the stored rows; infinity once it is backfilled';
