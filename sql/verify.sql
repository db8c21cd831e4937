-- wm_verify: it finds every difference from the stored rows, and reports nothing else.
\i sql/include/stream.sql

CREATE FUNCTION problems(rollup regclass = NULL, since numeric = NULL, until numeric = NULL)
RETURNS TABLE (start numeric, "end" numeric, problem text, actual jsonb, expected jsonb) LANGUAGE sql AS $$
    SELECT seconds(window_start), seconds(window_end), problem, actual, expected
    FROM wm_verify(coalesce(rollup, to_regclass('r')), coalesce(t(since), '-infinity'), coalesce(t(until), 'infinity'))
$$;
CREATE VIEW all_problems AS
SELECT rollup, p.* FROM wm_rollups, problems(rollup) p WHERE stream = to_regclass('events')
ORDER BY rollup::text COLLATE "C", start, "end", problem, coalesce(actual, expected)::text COLLATE "C";
CREATE PROCEDURE every_kind() LANGUAGE sql AS $$
    CALL add_rollup('hopping', $w$size => '20 s', slide => '10 s'$w$);
    CALL add_rollup('cumulative', $w$size => '20 s', step => '10 s'$w$);
    CALL add_rollup('sessions', $w$gap => '5 s'$w$);
$$;

-- Events agree in the transaction's buffer, in the journal, in panes and in results.
CALL fresh();
CALL every_kind();
TABLE all_problems;
BEGIN;
INSERT INTO events VALUES (t(1), 'a', 1), (t(1), 'a', 1), (t(5), 'a', 2), (t(10), 'a', NULL), (t(12), NULL, 3), (t(25), 'b', 4);
TABLE all_problems;
COMMIT;
TABLE all_problems;
SELECT wm_flush('events');
BEGIN READ ONLY;
TABLE all_problems;
SELECT pg_current_xact_id_if_assigned();
COMMIT;

-- Each kind of problem, in each kind of window. NULL is a key.
UPDATE events SET value = 30 WHERE key IS NULL;
UPDATE events SET key = 'c' WHERE key = 'b';
TABLE all_problems;

-- A window is verified whole if it overlaps the range.
SELECT * FROM problems('r', 19, 20);
SELECT * FROM problems('r', 0, 10);
SELECT * FROM problems('r', 15, 15);
SELECT * FROM problems('hopping', 0, 1);
SELECT * FROM problems('sessions', 16, 17);
SELECT * FROM problems('sessions', 17, 25);
-- So is a session that the view knows nothing of, however far it reaches.
SELECT wm_alter_stream('events', on_insert => 'ignore');
INSERT INTO events SELECT t(s), 'long', 1 FROM generate_series(100, 300, 4) s;
SELECT * FROM problems('sessions', 200, 201);

-- Damage to the result table.
CALL fresh();
INSERT INTO events VALUES (t(1), 'a', 1), (t(2), 'b', 2), (t(3), 'c', 3);
SELECT wm_flush('events', true);
UPDATE r SET total = NULL WHERE key = 'a';
DELETE FROM r WHERE key = 'b';
TABLE all_problems;

-- A dead letter takes away one row, and only from the rollups that lack it.
CALL fresh($$allowed_lateness => '0'$$, columns => 'ts timestamptz, key text, value integer, f float8, j json');
CALL add_rollup('long', $$size => '1 hour'$$);
CALL add_rollup('sessions', $$gap => '5 s'$$, condition => $$10 / value > 0 AND f = 0 AND j::text <> ''$$);
INSERT INTO events VALUES (t(1), 'a', 1, '-0', '{"a" : 1}'), (t(50), 'a', 1, 0, NULL);
SELECT wm_flush('events');
INSERT INTO events VALUES (t(1), 'a', 1, '-0', '{"a" : 1}'), (t(1), 'a', 1, '-0', '{"a" : 1}'), (t(1), 'b', 1, 0, '1');
INSERT INTO events VALUES (NULL, 'a', 0), ('infinity', 'a', 0), ('10000-01-01', 'a', 0), (t(1e6), 'a', 0),
    (t(60), repeat('x', 2001), 1);
