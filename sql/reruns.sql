-- However wm_ingest_agg is planned, it counts a row once or is refused.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CALL fresh();
CREATE TABLE ten AS SELECT t(1) AS ts, n, n % 3 AS k FROM generate_series(1, 10) n;
CREATE TABLE three AS SELECT n AS id, ARRAY[t(1), t(2)] AS times FROM generate_series(0, 2) n;
CREATE TABLE split (ts timestamptz, k integer) PARTITION BY LIST (k);
CREATE TABLE split_0 PARTITION OF split FOR VALUES IN (0);
CREATE TABLE split_1 PARTITION OF split FOR VALUES IN (1, 2);
INSERT INTO split SELECT ts, k FROM ten;
CREATE VIEW load AS SELECT wm_ingest_agg('events', ts) AS v FROM ten;
ANALYZE ten, three, split;

-- How many events a query counts, or its error. It is rolled back.
CREATE FUNCTION counted(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE query;
    RAISE '%', (SELECT coalesce(sum(n), 0) FROM r_live);
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;

-- The planner expects one row of "b", so it runs the inner side again for each of the three.
CREATE VIEW b AS SELECT * FROM three WHERE id + 0 = id;
SET enable_material = off;
WITH i AS (SELECT wm_ingest_agg('events', ts) v FROM ten) SELECT b.id, i.v FROM b LEFT JOIN i ON true;
SELECT counted($$WITH i AS MATERIALIZED (SELECT wm_ingest_agg('events', ts) v FROM ten)
                 SELECT * FROM b LEFT JOIN i ON true$$);
SELECT counted($$SELECT * FROM b LEFT JOIN load ON true$$);
SELECT counted($$SELECT id, (SELECT wm_ingest_agg('events', ts) FROM ten) FROM b$$);
SELECT counted($$WITH i AS NOT MATERIALIZED (SELECT wm_ingest_agg('events', ts) FROM ten) TABLE i UNION ALL TABLE i$$);
SELECT counted($$SELECT wm_ingest_agg('events', ts) FROM ten UNION ALL SELECT wm_ingest_agg('events', ts) FROM ten$$);

-- Groups: a hash table is kept for the next pass, and sorted groups are not. The first is empty.
\set grouped 'SELECT k, wm_ingest_agg(''events'', ts) FILTER (WHERE k > 0) FROM ten GROUP BY k'
SET enable_sort = off;
SELECT counted('SELECT * FROM b LEFT JOIN (' || :'grouped' || ') i ON true');
RESET enable_sort;
SET enable_hashagg = off;
SELECT counted(:'grouped');
SELECT counted('SELECT * FROM b LEFT JOIN (' || :'grouped' || ') i ON true');
RESET enable_hashagg;

-- Neither a hash table that spills nor an aggregate for each partition is a second pass.
SET enable_sort = off;
SET work_mem = '64kB';
SELECT counted($$SELECT wm_ingest_agg('events', t(1)) FROM generate_series(1, 20000) n GROUP BY n$$);
SELECT counted($$SELECT count(v) FROM b LEFT JOIN
                 (SELECT wm_ingest_agg('events', t(1)) v FROM generate_series(1, 20000) n GROUP BY n) i ON true$$);
RESET work_mem;
RESET enable_sort;
SET enable_partitionwise_aggregate = on;
SELECT counted($$SELECT k, wm_ingest_agg('events', ts) FROM split GROUP BY k$$);

-- Calls that get new rows each time, equal batches too.
SELECT counted($$SELECT * FROM b, LATERAL (SELECT wm_ingest_agg('events', ts) FROM ten WHERE k = id) i$$);
SELECT counted($$SELECT (SELECT wm_ingest_agg('events', ts) FROM ten WHERE k = id) FROM b$$);
SELECT counted($$SELECT (SELECT wm_ingest_agg('events', ts) FROM ten WHERE k = s.k) FROM (SELECT k FROM ten GROUP BY k) s$$);
SELECT counted($$SELECT * FROM b, LATERAL (SELECT wm_ingest_agg('events', ts) FROM unnest(times) ts) i$$);
SELECT counted($$SELECT (SELECT wm_ingest_agg('events', ts) FROM unnest(times) ts) FROM b$$);
DO $$ BEGIN FOR i IN 1 .. 3 LOOP PERFORM wm_ingest_agg('events', ts) FROM ten; END LOOP; END $$;
SELECT n FROM r_live;
SELECT FROM wm_reset('events');

-- Correlated calls that do not.
SELECT counted($$SELECT * FROM b, LATERAL (SELECT id, wm_ingest_agg('events', ts) FROM ten) i$$);
SELECT counted($$SELECT (SELECT wm_ingest_agg('events', ts) FROM ten WHERE k = b.id) FROM b, three$$);
SELECT counted($$SELECT (SELECT wm_ingest_agg('events', ts) FROM unnest(b.times) ts) FROM b, three$$);

-- A subquery is copied to each place that uses its value, and the copies may begin at different rows.
CREATE TABLE batches AS SELECT array_fill(t(n), ARRAY[n]) AS times FROM generate_series(1, 3) n;
\set each 'SELECT (SELECT wm_ingest_agg(''events'', ts) FROM unnest(times) ts) AS v FROM batches'
SELECT counted('SELECT v FROM (' || :'each' || $$) s WHERE v -> 'on_time' > '1'$$);
SELECT counted('SELECT v FROM (' || :'each' || $$ OFFSET 0) s WHERE v -> 'on_time' > '1'$$);
SELECT counted($$SELECT count(*), max(v::text) FROM b, LATERAL (SELECT wm_ingest_agg('events', ts) v FROM unnest(times) ts) i$$);

