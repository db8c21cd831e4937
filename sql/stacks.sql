-- Rollups that are stacked on rollups.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse

-- "r" has windows of 10 s, "h" of 60 s and "d" of 120 s.
CREATE PROCEDURE stack(name text, beneath text, windows text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT wm_create_rollup($1, $2, %s)', windows) USING name,
        format('SELECT key, sum(n)::bigint AS n, sum(total)::bigint AS total FROM %s GROUP BY key', beneath);
END $$;
CREATE PROCEDURE fresh_stack(settings text = NULL, windows text = $$size => '10 s'$$) LANGUAGE plpgsql AS $$
BEGIN
    CALL fresh(settings, windows);
    CALL stack('h', 'r', $q$size => '60 s'$q$);
    CALL stack('d', 'h', $q$size => '120 s'$q$);
END $$;
CREATE PROCEDURE advance(seconds numeric) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_advance('events', t(seconds));
    COMMIT;
    PERFORM wm_flush('events');
END $$;
CREATE VIEW problems AS
SELECT rollup, seconds(window_start), problem, actual, expected FROM wm_rollups, wm_verify(rollup) ORDER BY 1, 2;
CREATE VIEW bounds AS
SELECT rollup, stream, seconds(closed_before) AS closed, seconds(final_before) AS final FROM wm_rollups ORDER BY 1;

-- A window closes with those beneath, and one flush takes a revision to the top. Only rows that
-- differ are written.
CALL fresh_stack();
INSERT INTO events VALUES (t(1), 'a', 1), (t(11), 'a', 2), (t(12), 'b', 4), (t(59), NULL, 8);
SELECT * FROM rows_of('d_live');
SELECT wm_flush('events');
SELECT count(*) FROM h;
SELECT wm_advance('events', t(120));
INSERT INTO events VALUES (t(31), 'b', 16), (t(32), 'c', 0);
SELECT * FROM rows_of('d_live');
SELECT wm_flush('events');
SELECT * FROM rows_of('d');
SELECT wm_flush('events');
SELECT wm_refresh('h', t(0), t(120));
TABLE problems;
TABLE bounds;
SELECT rollup, seconds(pane_start), groups, events, bytes FROM wm_panes WHERE rollup <> 'r'::regclass ORDER BY 1, 2;

-- Rows that are changed by hand beneath are followed. wm_verify finds those changed above.
UPDATE r SET total = 100 WHERE key = 'c';
DELETE FROM r WHERE key IS NULL;
INSERT INTO r VALUES (t(-10), t(0), 'old', 5, 50, 1, 0);
SELECT * FROM rows_of('d_live');
SELECT wm_flush('events');
UPDATE d SET n = 0 WHERE key = 'a';
SELECT * FROM problems WHERE rollup <> 'r'::regclass;
SELECT wm_refresh('d', '-infinity', 'infinity');

-- So are those that a trigger changes within a flush, and those of a table that is restored alone.
BEGIN;
CREATE FUNCTION prune() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN DELETE FROM scratch.r WHERE window_start = '2023-12-31 23:59:50'; RETURN NULL; END$$;
CREATE TRIGGER prune AFTER INSERT ON r EXECUTE FUNCTION prune();
INSERT INTO events VALUES (t(41), 'a', 1);
SELECT wm_flush('events');
SELECT count(*) FROM d WHERE key = 'old';
SET LOCAL check_function_bodies = off;
SET LOCAL row_security = off;
SELECT set_config('search_path', '', true);
INSERT INTO scratch.r VALUES ('2023-01-01', '2023-01-01 00:00:10', 'old', 5, 50, 1, 0);
SELECT n FROM scratch.d_live WHERE key = 'old';
ROLLBACK;

-- History that is imported above stays, until a refresh is forced.
INSERT INTO d VALUES (t(-240), t(-120), 'a', 7, 70, 1, 0);
INSERT INTO events VALUES (t(-200), 'a', 1);
SELECT wm_flush('events');
SELECT * FROM rows_of('d_live') WHERE start = -240;
SELECT * FROM problems WHERE rollup <> 'r'::regclass;
SELECT wm_refresh('d', t(-240), t(0));
SELECT wm_refresh('d', t(-240), t(0), force => true);
SELECT * FROM rows_of('d') WHERE start = -240;

-- A truncated table fills again from the one beneath, and a reset empties them all.
TRUNCATE h;
SELECT wm_flush('events');
SELECT count(*) FROM h;
SELECT wm_reset('events');
SELECT (SELECT count(*) FROM h_live), (SELECT count(*) FROM d_live);

-- A quiet window is published once all of those beneath are.
CALL fresh_stack($$idle_timeout => '5 s'$$);
CALL set_clock(200);
CALL play('{1, 15}');
CALL set_clock(204);
CALL play('{16}');
CALL set_clock(208);
SELECT wm_flush('events');
CALL set_clock(209);
SELECT wm_flush('events');
SELECT * FROM rows_of('d');
CALL set_clock(86400);

-- Retention waits until the window above is final, and then changes nothing there.
CALL fresh_stack(NULL, $$size => '10 s', retention => '35 s', allowed_lateness => '5 s'$$);
CALL play('{1, 21, 41}');
CALL advance(64);
SELECT start FROM rows_of('r');
CALL advance(65);
SELECT start FROM rows_of('r');
TABLE bounds;
SELECT * FROM rows_of('h_live');
SELECT * FROM problems WHERE rollup <> 'r'::regclass;

-- Nor can a rewind, a refresh or a change by hand make a part of it stand for the whole.
SELECT wm_rewind('events', t(45));
SELECT wm_ingest('events', t(55), 'a', 1);
TABLE bounds;
SELECT wm_refresh('r', t(40), t(50), force => true);
SELECT wm_refresh('h', t(0), t(60));
INSERT INTO r VALUES (t(50), t(60), 'a', 1, 1, 1, 0);
SELECT * FROM rows_of('h');

-- A new column is NULL there, and a change that needs every window is refused.
SELECT wm_alter_rollup('h', query => 'SELECT key, sum(n)::bigint AS n, sum(total)::bigint AS total FROM r WHERE n > 1 GROUP BY key');
CALL play('{61, 62, 121}');
SELECT wm_alter_rollup('h', query => 'SELECT key, sum(n)::bigint AS n, sum(total)::bigint AS total, max(n) AS peak FROM r GROUP BY key');
SELECT seconds(window_start), n, peak FROM h_live ORDER BY 1;

-- A rollup that is stacked later says what it lacks.
CALL stack('late', 'r', $$size => '60 s'$$);

-- An erasure reaches such windows by their keys. A rollup without the key follows where it can.
CALL fresh_stack($$allowed_lateness => '0'$$);
SELECT wm_create_rollup('everyone', 'SELECT sum(n) AS n FROM r', size => '60 s');
INSERT INTO events VALUES (t(1), 'a', 1), (t(2), 'b', 1), (t(61), 'a', 1), (t(62), 'b', 1), (t(63), 'c', 1);
CALL advance(120);
SELECT wm_erase('events', '{"key": "c"}');
SELECT wm_alter_rollup('r', retention => '60 s');
CALL advance(121);
SELECT wm_erase('events', '{"key": "b"}');
SELECT * FROM rows_of('h');
SELECT * FROM rows_of('d');
SELECT seconds(window_start), n FROM everyone ORDER BY 1;

-- A change of query, at any level, reaches the levels above it.
CALL fresh_stack();
INSERT INTO events VALUES (t(1), 'a', 1), (t(2), 'a', 2), (t(3), 'b', 3), (t(61), 'a', 4);
CALL advance(120);
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, sum(value) AS total, value % 2 AS odd FROM events WHERE value <> 3 GROUP BY key, odd');
SELECT * FROM rows_of('d');
SELECT wm_alter_rollup('h', query => 'SELECT key, odd, sum(n)::bigint AS n, max(total) AS total FROM r GROUP BY key, odd');
SELECT seconds(window_start), key, odd, n, total FROM h ORDER BY 1, 2, 3;
SELECT wm_alter_rollup('d', query => 'SELECT sum(n)::bigint AS n, sum(odd) AS odd FROM h');
SELECT n, odd FROM d;
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, sum(value) AS total FROM events GROUP BY key');
SELECT wm_alter_rollup('h', query => 'SELECT key, count(*) AS n FROM events GROUP BY key');
SELECT wm_alter_rollup('h', allowed_lateness => '1 s');
SELECT refusal('ALTER TABLE events ALTER value TYPE bigint');

-- So do a move and a rename.
CREATE TABLE moved AS SELECT value, key, ts FROM events;
SELECT wm_move_stream('events', 'moved');
ALTER TABLE r RENAME n TO events;
INSERT INTO moved VALUES (5, 'a', t(4));
SELECT wm_flush('moved');
SELECT n, odd FROM d;
TABLE problems;

-- A row on which the query fails withholds its group, and holds retention back. The rest flow.
CALL fresh($$allowed_lateness => '0'$$, $$size => '10 s', retention => '1 s'$$);
CREATE FUNCTION share(total bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 12 / total; END';
SELECT wm_create_rollup('h', 'SELECT key, sum(share(total)) AS s FROM r GROUP BY key', size => '60 s');
SELECT wm_create_rollup('by_share', 'SELECT share(total), count(*) AS s FROM r GROUP BY 1', size => '60 s');
INSERT INTO events VALUES (t(1), 'a', 0), (t(11), 'a', 2), (t(2), 'b', 3);
SELECT key, s FROM h_live;
CALL advance(100);
SELECT key, s FROM h;
SELECT share, s FROM by_share ORDER BY 1;
SELECT rollups, reason, event - '{window_start,window_end}'::text[], detail FROM wm_dead_letters ORDER BY id;
SELECT wm_redrive(), count(*) FROM r;
CREATE OR REPLACE FUNCTION share(total bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 12 / greatest(total, 1); END';
SELECT wm_redrive();
SELECT wm_flush('events');
SELECT key, s, (SELECT count(*) FROM r) FROM h ORDER BY 1;
SELECT share, s FROM by_share ORDER BY 1;

-- So does a result that is withheld further down, or the levels above would lack it for good.
CALL fresh_stack($$allowed_lateness => '0'$$, $$size => '10 s', retention => '1 s'$$);
SELECT wm_alter_rollup('h', retention => '1 s');
ALTER TABLE r ADD CONSTRAINT few CHECK (n < 2);
INSERT INTO events VALUES (t(1), 'a', 1), (t(11), 'a', 1), (t(11), 'a', 1), (t(61), 'a', 1);
CALL advance(600);
CALL advance(601);
ALTER TABLE r DROP CONSTRAINT few;
SELECT wm_redrive();
CALL advance(602);
SELECT n, (SELECT count(*) FROM r), (SELECT count(*) FROM h) FROM d;

-- A trigger at the top may fire as soon as a letter is gone, so no level waits for a flush then.
CALL fresh_stack();
CALL play('{1}');
SELECT wm_flush('events', true) > 0;
ALTER TABLE r ADD CONSTRAINT few CHECK (n < 2);
CALL play('{1, 61, 61}');
SELECT wm_advance('events', t(600)) > 0;
SELECT sum(n) FROM d;
SELECT wm_discard(array_agg(id)) FROM wm_dead_letters WHERE event_time < t(60);
SELECT sum(n) FROM d;
ALTER TABLE r DROP CONSTRAINT few;
SELECT wm_redrive();
SELECT sum(n) FROM d;

-- While a level fails, those above it wait.
CALL fresh_stack();
CREATE FUNCTION fail() RETURNS integer LANGUAGE plpgsql AS 'BEGIN RAISE object_in_use; END';
ALTER TABLE h ADD extra integer;
CALL play('{1, 61}');
ALTER TABLE h ALTER extra SET DEFAULT fail();
SELECT wm_advance('events', t(120));
SELECT (SELECT count(*) FROM d), (SELECT n FROM d_live), status FROM wm_streams;
ALTER TABLE h DROP extra;
SELECT wm_flush('events');
SELECT * FROM rows_of('d');

-- A late event, or a read of some keys, finds its rows by the index.
CALL fresh(NULL, NULL);
SELECT wm_create_rollup('r', 'SELECT key, value % 2 AS odd, value % 3 AS third, count(*) AS n FROM events GROUP BY 1, 2, 3', size => '10 s');
SELECT wm_create_rollup('h', 'SELECT third, key, sum(n) AS n FROM r GROUP BY 1, 2', size => '60 s');
INSERT INTO events SELECT t(i % 59), nullif(i % 49, 0), i FROM generate_series(1, 1500) i;
CALL advance(60);
INSERT INTO events VALUES (t(1), '7', 0), (t(2), '7', 1), (t(3), NULL, 2);
SELECT third, n FROM h_live WHERE key = '7' AND third IN (0, 1, 1) ORDER BY 1;
SELECT value % 3, count(*) FROM events WHERE key = '7' AND value % 3 < 2 GROUP BY 1 ORDER BY 1;
SELECT wm_flush('events');
TABLE problems;

-- A trigger fires once on each window, and "final" has the settled figures.
CALL fresh_stack($$allowed_lateness => '30 s'$$);
CREATE TABLE fired (kind text, n bigint);
CREATE FUNCTION on_closed(w h) RETURNS void LANGUAGE sql AS $$INSERT INTO fired VALUES ('closed', w.n)$$;
CREATE FUNCTION on_final(w h) RETURNS void LANGUAGE sql AS $$INSERT INTO fired VALUES ('final', w.n)$$;
SELECT wm_create_trigger('closed', 'h', 'window_end', 'on_closed', poll_interval => '0', fire_on => 'closed');
SELECT wm_create_trigger('final', 'h', 'window_end', 'on_final', poll_interval => '0', fire_on => 'final');
CALL play('{1, 51}', force => true);
SELECT wm_poll();
CALL advance(60);
SELECT wm_poll();
CALL play('{52}');
SELECT wm_poll();
CALL advance(90);
SELECT wm_poll();
TABLE fired;
SELECT wm_drop_trigger('closed'), wm_drop_trigger('final');

-- A window that is too large for memory is computed a part at a time.
CALL fresh_stack();
SET work_mem = '64kB';
SET maintenance_work_mem = '1MB';
SELECT wm_ingest_agg('events', t(i % 60), repeat('k', 500) || i % 4001, 1) ->> 'on_time' FROM generate_series(1, 8000) i;
SELECT count(*), sum(n) FROM d_live;
CALL advance(120);
SELECT count(*), sum(n) FROM d;
RESET work_mem;
RESET maintenance_work_mem;

-- Days and months of a zone are stacked on hours of UTC, through a change of the clock.
CALL set_clock(200 * 86400);
CALL fresh(NULL, $$size => '1 hour'$$);
INSERT INTO events SELECT ts, 'a', 1 FROM generate_series(timestamptz '2024-03-29 23:00Z', '2024-04-01 21:00Z', '1 hour') ts;
SELECT wm_flush('events', force => true);
CALL stack('d', 'r', $$size => '1 day', time_zone => 'Europe/Berlin'$$);
CALL stack('m', 'd', $$size => '1 month', time_zone => 'Europe/Berlin'$$);
SELECT window_start, n FROM d UNION ALL SELECT window_start, n FROM m_live ORDER BY 1, 2;

-- What cannot be exact is refused.
CALL add_rollup('hopping', $$size => '1 hour', slide => '1 minute'$$);
CREATE TABLE owners (key text PRIMARY KEY, name text);
SELECT refusals($$CALL stack('x', 'r', %L)$$, $$size => '90 minutes'$$, $$size => '1 minute'$$,
    $$size => '2 hours', shift => '1 minute'$$, $$size => '2 hours', slide => '30 minutes'$$,
    $$size => '1 day', time_zone => 'Asia/Kolkata'$$, $$size => '1 day', time_zone => 'Australia/Lord_Howe'$$,
    $$gap => '2 hours'$$, $$size => '1 day', allowed_lateness => '1 day'$$, $$size => '1 day', backfill => false$$,
    $$size => '1 day', concurrently => true$$);
SELECT refusals($$SELECT wm_create_rollup('x', %L, size => '7 days', time_zone => 'Europe/Berlin')$$,
    'SELECT sum(n) FROM m', 'SELECT sum(n) FROM hopping', 'SELECT sum(n) FROM r_live', 'SELECT max(revision) FROM r',
    'SELECT name, sum(n) FROM r JOIN owners USING (key) GROUP BY name');

SELECT refusals('SELECT wm_verify(%L)', 'r_live', 'events');
SELECT refusal($$SELECT wm_create_rollup('x', 'SELECT window_start, sum(n) FROM r GROUP BY 1', size => '1 day')$$);

-- publish_every is of little use on the upper level alone.
BEGIN;
SET LOCAL client_min_messages = notice;
SELECT wm_create_rollup('x', 'SELECT sum(n) FROM r', size => '1 day', publish_every => '1 s');
SELECT wm_alter_rollup('x', publish_every => '2 s');
SELECT wm_alter_rollup('r', publish_every => '1 s');
SELECT wm_alter_rollup('x', publish_every => '3 s');
ROLLBACK;

-- A rollup is not dropped from under another, except by CASCADE.
SELECT wm_drop_rollup('r');
DROP VIEW r_live;
SET client_min_messages = notice;
BEGIN;
DROP TABLE r CASCADE;
SELECT rollup FROM wm_rollups;
SELECT to_regclass('m_live') IS NULL, count(*) FROM m;
ROLLBACK;
BEGIN;
DROP TABLE events CASCADE;
SELECT to_regclass('m_live') IS NULL, count(*) FROM wm_rollups;
ROLLBACK;
SET client_min_messages = warning;

-- wm_definitions() declares a stack from the bottom up, and repeats renames, a swap too.
ALTER TABLE r RENAME n TO spare;
ALTER TABLE r RENAME total TO n;
ALTER TABLE r RENAME spare TO total;
ALTER TABLE r RENAME window_start TO "Since, when";
SELECT wm_definitions() AS script \gset
SELECT wm_drop_stream('events', cascade => true);
TRUNCATE d, m, hopping;
DROP TABLE r;
\o /dev/null
:script
:script
\o
SELECT window_start, n FROM m ORDER BY 1;
SELECT wm_definitions() = :'script' AS same, string_agg(attname, '; ' ORDER BY attnum)
FROM pg_attribute WHERE attrelid = 'r'::regclass AND attnum > 0;

SET client_min_messages = error;
DROP SCHEMA scratch CASCADE;
