-- What a stored row adds to a result can change while no trigger sees it.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CREATE FUNCTION rate() RETURNS integer IMMUTABLE RETURN 1;
CREATE FUNCTION price(integer) RETURNS integer IMMUTABLE RETURN $1 * rate();
CREATE FUNCTION shown(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT $1';
CALL fresh($$on_change => 'follow'$$);
SELECT wm_create_rollup('bill', 'SELECT count(*) AS n, shown(sum(price(value))) AS total FROM events', size => '10 s');
INSERT INTO events SELECT t(i), 'a', i FROM generate_series(1, 5) i;

-- These change nothing that was counted.
CREATE OR REPLACE FUNCTION   price(integer) RETURNS integer IMMUTABLE RETURN $1*rate();
ALTER FUNCTION price PARALLEL SAFE COST 5;
CREATE OR REPLACE FUNCTION price(text) RETURNS integer IMMUTABLE RETURN 0;
CREATE OR REPLACE FUNCTION shown(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 0';
DELETE FROM events WHERE value = 5;
SELECT wm_flush('events');
SELECT n, total FROM bill_live;

-- A row that was counted at the old price is not subtracted at the new. Other rollups follow.
CREATE OR REPLACE FUNCTION rate() RETURNS integer IMMUTABLE RETURN 100;
DELETE FROM events WHERE value = 4;
SELECT wm_flush('events');
SELECT n, total FROM bill_live UNION ALL SELECT n, total FROM r_live;
SELECT reason, rollups FROM wm_dead_letters;
SELECT wm_refresh('bill', '-infinity', 'infinity');
DELETE FROM events WHERE value = 3;
SELECT n, total FROM bill_live UNION ALL SELECT count(*), sum(price(value)) FROM events;
ALTER FUNCTION price(integer) STRICT;

-- Nor is it taken from another group.
CREATE FUNCTION region(text) RETURNS text IMMUTABLE RETURN $1;
CALL fresh($$on_change => 'follow'$$, NULL);
SELECT wm_create_rollup('r', 'SELECT region(key), sum(value) FROM events GROUP BY 1', size => '10 s');
INSERT INTO events VALUES (t(1), 'a', 1), (t(1), 'A', 20), (t(1), 'A', 300);
CREATE OR REPLACE FUNCTION region(text) RETURNS text IMMUTABLE RETURN upper($1);
DELETE FROM events WHERE key = 'a';
SELECT region, sum FROM r_live ORDER BY 2;

-- A function can reach another through an operator.
CREATE FUNCTION scaled(integer, integer) RETURNS integer IMMUTABLE RETURN $1 * $2;
CREATE OPERATOR ** (FUNCTION = scaled, LEFTARG = integer, RIGHTARG = integer);
CREATE FUNCTION doubled(integer) RETURNS integer IMMUTABLE RETURN $1 ** 2;
SELECT wm_create_rollup('twice', 'SELECT sum(doubled(value)) FROM events', size => '10 s');
CREATE OR REPLACE FUNCTION scaled(integer, integer) RETURNS integer IMMUTABLE RETURN $1 + $2;

-- A dropped partition stays a purge. The function's owner needs no right on the stream.
CALL clear();
CREATE TABLE events (ts timestamptz, value integer) PARTITION BY RANGE (ts);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (t(0)) TO (t(10));
CREATE TABLE rest PARTITION OF events DEFAULT;
SELECT wm_create_stream('events', 'ts', flush_interval => '0');
SELECT wm_create_rollup('r', 'SELECT sum(price(value)) FROM events', size => '10 s');
INSERT INTO events VALUES (t(1), 1), (t(11), 2);
SELECT wm_flush('events', force => true);
DROP TABLE early;
CREATE ROLE regress_pricer;
GRANT ALL ON SCHEMA scratch TO regress_pricer;
ALTER FUNCTION rate OWNER TO regress_pricer;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SET LOCAL ROLE regress_pricer;
CREATE OR REPLACE FUNCTION rate() RETURNS integer IMMUTABLE RETURN 7;
COMMIT;
SELECT * FROM wm_verify('r');

-- Dead letters take up the values of columns that come into use. Of the three twins, one has kept its own.
CALL fresh($$on_change => 'follow'$$, columns => 'ts timestamptz, key text, value integer, cents integer, note text');
INSERT INTO events SELECT t(200000), 'a', 1, c, 'n' || c FROM unnest('{1,20,300}'::integer[]) c;
UPDATE events SET cents = cents * 2 WHERE cents <> 20;
ALTER TABLE events ADD tags integer[];
UPDATE events SET tags = ARRAY[cents];
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, sum(value) AS total, sum(cents) AS cents FROM events GROUP BY key');
SELECT wm_create_rollup('tagged', 'SELECT sum(tags[1]) AS total FROM events', size => '10 s');
SELECT event ->> 'note', event -> 'tags' FROM wm_dead_letters WHERE event ->> 'cents' = '20';
DELETE FROM events WHERE cents = 2;
SELECT wm_flush('events');
CALL set_clock(200000);
SELECT wm_redrive();
SELECT cents FROM r_live UNION ALL SELECT total FROM tagged_live UNION ALL SELECT sum(cents) FROM events;

DROP SCHEMA scratch CASCADE;
DROP ROLE regress_pricer;