-- A call in a view is copied too: when the view is named twice, and when its column is.
CREATE VIEW each_batch AS :each;
CREATE VIEW scalar AS SELECT (SELECT wm_ingest_agg(ROW(ts, 'a', n)::events) FROM ten) AS v;
SELECT counted('TABLE load UNION ALL TABLE load');
SELECT counted($$SELECT v -> 'on_time', v -> 'late' FROM each_batch$$);
SELECT counted($$SELECT v -> 'on_time', v -> 'late' FROM scalar$$);
SELECT counted('TABLE each_batch'), counted('TABLE scalar');

-- Calls side by side are no copies, and neither are calls for other streams or over other tables.
CREATE TABLE others (ts timestamptz);
SELECT FROM wm_create_stream('others', 'ts', flush_interval => '0');
CREATE VIEW load_others AS SELECT wm_ingest_agg('others', ts) FROM ten;
CREATE VIEW load_split AS SELECT wm_ingest_agg('events', ts) FROM split;
CREATE VIEW halves AS SELECT wm_ingest_agg('events', ts) FILTER (WHERE n <= 5) AS low,
                             wm_ingest_agg('events', ts) FILTER (WHERE n > 5) AS high FROM ten;
SELECT counted('TABLE load UNION ALL TABLE load_others UNION ALL TABLE load_split');
SELECT counted('TABLE halves');
SELECT counted('SELECT low FROM halves UNION ALL SELECT low FROM halves');

-- A cache of results would count only one of many equal batches.
RESET enable_material;
CREATE TABLE many AS SELECT 2 AS size FROM generate_series(1, 1000);
ANALYZE many;
SELECT counted($$SELECT * FROM many, LATERAL (SELECT wm_ingest_agg('events', '2024-01-01Z'::timestamptz)
                                              FROM generate_series(1, size)) i$$);

-- A cursor that is wound back keeps its rows.
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT wm_ingest_agg('events', ts) -> 'on_time' FROM ten;
FETCH ALL c;
MOVE ABSOLUTE 0 c;
SELECT counted('FETCH ALL c');
ROLLBACK;

-- A generic plan's own parameters are no values of an outer query.
SET plan_cache_mode = force_generic_plan;
PREPARE shifted(interval) AS SELECT wm_ingest_agg('events', ts + $1) FROM ten;
SELECT counted($$EXECUTE shifted('1 s')$$);

DROP SCHEMA scratch CASCADE;
