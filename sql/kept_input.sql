-- Aggregates that keep their input, case by case. aggregate_property has random input.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on
\pset null NULL
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE AGGREGATE joined(text) (SFUNC = textcat, STYPE = text, INITCOND = '>');
CREATE TABLE sample (ts timestamptz, key text, value numeric, doc json, m mood);
INSERT INTO sample VALUES
    (t(1), 'b', 1.00, '{"b": 1}', 'high'), (t(1), 'B', 1.0, '{"a": 1}', 'low'),
    (t(1), 'a', NULL, NULL, NULL), (t(2), NULL, 4, '[]', 'low'), (t(0), 'b', 4, '7', 'high');

-- One rollup of each, whose events arrive in the given order and are flushed one by one.
CREATE FUNCTION results(backwards boolean, calls text[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    event sample;
    results text[];
BEGIN
    DROP TABLE IF EXISTS events, r CASCADE;
    CREATE TABLE events (LIKE sample);
    PERFORM wm_create_stream('events', 'ts', flush_interval => '0');
    PERFORM wm_create_rollup('r', format('SELECT %s FROM events', string_agg(c || ' AS c' || i, ', ' ORDER BY i)),
                             size => '10 s')
    FROM unnest(calls) WITH ORDINALITY u (c, i);
    FOR event IN SELECT * FROM sample ORDER BY CASE WHEN backwards THEN ctid END DESC, ctid LOOP
        INSERT INTO events SELECT event.*;
        PERFORM wm_flush('events', true);
    END LOOP;
    ASSERT NOT EXISTS (SELECT FROM wm_verify('r'));
    EXECUTE (SELECT format('SELECT ARRAY[%s] FROM r', string_agg('c' || i || '::text', ', ' ORDER BY i))
             FROM generate_subscripts(calls, 1) i) INTO results;
    RETURN results;
END $$;

SELECT c, CASE WHEN forwards IS NOT DISTINCT FROM backwards THEN forwards ELSE 'DEPENDS ON ORDER' END
FROM (SELECT ARRAY[
    'array_agg(key ORDER BY ts)',
    'array_agg(key ORDER BY value DESC NULLS LAST)',
    'array_agg(key ORDER BY key USING ~>~)',
    'array_agg(value ORDER BY value)',
    'array_agg(m ORDER BY m)',
    'array_agg(doc ORDER BY ts)',
    'array_agg(ARRAY[value] ORDER BY ts)',
    'array_agg(1 ORDER BY 1)',
    'array_agg(key ORDER BY ts) FILTER (WHERE value > 9)',
    $$string_agg(key, ',' ORDER BY ts)$$,
    'string_agg(key, value::text ORDER BY ts)',
    'joined(key ORDER BY key DESC)',
    'json_agg(doc ORDER BY ts)',
    'jsonb_agg(DISTINCT m)',
    'jsonb_object_agg(key, value ORDER BY ts) FILTER (WHERE key IS NOT NULL)',
    'array_agg(DISTINCT value)',
    'array_agg(DISTINCT key ORDER BY key DESC)',
    'sum(DISTINCT value)',
    'regr_count(DISTINCT value, length(key))',
    'count(key ORDER BY ts)',
    'percentile_cont(0.5) WITHIN GROUP (ORDER BY value)',
    $$percentile_cont(0.5) WITHIN GROUP (ORDER BY value * interval '1 s')$$,
    'percentile_cont(NULL::float8) WITHIN GROUP (ORDER BY value)',
    'percentile_disc(ARRAY[0, NULL, 1]) WITHIN GROUP (ORDER BY key DESC)',
    'percentile_disc(0.25) WITHIN GROUP (ORDER BY value)',
    'mode() WITHIN GROUP (ORDER BY m)',
    'mode() WITHIN GROUP (ORDER BY key) FILTER (WHERE value > 9)',
    'dense_rank(4) WITHIN GROUP (ORDER BY value)'] AS calls) c0,
    unnest(calls, results(false, calls), results(true, calls)) u (c, forwards, backwards);

SELECT refusals($$SELECT wm_create_rollup('r2', 'SELECT key, %s FROM events GROUP BY key', size => '10 s')$$,
    'array_agg(value)', 'json_agg(value)', 'json_agg(ts ORDER BY ts)', 'array_agg(key ORDER BY (ts, value))',
    'array_agg(key ORDER BY random())', 'array_agg(ROW(key, value) ORDER BY ts)',
    'percentile_cont(99) WITHIN GROUP (ORDER BY value)',
    'percentile_disc(ARRAY[0.5, -1]) WITHIN GROUP (ORDER BY value)',
    'rank(key) WITHIN GROUP (ORDER BY doc::text)', 'wm_percentile(DISTINCT value, 2)');

-- A direct argument may be a key. A result that fails is withheld, and the others flow.
CALL fresh(windows => NULL, columns => 'ts timestamptz, key float8, value integer');
SELECT wm_create_rollup('r', $$SELECT key, percentile_disc(key) WITHIN GROUP (ORDER BY value) AS p
    FROM events GROUP BY key$$, size => '10 s');
INSERT INTO events SELECT t(0), key, value FROM unnest('{0.1, 7, 0.9}'::float8[]) key, generate_series(1, 10) value;
SELECT wm_flush(force => true);
SELECT key, p FROM r ORDER BY key;
SELECT reason, detail FROM wm_dead_letters;

-- Percentiles of one value share a state. It spills when it is sorted, and goes when it is final.
CALL fresh($$allowed_lateness => '0'$$, windows => NULL);
SELECT wm_create_rollup('one', $$SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY key) FROM events$$,
    size => '10 s');
SELECT wm_create_rollup('r', $$SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY key) AS p50,
    percentile_disc(0.9) WITHIN GROUP (ORDER BY key) AS p90, mode() WITHIN GROUP (ORDER BY key) FROM events$$,
    size => '10 s');
INSERT INTO events SELECT t(0), 10000 + i % 4999 FROM generate_series(1, 5000) i;
SET work_mem = '64kB';
SELECT wm_flush(force => true);
RESET work_mem;
SELECT p50, p90, mode, (SELECT count(DISTINCT bytes) FROM wm_panes) FROM r;
SELECT wm_advance('events', t(10));
SELECT wm_flush();
SELECT count(*) FROM wm_panes;

-- Changing the query: complete windows are computed, and the others get no partial figure.
CALL fresh(windows => NULL);
SELECT wm_create_rollup('r', $$SELECT array_agg(value ORDER BY ts) AS seen, sum(DISTINCT value) AS total,
    count(*) AS n FROM events$$, size => '10 s');
INSERT INTO events VALUES (t(1), 'a', 2), (t(0), 'b', 2), (t(11), 'a', 3);
SELECT wm_ingest('events', t(12), 'b', 1);
SELECT wm_alter_rollup('r', query => $$SELECT array_agg(value ORDER BY ts) AS seen, count(*) AS n,
    array_agg(value ORDER BY ts DESC) AS reversed, string_agg(DISTINCT key, '') AS keys FROM events$$);
INSERT INTO events VALUES (t(2), 'c', 5), (t(10), 'c', 6), (t(20), 'c', 7);
SELECT seconds(window_start), seen, reversed, keys FROM r_live ORDER BY 1;

CALL clear();
DROP SCHEMA scratch CASCADE;
