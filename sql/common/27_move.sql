
CREATE FUNCTION @extschema@.wm_move_stream(stream regclass, target regclass) RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_move_stream' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_move_stream IS
	'moves a stream with all of its state to another table, whose rows are taken as counted';
