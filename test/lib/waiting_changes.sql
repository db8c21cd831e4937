-- A stream that follows changes, with a rollup for each way of applying them. Some of its windows
-- are published, and change() leaves changes of every kind in the journal.
CREATE TABLE orders (id integer, ts timestamptz, k text, v integer, PRIMARY KEY (ts, id)) PARTITION BY RANGE (ts);
CREATE TABLE early_orders PARTITION OF orders FOR VALUES FROM (MINVALUE) TO ('2020-01-01 00:01Z');
CREATE TABLE later_orders PARTITION OF orders DEFAULT;
CREATE TABLE rates (k text PRIMARY KEY, rate integer);
INSERT INTO rates SELECT 'k' || i, i FROM generate_series(0, 19) i;

SELECT wm_create_stream('orders', 'ts', delay => '0', idle_timeout => '0', flush_interval => '0', on_change => 'follow');
SELECT wm_create_rollup('subtracted', 'SELECT k, sum(v) AS x FROM orders GROUP BY k', size => '20 s');
SELECT wm_create_rollup('recounted', 'SELECT k, max(v) AS x FROM orders GROUP BY k', size => '40 s', slide => '20 s');
SELECT wm_create_rollup('visits', 'SELECT k, sum(v) AS x FROM orders GROUP BY k', gap => '4 s');
SELECT wm_create_rollup('joined', 'SELECT k, sum(v * rate) AS x FROM orders JOIN rates USING (k) GROUP BY k', size => '20 s');
SELECT wm_create_rollup('stacked', 'SELECT k, sum(x) AS x FROM subtracted GROUP BY k', size => '1 min');

INSERT INTO orders SELECT i, timestamptz '2020-01-01Z' + i * interval '1 s', 'k' || i % 3, i FROM generate_series(1, 130) i;
SELECT wm_flush('orders');

-- Each round touches other rows, and some of those of the round before.
CREATE PROCEDURE change(round integer) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE orders SET v = -v WHERE id % 10 IN (round, round + 1);
    UPDATE orders SET k = 'k' || 3 + round WHERE id % 17 = round;
    DELETE FROM orders WHERE id % 13 = round;
    COMMIT;
    UPDATE orders SET ts = ts + '30.5 s' WHERE id % 19 = round;
    INSERT INTO orders SELECT id + 1000 * round, ts, k, 500 FROM orders WHERE id % 23 = round ON CONFLICT DO NOTHING;
    WITH gone AS (DELETE FROM orders WHERE id % 11 = round RETURNING *) INSERT INTO orders TABLE gone;
    COMMIT;
    DELETE FROM orders WHERE id % 46 = round;
END $$;

CREATE VIEW plain (rollup, window_start, window_end, k, x) AS
SELECT 'subtracted', s, s + '20 s', k, sum(v) FROM orders, date_bin('20 s', ts, 'epoch') s GROUP BY s, k
UNION ALL
SELECT 'recounted', s, s + '40 s', k, max(v)
FROM orders, date_bin('20 s', ts, 'epoch') p, unnest(ARRAY[p, p - interval '20 s']) s GROUP BY s, k
UNION ALL
SELECT 'visits', min(ts), max(ts) + '4 s', k, sum(v)
FROM (SELECT *, count(*) FILTER (WHERE opens) OVER (PARTITION BY k ORDER BY ts) AS session
      FROM (SELECT *, ts >= lag(ts) OVER (PARTITION BY k ORDER BY ts) + '4 s' AS opens FROM orders) marked) numbered
GROUP BY k, session
UNION ALL
SELECT 'joined', s, s + '20 s', k, sum(v * rate) FROM orders JOIN rates USING (k), date_bin('20 s', ts, 'epoch') s GROUP BY s, k
UNION ALL
SELECT 'stacked', s, s + '1 min', k, sum(v) FROM orders, date_bin('1 min', ts, 'epoch') s GROUP BY s, k;

-- The rollups that differ from plain SQL, in their tables or with the suffix "_live", or have dead letters.
CREATE FUNCTION wrong(suffix text = '') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{joined, recounted, stacked, subtracted, visits}'::text[] LOOP
        RETURN QUERY EXECUTE format($q$
            WITH a AS (SELECT $1, window_start, window_end, k, x FROM %I), p AS (SELECT * FROM plain WHERE rollup = $1)
            SELECT $1 WHERE EXISTS ((TABLE a EXCEPT ALL TABLE p) UNION ALL (TABLE p EXCEPT ALL TABLE a))
                OR EXISTS (SELECT FROM wm_dead_letters WHERE $1::regclass = ANY (rollups))$q$, name || suffix) USING name;
    END LOOP;
END $$;
