-- Rollups of every window kind with joins and HAVING equal plain SQL, through random events,
-- changes to the joined tables, flushes, redrives, refreshes and erasures.
\i sql/include/stream.sql
SET client_min_messages = error;
CALL fresh(windows => NULL, columns => 'ts timestamptz, key integer, value integer, id serial');
CREATE TABLE item (key integer PRIMARY KEY, shop text, price integer);
CREATE TABLE shop (name text PRIMARY KEY, city text);

-- What each event joined when it was counted. One that could not be matched is a dead letter.
CREATE TABLE counted (id integer PRIMARY KEY, at integer, key integer, city text, amount integer);
CREATE TABLE waiting (id integer);
CREATE VIEW joined AS
SELECT id, seconds(ts)::integer AS at, key, city, value * price AS amount, price <> 3 AS passes
FROM events JOIN item USING (key) LEFT JOIN shop ON name = shop AND city <> 'closed' WHERE value <> 0;

CREATE TABLE rollups (name regclass, size integer, slide integer, step integer, gap integer);
INSERT INTO rollups
SELECT wm_create_rollup(name,
           $$SELECT key, city, count(*) AS n, sum(value * price) AS total
             FROM events JOIN item USING (key) LEFT JOIN shop ON name = shop AND city <> 'closed'
             WHERE value <> 0 AND price <> 3 GROUP BY 1, 2 HAVING sum(value * price) > 0 AND count(*) % 4 <> 0$$,
           size * interval '1 s', slide * interval '1 s', step * interval '1 s', gap * interval '1 s'),
       size, slide, step, gap
FROM (VALUES ('tumbling', 10, NULL, NULL, NULL), ('hopping', 12, 4, NULL, NULL),
             ('cumulative', 20, NULL, 5, NULL), ('sessions', NULL, NULL, NULL, 4)) v (name, size, slide, step, gap);

CREATE VIEW members AS
SELECT name, s AS start, s + size AS "end", c.*
FROM rollups, counted c, coalesce(slide, size) hop, generate_series(at / hop * hop, at - size + 1, -hop) s
WHERE step IS NULL AND gap IS NULL
UNION ALL
SELECT name, at / size * size, e, c.*
FROM rollups, counted c, generate_series(at / step * step + step, at / size * size + size, step) e
UNION ALL
SELECT name, min(at) OVER w, max(at) OVER w + gap, id, at, key, city, amount
FROM (SELECT *, count(*) FILTER (WHERE begins) OVER (PARTITION BY key, city ORDER BY at) AS session
      FROM (SELECT *, at - lag(at) OVER (PARTITION BY key, city ORDER BY at) >= gap AS begins
            FROM rollups, counted WHERE gap IS NOT NULL) b) s
WINDOW w AS (PARTITION BY key, city, session);

CREATE FUNCTION compare(suffix text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    difference text;
    compared bigint;
BEGIN
    EXECUTE format(
        $q$WITH actual AS (%s), expected AS (
               SELECT name, start, "end", key, city, count(*), sum(amount) FROM members
               GROUP BY 1, 2, 3, 4, 5 HAVING sum(amount) > 0 AND count(*) %% 4 <> 0)
           SELECT min(d::text), (SELECT count(*) FROM expected)
           FROM ((TABLE actual EXCEPT ALL TABLE expected) UNION ALL (TABLE expected EXCEPT ALL TABLE actual)) d$q$,
        (SELECT string_agg(format('SELECT %L::regclass, seconds(window_start), seconds(window_end), key, city, n, total FROM %s',
                                  name, name || suffix), ' UNION ALL ') FROM rollups))
    INTO difference, compared;
    ASSERT difference IS NULL, format('%s differs in r%s', difference, suffix);
    RETURN compared;
END $$;

CREATE PROCEDURE count_waiting(ids integer[]) LANGUAGE sql AS $$
    INSERT INTO counted SELECT id, at, key, city, amount FROM joined WHERE passes AND id = ANY (ids);
    DELETE FROM waiting WHERE id = ANY (ids) AND id IN (SELECT id FROM joined);
$$;

CREATE PROCEDURE live(steps integer, INOUT compared bigint = 0) LANGUAGE plpgsql AS $$
DECLARE
    ids integer[];
    chosen integer;
BEGIN
    FOR i IN 1 .. steps LOOP
        chosen := below(6);
        CASE below(12)
        WHEN 0, 1 THEN
            INSERT INTO item SELECT chosen + n, 's' || below(4), 1 + below(4) FROM generate_series(0, 1) n
            ON CONFLICT (key) DO UPDATE SET shop = excluded.shop, price = excluded.price;
        WHEN 2 THEN
            DELETE FROM item WHERE key = chosen;
        WHEN 3 THEN
            INSERT INTO shop VALUES ('s' || below(3), (ARRAY['x', 'y', 'closed'])[1 + below(3)])
            ON CONFLICT (name) DO UPDATE SET city = excluded.city;
        WHEN 4, 5 THEN
            PERFORM wm_redrive();
            ids := ARRAY(TABLE waiting);
            CALL count_waiting(ids);
        WHEN 6 THEN
            PERFORM wm_refresh(name, '-infinity', 'infinity', force => true) FROM rollups;
            DELETE FROM counted;
            INSERT INTO counted SELECT id, at, key, city, amount FROM joined WHERE passes;
            DELETE FROM waiting WHERE id IN (SELECT id FROM counted);
        WHEN 7 THEN
            PERFORM wm_erase('events', jsonb_build_object('key', chosen));
            DELETE FROM counted WHERE key = chosen;
        ELSE
            PERFORM wm_flush('events');
        END CASE;

        WITH new AS (INSERT INTO events SELECT t(100 + i - below(25)), below(6), below(7) - 3
                     FROM generate_series(0, below(12)) RETURNING id)
        SELECT array_agg(id) INTO ids FROM new;
        INSERT INTO waiting SELECT unnest(ids);
        CALL count_waiting(ids);
        IF below(2) = 0 THEN
            COMMIT;
        END IF;
        compared := compared + compare('_live');
        IF below(4) = 0 THEN
            PERFORM wm_flush('events', force => true), compare('');
        END IF;
    END LOOP;
END $$;

CALL live(40) \gset
SELECT :compared > 500 AS enough_rows;

-- With today's rows, wm_verify agrees.
SELECT count(wm_refresh(name, '-infinity', 'infinity', force => true)) FROM rollups;
SELECT name, problem FROM rollups, wm_verify(name);
DROP SCHEMA scratch CASCADE;