SELECT reason, rollups, count(*) FROM letters GROUP BY 1, 2 ORDER BY 1, 2;
TABLE all_problems;
-- A later rollup counts the late rows, and still not the others. Nor does a column added since matter.
ALTER TABLE events ADD extra integer DEFAULT 7;
SELECT wm_create_rollup('later', 'SELECT key, extra, count(*) FROM events GROUP BY 1, 2', size => '10 s');
INSERT INTO events VALUES (t(1), 'a', 1, 1, NULL, 8);
TABLE all_problems;
-- After a refresh, the letters' rows count.
SELECT wm_refresh('r', t(0), t(10));
TABLE all_problems;
-- A discarded event leaves no letter.
SELECT wm_alter_stream('events', on_bad_event => 'discard');
INSERT INTO events VALUES (t(1), 'b', 1, 1);
TABLE all_problems;

-- More letters than fit in memory, and a parallel plan with few or many.
CALL fresh($$allowed_lateness => '0'$$);
CALL every_kind();
INSERT INTO events SELECT t(i % 100), i % 7, i FROM generate_series(1, 3000) i;
SELECT wm_flush('events') > 0;
SET work_mem = '64kB';
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
TABLE all_problems;
INSERT INTO events SELECT t(i % 50), i % 7, i FROM generate_series(1, 30) i;
TABLE all_problems;
INSERT INTO events SELECT t(i % 50), repeat((i % 7)::text, 1500), i FROM generate_series(1, 1000) i;
TABLE all_problems;
RESET work_mem;
RESET parallel_setup_cost;
RESET parallel_tuple_cost;
RESET min_parallel_table_scan_size;

-- A window with unstored events gives one row, wherever those are by now.
CALL fresh($$allowed_lateness => '1 min'$$);
CALL every_kind();
INSERT INTO events VALUES (t(8), 'a', 1), (t(9), 'b', 1), (t(16), 'a', 1), (t(45), 'a', 1);
BEGIN;
SELECT wm_ingest('events', t(12), 'a', 1);
CREATE TABLE first_seen AS TABLE all_problems;
COMMIT;
TABLE first_seen;
CREATE VIEW changes AS (TABLE all_problems EXCEPT ALL TABLE first_seen) UNION ALL (TABLE first_seen EXCEPT ALL TABLE all_problems);
TABLE changes;
SELECT wm_flush('events');
TABLE changes;
SELECT wm_advance('events', t(1000));
SELECT wm_flush('events');
SELECT count(*) FROM wm_panes WHERE rollup = 'r'::regclass;
TABLE changes;
SELECT * FROM problems('sessions', 8, 9);
SELECT * FROM problems('sessions', 21, 50);

-- Stored rows that reach beyond such a session are still missed.
SELECT wm_alter_stream('events', on_insert => 'ignore');
INSERT INTO events VALUES (t(4), 'a', 1), (t(0), 'a', 1);
SELECT * FROM problems('sessions');

-- So does imported history.
CALL fresh();
CALL add_rollup('sessions', $$gap => '5 s'$$);
INSERT INTO events VALUES (t(1), 'a', 1), (t(100), 'a', 1);
SELECT wm_flush('events');
INSERT INTO r VALUES (t(20), t(30), 'a', 5, 5, 1, 0), (t(20), t(30), 'b', 5, 5, 1, 0), (t(0), t(10), 'b', 5, 5, 1, 0);
INSERT INTO sessions VALUES (t(20), t(30), 'a', 5, 5, 1, 0);
INSERT INTO events VALUES (t(50), 'a', 1);
TABLE all_problems;

-- Windows past retention are left out.
CALL fresh($$allowed_lateness => '0'$$);
CALL every_kind();
SELECT count(wm_alter_rollup(rollup, retention => '30 s')) FROM wm_rollups WHERE stream = 'events'::regclass;
INSERT INTO events SELECT t(s), 'a', 1 FROM generate_series(0, 100, 7) s;
INSERT INTO events SELECT t(s), 'unbroken', 1 FROM generate_series(0, 100, 3) s;
SELECT wm_flush('events') > 0;
SELECT wm_flush('events');
SELECT seconds(min(window_start)) FROM r;
TABLE all_problems;
SELECT wm_rewind('events', t(20));
TABLE all_problems;

