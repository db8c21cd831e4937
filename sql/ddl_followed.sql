-- Swapped tables, renamed labels, drops that lose events, and publications of result tables.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

-- A trigger stays with a renamed source. Once that is dropped, it goes to the name's new holder.
CALL fresh();
CREATE TABLE src (ts timestamptz, key text, value integer);
SELECT wm_create_trigger('t', 'src', 'ts', stream => 'events', poll_interval => '0');
INSERT INTO src VALUES (t(1), 'a', 1);
SELECT wm_poll('t');
CREATE PROCEDURE replace(name text, value integer) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE new AS TABLE %1$s; INSERT INTO new VALUES (t(2), ''a'', %2$s);
                    ALTER TABLE %1$s RENAME TO old; ALTER TABLE new RENAME TO %1$s', name, value);
END $$;
CALL replace('src', 10);
SELECT source, wm_poll('t') FROM wm_triggers;
SET client_min_messages = notice;
DROP TABLE old;
SET client_min_messages = warning;
SELECT source, status, wm_poll('t') FROM wm_triggers;

-- The same after a rename for good, and by way of an archive.
ALTER TABLE src RENAME TO readings;
CALL replace('readings', 100);
CREATE SCHEMA archive;
ALTER TABLE old SET SCHEMA archive;
DROP SCHEMA archive CASCADE;
SELECT source, status, wm_poll('t') FROM wm_triggers;
SELECT n, total FROM r_live;

-- With no new holder, it waits under the last name.
ALTER TABLE readings RENAME TO last;
DROP TABLE last;
SELECT status_detail FROM wm_triggers;
SELECT wm_drop_trigger('t');

-- A renamed label is followed in dead letters and in rows that are set aside.
CREATE TYPE mood AS ENUM ('sad', 'glad', 'calm');
CALL fresh($$max_skew => '0'$$, NULL, 'ts timestamptz, mood mood, moods mood[]');
INSERT INTO events VALUES (t(90000), 'sad', '{glad}');
CREATE TABLE src (ts timestamptz, mood mood);
CREATE TABLE got (mood mood, CONSTRAINT closed CHECK (false));
CREATE FUNCTION handle(src) RETURNS void LANGUAGE sql AS 'INSERT INTO got VALUES ($1.mood)';
SELECT wm_create_trigger('t', 'src', 'ts', 'handle', poll_interval => '0');
INSERT INTO src VALUES (t(1), 'sad');
SELECT wm_poll('t');
DELETE FROM src;
ALTER TYPE mood RENAME VALUE 'sad' TO 'so "blue"';
ALTER TYPE mood RENAME VALUE 'calm' TO 'sad';
SELECT refusal($$ALTER TYPE mood RENAME VALUE 'glad' TO 'merry'$$);
SELECT event FROM letters;
ALTER TABLE got DROP CONSTRAINT closed;
CALL set_clock(90000);
SELECT wm_poll('t'), wm_redrive();
TABLE got;
ALTER TYPE mood RENAME VALUE 'glad' TO 'merry';
SELECT wm_drop_trigger('t');

-- Unstored events are lost from the buffer, the journal, a pane and a session.
CALL fresh(source => 'key');
CALL add_rollup('sessions', $$gap => '10 s'$$, 'value > 1');
BEGIN;
SELECT wm_ingest('events', t(1), 'a', 1);
DROP TABLE events CASCADE;
ROLLBACK;
SELECT wm_ingest('events', t(1), 'a', 2);
BEGIN;
DROP TABLE events CASCADE;
ROLLBACK;
SELECT wm_flush('events');
BEGIN;
DROP VIEW r_live;
DROP TABLE events CASCADE;
ROLLBACK;

-- Published events and stored ones call for no warning.
SELECT wm_flush('events', force => true);
INSERT INTO events VALUES (t(100), 'a', 2);
DROP TABLE events CASCADE;

-- A publication that would make revisions fail is refused, by whichever command.
SET client_min_messages = error;
CALL fresh();
CALL play('{1}', force => true);
CREATE PUBLICATION regress_filtered FOR TABLE r WHERE (n > 1);
CREATE PUBLICATION regress_empty;
CREATE SCHEMA shared;
CREATE PUBLICATION regress_schema FOR TABLES IN SCHEMA shared;
CALL play('{1}', force => true);
SELECT refusals('%s', 'CREATE PUBLICATION regress_p FOR TABLE r (window_start, window_end, n)',
    $$CREATE PUBLICATION regress_p FOR TABLE r (window_start, n) WITH (publish = 'insert')$$,
    $$CREATE PUBLICATION regress_p FOR TABLE r (n) WITH (publish = 'insert'); ALTER PUBLICATION regress_p SET (publish = 'delete')$$,
    'ALTER PUBLICATION regress_empty ADD TABLE r (n)', 'ALTER TABLE r REPLICA IDENTITY DEFAULT');
DROP PUBLICATION regress_filtered;
ALTER TABLE r REPLICA IDENTITY NOTHING;
SELECT split_part(refusals('%s', 'CREATE PUBLICATION regress_p FOR ALL TABLES', 'ALTER TABLE r SET SCHEMA shared',
    'ALTER PUBLICATION regress_empty ADD TABLES IN SCHEMA scratch'), E'\n', 2);

-- With an identity that it includes, a column list works.
ALTER TABLE r ALTER key SET NOT NULL;
CREATE UNIQUE INDEX identity ON r (window_start, key);
ALTER TABLE r REPLICA IDENTITY USING INDEX identity;
ALTER PUBLICATION regress_empty ADD TABLE r (window_start, key, n);
CALL play('{1}', force => true);
SELECT n, revision FROM r;
\set VERBOSITY terse
DROP INDEX CONCURRENTLY identity;
ALTER TABLE r REPLICA IDENTITY FULL;

DROP PUBLICATION regress_empty, regress_schema;
DROP SCHEMA scratch, shared CASCADE;
