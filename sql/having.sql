-- HAVING: a group has a row only while it holds.
\i sql/include/plain.sql
SET client_min_messages = warning;
\set VERBOSITY terse
CREATE VIEW problems AS
SELECT secs(window_start), problem, actual, expected FROM wm_verify(to_regclass('r'));

-- A row comes and goes with late events, in the live view at once and in the table at a flush.
CALL fresh($$size => '10 s'$$, '', 'SELECT k, count(*) AS n FROM e GROUP BY k HAVING sum(x) > 5');
INSERT INTO e VALUES (t(1), 'a', 6), (t(2), 'b', 5), (t(3), 'c', NULL), (t(11), 'a', 1);
SELECT shown('r_live');
SELECT wm_flush('e');
INSERT INTO e VALUES (t(4), 'a', -1), (t(5), 'b', 1);
SELECT shown('r');
SELECT shown('r_live');
SELECT count(*) FROM r_live WHERE k = 'a';
SELECT wm_flush('e');
SELECT shown('r');
INSERT INTO e VALUES (t(6), 'a', 1);
SELECT wm_flush('e');
SELECT k, n, revision FROM r ORDER BY k;
TABLE problems;

-- So does one that a forced flush wrote.
INSERT INTO e VALUES (t(12), 'a', 9);
SELECT wm_flush('e', force => true);
INSERT INTO e VALUES (t(13), 'a', -9);
SELECT wm_flush('e', force => true);
SELECT shown('r');

-- wm_verify tests the condition too, and a refresh applies it.
UPDATE e SET x = 0 WHERE ts = t(1);
UPDATE e SET x = 9 WHERE k = 'c';
TABLE problems;
SELECT wm_refresh('r', t(0), t(20));
SELECT shown('r');
TABLE problems;

-- It is tested before the outputs. If it fails, the result is withheld until it can be tested.
CALL fresh($$size => '10 s'$$, '', 'SELECT k, 10 / sum(x) AS q FROM e GROUP BY k HAVING sum(x) <> 0 AND 1 / max(x) < 1');
INSERT INTO e VALUES (t(1), 'a', 0), (t(1), 'b', 5), (t(1), 'c', 0), (t(1), 'c', -1), (t(10), 'a', 0);
SELECT wm_flush('e');
SELECT reason, event ->> 'k', detail FROM wm_dead_letters;
TABLE problems;
INSERT INTO e VALUES (t(2), 'c', 1);
SELECT wm_flush('e');
SELECT shown('r');
SELECT count(*) FROM wm_dead_letters;

-- A session that stops holding takes the rows of its former bounds with it.
CALL fresh($$gap => '5 s'$$, '', 'SELECT k, count(*) AS n FROM e GROUP BY k HAVING count(*) < 3');
INSERT INTO e VALUES (t(0)), (t(8)), (t(30)), (t(50));
SELECT wm_flush('e');
INSERT INTO e VALUES (t(4));
SELECT shown('r_live');
SELECT wm_flush('e');
SELECT shown('r');
TABLE problems;

-- What a purge leaves of it would hold, and is not missing.
SELECT wm_purge('e', t(5));
TABLE problems;

-- Nor are the stored rows of one that took an unstored event, before a flush or after it.
CALL fresh($$gap => '5 s'$$, '', 'SELECT k, count(*) AS n FROM e GROUP BY k HAVING count(*) < 3');
INSERT INTO e VALUES (t(0)), (t(8)), (t(30));
SELECT wm_ingest('e', t(4));
SELECT secs(window_start), secs(window_end), problem FROM wm_verify('r');
SELECT wm_flush('e');
INSERT INTO e VALUES (t(12));
SELECT secs(window_start), secs(window_end), problem FROM wm_verify('r');

-- Without GROUP BY, and with a key or a bare aggregate as the condition.
CALL fresh($$size => '10 s'$$, '', 'SELECT sum(x) AS total FROM e HAVING bool_and(x > 0)');
SELECT wm_create_rollup('r2', $$SELECT upper(k) AS u FROM e GROUP BY upper(k) HAVING upper(k) <> 'A'$$, '10 s');
INSERT INTO e VALUES (t(1), 'a', 1), (t(11), 'b', 0);
SELECT shown('r_live') UNION ALL SELECT shown('r2_live');
SELECT * FROM wm_verify('r2');

-- A sum that rounding puts on either side of the threshold is no problem.
CALL fresh($$size => '10 s'$$, '', 'SELECT count(*) AS n FROM e HAVING sum(x / 10::float8) > 0.6');
INSERT INTO e VALUES (t(1), 'a', 1);
INSERT INTO e VALUES (t(1), 'a', 2), (t(1), 'a', 3);
TABLE problems;

-- Changing it reaches every window that is complete, or is not final.
CALL fresh($$size => '10 s'$$, $$allowed_lateness => '10 s'$$, 'SELECT k, sum(x) AS total FROM e GROUP BY k');
INSERT INTO e VALUES (t(1), 'a', 1), (t(1), 'b', 5), (t(21), 'a', 1), (t(21), 'b', 5), (t(35), 'a', 1);
SELECT wm_flush('e'), wm_flush('e');
SELECT wm_alter_rollup('r', query => 'SELECT k, sum(x) AS total FROM e GROUP BY k HAVING max(x) > 1');
SELECT shown('r');
SELECT wm_ingest('e', t(22), 'c', 1);
SELECT wm_alter_rollup('r', query => 'SELECT k, sum(x) AS total FROM e GROUP BY k HAVING max(x) < 5');
SELECT shown('r');
TABLE problems;

-- An aggregate that an incomplete window lacks cannot decide on its rows.
SELECT wm_alter_rollup('r', query => 'SELECT k, sum(x) AS total FROM e GROUP BY k HAVING min(x) < 5');
SELECT wm_alter_rollup('r', query => 'SELECT k, sum(x) AS total, min(x) FROM e GROUP BY k HAVING max(x) < 5');
SELECT wm_alter_rollup('r', query => 'SELECT k, sum(x) AS total, min(x) FROM e GROUP BY k HAVING min(x) < 5');

-- Erasing a group that has no row leaves its final window complete.
SELECT wm_erase('e', '{"k": "b"}');
SELECT wm_refresh('r', t(0), t(10));
SELECT wm_alter_rollup('r', query => 'SELECT k, sum(x) AS total, min(x) FROM e GROUP BY k');
SELECT shown('r_live');

-- A row that was put in by hand goes when a flush finds that its group is to have none.
CALL fresh($$size => '10 s'$$, '', 'SELECT k, count(*) AS n FROM e GROUP BY k HAVING count(*) > 1');
INSERT INTO e VALUES (t(1));
SELECT wm_flush('e');
INSERT INTO r VALUES (t(0), t(10), 'a', 7, 1, 0);
SELECT count(*) FROM r_live;
SELECT wm_flush('e', force => true);
SELECT count(*) FROM r;
CALL finish();