-- Floats agree up to rounding, even when all that is left of a sum is rounding.
CALL fresh(windows => NULL, columns => 'ts timestamptz, key text, x float8, y float8, f float4');
SELECT wm_create_rollup('r', $$SELECT key, sum(x) AS sum, avg(x) AS avg, sum(f) AS sum4, sum(x) - sum(y) AS difference,
    1 / nullif(sum(x), 0) AS inverse, round(sum(y)::numeric, 1) AS rounded, sum(y)::text AS text, sqrt(variance(y)) AS root,
    stddev(x) AS stddev, corr(x, y) AS corr, regr_slope(y, x) AS slope, regr_intercept(x, y) AS intercept,
    covar_pop(x, y) FILTER (WHERE x > 0) AS covar, wm_percentile(y, 0.9) AS p90, wm_last(x, ts) AS last,
    wm_increase(y, ts) AS increase, count(DISTINCT x) AS different FROM events GROUP BY key$$, size => '1 min', slide => '30 s');
INSERT INTO events SELECT t(below(60)), 'plain', random(), 1e9 + random(), random() FROM generate_series(1, 500);
INSERT INTO events SELECT t(below(60)), 'constant', 0.1, 0.1, 0.1 FROM generate_series(1, 500);
INSERT INTO events SELECT t(below(30)), 'cancels', s * x, x, s * x
FROM (SELECT random() * 1e12 FROM generate_series(1, 200)) v (x), (VALUES (1), (-1)) w (s) ORDER BY random();
INSERT INTO events VALUES (t(1), 'odd', 'NaN', 1, 'Infinity'), (t(2), 'odd', 1, 2, 1), (t(2), 'null', NULL, NULL, NULL);
SELECT wm_flush('events', true);
CREATE INDEX shuffle ON events (x);
CLUSTER events USING shuffle;
SELECT (SELECT sum FROM r WHERE key = 'cancels' AND window_start = t(0)) <> sum(x) AS rounded_differently
FROM events WHERE key = 'cancels';
TABLE all_problems;
-- But no further.
CREATE FUNCTION noticed(change text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    found bigint;
BEGIN
    EXECUTE format('UPDATE r SET %s WHERE key = ''plain'' AND window_start = t(0)', change);
    found := count(*) FROM problems();
    RAISE SQLSTATE 'ZZ001';
EXCEPTION WHEN SQLSTATE 'ZZ001' THEN
    RETURN found;
END $$;
SELECT change, noticed(change) FROM unnest(ARRAY['sum = sum + 1e-13', 'sum = sum + 1e-9', 'avg = avg + 1e-11',
    'sum4 = sum4 + 0.1', 'difference = difference + 1', 'inverse = inverse * 1.000001', 'rounded = rounded + 1',
    'stddev = stddev + 1e-9', 'root = root * 1.1', 'corr = corr + 0.1', 'slope = slope + 0.1', 'covar = NULL',
    'p90 = p90 * 1.005', 'p90 = p90 * 1.03', 'last = last + 1e-15']) change;

-- Rounding in one part of an array or a row excuses nothing in the others.
CALL fresh(windows => NULL);
CREATE TYPE figures AS (mean float8, tails float8[], n bigint);
SELECT wm_create_rollup('r', $$SELECT key, ARRAY[wm_percentile(value, 0.5), wm_percentile(value, 0.99), NULL] AS a,
    ROW(avg(value::float8), ARRAY[wm_percentile(value, 0.99)], count(*))::figures AS f FROM events GROUP BY 1$$, '10 s');
INSERT INTO events SELECT t(1), k, i FROM generate_series(1, 100) i, unnest('{near,far,none,short,field,nested}'::text[]) k;
SELECT wm_flush('events', force => true);
UPDATE r SET a[2] = a[2] * 1.01, f.tails[1] = (f).tails[1] * 0.99 WHERE key = 'near';
UPDATE r SET a[2] = a[2] * 2 WHERE key = 'far';
UPDATE r SET a[2] = NULL WHERE key = 'none';
UPDATE r SET a = a[1:2] WHERE key = 'short';
UPDATE r SET f.n = 99 WHERE key = 'field';
UPDATE r SET f.tails[1] = 0 WHERE key = 'nested';
SELECT actual ->> 'key' AS key, problem FROM problems();

-- A withheld result does not agree. A value that cannot be computed is left out.
CALL fresh(windows => NULL);
SELECT wm_create_rollup('r', 'SELECT key, count(*) AS n, 100 / sum(value) AS share FROM events GROUP BY key', size => '10 s');
INSERT INTO events VALUES (t(1), 'a', 5), (t(1), 'b', 0), (t(1), 'c', 1);
SELECT wm_flush('events', true);
INSERT INTO events VALUES (t(1), 'a', -5);
TABLE all_problems;
SELECT wm_flush('events', true);
TABLE all_problems;

-- Keys are equal by their types, and values without an equality by their text.
CALL fresh(windows => NULL, columns => 'ts timestamptz, k numeric, a integer[], "window_start" integer, "Im age" text');
SELECT wm_create_rollup('r', $$SELECT count(*) AS n, scale(k), a, k, point(sum(window_start), 1), 'x' AS constant,
    max("Im age" COLLATE "C") AS "Max" FROM events GROUP BY a, k$$, size => '20 s', step => '20 s');
SELECT wm_create_rollup('keyless', 'SELECT sum(window_start) FROM events', gap => '1 day');
SELECT wm_create_rollup('keys_only', $$SELECT k + 1 AS k, 5 AS five FROM events GROUP BY 1, 2$$, gap => '1 s');
INSERT INTO events VALUES (t(1), 1.0, '{1,NULL}', 1, 'x'), (t(1), 1.000, '{1,NULL}', 2, 'y');
SELECT wm_flush('events', true);
UPDATE events SET k = k WHERE window_start = 1;
TABLE all_problems;
UPDATE r SET point = '(3,2)';
-- Renames are followed.
ALTER TABLE events RENAME ts TO "T s";
ALTER TABLE events RENAME k TO "select";
ALTER TABLE r RENAME TO "R 2";
ALTER VIEW r_live RENAME n TO "N";
TABLE all_problems;

-- Unflushed changes to rows that the WHERE leaves out do not make a window of partitions look purged.
CALL clear();
CREATE TABLE events (ts timestamptz, key text, value integer) PARTITION BY LIST (key);
CREATE TABLE events_0 PARTITION OF events DEFAULT;
SELECT wm_create_stream('events', 'ts', flush_interval => '0', on_change => 'follow');
CALL add_rollup('r', condition => 'value > 0');
INSERT INTO events VALUES (t(11), 'a', 1), (t(9), 'a', 0);
UPDATE events SET ts = ts + interval '2 s';
SELECT * FROM problems();

-- Every type and unit of time, in partitions, across a change of the clock.
SET watermark.fixed_clock = '2024-06-01Z';
CREATE FUNCTION with_time(type text, unit text, value text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    agreeing bigint;
BEGIN
    CALL clear();
    EXECUTE format('CREATE TABLE events (gone integer, ts %s, key text, value integer) PARTITION BY LIST (key)', type);
    ALTER TABLE events DROP gone;
    CREATE TABLE events_0 PARTITION OF events FOR VALUES IN ('0');
    CREATE TABLE events_1 PARTITION OF events DEFAULT;
    PERFORM wm_create_stream('events', 'ts', flush_interval => '0', time_unit => unit, time_zone => 'Europe/Paris');
    CALL add_rollup('r', $w$size => '1 day', time_zone => 'America/New_York'$w$);
    CALL add_rollup('hopping', $w$size => '2 months', slide => '1 month', time_zone => 'Europe/Paris'$w$);
    CALL add_rollup('sessions', $w$gap => '1 day'$w$);
    EXECUTE format($q$INSERT INTO events SELECT %s, i %% 3, i FROM generate_series(1, 200) i,
        LATERAL (SELECT timestamptz '2024-03-01Z' + i * interval '5 h') a (t), extract(epoch FROM t) s$q$, value);
    INSERT INTO events VALUES (NULL, '0', 1);
    agreeing := count(*) FROM all_problems;
    DELETE FROM events e WHERE e.value = 101;
    RETURN agreeing || ', then ' || (SELECT count(*) FROM wm_verify('r', '2024-03-20Z', '2024-03-25Z'));
END $$;
CREATE DOMAIN moment AS timestamptz;
SELECT type, unit, with_time(type, unit, value) FROM (VALUES ('timestamptz', 'auto', 't'), ('moment', 'auto', 't'),
    ('timestamp', 'auto', 't'), ('date', 'auto', 't'), ('integer', 's', 's'), ('bigint', 'ms', 's * 1e3'),
    ('bigint', 'ns', 's * 1e9'), ('bigint', 'auto', 's * 1000 ^ (i % 4)'), ('numeric', 'us', 's * 1e6 + 0.5'),
    ('float8', 'auto', 's + 0.25'), ('real', 's', 's')) v (type, unit, value);
CALL set_clock(86400);

-- It takes the owner's rights, runs the query as the owner, and lets no policy hide a row.
CALL fresh(windows => NULL);
CREATE ROLE regress_wm_owner;
CREATE ROLE regress_wm_reader;
GRANT ALL ON SCHEMA scratch TO regress_wm_owner, regress_wm_reader;
ALTER TABLE events OWNER TO regress_wm_owner;
SET ROLE regress_wm_owner;
CREATE FUNCTION who(text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN current_user; END';
SELECT wm_create_rollup('r', 'SELECT who(key), who(max(key)) AS outer, count(*) FROM events GROUP BY 1', size => '10 s');
INSERT INTO events VALUES (t(1), 'a', 1);
GRANT SELECT ON events, r, r_live TO regress_wm_reader;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
ALTER TABLE r ENABLE ROW LEVEL SECURITY;
SELECT * FROM problems();
RESET ROLE;
SELECT * FROM problems();
-- In a parallel worker too.
ALTER FUNCTION who PARALLEL SAFE;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
SELECT * FROM problems();
SET ROLE regress_wm_owner;
SELECT * FROM problems();
RESET ROLE;
\pset format unaligned
\pset tuples_only on
SELECT refusals($$ALTER TABLE %s FORCE ROW LEVEL SECURITY; SELECT FROM wm_verify('r')$$, 'events', 'r');
SET ROLE regress_wm_reader;
SELECT refusals('SELECT %s', $$wm_verify('r')$$, $$wm_catalog.verify_window_start('r', now())$$);
RESET ROLE;

-- Where the stream and the rollup have different owners, neither gets the other's rights.
SET ROLE regress_wm_owner;
CREATE FUNCTION is_modest(integer) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF current_user <> 'regress_wm_owner' AND current_setting('test.watching', true) = 'on' THEN
        RAISE 'ran as another role';
    END IF;
    RETURN true;
END $$;
CREATE DOMAIN checked AS integer CHECK (is_modest(VALUE));
CREATE FUNCTION plus(checked, checked) RETURNS checked LANGUAGE sql IMMUTABLE STRICT RETURN $1 + $2;
CREATE AGGREGATE total(checked) (STYPE = checked, SFUNC = plus, COMBINEFUNC = plus, INITCOND = '0');
CREATE INDEX ON events (value) WHERE is_modest(1);
RESET ROLE;
SELECT wm_create_rollup('other', $$SELECT total(value) FROM events WHERE value = ANY ('{1}'::checked[])$$, '10 s');
SELECT wm_create_rollup('plain', 'SELECT count(*) FROM events', '10 s');
GRANT SELECT ON plain_live TO regress_wm_owner;
ALTER TABLE other OWNER TO regress_wm_owner;
ALTER VIEW other_live OWNER TO regress_wm_owner;
DELETE FROM events;
SET test.watching = on;
SELECT problem FROM wm_verify('plain');
ALTER TABLE events OWNER TO CURRENT_USER;
SELECT problem FROM wm_verify('other');
ALTER TABLE events OWNER TO regress_wm_reader;
SELECT refusals('SELECT wm_verify(%L)', 'other');
RESET test.watching;
SELECT refusals('SELECT wm_verify(%s)', 'NULL', $$'events'$$, $$'r', NULL$$, $$'r', until => NULL$$, $$'r', t(2), t(1)$$);
SELECT refusals('SELECT wm_catalog.%s', $$verify_time('r', 'x'::text)$$, $$verify_window_start('r', 'infinity')$$,
    $$verify_may_be_letter('', now())$$);

CALL clear();
DROP SCHEMA scratch CASCADE;
DROP ROLE regress_wm_owner, regress_wm_reader;
