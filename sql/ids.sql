-- id_columns: a retry of an unstored event counts once.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on
\set columns 'ts timestamptz, key text, value integer, id integer'
CREATE FUNCTION send(seconds numeric, id integer, key text = 'a') RETURNS wm_verdict LANGUAGE sql
AS $$ SELECT wm_ingest('events'::text::regclass, t(seconds), key, 1, id) $$;
CREATE FUNCTION remembered() RETURNS bigint LANGUAGE sql
AS $$ SELECT count(*) FROM wm_catalog.counted_id WHERE stream_id > 0 $$;

-- A stream without ids has no sixth key.
CALL fresh(columns => :'columns');
SELECT wm_ingest_agg('events', t(1), 'a', 1, 1) FROM generate_series(1, 2);

-- Each way in. A duplicate moves no watermark, whatever its time.
CALL fresh($$id_columns => '{id}', on_insert => 'consume'$$, columns => :'columns');
SELECT send(1, 1), send(1, 1), send(500, 1), send(900000, 1), send(900000, NULL), send(2, NULL);
SELECT wm_ingest_agg('events', t(2), 'a', 1, i / 2) FROM generate_series(2, 5) i;
SELECT wm_ingest_agg('events', t(2), 'a', 1, 1) WHERE false;
SELECT wm_ingest_agg(e) FROM events e;
SELECT wm_ingest_json('events', jsonb_build_object('ts', t(3), 'key', 'a', 'id', 3));
INSERT INTO events VALUES (t(3), 'a', 1, 3), (t(3), 'a', 1, 4);
CREATE TABLE inbox AS SELECT t(4) AS ts, 'a' AS key, 1 AS value, generate_series(4, 5) AS id;
SELECT wm_create_trigger('feed', 'inbox', 'ts', stream => 'events', poll_interval => '0', start_at => t(0));
SELECT wm_poll('feed');
SELECT wm_flush('events');
SELECT n FROM r_live;
SELECT id_columns, seconds(watermark), events_total, duplicate_total FROM wm_streams;
SELECT reason, seconds(event_time), detail FROM wm_dead_letters WHERE reason = 'invalid' ORDER BY id;
SELECT wm_definitions() ~ $$id_columns => '\{id\}'$$, wm_metrics() ~ 'duplicate_total\{\S+\} 7';

-- An id is rolled back with its event.
BEGIN;
SELECT send(5, 10);
SAVEPOINT s;
SELECT send(5, 10), send(5, 11);
ROLLBACK TO s;
SELECT send(5, 10), send(5, 11);
ROLLBACK;
SELECT send(5, 10), send(5, 11);

-- Stored rows are not checked, and leave no id.
CALL fresh($$id_columns => '{id}'$$, columns => :'columns');
INSERT INTO events VALUES (t(1), 'a', 1, 1), (t(1), 'a', 1, 1), (t(1), 'a', 1, NULL);
SELECT n, remembered() FROM r_live;
BEGIN;
SET LOCAL client_min_messages = notice;
SELECT wm_alter_stream('events', id_columns => '{}');
SELECT wm_alter_stream('events', id_columns => '{id}');
ROLLBACK;

-- An event that nothing counted keeps no id. Of its two letters, a redrive counts one.
SELECT wm_alter_stream('events', allowed_lateness => '0');
SELECT wm_advance('events', t(100));
SELECT send(55, 1), send(55, 1), remembered();
SELECT wm_redrive(), remembered();
SELECT wm_alter_stream('events', allowed_lateness => '1 hour');
SELECT wm_redrive(), send(55, 1);
SELECT n, (SELECT count(*) FROM letters) FROM r_live WHERE window_start = t(50);

-- One that only some rollups counted keeps its id, and its letter is no duplicate of itself.
CALL fresh($$id_columns => '{id}', allowed_lateness => '0'$$, columns => :'columns');
CALL add_rollup('hourly', $$size => '1 hour'$$);
SELECT wm_advance('events', t(100));
SELECT send(55, 1), send(55, 1);
SELECT wm_flush('events');
SELECT remembered();
SELECT wm_alter_stream('events', allowed_lateness => '1 hour');
SELECT wm_redrive();
SELECT r.n, h.n FROM r_live r, hourly_live h;

-- An id is forgotten with the last rollup that could count it, and its time never opens again.
CREATE PROCEDURE forget_and_reopen(windows text) LANGUAGE plpgsql AS $$
BEGIN
    CALL fresh($s$id_columns => '{id}', allowed_lateness => '0'$s$, windows,
               'ts timestamptz, key text, value integer, id integer');
    PERFORM send(i * 10 + 1, i) FROM generate_series(0, 9) i;
    FOR i IN 1 .. 2 LOOP
        COMMIT;
        PERFORM wm_flush('events');
    END LOOP;
    COMMIT;
    RAISE WARNING 'remembered %', remembered();
    PERFORM wm_alter_stream('events', allowed_lateness => '1 day');
    COMMIT;
    PERFORM wm_rewind('events', t(0));
    COMMIT;
    RAISE WARNING '%', (SELECT array_agg(send(i * 10 + 1, i)) FROM generate_series(0, 10) i);
END $$;
CALL forget_and_reopen($$size => '20 s'$$);
CALL forget_and_reopen($$size => '50 s', slide => '20 s'$$);
CALL forget_and_reopen($$size => '200 s', step => '20 s'$$);
CALL forget_and_reopen($$gap => '1 minute'$$);
SELECT n FROM r_live;

