\set ECHO none
-- Work that writes to every table of wm_catalog, for the tests of those tables. It needs stream.sql.
CREATE VIEW our_tables AS
SELECT oid::regclass AS name FROM pg_class WHERE relnamespace = 'wm_catalog'::regnamespace AND relkind = 'r';

-- Starts again, and leaves events in the journal, a dead letter and a row set aside.
CREATE PROCEDURE workload() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_drop_trigger(trigger_name) FROM wm_triggers WHERE trigger_name = 'jobs';
    CALL fresh($s$allowed_lateness => '20 s'$s$, source => 'key');
    CALL add_rollup('visits', $s$gap => '5 s'$s$);
    COMMIT;
    FOR i IN 0 .. 9 LOOP
        INSERT INTO events VALUES (t(i * 6), 'a', 1), (t(i * 6 + 1), 'a', 1), (t(greatest(i * 6 - 12, 0)), 'a', 1);
        COMMIT;
        PERFORM wm_flush('events');
        COMMIT;
    END LOOP;
    INSERT INTO events VALUES (NULL, 'kept', 1), (NULL, 'discarded', 1), (t(59), 'a', 1);
    COMMIT;
    PERFORM wm_discard(array_agg(id)) FROM wm_dead_letters WHERE event ->> 'key' = 'discarded';

    CREATE TABLE jobs (id integer PRIMARY KEY, ts timestamptz);
    CREATE TABLE done (id integer);
    CREATE FUNCTION do_job(job jobs) RETURNS void LANGUAGE sql AS 'INSERT INTO done VALUES (job.id + 0 / (job.id - 2))';
    PERFORM wm_create_trigger('jobs', 'jobs', 'ts', 'do_job', poll_interval => '0');
    PERFORM wm_alter_trigger('jobs', poll_limit => 100);
    FOR i IN 1 .. 4 LOOP
        INSERT INTO jobs VALUES (i, t(0));
        COMMIT;
        PERFORM wm_poll('jobs');
        COMMIT;
    END LOOP;
END $$;

-- After it, 31 events are counted in each rollup, one is a dead letter, and jobs 1, 3 and 4 are done.
CREATE FUNCTION outcome(OUT counted numeric, OUT in_sessions numeric, OUT letters bigint, OUT done integer[])
LANGUAGE plpgsql AS $$
BEGIN
    SELECT (SELECT sum(n) FROM r_live), (SELECT sum(n) FROM visits_live), (SELECT count(*) FROM scratch.letters),
           ARRAY(SELECT id FROM scratch.done ORDER BY id)
    INTO counted, in_sessions, letters, done;
END $$;

-- A statement for each of the tables, with the table in the place of %1$s, its bare name in that of
-- %2$s and its first column in that of %3$s.
CREATE FUNCTION statements(template text) RETURNS TABLE (name regclass, statement text) LANGUAGE sql
BEGIN ATOMIC
    SELECT name, format(template, name, relname, quote_ident(attname))
    FROM our_tables JOIN pg_class c ON c.oid = name JOIN pg_attribute ON attrelid = name AND attnum = 1
    ORDER BY relname;
END;

-- Runs those statements.
CREATE PROCEDURE for_each_table(template text) LANGUAGE plpgsql AS $$
DECLARE
    command text;
BEGIN
    FOREACH command IN ARRAY ARRAY(SELECT statement FROM statements(template)) LOOP
        EXECUTE command;
    END LOOP;
END $$;
\set ECHO all
