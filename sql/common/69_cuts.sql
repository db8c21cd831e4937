-- What wm_rollups shows of a rollup that has its own allowed_lateness: see src/state/cuts.h.

CREATE FUNCTION wm_catalog.own_final_before(own_cuts bigint[], rollup_id integer) RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'wm_sql_own_final_before' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION wm_catalog.own_final_before IS
	'how far a rollup with its own allowed_lateness, or stacked on one, is final; NULL for any other';
