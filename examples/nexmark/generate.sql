-- A number from 1 to "newest". Half of them are among the last three, which makes those hot.
CREATE FUNCTION pick(newest bigint) RETURNS bigint LANGUAGE sql VOLATILE
RETURN greatest(1, newest - floor(random() * CASE WHEN random() < 0.5 THEN 3 ELSE 100 END));

-- Adds events that span so many seconds from "start": one person and three auctions to every 46 bids.
-- Each is up to 3 seconds out of order, and one in a hundred is up to a minute late.
CREATE PROCEDURE generate(events integer, start timestamptz, seconds float8) LANGUAGE sql AS $$
    WITH so_far AS (SELECT coalesce(max(id), 0) * 50 AS first FROM person),
    event AS MATERIALIZED (
        SELECT i % 50 AS kind, (first + i) / 50 + 1 AS people,
               start + interval '1 second' * (seconds * i / events
                   - random() * CASE WHEN random() < 0.01 THEN 60 ELSE 3 END) AS ts
        FROM so_far, generate_series(0, events - 1) i),
    people AS (INSERT INTO person SELECT ts, people, 'person ' || people FROM event WHERE kind = 0),
    auctions AS (INSERT INTO auction SELECT ts, 3 * people - 3 + kind, pick(people)
                 FROM event WHERE kind BETWEEN 1 AND 3)
    INSERT INTO bid (ts, auction, bidder, price, channel)
    SELECT ts, pick(3 * people), pick(people), 100 * round(10 ^ (random() * 6)),
           (ARRAY['web', 'app', 'mail', 'partner'])[1 + floor(random() * 4)]
    FROM event WHERE kind > 3;
$$;
