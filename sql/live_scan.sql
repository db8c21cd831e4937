-- A reader's conditions narrow the scan of a live view, and change no answer.
SET client_min_messages = warning;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET watermark.fixed_clock = '2024-01-01 01:00:00';
CREATE SCHEMA app;
SET search_path = app, public;
CREATE FUNCTION t(seconds integer) RETURNS timestamptz LANGUAGE sql IMMUTABLE
	RETURN to_timestamp(1704067200 + seconds);
CREATE TABLE e (ts timestamptz, id bigint, name varchar(9), price numeric);
SELECT FROM wm_create_stream('e', 'ts', delay => '0', flush_interval => '0');
\set query 'SELECT id, count(*) AS n, name, price FROM e GROUP BY price, id, name'
SELECT wm_create_rollup('tumbling', :'query', size => '10 s'),
	wm_create_rollup('hopping', :'query', size => '30 s', slide => '10 s'),
	wm_create_rollup('cumulative', :'query', size => '30 s', step => '10 s'),
	wm_create_rollup('sessions', :'query', gap => '5 s');

-- Some events are published, some flushed, and some still in the journal. Those join sessions.
CREATE PROCEDURE send(VARIADIC seconds integer[]) LANGUAGE sql AS $$
	INSERT INTO e SELECT t(s), id, 'n' || id, 1.0 FROM unnest(seconds) s, unnest('{1,2,3,NULL}'::int[]) id$$;
CALL send(1, 9, 21, 35, 44);
SELECT wm_flush('e') > 0 AS flushed;
CALL send(5, 45, 52);

-- How many rows each rollup gives, and "wrong" if a copy of the whole view gives others.
CREATE FUNCTION compare(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	rollup text;
	got text[];
	wanted text[];
	verdicts text[];
	collect text := 'SELECT ARRAY(SELECT q::text FROM (' || query || ') q ORDER BY 1)';
BEGIN
	FOREACH rollup IN ARRAY '{tumbling_live,hopping_live,cumulative_live,sessions_live}'::text[] LOOP
		EXECUTE format(collect, rollup) INTO got;
		EXECUTE format('WITH whole AS MATERIALIZED (TABLE %s) ', rollup) || format(collect, 'whole') INTO wanted;
		verdicts := verdicts || CASE WHEN got = wanted THEN cardinality(got)::text ELSE 'wrong' END;
	END LOOP;
	RETURN verdicts;
END$$;
SELECT condition, compare('SELECT * FROM %s WHERE ' || condition) FROM (VALUES
	('true'), ('window_start = t(0)'), ('window_start = t(9)'), ('window_start > t(40)'),
	('t(40) <= window_start'), ('window_start < t(10)'), ('window_end = t(50)'),
	('window_end >= t(30)'), ($$window_end > '-infinity'$$), ($$window_end > '4713-01-01 BC'$$), ('window_end > (SELECT t(20))'),
	('window_end <= t(10)'),
	('window_end > t(10) AND window_start <= t(20)'), ($$window_end < 'infinity'$$),
	($$window_start > 'infinity'$$), ($$window_start >= date '2024-01-01'$$),
	('window_start = (SELECT t(40))'), ('window_start = (SELECT t(NULL))'), ('window_end = window_start'),
	('window_start = t(0) OR id = 1'), ('n > 1 AND random() < 2'), ('id IS NULL'), ('id = 2'),
	($$id = 2 AND name = 'n2' AND price = 1$$), ($$id = 2::int2 AND 'n2' = name AND price = 1.000$$),
	($$id = 2 AND name = 'n2' AND price = 1 AND window_end > t(40)$$),
	($$id = 2 AND name = 'n2' AND price = 1 AND window_end = t(30)$$),
	($$id = 2 AND name = 'n2' AND price = 1 AND window_start = t(0)$$),
	($$id = 2 AND name = 'n2' AND price = 1 AND window_start = '294276-12-31 23:59:59'$$),
	($$id = 2 AND name = 'n1' AND price = 1$$), ($$id >= 2 AND name = 'n3' AND price = 1$$),
	($$id IN (SELECT 1 UNION SELECT 2) OR n = 9$$)) v (condition);

-- The same as parameters of a join, where one value may come twice or be NULL.
CREATE TABLE wanted AS
SELECT id, 'n' || id AS name, 1.00 AS price, t(s) AS at
FROM (VALUES (1, 0), (1, 0), (2, 40), (NULL, NULL), (2, 50), (7, 0)) v (id, s);
ANALYZE wanted;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
SET enable_memoize = off;
SELECT query, compare(query) FROM (VALUES
	('SELECT * FROM wanted JOIN %s USING (id, name, price)'),
	('SELECT * FROM wanted LEFT JOIN %s l USING (id, name, price)'),
	('SELECT * FROM wanted LEFT JOIN %s l ON window_start <= at AND at < window_end'),
	('SELECT * FROM wanted a, wanted b, %s l WHERE l.id = a.id AND window_start = b.at'),
	('SELECT (SELECT sum(n) FROM %s WHERE window_start = at) FROM wanted'),
	('SELECT * FROM wanted w WHERE NOT EXISTS (SELECT FROM %s WHERE id = w.id)'),
	('SELECT * FROM wanted w LEFT JOIN LATERAL (SELECT n, w.at FROM %s WHERE id = w.id) l ON true'),
	('SELECT * FROM wanted JOIN (TABLE %1$s UNION ALL TABLE %1$s) l USING (id, name, price)'),
	('SELECT l FROM %1$s l JOIN %1$s m USING (window_start, window_end, id, name, price)'),
	('SELECT max(window_end) FROM %s')) v (query);

-- The result's index and the unpublished groups are both probed.
CREATE FUNCTION plan_of(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	line text;
BEGIN
	FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
		IF line ~ 'Live View|Unpublished|Index' THEN
			RETURN NEXT regexp_replace(line, '^[ >-]*| using .*', '', 'g');
		END IF;
	END LOOP;
END$$;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT plan_of($$SELECT n FROM wanted w JOIN tumbling_live USING (id, name, price) WHERE window_start = at$$);
RESET ALL;
SET client_min_messages = warning;
SET search_path = app, public;

-- A cursor goes both ways, and a query may lock rows beside a live view.
BEGIN;
DECLARE rows SCROLL CURSOR FOR SELECT n FROM tumbling_live WHERE id = 1 AND window_start >= t(40);
FETCH ALL rows;
FETCH BACKWARD 1 rows;
SELECT count(*) FROM (SELECT FROM wanted w JOIN tumbling_live USING (id) FOR UPDATE OF w) s;
COMMIT;

-- A result column must not be able to hold what a restore would refuse.
CREATE DOMAIN amount AS integer NOT NULL;
CREATE TYPE boxed AS (a amount);
CREATE TABLE paid (ts timestamptz, a amount);
SELECT FROM wm_create_stream('paid', 'ts', flush_interval => '0');
SELECT wm_create_rollup('p', 'SELECT ARRAY[wm_last(a, ts) FILTER (WHERE a > 1)] FROM paid', '1 h');
SELECT wm_create_rollup('p', 'SELECT ARRAY[ROW(wm_last(a, ts))::boxed] FROM paid', '1 h');
SELECT wm_create_rollup('p', 'SELECT ARRAY[wm_last(a::integer, ts)], wm_last(a, ts) FROM paid', '1 h');

DROP SCHEMA app CASCADE;
