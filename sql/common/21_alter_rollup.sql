-- An update makes this function again: see sql/update/15_functions.sql.

CREATE FUNCTION @extschema@.wm_alter_rollup(
	rollup regclass, retention interval = NULL, query text = NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_alter_rollup' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_alter_rollup IS
	'changes the retention or the query of a rollup, and mends its unique index';
