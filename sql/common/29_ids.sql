-- The ids of counted events, for streams with id_columns: see src/storage/ids.h.

CREATE TABLE wm_catalog.counted_id (
	stream_id integer,
	id bytea,
	event_time timestamptz,
	CONSTRAINT counted_id_pkey PRIMARY KEY (id, stream_id)
) USING heap WITH (vacuum_truncate = off);
CREATE INDEX counted_id_time ON wm_catalog.counted_id (stream_id, event_time);
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.counted_id', '');
