-- Bad events and withheld results: verdicts, on_bad_event, dead letters and wm_redrive.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql

-- Each rollup has its own say, unless its WHERE excludes the event. The verdict is the worst.
CALL fresh($$allowed_lateness => '10 s'$$, windows => NULL);
CALL add_rollup('r', condition => 'value > 0');
CALL add_rollup('wide', $$size => '1 minute'$$);
CALL play('{35,25,15,15}', '{1,1,1,0}');
SELECT r.n AS narrow, wide.n AS wide FROM (SELECT sum(n) AS n FROM r_live) r, wide_live wide;
SELECT stream, trigger_name, rollups, reason, event_time, event, detail, recorded_at FROM wm_dead_letters;

-- An event with one final window is too late for its others too.
CALL fresh($$allowed_lateness => '0'$$, $$size => '20 s', slide => '10 s'$$);
CALL play('{25,15}');
SELECT * FROM rows_of('r_live');

-- A session's event is judged by its own time.
CALL fresh($$allowed_lateness => '10 s'$$, $$gap => '1 minute'$$);
CALL play('{30,30,29.999999,20,19.999999}');
SELECT * FROM rows_of('r_live');

-- The edge of max_skew. An event ahead of the clock moves the watermark only to the clock.
CALL set_clock(100);
CALL fresh($$max_skew => '20 s'$$);
CALL play('{120.000001,120}');

-- Keys over 2,000 bytes together are invalid, in that rollup only, and whether or not they compress.
CALL fresh(columns => 'ts timestamptz, key text, value integer, more text');
SELECT wm_create_rollup('pair', 'SELECT key, more, count(*) AS n FROM events GROUP BY 1, 2', size => '10 s');
CREATE FUNCTION noise(length integer) RETURNS text LANGUAGE sql
RETURN left((SELECT string_agg(md5(n::text), '') FROM generate_series(1, 100) n), length);
SELECT wm_ingest('events', t(1), noise(1000), 1, noise(1000)), wm_ingest('events', t(1), noise(1000), 1, noise(1001)),
       wm_ingest('events', t(200000), repeat('x', 2001), 1), wm_ingest('events', t(1), repeat('x', 2001), 1);
SELECT wm_flush('events', force => true);
SELECT length(r.key), r.n, pair.n FROM r FULL JOIN pair USING (key);
SELECT reason, t, rollups FROM letters;

-- keep: one NOTICE a statement, and the letters share the fate of their transaction.
CALL fresh();
RESET client_min_messages;
SELECT wm_ingest('events', NULL, 'function', n) FROM generate_series(1, 2) n;
INSERT INTO events VALUES (NULL, 'insert', 1), (t(9999), 'insert', 2);
SET client_min_messages = warning;
BEGIN;
SELECT wm_ingest('events', NULL, 'rolled back', 1);
ROLLBACK;
TABLE letters;

-- error, and discard.
CALL fresh($$on_bad_event => 'error', allowed_lateness => '0'$$);
CALL play('{20}');
INSERT INTO events VALUES (t(21), 'a', 1), (NULL, 'a', 1);
SELECT wm_ingest('events', t(9999), 'a', 1);
SELECT wm_ingest('events', t(1), 'a', 1);
SELECT FROM wm_alter_stream('events', on_bad_event => 'discard');
RESET client_min_messages;
CALL play('{NULL,9999,1}');
SET client_min_messages = warning;
TABLE totals;
TABLE letters;

-- dead_letter_retention.
CALL fresh($$dead_letter_retention => '1 minute'$$);
CALL play('{NULL}', key => 'old');
CALL set_clock(130);
CALL play('{NULL}', key => 'new');
CALL set_clock(159);
SELECT wm_flush('events');
SELECT count(*) FROM letters;
CALL set_clock(161);
SELECT wm_flush('events');
TABLE letters;

-- A redrive that fails changes nothing. One that succeeds counts once, and changes no total.
CALL set_clock(100);
CALL fresh($$max_skew => '0'$$);
CALL play('{1,200,300,NULL}');
SELECT wm_redrive(), wm_flush('events');
TABLE totals;
CALL set_clock(300);
SELECT wm_redrive(ARRAY(SELECT id FROM wm_dead_letters WHERE event_time = t(200)) || '{-1,NULL}'::bigint[]), wm_redrive('{}');
BEGIN;
SELECT wm_redrive();
ROLLBACK;
SELECT wm_redrive(ARRAY(SELECT id FROM wm_dead_letters, generate_series(1, 2))), wm_redrive();
SELECT FROM wm_flush('events');
SELECT * FROM rows_of('r_live');
TABLE totals;
TABLE letters;

-- It goes only to the rollups that missed the event, and a letter stays while one of them still does.
CALL fresh($$allowed_lateness => '0'$$);
CALL add_rollup('middle', $$size => '20 s'$$);
CALL add_rollup('wide', $$size => '1 minute'$$);
CALL play('{45,25}');
TABLE letters;
SELECT FROM wm_rewind('events', t(35));
SELECT wm_redrive();
TABLE letters;
SELECT FROM wm_alter_stream('events', allowed_lateness => '1 hour');
SELECT wm_redrive();
SELECT (SELECT sum(n) FROM r_live) AS r, (SELECT sum(n) FROM middle_live) AS middle, (SELECT sum(n) FROM wide_live) AS wide;

