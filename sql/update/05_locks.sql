-- Readers lock a view before its tables, and writers lock the tables in any order. So take every
-- lock now, and let go of them all whenever one is slow to come, before anyone finds a deadlock.
DO $$
DECLARE
	patience interval := pg_catalog.current_setting('lock_timeout');
	began timestamptz := pg_catalog.clock_timestamp();
	saved text := pg_catalog.current_setting('lock_timeout');
	relations text := (
		SELECT pg_catalog.string_agg(c.oid::regclass::text, ', ' ORDER BY c.relkind DESC, c.oid)
		FROM pg_catalog.pg_depend d
			JOIN pg_catalog.pg_class c ON c.oid = d.objid AND c.relkind IN ('v', 'r')
			JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'watermark'
		WHERE d.classid = 'pg_catalog.pg_class'::regclass AND d.deptype = 'e');
	tables text := (
		SELECT pg_catalog.string_agg(c.oid::regclass::text, ', ')
		FROM (SELECT relid FROM wm_catalog.stream UNION SELECT relid FROM wm_catalog.rollup) t
			JOIN pg_catalog.pg_class c ON c.oid = t.relid);
BEGIN
	PERFORM pg_catalog.set_config('lock_timeout', '20ms', true);
	LOOP
		BEGIN
			IF tables IS NOT NULL THEN
				EXECUTE 'LOCK ' || tables || ' IN SHARE ROW EXCLUSIVE MODE';
			END IF;
			EXECUTE 'LOCK ' || relations;
			EXIT;
		EXCEPTION WHEN lock_not_available THEN
			IF patience > '0' AND pg_catalog.clock_timestamp() - began > patience THEN
				RAISE;
			END IF;
			PERFORM pg_catalog.pg_sleep(0.05);
		END;
	END LOOP;
	PERFORM pg_catalog.set_config('lock_timeout', saved, true);
END
$$;

