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
	on_change text = 'ignore',
	id_columns name[] = NULL,
	max_lag interval = '0')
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
	on_change text = NULL,
	id_columns name[] = NULL,
	max_lag interval = NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_alter_stream' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_alter_stream IS
	'changes the settings of a stream that are given and not NULL, and mends its triggers';

CREATE FUNCTION @extschema@.wm_create_rollup(
	name text,
	query text,
	size interval = NULL,
	slide interval = NULL,
	step interval = NULL,
	gap interval = NULL,
	time_zone text = 'UTC',
	shift interval = '0',
	retention interval = '0',
	backfill boolean = true,
	if_not_exists boolean = false,
	concurrently boolean = false,
	publish_every interval = '0',
	allowed_lateness interval = NULL,
	count_partly_late boolean = false)
	RETURNS regclass
	AS 'MODULE_PATHNAME', 'wm_sql_create_rollup' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_create_rollup IS
	'keeps the results of a query over a stream, by window, in a new table and its live view';

CREATE FUNCTION @extschema@.wm_alter_rollup(
	rollup regclass,
	retention interval = NULL,
	query text = NULL,
	publish_every interval = NULL,
	allowed_lateness interval = NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_alter_rollup' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_alter_rollup IS
	'changes the settings or the query of a rollup, and mends its unique index';

CREATE FUNCTION @extschema@.wm_create_trigger(
	name text,
	source regclass,
	time_column name,
	handler text = NULL,
	stream regclass = NULL,
	lookback interval = '5 minutes',
	max_skew interval = '1 hour',
	poll_interval interval = '250 milliseconds',
	poll_limit integer = 10000,
	key_columns name[] = NULL,
	start_at timestamptz = NULL,
	handler_timeout interval = '30 seconds',
	time_unit text = 'auto',
	time_zone text = 'UTC',
	if_not_exists boolean = false,
	fire_on text = 'row')
	RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_create_trigger' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_create_trigger IS
	'follows a table, view or foreign table by time, and hands each row once to a function or stream';
