-- wm_create_rollup(concurrently => true): the backfill goes a step in each flush.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
SET watermark.backfill_rows = 3;
CREATE VIEW progress AS
SELECT CASE WHEN backfill_progress IN (0, 1) THEN backfill_progress::text ELSE 'between' END AS progress,
       seconds(closed_before) AS closed, seconds(final_before) AS final
FROM wm_rollups WHERE rollup = to_regclass('c');

-- A window shows once all of its rows are read, and those of one window may take several steps.
CALL fresh($$allowed_lateness => '1 min'$$);
INSERT INTO events SELECT t(i), 'a', 1 FROM unnest('{1, 2, 11, 12, 13, 14, 15, 16, 17, 25, 70, 75}'::int[]) i;
CALL add_rollup('c', $$size => '10 s', concurrently => true$$);
SELECT * FROM progress;
SELECT * FROM rows_of('c_live');
SELECT wm_flush('events', force => true) > 0 AS wrote;
SELECT * FROM progress;
SELECT * FROM rows_of('c');
SELECT wm_flush('events', force => true);

-- Events behind the steps and ahead of them, stored or not, count once. So does a dead letter.
INSERT INTO events VALUES (t(11), 'a', 100), (t(18), 'a', 1000), (t(3), 'too late', 1);
SELECT wm_ingest('events', t(18), 'a', 10000), wm_ingest('events', t(11), 'a', 100000);
SELECT * FROM rows_of('c_live');
SELECT count(*) FROM wm_verify('c');

-- What it refuses meanwhile.
\pset format unaligned
SELECT refusals('SELECT %s', $$wm_refresh('c', t(0), t(10))$$, $$wm_refresh('r', t(0), t(10))$$,
    $$wm_alter_rollup('c', query => 'SELECT count(*) AS n FROM events')$$, $$wm_alter_rollup('c', retention => '1 day')$$,
    $$wm_purge('events', t(20))$$, $$wm_purge('events', t(10))$$,
    $$wm_alter_stream('events', time_zone => 'Asia/Tokyo')$$, $$wm_alter_stream('events', delay => '1 s')$$,
    $$wm_create_rollup('d', 'SELECT count(*) AS n FROM events', size => '1 s', concurrently => NULL)$$);
\pset format aligned

CREATE PROCEDURE finish() LANGUAGE plpgsql AS $$
BEGIN
    WHILE (SELECT progress FROM progress) <> '1' LOOP
        PERFORM wm_flush('events');
    END LOOP;
END $$;
CALL finish();
SELECT * FROM progress;
SELECT * FROM rows_of('c');
SELECT seconds(window_start), problem FROM wm_verify('c');

-- A row ahead of the steps that is too late is counted by them, and not again by a redrive.
CALL fresh($$allowed_lateness => '0'$$, NULL);
INSERT INTO events SELECT t(i), 'a', 1 FROM generate_series(0, 50, 5) i;
CALL add_rollup('c', $$size => '10 s', concurrently => true$$);
SELECT wm_flush();
INSERT INTO events VALUES (t(1), 'behind', 1), (t(31), 'ahead', 1);
CALL finish();
SELECT wm_redrive();
SELECT * FROM letters;
SELECT * FROM rows_of('c') WHERE key <> 'a';

-- A session that was shown, and grows into what has yet to be read, is withdrawn before it is final.
CALL fresh($$allowed_lateness => '100 s'$$, NULL);
SET watermark.backfill_rows = 1;
INSERT INTO events VALUES (t(0), 'a', 1), (t(12), 'b', 1), (t(13), 'b', 1), (t(15), 'a', 1);
CALL add_rollup('c', $$gap => '10 s', concurrently => true$$);
SELECT wm_flush();
INSERT INTO events VALUES (t(9), 'a', 1), (t(200), 'c', 1);
SELECT * FROM rows_of('c_live');
SELECT wm_flush();
SELECT wm_flush();
SELECT * FROM progress;
SELECT * FROM rows_of('c');
CALL finish();
SELECT * FROM rows_of('c');

-- A row on which an expression fails stops the steps, and no other rollup, until it is mended.
CALL fresh();
INSERT INTO events VALUES (t(1), 'a', 1), (t(11), 'a', 0), (t(21), 'a', 1);
CALL add_rollup('c', $$size => '10 s', concurrently => true$$, '1 / value > 0');
SELECT wm_flush();
SELECT wm_flush();
SELECT status, status_detail FROM wm_streams WHERE stream = 'events'::regclass;
DELETE FROM events WHERE value = 0;
CALL finish();
SELECT status FROM wm_streams WHERE stream = 'events'::regclass;
SELECT * FROM rows_of('c');
SELECT count(*) FROM wm_verify('c');

