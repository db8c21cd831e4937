-- Commands on a stream that a polling trigger feeds with the stream's own rows.
CREATE SCHEMA trigger_backfill;
SET search_path = trigger_backfill, public;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
SET watermark.fixed_clock = '2024-01-01 12:00';
\set SHOW_CONTEXT never

CREATE TABLE e (ts timestamptz, k integer) PARTITION BY LIST (k);
CREATE TABLE e1 PARTITION OF e DEFAULT;
CREATE INDEX ON e (ts);
SELECT FROM wm_create_stream('e', 'ts', flush_interval => '0', on_insert => 'ignore');
SELECT FROM wm_create_rollup('r', 'SELECT count(*) AS n FROM e', size => '1 day');
SELECT FROM wm_create_trigger('t', 'e', 'ts', stream => 'e', poll_interval => '0', poll_limit => 2);
SELECT wm_alter_stream('e', on_insert => 'store');

-- Rows that are waiting count once in a new rollup, and in a refreshed one.
INSERT INTO e SELECT '2024-01-01 10:00' FROM generate_series(1, 5);
SELECT FROM wm_create_rollup('r2', 'SELECT count(*) AS n FROM e', size => '1 day');
SELECT wm_poll('t');
SELECT r.n, r2.n FROM r_live r, r2_live r2;
INSERT INTO e1 SELECT '2024-01-01 11:00' FROM generate_series(1, 3);
SELECT FROM wm_refresh('r', '-infinity', 'infinity');
SELECT wm_poll('t');
SELECT r.n, r2.n FROM r_live r, r2_live r2;

-- A row that is set aside would be delivered later.
SELECT FROM wm_create_rollup('picky', 'SELECT sum(1 / k) AS n FROM e', size => '1 day');
INSERT INTO e VALUES ('2024-01-01 11:00', 0);
SELECT wm_refresh('r', '-infinity', 'infinity');
SELECT FROM wm_drop_trigger('t');

-- So might one that a view hides.
CREATE VIEW v AS SELECT * FROM e WHERE k > 0;
SELECT FROM wm_create_trigger('t', 'v', 'ts', stream => 'e', poll_interval => '0');
SELECT wm_create_rollup('r3', 'SELECT count(*) AS n FROM e', size => '1 day');
SELECT wm_create_rollup('r3', 'SELECT count(*) AS n FROM e', size => '1 day', backfill => false);

SET client_min_messages = warning;
SELECT count(wm_drop_trigger(trigger_name)) AS dropped FROM wm_triggers;
DROP SCHEMA trigger_backfill CASCADE;