-- After a jump, the stretch in which no id was forgotten opens again.
CALL fresh($$id_columns => '{id}', allowed_lateness => '0'$$, columns => :'columns');
SELECT count(send(i, i)), send(50000, -1) FROM generate_series(1, 99) i;
SELECT wm_advance('events', t(60000));
SELECT wm_flush('events');
SELECT remembered();
SELECT wm_rewind('events', t(100));
SELECT send(99, 99), send(101, 101), send(50000, -1);

-- A flush forgets a bounded number.
CALL fresh($$id_columns => '{id}', allowed_lateness => '0'$$, columns => :'columns');
SELECT wm_ingest_agg('events', t(1), 'a', 1, i) FROM generate_series(1, 50005) i;
SELECT wm_advance('events', t(100));
SELECT wm_flush('events'), remembered();
SELECT wm_flush('events'), remembered();

-- Ids are equal when their values are. The last of each list is another id.
CREATE PROCEDURE compare(type text, VARIADIC ids text[]) LANGUAGE plpgsql AS $$
DECLARE
    verdicts text;
BEGIN
    CALL fresh($s$id_columns => '{id}'$s$, NULL, 'ts timestamptz, id ' || type);
    EXECUTE format($s$SELECT string_agg(wm_ingest('events', t(1), i::%s)::text, ' ') FROM unnest($1) i$s$, type)
        INTO verdicts USING ids;
    RAISE WARNING '%', verdicts;
END $$;
CALL compare('numeric', '1.0', '1.000', '10');
CALL compare('float8', '0', '-0', 'NaN', '-NaN', '1e-300');
CALL compare('bpchar', 'a', 'a  ', ' a');
CALL compare('text', repeat('x', 9000), repeat('x', 9000), repeat('x', 9001));
CALL compare('timestamptz', '2024-01-01 01:00+01', '2024-01-01 00:00Z', 'infinity');
CALL compare('uuid', repeat('a', 32), repeat('A', 32), repeat('b', 32));
CALL fresh($$id_columns => '{a, b}'$$, NULL, 'ts timestamptz, a text, b text, c jsonb, d numeric(6, 2)');
SELECT wm_ingest('events', t(1), a, b) FROM (VALUES ('x', 'yz'), ('xy', 'z'), ('x', 'yz')) v (a, b);
SELECT refusals($$SELECT wm_alter_stream('events', id_columns => '%s')$$,
    '{c}', '{nothing}', '{ctid}', '{a, a}', '{a, NULL}');

-- The same columns in another order keep the ids. Other columns do not, and '{}' is none.
SELECT wm_alter_stream('events', id_columns => '{b, a}');
SELECT wm_ingest('events', t(1), 'x', 'yz');
SELECT wm_alter_stream('events', id_columns => '{d}');
SELECT refusal('ALTER TABLE events ALTER d TYPE numeric(8, 4)');
SELECT wm_alter_stream('events', id_columns => '{}');
SELECT wm_ingest('events', t(1)), id_columns IS NULL, remembered() FROM wm_streams;

-- wm_erase takes the ids that match, and warns when it may have taken others.
CALL fresh($$id_columns => '{id, key}'$$, columns => :'columns');
SELECT send(1, 1, 'a'), send(1, 1, 'b'), send(1, 1, repeat('c', 99));
SELECT wm_erase('events', '{"key": "a"}'), remembered();
SELECT wm_erase('events', jsonb_build_object('key', repeat('c', 99))), remembered();
SELECT send(1, 1, 'a'), send(1, 1, 'b');
SELECT wm_erase('events', '{"value": 7}'), remembered();
SELECT wm_erase('events', '{"key": "b", "value": 1}'), remembered();

-- DDL.
CALL fresh($$id_columns => '{id}'$$, columns => :'columns');
SELECT send(1, -1);
ALTER TABLE events RENAME id TO event_id;
ALTER TABLE events ALTER event_id TYPE bigint;
SELECT send(1, -1), id_columns FROM wm_streams;
SELECT refusals('ALTER TABLE events %s',
    'ALTER event_id TYPE text', 'DROP event_id CASCADE', 'DROP event_id, ADD event_id bigint');

-- A change that was made unnoticed stops the stream, until it is undone or the ids are given up.
ALTER EVENT TRIGGER wm_after_ddl DISABLE;
ALTER TABLE events ALTER event_id TYPE text;
ALTER EVENT TRIGGER wm_after_ddl ENABLE ALWAYS;
SELECT refusal('SELECT send(1, -1)');
SELECT wm_alter_stream('events', id_columns => '{}');
SELECT wm_alter_stream('events', id_columns => '{event_id}');

-- An index of the administrator's is kept up.
CREATE INDEX extra ON wm_catalog.counted_id (event_time);
SELECT send(1, 1), send(1, 1);
SET enable_seqscan = off;
SELECT count(*) FROM wm_catalog.counted_id WHERE event_time = t(1);
DROP INDEX wm_catalog.extra;

-- Ids go with the stream's state.
SELECT wm_reset('events');
SELECT send(1, 1);
DROP TABLE events CASCADE;
SELECT remembered();

CALL clear();
DROP SCHEMA scratch CASCADE;
