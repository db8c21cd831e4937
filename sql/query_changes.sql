-- Joins, HAVING, sketches, rankings and aggregates that keep their input equal plain SQL through a
-- concurrent backfill, a new query, erasing, moving, widening and changes to stored rows.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on
SET client_min_messages = error;
CALL fresh(windows => NULL,
           columns => 'ts timestamptz, key varchar(5), item integer, value integer, tag varchar(5), id serial');
CREATE TABLE item (item integer PRIMARY KEY, price integer, shop text);
INSERT INTO item SELECT i, 1 + below(5), 's' || i % 2 FROM generate_series(0, 30) i;
CREATE PROCEDURE send(count integer) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO events (ts, key, item, value, tag)
    SELECT t(below(6) + 20 * below(3) + random()::numeric), 'k' || below(4), below(30), nullif(below(20), 0), 't' || below(5)
    FROM generate_series(1, count);
END $$;

-- Each has a rollup of hopping windows and one of sessions. No call here depends on the order of its input.
CREATE TABLE queries (name text, calls text, joins text DEFAULT '', keys text DEFAULT 'key', condition text DEFAULT '');
INSERT INTO queries VALUES
    ('joined', 'sum(value * price) AS a', 'JOIN item USING (item)', 'key, events.item, shop', ''),
    ('limited', 'count(*) AS a', '', 'key', 'HAVING sum(value) % 3 > 0'),
    ('kept', $$array_agg(value ORDER BY ts, value) AS a, string_agg(DISTINCT tag, '') AS b,
               percentile_disc(0.5) WITHIN GROUP (ORDER BY value) AS c$$, '', 'key', ''),
    ('own', $$wm_top(tag::text, value, 3) AS a, wm_heavy_hitters(value, 2) AS b, wm_sketch_agg(value) AS c,
              wm_time_avg(value, ts) AS d$$, '', 'key', ''),
    ('mixed', 'wm_top(shop, value, 2) AS a, array_agg(DISTINCT price) AS b', 'LEFT JOIN item USING (item)', 'key',
     'HAVING mode() WITHIN GROUP (ORDER BY price) > 1 AND wm_sketch_percentile(wm_sketch_agg(value), 0.5) > 6');
CREATE VIEW rollups AS
SELECT name || '_' || kind AS rollup, kind, q.*,
       format('SELECT %s, %s FROM events %s GROUP BY %1$s %4$s', keys, calls, joins, condition) AS query
FROM queries q, unnest('{hopping,sessions}'::text[]) kind;

-- The rollups that differ from plain SQL or fail wm_verify, before a flush or after it.
CREATE FUNCTION wrong() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    r record;
    suffix text;
    differs boolean;