-- An erasure reaches what has been read and what has not. A reset or a drop ends the backfill.
CALL fresh(windows => NULL);
INSERT INTO events SELECT t(i), k, 1 FROM generate_series(0, 25, 5) i, unnest('{a, b}'::text[]) k;
CALL add_rollup('c', $$size => '10 s', concurrently => true$$);
SELECT wm_flush() FROM generate_series(1, 3);
SELECT wm_erase('events', '{"key": "b"}');
CALL finish();
SELECT * FROM rows_of('c');
SELECT count(*) FROM wm_verify('c');
CALL add_rollup('d', $$size => '10 s', concurrently => true$$);
SELECT wm_drop_rollup('d', true), wm_flush();
SELECT backfills FROM wm_catalog.stream_state WHERE stream_id > 0;
CALL add_rollup('d', $$size => '10 s', concurrently => true$$);
SELECT wm_reset('events');
INSERT INTO events VALUES (t(1), 'new', 1);
SELECT * FROM rows_of('d_live');

-- Not beside a trigger that feeds the stream its own rows, in either order.
CALL fresh($$on_insert => 'ignore'$$, NULL);
\set trigger 'SELECT wm_create_trigger(''own'', ''events'', ''ts'', stream => ''events'', poll_interval => ''0'')'
:trigger;
CALL add_rollup('c', $$size => '10 s', concurrently => true$$);
SELECT wm_drop_trigger('own');
CALL add_rollup('c', $$size => '10 s', concurrently => true$$);
:trigger;

-- It also ends within the transaction that began it. Numbers of any unit are read in order of time.
CALL fresh(windows => NULL, columns => 'ts bigint, key text, value integer');
INSERT INTO events SELECT (1704067200 + i) * (1000 ^ (i % 4))::bigint, 'a', i FROM generate_series(0, 29) i;
SET watermark.backfill_rows = 12;
BEGIN;
CALL add_rollup('c', $$size => '10 s', concurrently => true$$);
SELECT wm_flush();
CALL finish();
COMMIT;
SELECT * FROM rows_of('c');

-- A large table without an index is read in a few steps, however small they are asked to be.
CALL fresh(windows => NULL, columns => 'ts timestamptz, key text, value integer, filler char(500)');
ALTER TABLE events SET (fillfactor = 10);
INSERT INTO events SELECT t(i), 'a', 1, '' FROM generate_series(1, 1100) i;
ANALYZE events;
SET client_min_messages = notice;
CALL add_rollup('c', $$size => '1 day', concurrently => true$$);
SET client_min_messages = warning;
SET watermark.backfill_rows = 1;
SELECT sum(wm_flush()) FROM generate_series(1, 8);
SELECT sum(wm_flush()) FROM generate_series(1, 16);
SELECT * FROM rows_of('c');

-- Every kind of window, beside random events: whatever shows is as in a rollup that was there all along.
CREATE PROCEDURE compare(windows text) LANGUAGE plpgsql AS $$
DECLARE
    was float8 := 0;
    has float8;
    steps integer := 0;
BEGIN
    CALL fresh(windows => windows);
    INSERT INTO events SELECT t(below(6000) / 20.0), below(3), below(100) FROM generate_series(1, 150);
    CALL add_rollup('c', windows || ', concurrently => true');
    COMMIT;
    WHILE was < 1 LOOP
        FOR i IN 1 .. 6 LOOP
            IF below(2) = 0 THEN
                INSERT INTO events VALUES (t(below(6000) / 20.0), below(3), below(100));
            ELSE
                PERFORM wm_ingest('events', t(below(6000) / 20.0), below(3)::text, below(100));
            END IF;
        END LOOP;
        ASSERT NOT EXISTS (TABLE c_live EXCEPT TABLE r_live), 'a part of a window before a flush';
        PERFORM wm_flush('events', below(2) = 0);
        COMMIT;
        ASSERT NOT EXISTS (TABLE c_live EXCEPT TABLE r_live), 'a part of a window after a flush';
        ASSERT NOT EXISTS (SELECT FROM wm_verify('c') WHERE problem <> 'unverifiable');
        has := (SELECT backfill_progress FROM wm_rollups WHERE rollup = 'c'::regclass);
        ASSERT has >= was;
        was := has;
        steps := steps + 1;
    END LOOP;
    ASSERT steps > 5;
    PERFORM wm_flush('events', true);
    ASSERT NOT EXISTS (TABLE r_live EXCEPT SELECT window_start, window_end, key, n, total FROM c);
    ASSERT (SELECT count(*) FROM r) = (SELECT count(*) FROM c);
END $$;
SET watermark.backfill_rows = 20;
CALL compare($$size => '100 s'$$);
CALL compare($$size => '1.5 s', shift => '0.2 s'$$);
CALL compare($$size => '50 s', slide => '20 s'$$);
CALL compare($$size => '120 s', step => '30 s'$$);
CALL compare($$gap => '6 s'$$);

CALL clear();
DROP SCHEMA scratch CASCADE;
