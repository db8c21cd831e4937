-- Random changes, with flushes at random moments. Every live view and table must equal plain SQL.
\i sql/include/plain.sql
SET client_min_messages = warning;

CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE e (id serial PRIMARY KEY, ts timestamptz, k text, m mood, x int, d numeric);
CREATE INDEX ON e (ts);
SELECT wm_create_stream('e', 'ts', flush_interval => '0', delay => '0', idle_timeout => '0',
	on_change => 'follow');

CREATE TABLE queries (name text, aggregates text);
INSERT INTO queries VALUES
	('sums', 'count(*) AS n, count(x) AS xs, sum(x) FILTER (WHERE x > 2) AS big, avg(d) AS mean, sum(d)::text AS digits'),
	('tops', 'count(*) AS n, max(x) AS top, count(DISTINCT x) AS kinds, min(d) AS least');
CREATE TABLE kinds (name text, settings text, windows text);
INSERT INTO kinds VALUES
	('tumbling', $$size => '20 s'$$, 'SELECT e.*, secs(ts) / 20 * 20 AS s, secs(ts) / 20 * 20 + 20 AS f FROM kept e'),
	('hopping', $$size => '30 s', slide => '10 s'$$,
		'SELECT e.*, s, s + 30 AS f FROM kept e, generate_series(secs(ts) / 10 * 10 - 20, secs(ts), 10) s'),
	('cumulative', $$size => '30 s', step => '10 s'$$,
		'SELECT e.*, secs(ts) / 30 * 30 AS s, f FROM kept e,
			generate_series(secs(ts) / 10 * 10 + 10, secs(ts) / 30 * 30 + 30, 10) f'),
	('session', $$gap => '12 s'$$,
		'SELECT *, min(secs(ts)) OVER w AS s, max(secs(ts)) OVER w + 12 AS f FROM (
			SELECT *, count(*) FILTER (WHERE starts) OVER (PARTITION BY k, m ORDER BY ts) AS number FROM (
				SELECT *, secs(ts) - secs(lag(ts) OVER (PARTITION BY k, m ORDER BY ts)) >= 12 AS starts
				FROM kept) a) b WINDOW w AS (PARTITION BY k, m, number)');
CREATE VIEW kept AS SELECT * FROM e WHERE ts IS NOT NULL AND x IS DISTINCT FROM 0;
DO $$
DECLARE
	one record;
BEGIN
	FOR one IN SELECT q.name || '_' || w.name AS name, aggregates, settings, windows FROM queries q, kinds w LOOP
		EXECUTE format('SELECT wm_create_rollup(%L, %L, %s)', one.name,
			format('SELECT k, m, %s FROM e WHERE x IS DISTINCT FROM 0 GROUP BY k, m', one.aggregates), one.settings);
		EXECUTE format('CREATE VIEW %s_plain AS SELECT t(s) AS window_start, t(f) AS window_end, k, m, %s
			FROM (%s) w GROUP BY s, f, k, m', one.name, one.aggregates, one.windows);
	END LOOP;
END $$;

CREATE FUNCTION pick(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION any_time() RETURNS timestamptz RETURN CASE WHEN pick(25) > 0 THEN t(pick(150)) END;
CREATE FUNCTION any_key() RETURNS text RETURN nullif(chr(97 + pick(4)), 'd');

CREATE FUNCTION step() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	rest int := pick(9);
BEGIN
	CASE pick(10)
	WHEN 0, 1, 2 THEN
		INSERT INTO e (ts, k, m, x, d) SELECT any_time(), any_key(), (enum_range(NULL::mood))[1 + pick(2)],
			nullif(pick(7), 6), round(pick(1000) / 7.0, pick(5) * pick(6)) FROM generate_series(1, 8);
	WHEN 3 THEN DELETE FROM e WHERE id % 9 = rest;
	WHEN 4 THEN UPDATE e SET x = nullif(pick(7), 6), d = d + 1 WHERE id % 9 = rest;
	WHEN 5 THEN UPDATE e SET k = any_key() WHERE id % 9 = rest;
	WHEN 6 THEN UPDATE e SET ts = any_time() WHERE id % 9 = rest;
	WHEN 7 THEN
		WITH gone AS (DELETE FROM e WHERE id % 9 = rest RETURNING *)
		INSERT INTO e (ts, k, m, x, d) SELECT ts, k, m, x + pick(2), d FROM gone;
	WHEN 8 THEN
		BEGIN
			DELETE FROM e WHERE id % 3 = rest % 3;
			RAISE division_by_zero;
		EXCEPTION WHEN division_by_zero THEN
		END;
	ELSE PERFORM wm_flush('e', force => pick(3) = 0);
	END CASE;
END $$;

-- The number of rows compared. Raises an error if any differ.
CREATE FUNCTION compare(suffix text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	rollup regclass;
	wrong text;
	total bigint := 0;
	count bigint;
BEGIN
	FOR rollup IN SELECT r.rollup FROM wm_rollups r LOOP
		EXECUTE format($sql$
			WITH a AS (SELECT to_jsonb(r) - '{revision,flush_id}'::text[] AS j FROM %s%s r),
				b AS (SELECT to_jsonb(p) AS j FROM %s_plain p)
			SELECT (SELECT min(j::text) FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d),
				(SELECT count(*) FROM b)$sql$, rollup, suffix, rollup) INTO wrong, count;
		ASSERT wrong IS NULL, format('%s%s differs in %s', rollup, suffix, wrong);
		total := total + count;
	END LOOP;
	RETURN total;
END $$;

CREATE TABLE compared (count bigint);
DO $$
BEGIN
	PERFORM setseed(0.12);
	FOR round IN 1..24 LOOP
		PERFORM step() FROM generate_series(0, pick(5));
		IF pick(2) = 0 THEN COMMIT; END IF;
		INSERT INTO compared VALUES (compare('_live'));
		IF round % 8 = 0 THEN
			PERFORM wm_flush('e', force => true);
			INSERT INTO compared VALUES (compare(''));
		END IF;
	END LOOP;
END $$;
SELECT sum(count) > 5000 FROM compared;

-- The only letters are those of the rows that have no time now.
SELECT changes_total > 50, ignored_changes_total,
	(SELECT count(*) FROM wm_dead_letters) = (SELECT count(*) FROM e WHERE ts IS NULL) FROM wm_streams;

-- More changes than fit in memory.
INSERT INTO e (ts, k, m, x, d) SELECT t(pick(40)), 'k' || i % 1500, 'low', 1 + pick(5), 1 FROM generate_series(1, 3000) i;
SELECT count(wm_drop_rollup(rollup)) FROM wm_rollups WHERE slide IS NOT NULL OR step IS NOT NULL;
SELECT wm_flush('e') > 0;
SET maintenance_work_mem = '1MB';
SET work_mem = '64kB';
UPDATE e SET x = x + 1, ts = ts + '5 s';
SELECT compare('_live') > 8000;
SELECT wm_flush('e', force => true) > 0, compare('') > 8000;

CALL finish();
