-- Only a stream's own triggers count rows, within the writer's rights, and they stay enabled.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CREATE ROLE regress_wm_stranger;
GRANT ALL ON SCHEMA scratch TO regress_wm_stranger;
SELECT CASE WHEN current_setting('server_version_num')::integer >= 180000 THEN 'VIRTUAL' ELSE 'STORED' END AS kind \gset
CALL fresh(columns => 'ts timestamptz, key text, value integer GENERATED ALWAYS AS (length(key)) ' || :'kind');

-- A role with no right on the stream, from a table of its own.
SET ROLE regress_wm_stranger;
CREATE TABLE mine (ts timestamptz, key text, value integer);
CREATE FUNCTION forged(ts timestamptz, key text) RETURNS events LANGUAGE sql IMMUTABLE AS 'SELECT ts, key, 1';
BEGIN;
PREPARE locks AS DELETE FROM events;
SELECT refusals($$%s; INSERT INTO mine VALUES (t(1), 'forged')$$,
    'CREATE TRIGGER wm_store AFTER INSERT ON mine FOR EACH ROW WHEN (wm_catalog.capture(forged(NEW.ts, NEW.key))) EXECUTE FUNCTION wm_catalog.consume()',
    'CREATE TRIGGER zz_wm_consume BEFORE INSERT ON mine FOR EACH ROW EXECUTE FUNCTION wm_catalog.consume()',
    'CREATE RULE x AS ON INSERT TO mine DO ALSO SELECT wm_catalog.capture(forged(NEW.ts, NEW.key))',
    'ALTER TABLE mine ADD CHECK (wm_catalog.capture(forged(ts, key)))',
    'ALTER TABLE mine ADD x boolean DEFAULT wm_catalog.capture(forged(t(1), ''a''))',
    'ALTER TABLE mine ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY x ON mine WITH CHECK (wm_catalog.capture(forged(ts, key)))',
    'CREATE FUNCTION lie(events) RETURNS boolean IMMUTABLE RETURN wm_catalog.capture($1); CREATE INDEX ON mine (lie(forged(ts, key)))');
ROLLBACK;
RESET ROLE;

-- A second trigger on the stream's own table.
CREATE FUNCTION wrapped(events) RETURNS boolean RETURN wm_catalog.capture($1);
SELECT refusals($$CREATE %s EXECUTE FUNCTION wm_catalog.consume(); INSERT INTO events VALUES (t(1), 'a'); UPDATE events SET ts = ts$$,
    'TRIGGER x AFTER INSERT ON events FOR EACH ROW WHEN (wm_catalog.capture(NEW.*))',
    'TRIGGER x AFTER INSERT ON events FOR EACH ROW WHEN (wrapped(NEW.*))',
    'TRIGGER x AFTER UPDATE ON events FOR EACH ROW WHEN (wm_catalog.capture(NEW.*))',
    'OR REPLACE TRIGGER wm_store AFTER INSERT OR UPDATE ON events FOR EACH ROW WHEN (wm_catalog.capture(NEW.*))',
    'OR REPLACE TRIGGER wm_store AFTER INSERT ON events FOR EACH ROW WHEN (wm_catalog.capture(NEW.*) OR wm_catalog.capture(NEW.*))',
    'TRIGGER x BEFORE INSERT ON events FOR EACH ROW',
    'TRIGGER zz_wm_consume BEFORE INSERT ON events FOR EACH ROW');
DROP FUNCTION wrapped, forged;

-- A right on a view is enough. It is not enough to keep rows from counting by posing as a restore.
CREATE VIEW door AS SELECT ts, key FROM events;
GRANT INSERT ON door TO regress_wm_stranger;
SET ROLE regress_wm_stranger;
INSERT INTO door VALUES (t(1), 'door');
SET watermark.restored_rows = skip;
INSERT INTO door VALUES (t(1), 'door');
SELECT refusal($$SET check_function_bodies = off; SET row_security = off; SELECT set_config('search_path', '', true);
                 INSERT INTO scratch.door VALUES (scratch.t(1), 'door')$$);
RESET watermark.restored_rows;
RESET ROLE;
SELECT key, n, total FROM r_live;

-- A consumed row must meet the CHECK OPTION of the views that it came through, and only theirs.
CALL fresh($$on_insert => 'consume'$$,
           columns => 'ts timestamptz, key text CHECK (key <> ''bad''), value integer GENERATED ALWAYS AS (length(key)) STORED');