-- A stored event that a refresh or a backfill has since counted is not counted there again.
CALL fresh($$max_skew => '0'$$);
CALL add_rollup('untouched');
INSERT INTO events VALUES (t(400), 'stored', 1);
SELECT wm_ingest('events', t(400), 'unstored', 1);
CALL set_clock(500);
SELECT wm_refresh('r', t(0), t(500));
CALL add_rollup('backfilled');
SELECT event ->> 'key' AS key, rollups FROM wm_dead_letters ORDER BY id;
SELECT wm_redrive();
SELECT key, r.n AS refreshed, u.n AS untouched, b.n AS backfilled
FROM r_live r FULL JOIN untouched_live u USING (key) FULL JOIN backfilled_live b USING (key) ORDER BY 1;

-- Nor one whose time reads differently now than when it was set aside.
CALL fresh($$time_unit => 's'$$, columns => 'ts bigint, key text, value integer');
INSERT INTO events VALUES (1704067205000, 'stored', 1);
SELECT FROM wm_alter_stream('events', time_unit => 'ms');
SELECT wm_refresh('r', t(0), t(10)), wm_redrive();
SELECT * FROM rows_of('r_live');

-- An event comes back from its letter as it was, whatever the client's settings.
CALL fresh($$max_skew => '0'$$, NULL,
           'ts timestamptz, f float8, n numeric, b bytea, a integer[], j jsonb, s json, i interval, d date, m money');
SELECT wm_create_rollup('whole', $$SELECT count(*), wm_first(f, ts) AS f, wm_first(n, ts) AS n, wm_first(b, ts) AS b,
    wm_first(a, ts) AS a, wm_first(j, ts) AS j, wm_first(s, ts) AS s, wm_first(i, ts) AS i, wm_first(d, ts) AS d,
    wm_first(m, ts) AS m FROM events$$, size => '10 s');
SET extra_float_digits = -10;
SET IntervalStyle = sql_standard;
SET DateStyle = 'SQL, DMY';
SELECT wm_ingest('events', t(600), 0.1::float8 + 0.2, 1.500, '\x00ff', '{{1,NULL},{3,4}}', '"text"', '{"a": [1]}', '-1 day -2 hours', '2024-02-01', 1.5),
       wm_ingest('events', t(610), 'NaN', 'Infinity', '', '[0:1]={1,2}', 'null', 'null', '0', 'infinity', 0),
       wm_ingest('events', t(620), '5e-324', NULL, NULL, '{}', NULL, '{"b": 1e2,  "a": "\u0000"}');
RESET extra_float_digits;
SET IntervalStyle = postgres;
SET DateStyle = 'ISO, MDY';
CALL set_clock(700);
SELECT wm_redrive();
SELECT f, n, b, a, j, s, i, d, m::numeric FROM whole_live ORDER BY window_start;

-- An error in finishing withholds that window and group alone, until an event mends it.
CALL fresh(windows => NULL);
SELECT wm_create_rollup(name, 'SELECT key, count(*) AS n, 100 / sum(value) AS total FROM events GROUP BY key', size, gap => gap)
FROM (VALUES ('r', interval '10 s', NULL), ('s', NULL, interval '9 s')) v(name, size, gap);
INSERT INTO events VALUES (t(1), 'good', 1), (t(1), 'bad', 0), (t(11), 'bad', 2);
SELECT wm_advance('events', t(30));
SELECT * FROM rows_of('r') UNION ALL SELECT * FROM rows_of('s');
SELECT rollups, reason, event, detail FROM wm_dead_letters ORDER BY id;
SELECT count(*) AS live FROM r_live;
SELECT wm_redrive(), wm_flush('events');
CALL play('{1}', '{0}', 'bad');
SELECT count(*) FROM letters;
CALL play('{1}', '{4}', 'bad');
SELECT * FROM rows_of('r') UNION ALL SELECT * FROM rows_of('s');
SELECT count(*) FROM letters;

-- Or until a redrive, once the cause is gone.
CALL fresh(windows => NULL);
CREATE FUNCTION price(bigint) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RAISE 'no price list'; END$$;
SELECT wm_create_rollup('r', 'SELECT key, count(*) AS n, price(sum(value)) AS total FROM events GROUP BY key', size => '10 s');
CALL play('{1,11}');
SELECT reason, detail FROM wm_dead_letters;
CREATE OR REPLACE FUNCTION price(bigint) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RETURN 7 * $1; END$$;
SELECT wm_redrive();
SELECT * FROM rows_of('r');

-- An error in merging does the same, whether the parts meet in the journal or in the store.
CALL fresh(windows => NULL, columns => 'ts timestamptz, key text, value float8');
SELECT wm_create_rollup('native', 'SELECT key, sum(value) FROM events GROUP BY key', size => '10 s');
SELECT wm_create_rollup('generic', 'SELECT key, stddev(value) FROM events GROUP BY key', size => '10 s');
INSERT INTO events VALUES (t(1), 'store', 1.7e308), (t(1), 'good', 1);
SELECT wm_flush('events');
INSERT INTO events VALUES (t(1), 'store', 1e308), (t(1), 'journal', 1.7e308);
INSERT INTO events VALUES (t(1), 'journal', 1e308), (t(1), 'good', 1);
SELECT wm_advance('events', t(30));
SELECT key, sum, stddev FROM native FULL JOIN generic USING (key);
SELECT rollups, reason, event ->> 'key' AS key, detail FROM wm_dead_letters ORDER BY rollups::text, 3;

-- A redrive names the rollups that have been made since, if they lack the event too.
CALL fresh();
SELECT wm_ingest('events', '2030-01-01', 'a', 1);
CALL add_rollup('later');
SELECT wm_redrive();
SELECT reason, rollups FROM letters;

DROP SCHEMA scratch CASCADE;
