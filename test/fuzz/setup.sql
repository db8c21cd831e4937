-- The objects whose stored state the fuzzer starts from. An empty line ends each transaction.
--
-- Left out are the types and aggregates whose bytes only PostgreSQL reads, such as numeric and
-- arrays. It trusts them as it trusts a table's, so for those the checksum is the only guard.
CREATE EXTENSION watermark;
CREATE FUNCTION wm_fuzz(target text, corpus text, arguments text) RETURNS void
	AS 'watermark' LANGUAGE C STRICT;
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TYPE pair AS (n integer, label text);
CREATE TABLE events (ts timestamptz, k text, i integer, big bigint, f float8, r real,
	span interval, id uuid, m mood, p pair, c char(3), n numeric,
	sketch wm_sketch);
CREATE TABLE kinds (LIKE events);
CREATE VIEW sample AS
SELECT timestamptz '2000-01-01 00:00+00' + i * interval '4 seconds' AS ts,
	nullif(repeat('k', i % 3), '') AS k, nullif(i, 3) AS i, i * 1000000000000 AS big,
	i / 7.0::float8 AS f, -i::real AS r, i * interval '1 day 1 second' AS span,
	md5(i::text)::uuid AS id, (enum_range(NULL::mood))[1 + i % 2] AS m, (i, 'a b')::pair AS p,
	'c' || i AS c, i / 8.0 AS n, (SELECT wm_sketch_agg(j) FROM generate_series(0, i) j) AS sketch
FROM generate_series(0, 5) i;

SELECT wm_create_stream('events', 'ts', flush_interval => '0', source_column => 'k',
	max_jump => '1 hour', jump_quorum => 3, on_change => 'follow', allowed_lateness => '1 day');
SELECT wm_create_rollup('no_key', 'SELECT count(*) FROM events', size => '1 month',
	time_zone => 'Europe/Paris');
SELECT wm_create_rollup('plain_keys',
	'SELECT k, i, id, m, sum(big), max(f), count(DISTINCT c) FROM events GROUP BY 1, 2, 3, 4',
	size => '30 seconds', slide => '20 seconds');
SELECT wm_create_rollup('other_keys',
	'SELECT f, span, c, p, max(k), wm_percentile(r, 0.5) FROM events GROUP BY 1, 2, 3, 4',
	size => '20 seconds', step => '10 seconds');
SELECT wm_create_rollup('visits', 'SELECT k, avg(f), count(DISTINCT i) FROM events GROUP BY k',
	gap => '15 seconds');
SELECT wm_create_stream('kinds', 'ts', flush_interval => '0');
SELECT wm_create_rollup('every_kind', $$
	SELECT k, stddev(f) AS spread, count(i) AS a, sum(i) AS b, sum(big) AS c, avg(big) AS d, sum(f) AS e, sum(r) AS f,
		avg(f) AS g, sum(span) AS h, avg(span) AS i, min(i) AS j, max(ts) AS l, min(f) AS m,
		max(r) AS n, count(DISTINCT i) AS o, count(DISTINCT f) AS p, count(DISTINCT p) AS q,
		wm_percentile(f, 0.9) AS r, max(k) AS s, bit_or(i) AS t, max(m) AS u,
		wm_first(k, ts) AS v, wm_last(m, 1.5::float8) AS w, wm_first(p, n) AS x,
		wm_increase(f, ts) AS y, wm_increase(big, f) AS z, wm_increase(n, n) AS zz,
		wm_time_avg(f, ts) AS time_avg, wm_time_avg(r, n) AS time_avg_n, wm_top(k, f, 2) AS top,
		wm_top(m, i, 1) AS top_m, wm_heavy_hitters(i, 1) AS hitters, wm_heavy_hitters(f, 2) AS hitters_f,
		wm_sketch_merge(sketch) AS merged, array_agg(i ORDER BY ts, m) AS kept,
		sum(DISTINCT big) AS kept_set, percentile_disc(0.5) WITHIN GROUP (ORDER BY f) AS median
	FROM kinds GROUP BY k$$, size => '1 hour');
SELECT wm_create_trigger('follow', 'events', 'ts', stream => 'kinds', poll_interval => '0');

INSERT INTO events TABLE sample;

SELECT wm_poll();

SELECT wm_flush();

INSERT INTO events SELECT * FROM sample LIMIT 1;

INSERT INTO events SELECT * FROM sample OFFSET 4;

-- Followed changes: one in place, a row that becomes a dead letter and goes, and one put back.
UPDATE events SET big = 1, k = 'moved' WHERE i = 1;

UPDATE events SET ts = '9000-01-01' WHERE i = 2;

DELETE FROM events WHERE i = 2;

WITH gone AS (DELETE FROM events WHERE i = 0 RETURNING *) INSERT INTO events TABLE gone;

-- A rollup with three layouts, and a pane in each.
CREATE TABLE changed (LIKE events);
SELECT wm_create_stream('changed', 'ts', flush_interval => '0', on_insert => 'consume');
SELECT wm_create_rollup('regrouped', 'SELECT k, m, sum(i), max(f), count(DISTINCT c) FROM changed GROUP BY 1, 2',
	size => '10 seconds');

INSERT INTO changed SELECT * FROM sample LIMIT 2;

SELECT wm_alter_rollup('regrouped',
	query => 'SELECT k, m, id, sum(i), count(DISTINCT c), avg(span) FROM changed GROUP BY 1, 2, 3');

INSERT INTO changed SELECT * FROM sample OFFSET 3 LIMIT 2;

SELECT wm_alter_rollup('regrouped',
	query => 'SELECT k, m, id, sum(i), avg(span), wm_percentile(r, 0.5) FROM changed GROUP BY 1, 2, 3');

INSERT INTO changed SELECT * FROM sample OFFSET 5;

SELECT wm_flush('changed');
