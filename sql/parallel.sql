-- wm_ingest_agg, backfill and refresh with parallel workers give what they give without.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
CREATE SCHEMA parallel;
CREATE TABLE parallel.input AS
SELECT CASE WHEN i % 500 = 1 THEN NULL WHEN i % 500 = 2 THEN t(1e6) ELSE t(i * 37 % 100) END AS ts,
       CASE WHEN i % 500 = 3 THEN repeat('x', 2100) ELSE 'k' || i % 41 END AS key, (i * 7 % 97)::smallint AS value
FROM generate_series(1, 3000) i;
ANALYZE parallel.input;

CREATE FUNCTION is_parallel(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN plan @? '$.**."Workers Planned"';
END $$;

-- All that a statement leaves behind, which is then rolled back.
CREATE FUNCTION outcome(statement text, workers integer) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    result text[];
BEGIN
    PERFORM set_config('max_parallel_workers_per_gather', workers::text, true);
    EXECUTE format('SELECT ARRAY[(%s)::text]', statement) INTO result;
    PERFORM wm_flush('events', true);
    result := result || (SELECT t::text FROM totals t)
        || ARRAY(SELECT (source, watermark)::text FROM wm_sources ORDER BY 1)
        || ARRAY(SELECT (reason, event_time, rollups, event, detail)::text FROM wm_dead_letters ORDER BY 1)
        || ARRAY(SELECT (rollup, r)::text FROM wm_rollups, rows_of(rollup) r ORDER BY 1);
    RAISE SQLSTATE 'ZZ001';
EXCEPTION WHEN SQLSTATE 'ZZ001' THEN
    RETURN result;
END $$;
CREATE FUNCTION compare(statement text, OUT parallel boolean, OUT same boolean, OUT result text) LANGUAGE sql AS $$
    SELECT is_parallel(statement), a = outcome(statement, 0), a[1] FROM (SELECT outcome(statement, 2) OFFSET 0) o (a)
$$;
\pset format unaligned
\set ingest 'SELECT wm_ingest_agg(''events'', ts, key, value) FROM parallel.input'

-- Every verdict, with dead letters, sources and each kind of window; also in little memory.
CALL fresh($$allowed_lateness => '5 s'$$, source => 'value');
CALL add_rollup('hops', $$size => '30 s', slide => '10 s'$$, 'value > 50');
CALL add_rollup('sessions', $$gap => '2 s'$$);
SELECT FROM wm_advance('events', t(12));
EXPLAIN (COSTS OFF) :ingest;
SELECT * FROM compare(:'ingest');
SET work_mem = '64kB';
SET parallel_leader_participation = on;
SELECT * FROM compare(:'ingest');
RESET work_mem;
SET parallel_leader_participation = off;

-- The ways to call it.
CALL fresh(columns => 'ts timestamptz, gone integer, key varchar(5000) DEFAULT ''none'', value integer DEFAULT 7');
ALTER TABLE events DROP gone;
CREATE TABLE parts (LIKE parallel.input) PARTITION BY HASH (value);
CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parts TABLE parallel.input;
CREATE TABLE typed AS SELECT ROW(ts, key, value)::events AS event FROM parallel.input;
ANALYZE parts, typed;
SELECT call, c.* FROM unnest(ARRAY[
    $$('events', ts) FROM parallel.input$$,
    $$('events', ts, 'literal', value + 1) FROM parts WHERE value < 10$$,
    $$('events', ts, key) FROM parts WHERE now() IS NULL$$,
    $$(ROW(ts, key, value)::events) FROM parallel.input$$,
    $$(event) FROM typed$$,
    $$('events', ts, pg_collation_for(key COLLATE "POSIX")) FROM parts$$,
    $$('events', ts, key, v) FROM parts LEFT JOIN LATERAL (SELECT coalesce(value, 1) AS v) l ON true$$,
    $$('events', ts) FILTER (WHERE value < 10) FROM parts$$,
    $$('events', ts) FROM parts WHERE value < (SELECT 10)$$,
    $$('events', ts) FROM parts, generate_series(1, 2)$$]) call, compare('SELECT wm_ingest_agg' || call) c;
DROP TABLE typed;

-- A saved plan reads a literal anew, as a serial one does.
PREPARE literal AS SELECT wm_ingest_agg('events', '2024-01-02 00:00') FROM parts;
SELECT is_parallel('EXECUTE literal');
SET TimeZone = 'America/New_York';
EXECUTE literal;
SET TimeZone = 'UTC';

-- What workers cannot do is done without them, also by a plan that was saved before.
CREATE FUNCTION unsafe(integer) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN true; END';
CALL fresh();
PREPARE saved AS :ingest;
SELECT is_parallel('EXECUTE saved');
CALL add_rollup('other', condition => 'unsafe(value)');
SELECT is_parallel('EXECUTE saved');
ALTER FUNCTION unsafe PARALLEL SAFE;
SELECT is_parallel(:'ingest');
SELECT FROM wm_alter_stream('events', on_error => 'keep');
SELECT is_parallel(:'ingest');
SELECT FROM wm_alter_stream('events', on_error => 'raise', id_columns => '{value}');
SELECT is_parallel(:'ingest');

-- Errors, and a plan that runs it twice.
CALL fresh($$on_bad_event => 'error'$$);
SELECT refusal(:'ingest' || ' WHERE ts > t(100)');
SELECT refusal($$SELECT (SELECT wm_ingest_agg('events', ts) FROM parallel.input WHERE ts < t(100) AND i > 0)
    FROM unnest('{1, 1}'::int[]) i$$);

-- Rights: both tables' are checked, and a policy of the source applies.
CALL fresh();
CREATE ROLE regress_parallel_writer;
CREATE ROLE regress_parallel_owner;
GRANT USAGE ON SCHEMA parallel, scratch TO regress_parallel_writer, regress_parallel_owner;
GRANT INSERT ON events TO regress_parallel_writer;
ALTER TABLE r OWNER TO regress_parallel_owner;
CREATE VIEW parallel.shown AS SELECT * FROM parallel.input WHERE value = 1;
GRANT SELECT ON parallel.shown TO regress_parallel_writer;
SET ROLE regress_parallel_writer;
SELECT refusal(:'ingest');
PREPARE through_view AS SELECT wm_ingest_agg('events', ts) IS NOT NULL FROM parallel.shown;
SELECT is_parallel('EXECUTE through_view'), refusal('EXECUTE through_view');
RESET ROLE;
GRANT SELECT ON parallel.input TO regress_parallel_writer;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
SET ROLE regress_parallel_writer;
SELECT refusal('EXECUTE through_view');
RESET ROLE;
ALTER TABLE events DISABLE ROW LEVEL SECURITY;
ALTER TABLE parallel.input ENABLE ROW LEVEL SECURITY;
SET ROLE regress_parallel_writer;
:ingest;
RESET ROLE;

-- A backfill or refresh counts in workers, as the rollup's owner, who need not be able to read the table.
CREATE FUNCTION parallel.runner(integer) RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
BEGIN
    RETURN current_user || CASE WHEN pg_backend_pid()::text = current_setting('my.leader') THEN ' in the leader' ELSE ' in a worker' END;
END $$;
SELECT set_config('my.leader', pg_backend_pid()::text, false) \gset
CALL fresh(windows => NULL);
INSERT INTO events SELECT * FROM parallel.input WHERE ts < t(100);
ANALYZE events;
SELECT FROM wm_create_rollup('who', 'SELECT parallel.runner(value), count(*) FROM events GROUP BY 1', size => '1 h');
ALTER TABLE who OWNER TO regress_parallel_owner;
SELECT FROM wm_refresh('who', t(0), t(100));
SELECT runner, count FROM who;

-- It gives what a serial one does, and a dead letter that it has counted is not counted again.
CALL fresh($$allowed_lateness => '5 s'$$);
CALL add_rollup('sessions', $$gap => '2 s'$$);
SELECT FROM wm_advance('events', t(16));
INSERT INTO events TABLE parallel.input;
ANALYZE events;
SELECT same FROM compare($$SELECT wm_create_rollup('new', 'SELECT key, count(*) AS n, sum(value) AS total FROM events GROUP BY 1',
    size => '30 s', step => '10 s')$$);
SELECT same, result FROM compare($$SELECT (wm_refresh('r', t(0), t(100)), wm_refresh('sessions', t(0), t(100)), wm_redrive())$$);

CALL clear();
DROP SCHEMA scratch, parallel CASCADE;
DROP ROLE regress_parallel_writer, regress_parallel_owner;