CREATE VIEW short AS SELECT * FROM events WHERE value < 3 WITH CHECK OPTION;
CREATE VIEW a_plain AS SELECT * FROM short WHERE key LIKE 'a%';
CREATE VIEW a_local AS SELECT * FROM a_plain WHERE key IN (SELECT unnest('{ab,b,abc}'::text[])) WITH LOCAL CHECK OPTION;
CREATE VIEW a_cascaded AS SELECT * FROM a_plain WITH CASCADED CHECK OPTION;
SELECT refusals('INSERT INTO %s',
    $$short VALUES (t(1), 'ok'), (t(1), 'long')$$, $$a_plain VALUES (t(1), 'along')$$, $$a_local VALUES (t(1), 'ax')$$,
    $$a_cascaded VALUES (t(1), 'b')$$);
BEGIN;
INSERT INTO short VALUES (t(1), 'ok');
INSERT INTO a_local VALUES (t(1), 'b');
INSERT INTO a_cascaded VALUES (t(1), 'ab');
INSERT INTO events VALUES (t(1), 'direct');
COMMIT;
CREATE VIEW funnel AS SELECT ts, key FROM events;
CREATE FUNCTION pour() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN INSERT INTO short VALUES (NEW.ts, NEW.key); RETURN NEW; END $$;
CREATE TRIGGER pour INSTEAD OF INSERT ON funnel FOR EACH ROW EXECUTE FUNCTION pour();
COPY funnel FROM stdin (FORMAT csv);
2024-01-01 00:00:01Z,copied
\.
-- MERGE takes a view from PostgreSQL 17.
SELECT refusal($$MERGE INTO short USING (VALUES (1)) v ON false WHEN NOT MATCHED THEN INSERT VALUES (t(1), 'merged')$$)
       ~ '^(44000|0A000)';
-- The table's own constraints are about stored rows.
INSERT INTO events VALUES (t(1), 'bad');
-- The policies that bind a view's owner hold too.
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON events WITH CHECK (key = 'me');
GRANT INSERT ON events TO regress_wm_stranger;
ALTER VIEW short OWNER TO regress_wm_stranger;
SELECT refusal($$INSERT INTO short VALUES (t(1), 'he')$$);
SELECT key, n, total FROM rows_of('r_live');

-- Triggers that are turned off and on again, as for fixtures, go on counting replicated rows.
CALL clear();
CREATE TABLE events (ts timestamptz, key text, value integer) PARTITION BY LIST (value);
CREATE TABLE one PARTITION OF events FOR VALUES IN (1);
CREATE TABLE two PARTITION OF events FOR VALUES IN (2);
SELECT FROM wm_create_stream('events', 'ts', flush_interval => '0');
CALL add_rollup('r');
CREATE TRIGGER theirs BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE VIEW status AS SELECT status, status_detail FROM wm_streams WHERE stream = to_regclass('events');
ALTER TABLE events DISABLE TRIGGER ALL;
TABLE status;
ALTER TABLE events ENABLE TRIGGER ALL;
ALTER TABLE one DISABLE TRIGGER USER;
TABLE status;
ALTER TABLE one ENABLE TRIGGER USER;
ALTER TABLE two DISABLE TRIGGER wm_store;
ALTER TABLE two ENABLE TRIGGER wm_store;
SELECT status FROM status;
SELECT tgname, string_agg(tgenabled::text, '') FROM pg_trigger WHERE tgrelid::regclass IN ('events', 'one', 'two')
GROUP BY 1 ORDER BY 1;
SET session_replication_role = replica;
INSERT INTO events VALUES (t(1), 'replicated', 1), (t(1), 'replicated', 2);
RESET session_replication_role;
SELECT n FROM r_live;

-- The same for the guards of wm_catalog, which such tools take for any other tables.
BEGIN;
ALTER TABLE wm_catalog.stream DISABLE TRIGGER ALL;
ALTER TABLE wm_catalog.stream ENABLE TRIGGER ALL;
SELECT DISTINCT tgenabled FROM pg_trigger WHERE tgrelid = 'wm_catalog.stream'::regclass;

-- Without event triggers, the status says what is wrong.
SELECT format('ALTER EVENT TRIGGER %I DISABLE', evtname) FROM pg_event_trigger \set ECHO none \gexec
\set ECHO all
ALTER TABLE two ENABLE TRIGGER ALL;
TABLE status;
SELECT FROM wm_alter_stream('events');
SELECT status FROM status;
ROLLBACK;

DROP SCHEMA scratch CASCADE;
DROP ROLE regress_wm_stranger;
