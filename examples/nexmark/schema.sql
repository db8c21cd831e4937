-- The three streams of an auction site, and the rollups and views that answer the queries.
CREATE TABLE person (ts timestamptz NOT NULL, id bigint, name text);
CREATE TABLE auction (ts timestamptz NOT NULL, id bigint, seller bigint);
CREATE TABLE bid (ts timestamptz NOT NULL, id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                  auction bigint, bidder bigint, price bigint, channel text);
CREATE INDEX ON bid (price, ts);

-- Query 12 goes by the time at which a bid arrives. A stream has one time column, so this is another.
CREATE TABLE arrival (ts timestamptz NOT NULL DEFAULT clock_timestamp(), bidder bigint);

CREATE FUNCTION note_arrivals() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO arrival (bidder) SELECT bidder FROM new_bids;
    RETURN NULL;
END $$;
CREATE TRIGGER note_arrivals AFTER INSERT ON bid REFERENCING NEW TABLE AS new_bids
FOR EACH STATEMENT EXECUTE FUNCTION note_arrivals();

SELECT wm_create_stream(name::regclass, 'ts', delay => '4 seconds')
FROM unnest(ARRAY['person', 'auction', 'bid', 'arrival']) name;

-- 5: the auctions with the most bids in the last 10 seconds, every 2 seconds.
SELECT wm_create_rollup('bids_by_auction', 'SELECT auction, count(*) AS bids FROM bid GROUP BY auction',
                        size => '10 seconds', slide => '2 seconds');
CREATE VIEW q5 AS
SELECT window_start, auction, bids
FROM (SELECT *, max(bids) OVER (PARTITION BY window_start) AS most FROM bids_by_auction_live) b
WHERE bids = most;

-- 7: the highest bids of each 10 seconds.
SELECT wm_create_rollup('highest_price', 'SELECT max(price) AS price FROM bid', size => '10 seconds');
CREATE VIEW q7 AS
SELECT window_start, auction, bidder, price
FROM highest_price_live JOIN bid USING (price)
WHERE ts >= window_start AND ts < window_end;

-- 8: the people who opened an auction in the 10 seconds in which they signed up.
SELECT wm_create_rollup('new_people', 'SELECT id, name FROM person GROUP BY id, name', size => '10 seconds');
SELECT wm_create_rollup('sellers', 'SELECT seller AS id FROM auction GROUP BY seller', size => '10 seconds');
CREATE VIEW q8 AS
SELECT window_start, id, name FROM new_people_live JOIN sellers_live USING (window_start, id);

-- 11: the number of bids in each of a bidder's sessions.
SELECT wm_create_rollup('bidder_sessions', 'SELECT bidder, count(*) AS bids FROM bid GROUP BY bidder',
                        gap => '10 seconds');
CREATE VIEW q11 AS TABLE bidder_sessions_live;

-- 12: the number of a bidder's bids that arrived in each 10 seconds.
SELECT wm_create_rollup('bidder_arrivals', 'SELECT bidder, count(*) AS bids FROM arrival GROUP BY bidder',
                        size => '10 seconds');
CREATE VIEW q12 AS SELECT window_start, bidder, bids FROM bidder_arrivals_live;

-- 15 to 17 put each bid in one of three bands of price.
CREATE FUNCTION band(price bigint) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN price < 10000 THEN 1 WHEN price < 1000000 THEN 2 ELSE 3 END;

-- 15: each day's bids, bidders and auctions, in all and by band. 16: the same for each channel.
SELECT wm_create_rollup(name, format($$
    SELECT %s count(*) AS bids,
           count(*) FILTER (WHERE band(price) = 1) AS low_bids,
           count(*) FILTER (WHERE band(price) = 2) AS middle_bids,
           count(*) FILTER (WHERE band(price) = 3) AS high_bids,
           count(DISTINCT bidder) AS bidders,
           count(DISTINCT bidder) FILTER (WHERE band(price) = 1) AS low_bidders,
           count(DISTINCT bidder) FILTER (WHERE band(price) = 2) AS middle_bidders,
           count(DISTINCT bidder) FILTER (WHERE band(price) = 3) AS high_bidders,
           count(DISTINCT auction) AS auctions,
           count(DISTINCT auction) FILTER (WHERE band(price) = 1) AS low_auctions,
           count(DISTINCT auction) FILTER (WHERE band(price) = 2) AS middle_auctions,
           count(DISTINCT auction) FILTER (WHERE band(price) = 3) AS high_auctions
    FROM bid %s$$, first_columns, grouping), size => '1 day')
FROM (VALUES ('daily', '', ''),
             ('daily_by_channel', $$channel, date_bin('1 minute', max(ts), '1970-01-01 00:00Z') AS last_minute,$$,
              'GROUP BY channel')) v (name, first_columns, grouping);
CREATE VIEW q15 AS TABLE daily_live;
CREATE VIEW q16 AS TABLE daily_by_channel_live;

-- 17: each auction's bids and prices by day. Its last column serves query 19.
SELECT wm_create_rollup('daily_by_auction', $$
    SELECT auction, count(*) AS bids,
           count(*) FILTER (WHERE band(price) = 1) AS low_bids,
           count(*) FILTER (WHERE band(price) = 2) AS middle_bids,
           count(*) FILTER (WHERE band(price) = 3) AS high_bids,
           min(price) AS lowest, max(price) AS highest, avg(price) AS mean, sum(price) AS total,
           wm_top(id, price, 10) AS top_ids
    FROM bid GROUP BY auction$$, size => '1 day');
CREATE VIEW q17 AS
SELECT window_start, auction, bids, low_bids, middle_bids, high_bids, lowest, highest, mean, total
FROM daily_by_auction_live;

-- 18: each bidder's last bid in each auction. That is the last of the last day on which there was one.
SELECT wm_create_rollup('last_bids', $$
    SELECT auction, bidder, max(ts) AS ts, wm_last(price, ts) AS price FROM bid GROUP BY auction, bidder$$,
    size => '1 day');
CREATE VIEW q18 AS
SELECT DISTINCT ON (auction, bidder) auction, bidder, ts, price
FROM last_bids_live ORDER BY auction, bidder, window_start DESC;

-- 19: the ten highest bids of each auction. Each is among the ten highest of its day.
CREATE VIEW q19 AS
SELECT * FROM (
    SELECT d.auction, row_number() OVER (PARTITION BY d.auction ORDER BY price DESC, id) AS place, bidder, price
    FROM daily_by_auction_live d, unnest(top_ids) top (id) JOIN bid USING (id)) b
WHERE place <= 10;
