-- The windows that a trigger with fire_on has yet to look at: see src/flush/due.h.

CREATE TABLE wm_catalog.trigger_due (
	trigger_id integer NOT NULL,
	kind integer NOT NULL,
	first_start timestamptz NOT NULL,
	first_end timestamptz NOT NULL,
	last_end timestamptz NOT NULL,
	since bigint NOT NULL
) USING heap WITH (vacuum_truncate = off);
CREATE INDEX trigger_due_trigger ON wm_catalog.trigger_due (trigger_id, kind);
ALTER TABLE wm_catalog.trigger_due REPLICA IDENTITY FULL;
SELECT pg_catalog.pg_extension_config_dump('wm_catalog.trigger_due', '');
