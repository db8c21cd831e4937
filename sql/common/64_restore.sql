
-- Restores, and tools that turn triggers off and on: see src/catalog/restore.h.

CREATE FUNCTION wm_catalog.watch_restore() RETURNS trigger
	AS 'MODULE_PATHNAME', 'wm_sql_watch_restore' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.watch_restore() IS
	'notes that a dump''s state is being loaded, and refuses to mix it with other state';
REVOKE ALL ON FUNCTION wm_catalog.watch_restore() FROM PUBLIC;

DO $$
DECLARE
	name text;
BEGIN
	FOREACH name IN ARRAY ARRAY['stream', 'stream_state', 'rollup', 'journal', 'pane', 'block',
		'published_window', 'session', 'source', 'dead_letter', 'caveat', 'counted_id']
	LOOP
		EXECUTE pg_catalog.format($sql$
			CREATE TRIGGER watch_restore BEFORE INSERT ON wm_catalog.%1$I
				FOR EACH STATEMENT EXECUTE FUNCTION wm_catalog.watch_restore();
			ALTER TABLE wm_catalog.%1$I ENABLE ALWAYS TRIGGER watch_restore
			$sql$, name);
	END LOOP;
END
$$;
