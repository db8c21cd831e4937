-- The same queries in plain SQL over the stored events, and a function that compares the two.
CREATE FUNCTION bin(width interval, ts timestamptz) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN date_bin(width, ts, '1970-01-01 00:00Z');

CREATE VIEW plain_q5 AS
SELECT start, auction, bids FROM (
    SELECT bin('2 s', ts) - n * interval '2 s' AS start, auction, count(*) AS bids,
           rank() OVER (PARTITION BY bin('2 s', ts) - n * interval '2 s' ORDER BY count(*) DESC)
    FROM bid, generate_series(0, 4) n GROUP BY 1, 2) b
WHERE rank = 1;

CREATE VIEW plain_q7 AS
SELECT bin('10 s', ts), auction, bidder, price
FROM (SELECT *, rank() OVER (PARTITION BY bin('10 s', ts) ORDER BY price DESC) FROM bid) b WHERE rank = 1;

CREATE VIEW plain_q8 AS
SELECT bin('10 s', ts), id, name FROM person
WHERE (bin('10 s', ts), id) IN (SELECT bin('10 s', ts), seller FROM auction);

CREATE VIEW plain_q11 AS
SELECT min(ts), max(ts) + interval '10 s' AS finish, bidder, count(*) FROM (
    SELECT *, count(*) FILTER (WHERE pause >= interval '10 s') OVER (PARTITION BY bidder ORDER BY ts) AS session
    FROM (SELECT ts, bidder, ts - lag(ts) OVER (PARTITION BY bidder ORDER BY ts) AS pause FROM bid) b) b
GROUP BY bidder, session;

CREATE VIEW plain_q12 AS SELECT bin('10 s', ts), bidder, count(*) FROM arrival GROUP BY 1, 2;

CREATE VIEW plain_days AS
SELECT day, day + interval '24 hours' AS finish, channel, bin('1 minute', max(ts)) AS last_minute,
       count(*) AS a, count(low) AS b, count(middle) AS c, count(high) AS d,
       count(DISTINCT bidder) AS e, count(DISTINCT bidder * low) AS f,
       count(DISTINCT bidder * middle) AS g, count(DISTINCT bidder * high) AS h,
       count(DISTINCT auction) AS i, count(DISTINCT auction * low) AS j,
       count(DISTINCT auction * middle) AS k, count(DISTINCT auction * high) AS l
FROM (SELECT *, bin('1 day', ts) AS day, CASE band(price) WHEN 1 THEN 1 END AS low,
             CASE band(price) WHEN 2 THEN 1 END AS middle, CASE band(price) WHEN 3 THEN 1 END AS high
      FROM bid) b
GROUP BY day, ROLLUP (channel);

CREATE VIEW plain_q15 AS
SELECT day, finish, a, b, c, d, e, f, g, h, i, j, k, l FROM plain_days WHERE channel IS NULL;

CREATE VIEW plain_q16 AS SELECT * FROM plain_days WHERE channel IS NOT NULL;

CREATE VIEW plain_q17 AS
SELECT bin('1 day', ts), auction, count(*), sum((band(price) = 1)::int) AS low,
       sum((band(price) = 2)::int) AS middle, sum((band(price) = 3)::int) AS high,
       min(price), max(price), avg(price), sum(price)
FROM bid GROUP BY 1, 2;

CREATE VIEW plain_q18 AS
SELECT DISTINCT ON (auction, bidder) auction, bidder, ts, price
FROM bid ORDER BY auction, bidder, ts DESC, price DESC;

CREATE VIEW plain_q19 AS
SELECT * FROM (
    SELECT auction, row_number() OVER (PARTITION BY auction ORDER BY price DESC, id) AS place, bidder, price
    FROM bid) b
WHERE place <= 10;

-- For each query, its number of rows, and how many are on one side only.
CREATE FUNCTION check_queries() RETURNS TABLE (query integer, rows bigint, differences bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOREACH query IN ARRAY ARRAY[5, 7, 8, 11, 12, 15, 16, 17, 18, 19] LOOP
        EXECUTE format('WITH a AS (TABLE q%1$s), b AS (TABLE plain_q%1$s)
                        SELECT (SELECT count(*) FROM a), count(*)
                        FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d', query)
        INTO rows, differences;
        RETURN NEXT;
    END LOOP;
END $$;
