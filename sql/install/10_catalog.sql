CREATE FUNCTION wm_catalog.require_preload() RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_require_preload' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.require_preload() IS
	'raises an error unless the library is in shared_preload_libraries';
SELECT wm_catalog.require_preload();

-- src/storage/schema.c describes these tables to the library.
--
-- Once the first stream or trigger exists, each table holds a marker row whose key is 0. A
-- restore has loaded a table when its marker is there. "No time" is -infinity, "never" infinity.

CREATE SEQUENCE wm_catalog.object_id AS integer;

CREATE TABLE wm_catalog.stream (
	id integer CONSTRAINT stream_pkey PRIMARY KEY,
	relid regclass CONSTRAINT stream_relid UNIQUE,
	time_column name,
	delay interval,
	allowed_lateness interval,
	max_skew interval,
	idle_timeout interval,
	flush_interval interval,
	time_unit text,
	time_zone text,
	on_insert text,
	on_bad_event text,
	dead_letter_retention interval,
	source_column name,
	source_timeout interval,
	max_jump interval,
	jump_quorum integer,
	on_error text,
	id_columns name[],
	id_types name[],
	on_change text,
	max_lag interval
) USING heap;

CREATE TABLE wm_catalog.stream_state (
	stream_id integer CONSTRAINT stream_state_pkey PRIMARY KEY,
	flush_id bigint,
	version bigint,
	watermark timestamptz,
	final_cut timestamptz,
	next_close timestamptz,
	writer_epoch bigint,
	epoch_cut timestamptz,
	final_before timestamptz,
	due_at timestamptz,
	newest timestamptz[],
	on_time_total bigint,
	late_total bigint,
	too_late_total bigint,
	future_total bigint,
	invalid_total bigint,
	clamped_total bigint,
	recent bigint[],
	last_event_at timestamptz,
	last_flush_at timestamptz,
	unread bigint[],
	firm_watermark timestamptz,
	expired bigint[],
	ignored_changes_total bigint,
	duplicate_total bigint,
	forgotten_ids bigint[],
	changes_total bigint,
	backfills bigint[],
	awaited_writers bigint[],
	own_cuts bigint[],
	published_early bigint[],
	dormant_sources bigint[],
	fronts bigint[]
) USING heap WITH (fillfactor = 50);

CREATE TABLE wm_catalog.rollup (
	id integer CONSTRAINT rollup_pkey PRIMARY KEY,
	stream_id integer,
	relid regclass CONSTRAINT rollup_relid UNIQUE,
	live_view regclass,
	size interval,
	slide interval,
	step interval,
	gap interval,
	time_zone text,
	shift interval,
	retention interval,
	sealed_before timestamptz,
	sealed_from timestamptz,
	sealed_to timestamptz,
	search_path text,
	layouts bytea,
	zone_rules bytea,
	imported_before timestamptz,
	longest_import bigint,
	publish_every interval,
	allowed_lateness interval,
	count_partly_late boolean
) USING heap;
CREATE INDEX rollup_stream ON wm_catalog.rollup (stream_id, id);

CREATE TABLE wm_catalog.journal (
	stream_id integer,
	writer bigint,
	written_at timestamptz,
	data bytea
) USING heap WITH (toast_tuple_target = 8160, vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX journal_stream ON wm_catalog.journal (stream_id, writer);

CREATE TABLE wm_catalog.pane (
	rollup_id integer,
	pane_start timestamptz,
	pane_end timestamptz,
	last_end timestamptz,
	next_end timestamptz,
	events bigint,
	unstored boolean,
	changed_by bigint,
	changed_at timestamptz,
	CONSTRAINT pane_pkey PRIMARY KEY (rollup_id, pane_start)
) USING heap WITH (fillfactor = 70);
CREATE INDEX pane_due ON wm_catalog.pane (rollup_id, next_end);

CREATE TABLE wm_catalog.block (
	rollup_id integer,
	pane_start timestamptz,
	run bigint,
	id bigint,
	hash_from bigint,
	hash_to bigint,
	changed_by bigint,
	groups integer,
	bytes integer,
	data bytea,
	CONSTRAINT block_pkey PRIMARY KEY (rollup_id, pane_start, run, id)
) USING heap WITH (toast_tuple_target = 8160, vacuum_truncate = off, toast.vacuum_truncate = off);

CREATE TABLE wm_catalog.published_window (
	rollup_id integer,
	window_end timestamptz,
	window_start timestamptz,
	published_by bigint,
	events bigint,
	unstored boolean,
	CONSTRAINT published_window_pkey PRIMARY KEY (rollup_id, window_end, window_start)
) USING heap;

CREATE TABLE wm_catalog.session (
	rollup_id integer,
	hash bigint,
	session_start timestamptz,
	session_end timestamptz,
	next_end timestamptz,
	forget_at timestamptz,
	events bigint,
	unstored boolean,
	changed_at timestamptz,
	published timestamptz[],
	key bytea,
	data bytea,
	layers bigint[]
) USING heap;
CREATE INDEX session_group ON wm_catalog.session (rollup_id, hash, session_end);
CREATE INDEX session_due ON wm_catalog.session (rollup_id, next_end);
CREATE INDEX session_expiry ON wm_catalog.session (rollup_id, forget_at, session_end);

CREATE TABLE wm_catalog.source (
	stream_id integer,
	key bytea,
	label text,
	newest timestamptz[],
	seen_at timestamptz,
	dormant bigint DEFAULT 0
) USING heap WITH (fillfactor = 50);
CREATE INDEX source_stream ON wm_catalog.source (stream_id, dormant);

CREATE TABLE wm_catalog.dead_letter (
	id bigint CONSTRAINT dead_letter_pkey PRIMARY KEY,
	stream_id integer,
	trigger_name text,
	rollup_ids integer[],
	reason text,
	event_time timestamptz,
	event jsonb,
	detail text,
	recorded_at timestamptz,
	stored boolean,
	everywhere boolean,
	counted_in integer[],
	withheld_by integer,
	window_end timestamptz,
	group_hash bigint,
	group_key bytea,
	exact jsonb,
	holds_id boolean,
	shrinks integer[],
	time_reading bigint DEFAULT 0
) USING heap;
CREATE INDEX dead_letter_stream ON wm_catalog.dead_letter (stream_id, recorded_at);
CREATE INDEX dead_letter_window ON wm_catalog.dead_letter (withheld_by, window_end, group_hash);

-- Packed state is too dense to repay compression.
ALTER TABLE wm_catalog.journal ALTER data SET STORAGE EXTERNAL;
ALTER TABLE wm_catalog.block ALTER data SET STORAGE EXTERNAL;

-- So that a FOR ALL TABLES publication can carry the tables without a key.
ALTER TABLE wm_catalog.journal REPLICA IDENTITY FULL;
ALTER TABLE wm_catalog.session REPLICA IDENTITY FULL;
ALTER TABLE wm_catalog.source REPLICA IDENTITY FULL;

SELECT pg_catalog.pg_extension_config_dump('wm_catalog.object_id', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.stream', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.stream_state', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.rollup', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.journal', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.pane', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.block', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.published_window', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.session', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.source', '');
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.dead_letter', '');

