-- The functions that take settings. An update makes them again: see sql/update/15_functions.sql.

CREATE FUNCTION @extschema@.wm_create_stream(
	stream regclass,
	time_column name,
	delay interval = '5 seconds',
	allowed_lateness interval = '7 days',
	max_skew interval = '1 hour',
	idle_timeout interval = '5 seconds',
	flush_interval interval = '1 second',
	time_unit text = 'auto',
	time_zone text = 'UTC',
	on_insert text = 'store',
	on_bad_event text = 'keep',
	dead_letter_retention interval = '0',
	source_column name = NULL,
	source_timeout interval = '1 minute',
	max_jump interval = '0',
	jump_quorum integer = 10,
	if_not_exists boolean = false,
	on_error text = 'raise',
	id_columns name[] = NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_create_stream' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_create_stream IS
	'makes a table a stream of events, timed by one of its columns';

CREATE FUNCTION @extschema@.wm_alter_stream(
	stream regclass,
	delay interval = NULL,
	allowed_lateness interval = NULL,
	max_skew interval = NULL,
	idle_timeout interval = NULL,
	flush_interval interval = NULL,
	time_unit text = NULL,
	time_zone text = NULL,
	on_insert text = NULL,
	on_bad_event text = NULL,
	dead_letter_retention interval = NULL,
	source_timeout interval = NULL,
	max_jump interval = NULL,
	jump_quorum integer = NULL,
	on_error text = NULL,
	id_columns name[] = NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_alter_stream' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_alter_stream IS
	'changes the settings of a stream that are given and not NULL, and mends its triggers';

