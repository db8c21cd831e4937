-- A polling trigger that feeds a stream with the stream's own rows.
CREATE SCHEMA trigger_loops;
SET search_path = trigger_loops, public;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
SET watermark.fixed_clock = '2024-01-01 12:00';
\set SHOW_CONTEXT never

CREATE TABLE e (ts timestamptz, k integer) PARTITION BY LIST (k);
CREATE TABLE e1 PARTITION OF e DEFAULT;
CREATE INDEX ON e (ts);
SELECT FROM wm_create_stream('e', 'ts', flush_interval => '0');
SELECT FROM wm_create_rollup('r', 'SELECT count(*) AS n FROM e', size => '1 day');
CREATE VIEW v AS TABLE e;
CREATE MATERIALIZED VIEW m AS TABLE v;
CREATE TABLE other (LIKE e);
CREATE VIEW swapped AS TABLE other;

-- Under 'store' it is refused, however the source reaches the rows.
SELECT wm_create_trigger('t', 'e', 'ts', stream => 'e', poll_interval => '0');
\set VERBOSITY terse
SELECT wm_create_trigger('t', 'e1', 'ts', stream => 'e', poll_interval => '0');
SELECT wm_create_trigger('t', 'v', 'ts', stream => 'e', poll_interval => '0');
SELECT wm_create_trigger('t', 'm', 'ts', stream => 'e', poll_interval => '0');

-- A poll checks again.
SELECT FROM wm_create_trigger('t', 'swapped', 'ts', stream => 'e', poll_interval => '0');
CREATE OR REPLACE VIEW swapped AS TABLE e;
INSERT INTO e VALUES ('2024-01-01 10:00');
SELECT wm_poll('t');
SELECT n, status FROM r_live, wm_triggers;
SELECT FROM wm_drop_trigger('t');

-- A new trigger must start after the rows that have been counted, flushed or not.
SELECT FROM wm_alter_stream('e', on_insert => 'ignore');
SELECT wm_create_trigger('t', 'e', 'ts', stream => 'e', poll_interval => '0');
SELECT FROM wm_flush('e');
\set VERBOSITY default
SELECT wm_create_trigger('t', 'v', 'ts', stream => 'e', poll_interval => '0');
SELECT FROM wm_create_trigger('t', 'e', 'ts', stream => 'e', poll_interval => '0', start_at => '2024-01-01 10:01');
INSERT INTO e VALUES ('2024-01-01 11:00');
SELECT wm_poll('t');
SELECT n FROM r_live;

-- What it delivers is known to be stored: a letter that a backfill has counted is not counted again.
INSERT INTO e VALUES ('2024-01-01 14:00');
SELECT wm_poll('t');
SET watermark.fixed_clock = '2024-01-01 15:00';
SELECT FROM wm_create_rollup('r2', 'SELECT count(*) AS n FROM e', size => '1 day');
SELECT wm_redrive();
SELECT r.n, r2.n FROM r_live r, r2_live r2;

SET client_min_messages = warning;
SELECT count(wm_drop_trigger(trigger_name)) AS dropped FROM wm_triggers;
DROP SCHEMA trigger_loops CASCADE;
