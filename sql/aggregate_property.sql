-- Sketches, rankings and aggregates that keep their input, on random events that arrive in random
-- transactions, in every kind of window and in parallel plans, against plain SQL.
\i sql/include/stream.sql
CALL fresh(windows => NULL, columns => 'ts timestamptz, key text, value integer, x float8, n numeric, item integer');
CREATE TABLE sent AS
SELECT t(below(12) + 20 * below(3)) AS ts, (ARRAY['a', 'B', NULL])[1 + below(3)] AS key,
    nullif(below(40), 0) AS value, CASE WHEN below(9) > 0 THEN below(4000) / 8.0 - 100 END::float8 AS x,
    round(below(5), below(3)) AS n, CASE WHEN below(5) = 0 THEN below(3) ELSE below(100000) END AS item,
    below(8) AS batch
FROM generate_series(1, 2400);

-- Each of ours, and the same in plain SQL, where "held" is the time until the next sample.
CREATE TABLE calls (id serial, ours text, plain text);
INSERT INTO calls (ours, plain) VALUES
    ('wm_sketch_agg(x)', NULL),
    ('wm_sketch_percentile(wm_sketch_agg(x), 0.9)', 'wm_percentile(x, 0.9)'),
    ('wm_top(value, x, 5)',
     '(array_agg(value ORDER BY x DESC, value) FILTER (WHERE value + x IS NOT NULL))[:5]'),
    ('wm_top(key, n, 3) FILTER (WHERE value > 30)',
     '(array_agg(key ORDER BY n DESC, key) FILTER (WHERE key IS NOT NULL AND value > 30))[:3]'),
    ('wm_time_avg(x, ts)',
     'coalesce(sum(x * held) / nullif(sum(held) FILTER (WHERE x IS NOT NULL), 0), max(x))'),
    ('wm_heavy_hitters(value, 3)', NULL),
    ('array_agg(value ORDER BY ts DESC)', 'array_agg(value ORDER BY ts DESC, value)'),
    ($$string_agg(value::text, key ORDER BY n, x NULLS FIRST) FILTER (WHERE item < 3)$$,
     $$string_agg(value::text, key ORDER BY n, x NULLS FIRST, value::text, key) FILTER (WHERE item < 3)$$),
    ('array_agg(DISTINCT value ORDER BY value DESC)', NULL),
    ('sum(DISTINCT n)', NULL),
    ('avg(DISTINCT x)', NULL),
    ('percentile_cont(0.37) WITHIN GROUP (ORDER BY x)', NULL),
    ('percentile_disc(ARRAY[0.1, 0.5]) WITHIN GROUP (ORDER BY n DESC)', NULL),
    ('mode() WITHIN GROUP (ORDER BY value)', NULL);
CREATE VIEW lists AS
SELECT string_agg(format('%s AS c%s', ours, id), ', ' ORDER BY id) AS ours,
    string_agg(coalesce(plain, ours), ', ' ORDER BY id) AS plain, string_agg('c' || id, ', ' ORDER BY id) AS names
FROM calls;

CREATE TABLE kinds (name text, windows text);
INSERT INTO kinds VALUES ('tumbling', $$size => '30 s'$$), ('hopping', $$size => '30 s', slide => '20 s'$$),
    ('cumulative', $$size => '60 s', step => '30 s'$$), ('sessions', $$gap => '5 s'$$);
DO $$
DECLARE
    kind kinds;
BEGIN
    FOR kind IN TABLE kinds LOOP
        EXECUTE format('SELECT wm_create_rollup($1, $2, %s)', kind.windows) USING kind.name, (SELECT format(
            'SELECT key, count(*) AS events, wm_heavy_hitters(item, 1) AS hitters, %s FROM events GROUP BY key', ours)
            FROM lists);
    END LOOP;
    FOR i IN 0 .. 7 LOOP
        INSERT INTO events SELECT ts, key, value, x, n, item FROM sent WHERE batch = i;
        COMMIT;
        IF i < 7 AND below(2) = 0 THEN
            PERFORM wm_flush('events', force => below(2) = 0);
        END IF;
    END LOOP;
END $$;

-- The rows of a relation that differ from plain SQL over the events of their window and key.
CREATE FUNCTION wrong_rows(relation text, OUT wrong bigint, OUT beyond_error bigint) LANGUAGE plpgsql AS $$
DECLARE
    own constant text = 'SELECT * FROM sent s
        WHERE ts >= r.window_start AND ts < r.window_end AND s.key IS NOT DISTINCT FROM r.key';
BEGIN
    EXECUTE format($q$
        SELECT count(*) FILTER (WHERE NOT EXISTS (SELECT events, %1$s INTERSECT
                SELECT count(*), %2$s
                FROM (SELECT *, extract(epoch FROM lead(ts) OVER (PARTITION BY x IS NULL ORDER BY ts, x) - ts)::float8 AS held
                      FROM (%3$s) s) s)),
            count(*) FILTER (WHERE NOT (
                SELECT count(*) FILTER (WHERE to_jsonb(item) = hitters -> 0 -> 'value' AND n BETWEEN seen AND seen + error) = 1
                    AND bool_and(n <= seen + events / 100 AND error <= events / 100)
                FROM (SELECT item, count(*) AS n FROM (%3$s) s GROUP BY item) c,
                    jsonb_to_record(hitters -> 0) h (count integer, error integer), LATERAL (SELECT h.count) l (seen)))
        FROM %4$s r HAVING count(*) > 0$q$, (SELECT names FROM lists), (SELECT plain FROM lists), own, relation)
    INTO STRICT wrong, beyond_error;
END $$;

SELECT name, wrong_rows(name || '_live') AS live FROM kinds;
SELECT wm_flush('events', force => true) > 0 AS flushed;
SELECT name, wrong_rows(name) AS published, (SELECT count(*) FROM wm_verify(name)) AS problems FROM kinds;

-- Ours in a plain query, in parts. The leader stays out so that every state is serialized.
ALTER TABLE sent SET (parallel_workers = 2);
ANALYZE sent;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET parallel_leader_participation = off;
DELETE FROM calls WHERE ours NOT LIKE 'wm\_%';
SELECT format('SELECT %L::timestamptz AS window_start, %L::timestamptz AS window_end, key, count(*) AS events,
    wm_heavy_hitters(item, 1) AS hitters, %s FROM sent GROUP BY key', t(0), t(60), ours) AS query FROM lists \gset
CREATE FUNCTION is_partial(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
    RETURN plan::text LIKE '%"Partial Mode": "Partial"%';
END $$;
SELECT is_partial(:'query');
CREATE TABLE in_parallel AS :query;
SET max_parallel_workers_per_gather = 0;
SELECT * FROM wrong_rows('in_parallel');

CALL clear();
DROP SCHEMA scratch CASCADE;
