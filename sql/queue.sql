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

SET client_min_messages = warning;
DROP TABLE wide, given CASCADE;
CALL clear();
DROP SCHEMA scratch CASCADE;
