-- wm_top, wm_heavy_hitters and wm_time_avg, case by case. aggregate_property has random input.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on
\pset null NULL
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);

-- Greatest first, ties by value, repeats kept, NULLs skipped.
SELECT wm_top(v, b, 1), wm_top(v, b, 3), wm_top(v, b, 9), wm_top(b, v, 2), wm_top(v, b, NULL)
FROM (VALUES ('c', 5), ('b', 7), ('a', 5), ('a', 5), (NULL, 9), ('z', NULL)) t (v, b);
SELECT wm_top(x, x, 3), wm_top(x::text::json, 0, 2) FROM unnest('{1.00,2,1.0}'::numeric[]) x;
SELECT wm_top(x, x, 2) FROM unnest('{1,NaN,Infinity}'::float8[]) x;
SELECT pg_typeof(wm_top(1::positive, 'low'::mood, 1)), wm_top(1, 1, 1) FILTER (WHERE false);
SELECT wm_top(x, x % 3, 2) OVER (ORDER BY x) FROM generate_series(1, 6) x;

-- Exact while there are few values. A value's JSON does not depend on the session.
SELECT wm_heavy_hitters(v, 2), wm_heavy_hitters(v, 1) FILTER (WHERE v IS NULL)
FROM unnest('{c,b,c,a,NULL,NULL,NULL}'::text[]) v;
SET TimeZone = 'Asia/Tokyo';
SELECT wm_heavy_hitters(t(0), 1), wm_heavy_hitters(ARRAY[1, 2], 1), wm_heavy_hitters('low'::mood, 1);
SET TimeZone = 'UTC';

-- A value that comes late is found, and where none stands out there are still n.
SELECT wm_heavy_hitters(CASE WHEN i > 2000 AND i % 10 = 0 THEN 0 ELSE i END, 1),
    jsonb_array_length(wm_heavy_hitters(i, 3))
FROM generate_series(1, 3005) i;

-- Each value holds until the next, and of one time the greatest holds.
SELECT wm_time_avg(v, t(s)), wm_time_avg(v, s), wm_time_avg(v, s / 7.0), wm_time_avg(v, date '2024-01-01' + s),
    wm_time_avg(v, 1700000000000000000 + s), wm_time_avg(v, s) FILTER (WHERE s = 1),
    wm_time_avg(v, s) FILTER (WHERE s = 0), wm_time_avg(v, s) FILTER (WHERE v IS NULL)
FROM (VALUES (1000, 4), (10, 0), (30, 1), (20, 1), (NULL, 2), (5, NULL)) t (v, s);
SELECT wm_time_avg(0.1, s), wm_time_avg(1e308, s), wm_time_avg(CASE WHEN s = 70 THEN 'NaN' ELSE 1::float8 END, s)
FROM unnest('{0,30,70}'::int[]) s;

SELECT refusals('SELECT %s FROM generate_series(1, 2) i',
    'wm_top(i, i, 0)', 'wm_top(i, i, 100001)', 'wm_top(i, i, i)', 'wm_top(i, point(i, i), 1)',
    'wm_top((i, i), i, 1)', $$wm_top(i, 'a', 1)$$,
    $$wm_time_avg(i, timestamptz 'infinity')$$, $$wm_time_avg(i, date '-infinity')$$, $$wm_time_avg(i, numeric 'NaN')$$,
    'wm_heavy_hitters(i, -1)', 'wm_heavy_hitters(i, 10001)', 'wm_heavy_hitters(i, i)',
    'wm_heavy_hitters(point(i, i), 1)', 'wm_heavy_hitters((i, i), 1)');

-- A rollup refuses at creation what would fail on every event.
CALL fresh(windows => NULL);
SELECT refusals($$SELECT wm_create_rollup('r', 'SELECT %s FROM events', size => '10 s')$$,
    'wm_top(key, value, 0)', 'wm_top(key, value, value)', 'wm_top(key, point(value, 0), 1)',
    'wm_heavy_hitters(key, NULL)', 'wm_heavy_hitters(key::json, 1)');

-- wm_verify allows heavy hitters their error, and no more.
SELECT wm_create_rollup('r', 'SELECT wm_heavy_hitters(value, 2) AS hitters FROM events', size => '10 s');
INSERT INTO events SELECT t(0), 'a', i FROM generate_series(1, 1500) i;
INSERT INTO events SELECT t(0), 'a', 0 FROM generate_series(1, 100);
INSERT INTO events VALUES (t(10), 'a', 1), (t(10), 'a', 2), (t(10), 'a', 3);
SELECT wm_flush(force => true);
SELECT hitters -> 0, (SELECT wm_heavy_hitters(value, 2) -> 0 FROM events WHERE ts = window_start)
FROM r ORDER BY window_start;
SELECT count(*) FROM wm_verify('r');
CREATE FUNCTION problems_after(path text[], value jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    found bigint[];
BEGIN
    UPDATE r SET hitters = jsonb_set(hitters, path, value);
    found := ARRAY(SELECT seconds(window_start) FROM wm_verify('r') ORDER BY 1);
    RAISE SQLSTATE 'ZZ001';
EXCEPTION WHEN SQLSTATE 'ZZ001' THEN
    RETURN found;
END $$;
SELECT path, value, problems_after(path::text[], value::jsonb)
FROM (VALUES ('{0,error}', '8'), ('{0,count}', '120'), ('{0,error}', '9'), ('{0,value}', '-1'),
    ('{1,value}', '-1'), ('{1}', '"a"')) t (path, value);

CALL clear();
DROP SCHEMA scratch CASCADE;