BEGIN
    FOREACH suffix IN ARRAY '{_live,""}'::text[] LOOP
        FOR r IN TABLE rollups LOOP
            EXECUTE format($q$
                WITH actual AS (SELECT to_jsonb(r) - '{revision,flush_id}'::text[] FROM %s r),
                expected AS (SELECT to_jsonb(p) FROM (
                    SELECT %s, %s, %s FROM events %s, LATERAL (%s) w (start) GROUP BY start, %3$s %7$s) p)
                SELECT NOT EXISTS (TABLE expected) OR
                       EXISTS ((TABLE actual EXCEPT ALL TABLE expected) UNION ALL (TABLE expected EXCEPT ALL TABLE actual))$q$,
                r.rollup || suffix,
                CASE r.kind WHEN 'hopping' THEN $q$start AS window_start, start + '40 s' AS window_end$q$
                            ELSE $q$min(ts) AS window_start, max(ts) + '10 s' AS window_end$q$ END,
                r.keys, r.calls, r.joins,
                $q$SELECT date_bin('20 s', ts, t(0)) - n * interval '20 s' FROM generate_series(0, $q$ ||
                    (r.kind = 'hopping')::integer || ') n',
                r.condition) INTO differs;
            RETURN QUERY SELECT r.rollup || suffix WHERE differs;
            RETURN QUERY SELECT DISTINCT r.rollup || ': ' || problem FROM wm_verify(r.rollup) WHERE suffix = '_live';
        END LOOP;
        PERFORM wm_flush('events', force => true);
    END LOOP;
END $$;

-- A concurrent backfill, with events between its steps.
CALL send(150);
CREATE INDEX ON events (ts);
SELECT count(wm_create_rollup(rollup, query, concurrently => true,
    size => CASE kind WHEN 'hopping' THEN interval '40 s' END, slide => CASE kind WHEN 'hopping' THEN interval '20 s' END,
    gap => CASE kind WHEN 'sessions' THEN interval '10 s' END))
FROM rollups;
SET watermark.backfill_rows = 40;
DO $$
BEGIN
    WHILE EXISTS (SELECT FROM wm_rollups WHERE backfill_progress < 1) LOOP
        CALL send(3);
        COMMIT;
        PERFORM wm_flush('events');
        COMMIT;
    END LOOP;
END $$;
SELECT wrong();

-- A new key, and new aggregates.
UPDATE queries SET calls = calls || ', wm_top(id, value, 2) AS e, avg(DISTINCT value) AS f';
UPDATE queries SET keys = keys || ', tag' WHERE name IN ('own', 'mixed');
CALL send(20);
SELECT count(wm_alter_rollup(rollup, query => query)) FROM rollups;
CALL send(20);
SELECT wrong();

-- Erasing.
SELECT wm_erase('events', '{"key": "k1"}') > 0 AS erased;
CALL send(20);
SELECT wrong();

-- Moving, to a table with its columns in another order.
CREATE TABLE moved (id serial, tag varchar(5), value integer, item integer, key varchar(5), ts timestamptz)
PARTITION BY RANGE (ts);
CREATE TABLE moved_all PARTITION OF moved DEFAULT;
INSERT INTO moved (tag, value, item, key, ts, id) SELECT tag, value, item, key, ts, id FROM events;
SELECT wm_move_stream('events', 'moved');
DROP TABLE events;
ALTER TABLE moved RENAME TO events;
CALL send(20);
SELECT wrong();

-- Widening a key, and a column by which a row is looked up. What is kept as a value keeps its type.
ALTER TABLE events ALTER key TYPE text;
ALTER TABLE events ALTER item TYPE bigint;
ALTER TABLE events ALTER tag TYPE varchar(9);
SELECT refusal('ALTER TABLE events ALTER value TYPE bigint');
CALL send(20);
SELECT wrong();

-- Changes to stored rows.
SELECT wm_alter_stream('events', on_change => 'follow');
UPDATE events SET value = below(20), item = below(30) WHERE below(9) = 0;
UPDATE events SET key = 'k0', ts = t(seconds(ts) % 20) WHERE below(9) = 0;
DELETE FROM events WHERE below(9) = 0 OR key = 'k2';
CALL send(20);
SELECT wrong();
SELECT count(*) FROM wm_dead_letters;

-- A value that was kept before its column was widened equals the same value afterwards.
CALL fresh(windows => NULL, columns => 'ts timestamptz, i smallint, n numeric(5, 1)');
SELECT wm_create_rollup('r', $$SELECT sum(DISTINCT i) AS a, sum(DISTINCT n) AS b, max(i ORDER BY n) AS c, wm_sketch_agg(i) AS d,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY i) AS e, wm_time_avg(n, ts) AS f FROM events HAVING sum(i) > 0$$, size => '10 s');
INSERT INTO events VALUES (t(1), -1, 1.5), (t(2), 5, 2);
ALTER TABLE events ALTER i TYPE bigint, ALTER n TYPE numeric(9, 3);
INSERT INTO events VALUES (t(3), -1, 1.5), (t(4), 70000, 0.125);
SELECT a, b, c, e, (SELECT count(*) FROM wm_verify('r')) FROM r_live;

DROP SCHEMA scratch CASCADE;
