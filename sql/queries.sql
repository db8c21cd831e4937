-- Which queries a rollup takes, and how it refuses the others.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql

CALL fresh(windows => NULL, columns => 'ts timestamptz, key text, value integer, doc json');
INSERT INTO events VALUES (t(1), 'a', 1, '{}'), (t(2), 'a', 2, '{}'), (t(2), 'b', 2, NULL), (t(3), NULL, NULL, '{"x": 1}');

-- The rows of a rollup that backfills these events and then takes each again, if the query agrees.
CREATE FUNCTION result_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ours jsonb;
    plain jsonb;
BEGIN
    PERFORM wm_create_rollup('r', query, size => '10 s');
    INSERT INTO events SELECT * FROM events;
    PERFORM wm_flush('events', force => true);
    EXECUTE $q$SELECT jsonb_agg(j ORDER BY j) FROM (SELECT to_jsonb(r) - '{window_start,window_end,revision,flush_id}'::text[] AS j FROM r) q$q$
    INTO ours;
    EXECUTE format('SELECT jsonb_agg(to_jsonb(q) ORDER BY to_jsonb(q)) FROM (%s) q', rtrim(query, ';')) INTO plain;
    ASSERT ours = plain, format('%s gives %s, and not %s', query, ours, plain);
    RAISE SQLSTATE 'ZZ001';
EXCEPTION WHEN SQLSTATE 'ZZ001' THEN
    RETURN ours;
END $$;
CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric, combinefunc = numeric_mul, initcond = '1');
CREATE AGGREGATE unmergeable(numeric) (sfunc = numeric_mul, stype = numeric);
CREATE FUNCTION twice(integer) RETURNS integer LANGUAGE sql IMMUTABLE RETURN 2 * $1;
CREATE FUNCTION shifting(integer) RETURNS integer LANGUAGE sql STABLE RETURN $1 + length(current_user);

\pset format unaligned
SELECT query || E'\n    ' || result_of(query) FROM unnest(ARRAY[
    'SELECT count(*) FROM events;',
    'SELECT key FROM events GROUP BY key',
    'SELECT e.k AS "Odd ""name""", sum(e.v) FROM scratch.events e(t, k, v) WHERE v > 1 GROUP BY k',
    'SELECT key, upper(key), key AS again, 7 AS seven, count(value) FROM events GROUP BY key, key',
    'SELECT twice(value), sum(twice(value)) + twice(value) AS mixed FROM events GROUP BY 1',
    'SELECT doc ->> ''x'' AS x, count(doc) FROM events GROUP BY x',
    'SELECT sum(value) FILTER (WHERE key = ''a'') AS a, sum(value) FILTER (WHERE false) AS none FROM events',
    'SELECT CASE WHEN sum(value) > 1 THEN ''many'' END AS c, coalesce(max(key), ''-'') AS m FROM events',
    'SELECT count(DISTINCT value) AS v, count(DISTINCT key) FILTER (WHERE value = 1) AS k FROM events',
    'SELECT round(corr(value, value * value)::numeric, 6) AS c, regr_count(value, value), var_pop(value) FROM events',
    'SELECT min(ARRAY[value]), max(key COLLATE "C"), bool_or(key IN (''b'', ''c'')), bit_or(value) FROM events',
    'SELECT product(value), sum(value::smallint) AS s, avg(value::real), avg(value * interval ''1 s'') AS i FROM events',
    'SELECT wm_last(doc, ts), wm_percentile(value, 1) FROM events']) query;

-- Several percentiles of one value share a sketch.
BEGIN;
SELECT wm_create_rollup('one', 'SELECT wm_percentile(value, 0.5) FROM events', size => '10 s'),
       wm_create_rollup('two', 'SELECT wm_percentile(value, 0.5) AS a, wm_percentile(value, 0.9) AS b FROM events', size => '10 s');
SELECT count(*) AS panes, min(bytes) = max(bytes) AS same_size FROM wm_panes;
ROLLBACK;

CREATE TABLE plain (ts timestamptz);
CREATE VIEW through AS SELECT * FROM events;
SELECT refusals($$SELECT wm_create_rollup('r', %L, size => '10 s')$$,
    '',
    'SELECT count(*) FROM events; SELECT 1',
    'DELETE FROM events',
    'SELECT count(*) INTO copy FROM events',
    'SELECT count(*)',
    'SELECT count(*) FROM plain',
    'SELECT count(*) FROM through',
    'SELECT count(*) FROM events, plain',
    'SELECT count(*) FROM events JOIN plain USING (ts)',
    'SELECT count(*) FROM (SELECT * FROM events) e',
    'SELECT count(*) FROM events TABLESAMPLE system (1)',
    'WITH e AS (SELECT * FROM events) SELECT count(*) FROM e',
    'SELECT count(*) FROM events UNION SELECT 1',
    'SELECT key FROM events',
    'SELECT count(*) FROM events GROUP BY key',
    'SELECT key, count(*) FROM events GROUP BY ROLLUP (key)',
    'SELECT value::text::xid AS x, count(*) FROM events GROUP BY 1',
    'SELECT DISTINCT count(*) FROM events',
    'SELECT count(*) FROM events HAVING count(*) > random()',
    'SELECT count(*) FROM events ORDER BY 1',
    'SELECT count(*) FROM events LIMIT 1',
    'SELECT rank() OVER (), count(*) FROM events',
    'SELECT generate_series(1, count(*)) FROM events',
    'SELECT count(*) FROM events WHERE value IN (SELECT 1)',
    'SELECT count(*) FROM events WHERE ts < now()',
    'SELECT count(*) FROM events WHERE key = current_user',
    'SELECT sum(random()) FROM events',
    'SELECT shifting(max(value)) FROM events',
    'SELECT ts::date, count(*) FROM events GROUP BY 1',
    'SELECT ts::text, count(*) FROM events GROUP BY 1',
    'SELECT to_char(ts AT TIME ZONE ''UTC'', ''HH24''), count(*) FROM events GROUP BY 1',
    'SELECT date_trunc(''hour'', ts), count(*) FROM events GROUP BY 1',
    'SELECT wm_last(ROW(key, value), ts) FROM events',
    'SELECT wm_first(ARRAY[ROW(key, value)], ts) IS NULL FROM events',
    'SELECT max(ctid) FROM events',
    'SELECT string_agg(key, '','') FROM events',
    'SELECT array_agg(key) FROM events',
    'SELECT jsonb_agg(key) FROM events',
    'SELECT unmergeable(value) FROM events',
    'SELECT wm_percentile(value, 2) FROM events',
    'SELECT round(wm_sketch_percentile(wm_sketch_agg(value), 99)) FROM events',
    'SELECT wm_percentile(value, value) FROM events',
    'SELECT wm_ingest_agg(''events'', ts) FROM events',
    'SELECT count(*), count(key) FROM events',
    'SELECT count(*) AS revision FROM events',
    'SELECT min(ts) AS window_start FROM events',
    'SELECT ROW(count(*), 1) FROM events',
    'SELECT sum(missing) FROM events');

-- any_value, where it exists, depends on order too.
SELECT refusal($$SELECT wm_create_rollup('r', 'SELECT any_value(key) FROM events', size => '10 s')$$) LIKE '%any_value%' AS refused;

DROP SCHEMA scratch CASCADE;
