-- Random lives of a stack. Each level must equal plain SQL over the level beneath: its live view
-- after every step, and its table wherever a flush has published.
\i sql/include/stream.sql
SET client_min_messages = error;

-- A window is [start, start + size) for each start that is a multiple of slide, cut short at each step.
CREATE TABLE levels (place serial, name text, beneath text, keys text, outputs text, rest text,
                     size int, slide int, step int);
INSERT INTO levels (name, beneath, keys, outputs, rest, size, slide, step) VALUES
    ('hour', 'minute', 'key', $$count(*) AS rows, sum(n) AS n, sum(total) AS total, min(low) AS low,
        wm_sketch_merge(sketch) AS sketch, wm_last(total, window_start) AS last$$, '', 60, NULL, NULL),
    ('day', 'hour', 'key', $$sum(n) AS n, avg(total) AS mean, array_agg(low ORDER BY low) AS lows,
        wm_sketch_percentile(wm_sketch_merge(sketch), 0.9) AS p90$$, '', 180, NULL, NULL),
    ('busy', 'minute', 'n', 'count(DISTINCT key) AS keys, max(total) AS most', 'HAVING count(*) > 1', 30, NULL, NULL),
    ('over_busy', 'busy', NULL, 'sum(keys * n) AS weight, count(*) FILTER (WHERE most > 9) AS high', '', 90, NULL, NULL),
    ('moving', 'minute', 'part', 'sum(n) AS n, percentile_disc(0.5) WITHIN GROUP (ORDER BY total) AS median', '', 50, 20, NULL),
    ('so_far', 'hour', 'key', 'sum(total) AS total', 'HAVING sum(total) > 0', 240, NULL, 60);

CREATE FUNCTION query_of(l levels) RETURNS text LANGUAGE sql
RETURN format('SELECT %s FROM %s WHERE n <> 3 %s %s', concat_ws(', ', l.keys, l.outputs), l.beneath,
              'GROUP BY ' || l.keys, l.rest);

CREATE PROCEDURE build() LANGUAGE plpgsql AS $$
DECLARE
    l levels;
BEGIN
    FOR l IN SELECT * FROM levels ORDER BY place LOOP
        PERFORM wm_create_rollup(l.name, query_of(l), size => l.size * interval '1 s',
                                 slide => l.slide * interval '1 s', step => l.step * interval '1 s');
    END LOOP;
END $$;

-- How many rows differ, among the windows that end by "through". "suffix" is '' or '_live'.
CREATE FUNCTION differences(l levels, suffix text, through timestamptz = 'infinity', condition text = 'true')
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    count bigint;
BEGIN
    EXECUTE format($q$
        WITH plain AS (
            SELECT t(s) AS window_start, t(e) AS window_end, %1$s
            FROM %2$s, LATERAL (SELECT seconds(window_start)::int AS at) a,
                generate_series(at - at %% %3$s, at - %4$s + 1, -%3$s) s,
                generate_series(s + %5$s, s + %4$s, %5$s) e
            WHERE n <> 3 AND at < e GROUP BY s, e %6$s %7$s),
        expected AS (SELECT to_jsonb(p) FROM plain p WHERE window_end <= $1 AND %9$s),
        actual AS (SELECT to_jsonb(r) - '{revision,flush_id}'::text[] FROM %8$s r WHERE window_end <= $1 AND %9$s)
        SELECT count(*) FROM ((TABLE expected EXCEPT ALL TABLE actual) UNION ALL (TABLE actual EXCEPT ALL TABLE expected)) d$q$,
        concat_ws(', ', l.keys, l.outputs), l.beneath || suffix, coalesce(l.slide, l.size), l.size,
        coalesce(l.step, l.size), ', ' || l.keys, l.rest, l.name || suffix, condition)
    INTO count USING through;
    RETURN count;
END $$;

CREATE PROCEDURE expect_none(step text, suffix text, through timestamptz = 'infinity', condition text = 'true')
LANGUAGE plpgsql AS $$
DECLARE
    l levels;
BEGIN
    FOR l IN SELECT * FROM levels WHERE condition NOT LIKE 'key%' OR keys = 'key' ORDER BY place LOOP
        IF differences(l, suffix, through, condition) > 0 THEN
            RAISE '%: % differs where %', step, l.name || suffix, condition;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION random_key() RETURNS text LANGUAGE sql RETURN (ARRAY['a', 'b', 'c', NULL])[1 + below(4)];

