-- Rows put into a result table by hand, and TRUNCATE of one.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/plain.sql

-- A closed window without state keeps its imported row, and is final. The rest flow.
CALL fresh($$size => '10 s'$$);
INSERT INTO e VALUES (t(15)), (t(55));
SELECT wm_flush('e');
INSERT INTO r VALUES (t(30), t(40), 'a', 70, 1, 0);
SELECT wm_ingest('e', t(35)), wm_ingest('e', t(35), 'b'), wm_ingest('e', t(25)), wm_ingest('e', t(15));
SELECT wm_flush('e');
SELECT shown('r');
SELECT reason, rollups, detail FROM wm_dead_letters;

-- It stays so after a rewind, and only a forced refresh replaces it.
SELECT FROM wm_rewind('e', t(0));
INSERT INTO e VALUES (t(36));
SELECT wm_redrive();
SELECT wm_refresh('r', t(30), t(40));
SELECT wm_refresh('r', t(30), t(40), force => true);
SELECT n FROM r WHERE window_start = t(30);

-- In an open window, or one with state, a flush replaces a row of the same keys.
CALL fresh($$size => '10 s'$$);
INSERT INTO e VALUES (t(5)), (t(15));
SELECT wm_flush('e');
INSERT INTO r VALUES (t(0), t(10), 'b', 70, 1, 0), (t(10), t(20), 'a', 70, 1, 0), (t(20), t(30), 'a', 70, 1, 0);
SELECT wm_ingest('e', t(5), 'b'), wm_ingest('e', t(25));
SELECT wm_flush('e', true);
SELECT shown('r');

-- Hopping windows: an event is too late if any of its windows was imported. COPY imports too.
CALL fresh($$size => '20 s', slide => '10 s'$$);
SELECT wm_advance('e', t(100));
COPY r FROM stdin;
2024-01-01 00:00:20	2024-01-01 00:00:40	a	70	1	0
\.
SELECT s, wm_ingest('e', t(s)) FROM unnest('{15, 25, 35, 45}'::int[]) s;

-- Sessions: an event is too late if it would join an imported session of its own group.
CALL fresh($$gap => '10 s'$$);
INSERT INTO e VALUES (t(0)), (t(500));
SELECT wm_flush('e');
INSERT INTO r VALUES (t(100), t(300), 'a', 70, 1, 0);
SELECT s, wm_ingest('e', t(s)) FROM unnest('{5, 90, 91, 299, 300}'::int[]) s;
SELECT wm_ingest('e', t(200), 'b'), wm_flush('e');
SELECT shown('r');

-- Nor does a refresh put a part of such a session beside it.
INSERT INTO e VALUES (t(150));
SELECT wm_refresh('r', t(150), t(151));
SELECT wm_refresh('r', t(150), t(151), force => true);
SELECT shown('r');

-- Rows that came while the table's triggers were off are imports too.
CALL fresh($$size => '10 s'$$);
SELECT wm_advance('e', t(100));
ALTER TABLE r DISABLE TRIGGER ALL;
INSERT INTO r VALUES (t(30), t(40), 'a', 70, 1, 0);
ALTER TABLE r ENABLE TRIGGER ALL;
SELECT wm_ingest('e', t(35));

-- An import that retention has deleted stays final through a rewind.
CALL fresh($$size => '1 day', retention => '10 days'$$);
INSERT INTO e VALUES (day(0)), (day(5));
SELECT wm_flush('e');
INSERT INTO r VALUES (day(3), day(4), 'a', 100, 1, 0);
SELECT wm_advance('e', day(14.5));
SELECT wm_flush('e');
SELECT FROM wm_rewind('e', day(1));
SELECT count(*), wm_ingest('e', day(3)) FROM r WHERE window_start = day(3);

-- TRUNCATE forgets the windows that the table held, with their unflushed events, but not others.
CALL fresh($$size => '10 s'$$);
INSERT INTO e VALUES (t(1));
SELECT wm_flush('e', true);
INSERT INTO e VALUES (t(2)), (t(11));
TRUNCATE e, r;
INSERT INTO e VALUES (t(3));
SELECT shown('r_live');
SELECT wm_flush('e', true);
SELECT shown('r');

-- It rolls back, and does nothing once the rollup is dropped.
BEGIN;
TRUNCATE r;
ROLLBACK;
INSERT INTO e VALUES (t(3));
SELECT shown('r_live');
SELECT wm_flush('e', true), wm_drop_rollup('r');
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'r'::regclass;

CALL fresh($$gap => '10 s'$$);
INSERT INTO e VALUES (t(1));
SELECT wm_flush('e', true);
TRUNCATE r;
INSERT INTO e VALUES (t(2));
SELECT shown('r_live');

CALL fresh($$size => '20 s', slide => '10 s'$$);
INSERT INTO e VALUES (t(1));
SELECT wm_flush('e', true);
TRUNCATE r;
INSERT INTO e VALUES (t(2));
SELECT shown('r_live');

-- An open window keeps the events that it shares with a forgotten one, which then is final.
CALL fresh($$size => '20 s', slide => '10 s'$$);
INSERT INTO e VALUES (t(5)), (t(15)), (t(25));
SELECT wm_flush('e');
TRUNCATE r;
SELECT wm_ingest('e', t(15)), wm_ingest('e', t(25));
SELECT shown('r_live');
SELECT wm_refresh('r', t(0), t(1), force => true);
SELECT shown('r');

-- An open one that shares events with a window that was never published stays whole.
CALL fresh($$size => '20 s', slide => '10 s'$$);
INSERT INTO e VALUES (t(5)), (t(6));
SELECT wm_flush('e', true);
INSERT INTO e VALUES (t(15));
TRUNCATE r;
SELECT shown('r_live');
-- The live view shows a row that is put into an open window as replaced, with no watermark too.
CALL fresh($$size => '10 s'$$);
INSERT INTO r VALUES (t(0), t(10), 'a', 70, 1, 0), (t(0), t(10), 'b', 5, 1, 0);
INSERT INTO e VALUES (t(1));
SELECT shown('r_live');
SELECT wm_flush('e', true);
SELECT shown('r');

-- A row that is longer than any window is found by its end, also by a plan from before it came.
CALL fresh($$size => '10 s'$$);
PREPARE ending AS SELECT secs(window_start) FROM r_live WHERE window_end > t(90);
EXECUTE ending;
INSERT INTO r VALUES (t(0), t(100), 'a', 70, 1, 0);
EXECUTE ending;

-- So is a published row whose window is updated.
DEALLOCATE ending;
CALL fresh($$size => '10 s'$$);
INSERT INTO e VALUES (t(1)), (t(10));
SELECT wm_flush('e');
UPDATE r SET window_end = t(100);
SELECT secs(window_start) FROM r_live WHERE window_end > t(90);

-- A crash would empty an unlogged result table, and no flush would fill it again.
ALTER TABLE r SET UNLOGGED;

CALL finish();
