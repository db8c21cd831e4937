-- Polling triggers. src/storage/schema.c describes these tables to the library.
--
-- Each trigger also has an empty materialized view, wm_catalog.trigger_<id>. Its owner is the
-- trigger's creator, and a restore has finished once it is populated: see src/trigger/anchor.c.

CREATE TABLE wm_catalog.trigger (
	id integer CONSTRAINT trigger_pkey PRIMARY KEY,
	name text COLLATE pg_catalog."C" NOT NULL CONSTRAINT trigger_name UNIQUE,
	source regclass,         -- NULL while it is dropped
	source_schema name,      -- with the next: where to look for it to come back
	source_name name,
	time_column name NOT NULL,
	handler_schema name,     -- with the next: NULL when it delivers to a stream
	handler_name name,
	stream regclass,         -- NULL when it has a handler, and while the stream is dropped
	stream_schema name,
	stream_name name,
	fed_columns name[],      -- those of the stream that the source has, or had
	lookback interval NOT NULL,
	max_skew interval NOT NULL,
	poll_interval interval NOT NULL,
	poll_limit integer NOT NULL,
	key_columns name[],      -- as given: NULL for the default
	start_at timestamptz,
	handler_timeout interval NOT NULL,
	time_unit text NOT NULL,
	time_zone text NOT NULL,
	search_path text NOT NULL,
	identity_columns name[],          -- the key in use; NULL for a rollup without keys
	identity_types name[] NOT NULL,   -- the families of their types and the time's, see identity.c
	counts_repeats boolean NOT NULL,
	salt bigint NOT NULL,
	zone_rules bytea,
	fire_on text             -- NULL for 'row'
) USING heap;

-- Written only under the trigger's poll lock. "No time" is NULL.
CREATE TABLE wm_catalog.trigger_watermark (
	trigger_id integer CONSTRAINT trigger_watermark_pkey PRIMARY KEY,
	trigger_name text NOT NULL,
	watermark timestamptz,
	delivered_total bigint NOT NULL,
	below_watermark_total bigint NOT NULL,
	event_time_rejected_total bigint NOT NULL,
	clamped_total bigint NOT NULL,
	last_event_at timestamptz,
	recent bigint[] NOT NULL,
	version bigint NOT NULL,  -- the rest is explained in src/storage/trigger_rows.h
	reached timestamptz,
	reached_before timestamptz,
	floor timestamptz,
	next_floor timestamptz,
	writers bigint[] NOT NULL,
	resume_at timestamptz,
	resume_ties bigint NOT NULL,
	backlog_since timestamptz,
	remembered bigint NOT NULL,
	unswept bigint NOT NULL
) USING heap WITH (fillfactor = 50);

-- The identities of the rows taken at or above the floor, in packed blocks.
CREATE TABLE wm_catalog.trigger_delivered (
	trigger_id integer NOT NULL,
	last_time timestamptz NOT NULL,
	first_time timestamptz NOT NULL,
	id bigint NOT NULL,
	entries integer NOT NULL,
	data bytea NOT NULL,
	CONSTRAINT trigger_delivered_pkey PRIMARY KEY (trigger_id, last_time, first_time, id)
) USING heap WITH (toast_tuple_target = 8160, vacuum_truncate = off);
ALTER TABLE wm_catalog.trigger_delivered ALTER data SET STORAGE EXTERNAL;

-- The rows set aside after a failure.
CREATE TABLE wm_catalog.trigger_retry (
	trigger_id integer NOT NULL,
	retry_at timestamptz NOT NULL,
	event_time timestamptz NOT NULL,
	id bigint NOT NULL,
	failures integer NOT NULL,
	delivered_then bigint NOT NULL, -- delivered_total at its first failure
	below_watermark boolean NOT NULL,
	rejected boolean NOT NULL,
	error text NOT NULL,
	image jsonb NOT NULL,           -- each column's value as text
	CONSTRAINT trigger_retry_pkey PRIMARY KEY (trigger_id, retry_at, event_time, id)
) USING heap;

SELECT pg_catalog.pg_extension_config_dump('wm_catalog.trigger', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.trigger_watermark', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.trigger_delivered', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.trigger_retry', '');

CREATE FUNCTION @extschema@.wm_alter_trigger(
	name text,
	handler text = NULL,
	stream regclass = NULL,
	lookback interval = NULL,
	max_skew interval = NULL,
	poll_interval interval = NULL,
	poll_limit integer = NULL,
	key_columns name[] = NULL,
	handler_timeout interval = NULL,
	time_unit text = NULL,
	time_zone text = NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_alter_trigger' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_alter_trigger IS
	'changes the settings of a polling trigger that are given and not NULL';

CREATE FUNCTION @extschema@.wm_drop_trigger(name text) RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_drop_trigger' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_drop_trigger IS
	'drops a polling trigger, with its record of delivered rows and its dead letters';

CREATE FUNCTION @extschema@.wm_poll(name text = NULL) RETURNS bigint
	AS 'MODULE_PATHNAME', 'wm_sql_poll' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.wm_poll IS
	'delivers up to poll_limit rows of a trigger, or of each of the caller''s, and counts them';

-- Anyone may call the three above: they check rights on the source and on the trigger themselves.