CREATE PROCEDURE start(settings text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_drop_stream(stream, cascade => true) FROM wm_streams WHERE stream = to_regclass('events');
    DROP TABLE IF EXISTS events, minute, hour, day, busy, over_busy, moving, so_far;
    CREATE TABLE events (ts timestamptz, key text, part int, value int);
    CREATE INDEX ON events (ts);
    EXECUTE format($q$SELECT wm_create_stream('events', 'ts', delay => '0', idle_timeout => '0',
                      flush_interval => '0', %s)$q$, settings);
    PERFORM wm_create_rollup('minute', $q$SELECT key, part, count(*) AS n, sum(value) AS total, min(value) AS low,
        wm_sketch_agg(value) AS sketch FROM events GROUP BY key, part$q$, size => '10 s');
END $$;

CREATE PROCEDURE live(steps int, INOUT rows_in_day boolean = NULL) LANGUAGE plpgsql AS $$
DECLARE
    now int := 1000;
    step text;
    at timestamptz;
    some_key text;
BEGIN
    FOR i IN 1 .. steps LOOP
        step := (ARRAY['insert', 'insert', 'insert', 'flush', 'flush', 'force', 'update', 'delete', 'refresh',
                       'erase', 'rewind', 'by hand', 'truncate', 'refresh above'])[1 + below(14)];
        at := t(now - below(150));
        some_key := random_key();
        now := now + below(25);
        INSERT INTO events SELECT t(now - below(1 + below(120))), random_key(), below(2), below(20) - 5
        FROM generate_series(1, below(15));
        IF i = 4 THEN
            CALL build();
        END IF;
        CONTINUE WHEN i < 4;
        CASE step
        WHEN 'insert' THEN NULL;
        WHEN 'flush' THEN PERFORM wm_flush('events');
        WHEN 'force' THEN PERFORM wm_flush('events', force => true);
        WHEN 'update' THEN UPDATE events SET key = some_key, value = value + 1 WHERE ts BETWEEN at AND at + '15 s';
        WHEN 'delete' THEN DELETE FROM events WHERE ts BETWEEN at AND at + '25 s';
        WHEN 'refresh' THEN PERFORM wm_refresh('minute', at, at + '40 s', force => true);
        WHEN 'refresh above' THEN PERFORM wm_refresh('hour', at, at + '40 s');
        WHEN 'erase' THEN PERFORM wm_erase('events', jsonb_build_object('key', some_key, 'part', 1));
        WHEN 'rewind' THEN PERFORM wm_rewind('events', least(at, watermark)) FROM wm_streams WHERE watermark IS NOT NULL;
        WHEN 'by hand' THEN UPDATE minute SET total = total + 1 WHERE window_start BETWEEN at AND at + '20 s';
        WHEN 'truncate' THEN EXECUTE 'TRUNCATE ' || (ARRAY['minute', 'hour', 'busy', 'moving'])[1 + below(4)];
        END CASE;
        IF below(3) > 0 THEN
            COMMIT;
        END IF;

        CALL expect_none(step, '_live', condition => (ARRAY['true', 'true', $q$key = 'a'$q$,
            format('window_start >= %L', at), format('window_end = %L', date_bin('60 s', at, t(0)))])[1 + below(5)]);
        IF step IN ('flush', 'force', 'refresh', 'erase') THEN
            at := (SELECT watermark FROM wm_streams);
            CALL expect_none(step, '', CASE step WHEN 'force' THEN 'infinity' ELSE at END);
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM levels, wm_verify(name::regclass)) THEN
        RAISE 'wm_verify finds a problem';
    END IF;
    rows_in_day := (SELECT count(*) > 3 FROM day_live);
END $$;

CALL start($$on_change => 'follow', allowed_lateness => '1 hour'$$);
CALL live(20);
CALL start($$on_change => 'follow', allowed_lateness => '70 s'$$);
CALL live(20);

-- Retention changes nothing above, through late events and rewinds: a stack whose lower levels
-- have it equals one rollup of the events that were counted.
CREATE PROCEDURE live_briefly(steps int, INOUT minutes_are_gone boolean = NULL, INOUT differences bigint = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    now int := 1000;
BEGIN
    CREATE TEMP TABLE counted (LIKE events);
    PERFORM wm_alter_rollup('minute', retention => '15 s');
    PERFORM wm_create_rollup('hour', 'SELECT key, sum(n) AS n FROM minute GROUP BY key', size => '60 s', retention => '70 s');
    PERFORM wm_create_rollup('day', 'SELECT key, sum(n) AS n FROM hour GROUP BY key', size => '180 s', slide => '120 s');
    FOR i IN 1 .. steps LOOP
        now := now + below(30);
        INSERT INTO counted SELECT * FROM (SELECT t(now - below(1 + below(200))) AS ts, random_key() AS key
                                           FROM generate_series(1, below(4))) e
        WHERE wm_ingest('events', ts, key) <> 'too_late';
        COMMIT;
        PERFORM wm_flush('events', force => below(8) = 0);
        COMMIT;
        PERFORM wm_rewind('events', watermark - below(300) * interval '1 s') FROM wm_streams
        WHERE watermark IS NOT NULL AND below(10) = 0;
        COMMIT;
    END LOOP;
    minutes_are_gone := (SELECT min(window_start) > t(2000) FROM minute);
    differences := (
        WITH plain AS (SELECT t(s), key, count(*) FROM counted, generate_series(0, now, 120) s
                       WHERE ts >= t(s) AND ts < t(s + 180) GROUP BY 1, 2),
            actual AS (SELECT window_start, key, n FROM day_live)
        SELECT count(*) FROM ((TABLE plain EXCEPT ALL TABLE actual) UNION ALL (TABLE actual EXCEPT ALL TABLE plain)) d);
    DROP TABLE counted;
END $$;
CALL start($$allowed_lateness => '20 s'$$);
CALL live_briefly(120);

DROP SCHEMA scratch CASCADE;
