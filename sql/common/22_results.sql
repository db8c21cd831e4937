CREATE FUNCTION wm_catalog.follow_results() RETURNS trigger
	AS 'MODULE_PATHNAME', 'wm_sql_follow_results' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.follow_results() IS
	'tells a rollup of an INSERT into its result table, or of a TRUNCATE';
GRANT EXECUTE ON FUNCTION wm_catalog.follow_results() TO PUBLIC;

