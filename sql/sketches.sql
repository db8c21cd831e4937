-- Sketches as values.
\set VERBOSITY default
SET watermark.fixed_clock = '2024-05-02 00:00Z';
SELECT setseed(0.25);
CREATE TABLE samples AS
SELECT timestamptz '2024-05-01 12:00Z' + i * interval '1 second' AS ts, i % 3 AS k,
	CASE WHEN i % 50 > 0 THEN exp(random() * 12) - 20 END AS x
FROM generate_series(1, 900) i;

-- The text form is fixed, and comes back as it went.
SELECT wm_sketch_agg(x), wm_catalog.sketch_send(wm_sketch_agg(x))
FROM unnest('{0, 1.5, 1.5, -3, NaN, Infinity, NULL}'::float8[]) x;
CREATE TABLE parts AS SELECT k, wm_sketch_agg(x) AS s FROM samples GROUP BY k;
SELECT bool_and(s::text::wm_sketch = s) AS text_form FROM parts;

-- Merged sketches are the sketch of all the values, and give what wm_percentile does.
SELECT (SELECT wm_sketch_merge(s) FROM parts) = (SELECT wm_sketch_agg(x) FROM samples) AS merged;
SELECT bool_and(wm_sketch_percentile((SELECT wm_sketch_merge(s) FROM parts), f) =
	(SELECT wm_percentile(x, f) FROM samples)) AS percentiles
FROM unnest('{0, 0.01, 0.5, 0.99, 1}'::float8[]) f;
SELECT wm_sketch_agg(NULL), wm_sketch_merge(NULL), wm_sketch_percentile(NULL, 0.5),
	wm_sketch_percentile('0100', 0.5) AS empty;

-- Bad input.
SELECT wm_sketch_percentile(s, 99) FROM parts;
SELECT 'a sketch'::text::wm_sketch;
SELECT ''::text::wm_sketch;
SELECT '0200'::text::wm_sketch;
SELECT '01010001'::text::wm_sketch;
SELECT replace(wm_sketch_agg(1)::text, '3ff0', '4059')::wm_sketch;
SELECT ('0100' || repeat('00', 100))::wm_sketch;
SELECT wm_sketch_merge(replace(wm_sketch_agg::text, '1001', '10ffffffffffffffff7f')::wm_sketch)
FROM (SELECT wm_sketch_agg('NaN')) s, generate_series(1, 2);

-- In a rollup, of values and of sketches.
CREATE TABLE events (LIKE samples, s wm_sketch);
SELECT wm_create_stream('events', 'ts', flush_interval => '0');
SELECT wm_create_rollup('latency', $$
	SELECT k, wm_percentile(x, 0.9) AS p90, wm_sketch_agg(x) AS sketch, wm_sketch_merge(s) AS merged,
		wm_percentile(x, 0.5) FILTER (WHERE k = 0) AS p50,
		wm_sketch_agg(x) FILTER (WHERE k = 0) AS filtered
	FROM events GROUP BY k $$, size => '5 minutes');
INSERT INTO events SELECT ts, k, x, wm_sketch_agg(x) FROM samples WHERE x < 100 GROUP BY 1, 2, 3;
SELECT wm_flush(force => true);
INSERT INTO events SELECT ts, k, x, wm_sketch_agg(x) FROM samples WHERE x >= 100 GROUP BY 1, 2, 3;
SELECT bool_and(sketch = merged AND wm_sketch_percentile(sketch, 0.9) = p90) AS agree,
	bool_and((filtered IS NULL) = (k <> 0)) AS filtered,
	wm_sketch_merge(sketch) = (SELECT wm_sketch_agg(x) FROM samples) AS whole
FROM latency_live;
SELECT wm_flush(force => true) > 0 AS flushed;
SELECT count(*) FROM wm_verify('latency');
UPDATE latency SET sketch = '0100' WHERE k = 0 AND window_start = '2024-05-01 12:00Z';
SELECT problem FROM wm_verify('latency');

SELECT wm_drop_stream('events', cascade => true);
DROP TABLE events, latency, samples, parts;
