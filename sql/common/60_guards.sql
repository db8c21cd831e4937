-- Only superusers can write wm_catalog by SQL. The row trigger is for logical replication, which
-- fires no statement trigger.

CREATE FUNCTION wm_catalog.guard() RETURNS trigger
	AS 'MODULE_PATHNAME', 'wm_sql_guard_catalog' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.guard() IS 'refuses a write by anyone but a superuser';
REVOKE ALL ON FUNCTION wm_catalog.guard() FROM PUBLIC;

DO $$
DECLARE
	name text;
BEGIN
	FOREACH name IN ARRAY ARRAY['stream', 'stream_state', 'rollup', 'journal', 'pane', 'block',
		'published_window', 'session', 'source', 'dead_letter', 'caveat', 'counted_id', 'trigger',
		'trigger_watermark', 'trigger_delivered', 'trigger_retry', 'trigger_due']
	LOOP
		EXECUTE pg_catalog.format($sql$
			CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON wm_catalog.%1$I
				FOR EACH STATEMENT EXECUTE FUNCTION wm_catalog.guard();
			CREATE TRIGGER guard_row BEFORE INSERT OR UPDATE OR DELETE ON wm_catalog.%1$I
				FOR EACH ROW EXECUTE FUNCTION wm_catalog.guard();
			ALTER TABLE wm_catalog.%1$I ENABLE ALWAYS TRIGGER guard, ENABLE ALWAYS TRIGGER guard_row
			$sql$, name);
	END LOOP;
END
$$;

