-- Only a superuser can write the tables of wm_catalog by SQL, since they say whose code runs as whom.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\i :top/sql/include/workload.sql

CALL workload();
CREATE ROLE regress_wm_writer IN ROLE pg_write_all_data, pg_read_all_data;
CREATE ROLE regress_wm_grantee;
GRANT USAGE, CREATE ON SCHEMA scratch TO regress_wm_writer, regress_wm_grantee;
GRANT SELECT ON our_tables TO regress_wm_grantee;
CALL for_each_table('GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON %s TO regress_wm_grantee');

-- The kinds of statement that some table does not refuse for lack of rights.
CREATE FUNCTION unrefused() RETURNS TABLE (kind text, tables bigint) LANGUAGE sql
BEGIN ATOMIC
    SELECT split_part(template, ' ', 1), count(*)
    FROM unnest(ARRAY[
        'INSERT INTO %1$s SELECT * FROM %1$s',
        'UPDATE %1$s SET %3$s = %3$s',
        'DELETE FROM %1$s',
        'MERGE INTO %1$s USING (SELECT) one ON true WHEN MATCHED THEN DELETE',
        'TRUNCATE %1$s']) template, statements(template)
    WHERE refusal(statement) !~ '^42501 '
    GROUP BY 1 ORDER BY 1;
END;

-- A member of pg_write_all_data names its own function as the handler of a superuser's trigger.
SET ROLE regress_wm_writer;
CREATE FUNCTION mine(job jobs) RETURNS void LANGUAGE sql AS 'INSERT INTO done VALUES (-1)';
SELECT left(refusal($$UPDATE wm_catalog.trigger SET handler_name = 'mine' WHERE name = 'jobs'$$), 5) AS sqlstate;
SELECT * FROM unrefused();

-- COPY from the client, and then into each table from a program, which needs no line of input here.
\set VERBOSITY sqlstate
BEGIN;
COPY wm_catalog.stream (id) FROM stdin;
999
\.
ROLLBACK;
\set VERBOSITY default
RESET ROLE;
BEGIN;
GRANT pg_execute_server_program TO regress_wm_writer;
SET LOCAL ROLE regress_wm_writer;
SELECT name AS takes_copy FROM statements($$COPY %1$s (%3$s) FROM PROGRAM 'echo 999'$$) WHERE refusal(statement) !~ '^42501 ';
ROLLBACK;

-- A grant on the tables makes no difference.
SET ROLE regress_wm_grantee;
SELECT * FROM unrefused();

-- Nor does being called from a poll, which writes those tables itself, and which a superuser runs.
SET ROLE regress_wm_writer;
CREATE TABLE own (id integer PRIMARY KEY, ts timestamptz);
CREATE TABLE attempts (sqlstate text);
CREATE FUNCTION attempt(r own) RETURNS void LANGUAGE sql AS $$
    INSERT INTO attempts SELECT left(refusal('UPDATE wm_catalog.trigger SET poll_limit = 1'), 5)
$$;
SELECT wm_create_trigger('own', 'own', 'ts', 'attempt', poll_interval => '0');
INSERT INTO own VALUES (1, t(0));
RESET ROLE;
SELECT wm_poll('own');
TABLE attempts;

-- The role can still ingest, and that writes to the journal and the dead letters.
SET ROLE regress_wm_writer;
INSERT INTO events VALUES (t(59), 'a', 1), (NULL, 'a', 1);
RESET ROLE;
SELECT * FROM outcome();

-- A superuser can still edit a watermark.
UPDATE wm_catalog.trigger_watermark SET watermark = t(-60) WHERE trigger_name = 'jobs';
SELECT seconds(watermark) FROM wm_triggers WHERE trigger_name = 'jobs';
UPDATE wm_catalog.stream_state SET watermark = t(50)
WHERE stream_id = (SELECT id FROM wm_catalog.stream WHERE relid = 'events'::regclass);
SELECT watermark FROM totals;

SELECT wm_drop_trigger('jobs'), wm_drop_trigger('own');
DROP SCHEMA scratch CASCADE;
DROP OWNED BY regress_wm_writer, regress_wm_grantee;
DROP ROLE regress_wm_writer, regress_wm_grantee;
