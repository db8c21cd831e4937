-- Erasing a customer: see src/command/erase.c.

CREATE FUNCTION @extschema@.wm_erase(stream regclass, match jsonb) RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_erase' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_erase(regclass, jsonb) IS
	'removes the stored rows, dead letters, sources and groups that have these column values; returns the result rows removed';
