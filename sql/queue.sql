-- Events that wait in a queue reach their groups as any others do.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on
CREATE TABLE wide (ts timestamptz, key text, n integer, price numeric, took interval);
ALTER TABLE wide ALTER price SET STORAGE EXTERNAL;
SELECT wm_create_stream('wide', 'ts', flush_interval => '0');
\set aggregates 'count(*) AS events, count(price) AS priced, count(*) FILTER (WHERE n > 9) AS large,'
\set aggregates :aggregates ' sum(n + 1) FILTER (WHERE n > 5) AS total, min(n) AS low,'
\set aggregates :aggregates ' sum(price) AS revenue, sum(took) AS took'
\set query 'SELECT key, ' :aggregates ' FROM wide GROUP BY key'
SELECT wm_create_rollup('ingested', :'query', size => '1 minute');

-- Some keys fill the queue early, and some prices are toasted or too long for it.
CREATE TABLE given AS
SELECT t(i % 170) AS ts, CASE WHEN i % 500 < 9 THEN repeat('k', 1900) ELSE nullif(i % 7, 0)::text END AS key,
       nullif(i % 13, 0) AS n,
       CASE WHEN i % 401 = 0 THEN repeat('7', 20000)::numeric ELSE nullif(i % 11, 0) * 0.25 END AS price,
       nullif(i % 5, 0) * interval '1 day 1 s' AS took
FROM generate_series(1, 2000) i;

-- A live read empties the queue of its outer transaction, and a rollback drops only its own.
BEGIN;
INSERT INTO wide SELECT * FROM given;
SAVEPOINT inner_one;
SELECT sum(events) FROM ingested_live;
INSERT INTO wide SELECT * FROM given;
ROLLBACK TO inner_one;
INSERT INTO wide SELECT * FROM given LIMIT 333;
COMMIT;
SELECT wm_create_rollup('backfilled', :'query', size => '1 minute');

CREATE VIEW plain AS SELECT date_bin('1 minute', ts, t(0)), key, :aggregates FROM wide GROUP BY 1, 2;
\set shown 'SELECT window_start, key, events, priced, large, total, low, revenue, took FROM'
SELECT count(*), sum(events) FROM plain;
SELECT count(*) FROM (TABLE plain INTERSECT :shown ingested_live INTERSECT :shown backfilled_live) same;

-- Plain events take a shorter way. Their keys are packed alike, and they get the same verdicts.
CREATE SCHEMA queue;
SET search_path = scratch, queue, public;
CREATE TABLE queue.mixed AS
SELECT CASE WHEN i % 97 = 0 THEN t(1e6) WHEN i % 89 > 0 THEN t(i * 7 % 50) END AS ts,
       CASE WHEN i % 5 > 0 THEN repeat('k', (ARRAY[0, 3, 9, 17, 126, 127, 128])[i % 7 + 1]) END AS key,
       nullif(i % 13, 0) * 0.5 AS value, md5((i % 2)::text)::uuid AS id, (i % 3 - 1) * 1000 AS shard
FROM generate_series(1, 4000) i;
CREATE FUNCTION counted(statement text) RETURNS TABLE (verdicts jsonb, groups bigint, differing bigint)
LANGUAGE plpgsql AS $$
BEGIN
    CALL fresh($s$allowed_lateness => '10 s'$s$, columns => 'ts timestamptz, key text, value numeric, id uuid, shard integer');
    PERFORM wm_create_rollup('by_all', 'SELECT key, id, shard, count(value) AS n, sum(value) AS total
        FROM events GROUP BY key, id, shard', size => '5 s');
    PERFORM wm_advance('events', t(20));
    EXECUTE statement INTO verdicts;
    RETURN QUERY SELECT verdicts, count(*), count(*) FILTER (WHERE copies <> 2) FROM (
        SELECT count(*) AS copies FROM (
            SELECT window_start, key, id, shard, n, total FROM by_all_live UNION ALL
            SELECT date_bin('5 s', ts, t(0)), key, id, shard, count(value), sum(value)
            FROM mixed WHERE ts >= t(10) AND ts < t(50) GROUP BY 1, 2, 3, 4) both_sides
        GROUP BY window_start, key, id, shard, n, total) compared;
END $$;
SELECT * FROM counted($$SELECT jsonb_object_agg(verdict, n) FROM (SELECT verdict, count(*) AS n
    FROM mixed, wm_ingest('events', ts, key, value, id, shard) verdict GROUP BY 1) v$$);
SELECT * FROM counted($$SELECT wm_ingest_agg('events', ts, key, value, id, shard) FROM mixed$$);
SELECT * FROM counted($$SELECT wm_ingest_agg('events', ts, key || '', value, id, shard::bigint) FROM mixed$$);
SELECT * FROM counted($$SELECT wm_ingest_agg('events', ts, key, value, id, shard) FILTER (WHERE shard < 2000) FROM mixed$$);

-- The query's only aggregate takes its rows from a scan of its own.
EXPLAIN (COSTS OFF) SELECT wm_ingest_agg('events', ts, key) FROM mixed WHERE shard = 0;
SELECT shard, (SELECT wm_ingest_agg('events', t(30), key) -> 'on_time' FROM mixed WHERE mixed.shard = s.shard)
FROM unnest('{0, 1, 1000}'::integer[]) s (shard);

SET client_min_messages = warning;
DROP SCHEMA queue CASCADE;
CALL clear();
DROP SCHEMA scratch CASCADE;
