-- Values that outlive their statement or their type, and the roles that handle them.
SET watermark.fixed_clock = '2024-01-01 01:00+00';
\set VERBOSITY terse
CREATE SCHEMA sv;
SET search_path = sv, public;

-- A state holds a TOASTed value itself, and not a pointer into a table.
CREATE TABLE s (ts timestamptz, body text);
SELECT wm_create_stream('s', 'ts', flush_interval => '0');
SELECT wm_create_rollup('longest', 'SELECT max(body) FROM s', '1 minute');
CREATE TABLE staging AS SELECT timestamptz '2024-01-01 00:00+00' AS ts, string_agg(md5(i::text), '') AS body
FROM generate_series(1, 500) i;
BEGIN;
SELECT wm_ingest_agg('s', ts, body) -> 'on_time' AS on_time FROM staging;
TRUNCATE staging;
COMMIT;
SELECT length(max) FROM longest_live;

-- Keys that could stop being readable are refused, or their types are held still.
CREATE TYPE colour AS ENUM ('red', 'blue');
CREATE TYPE tag AS (n int, c colour, at timestamptz);
CREATE TABLE k (ts timestamptz, t tag, rel regclass);
SELECT wm_create_stream('k', 'ts', flush_interval => '0');
SELECT wm_create_rollup('by_rel', 'SELECT rel, count(*) FROM k GROUP BY rel', '1 minute');
SELECT wm_create_rollup('by_tag', 'SELECT t, count(*) FROM k GROUP BY t', '1 minute');
ALTER TYPE colour RENAME VALUE 'red' TO 'pink';
ALTER TYPE tag ADD ATTRIBUTE more int;
PREPARE load AS INSERT INTO k SELECT '2024-01-01 00:00+00', (i, 'red', '2020-01-01 00:00+00')::tag
FROM generate_series(1, 2000) i;
EXECUTE load;
SET TimeZone = 'Asia/Tokyo';
EXECUTE load;
RESET TimeZone;
DEALLOCATE load;
SELECT count(*) AS groups, min(count), max(count) FROM by_tag_live;

-- A redrive runs the stream's defaults as the stream's owner, whoever owns its rollups.
-- A stored event gets none: it counts as its row stands.
CREATE ROLE regress_sv;
GRANT ALL ON SCHEMA sv TO regress_sv;
CREATE TABLE d (ts timestamptz);
ALTER TABLE d OWNER TO regress_sv;
SELECT wm_create_stream('d', 'ts', flush_interval => '0');
INSERT INTO d VALUES ('2024-01-01 03:00+00'), (NULL);
SELECT wm_ingest('d', '2024-01-01 03:00+00');
ALTER TABLE d ADD who text, ALTER who SET DEFAULT current_user;
SELECT wm_create_rollup('by_who', 'SELECT who, count(*) FROM d GROUP BY who', '1 minute');
SELECT wm_alter_stream('d', max_skew => '1 day');
SELECT wm_redrive();
SELECT who, count FROM by_who_live ORDER BY who;

-- Only its owner can discard a letter.
INSERT INTO s VALUES (NULL);
SELECT array_agg(id) AS ids FROM wm_dead_letters WHERE stream IN ('s'::regclass, 'd'::regclass) \gset
SET ROLE regress_sv;
SELECT wm_discard(:'ids');
RESET ROLE;
SELECT stream FROM wm_dead_letters WHERE id = ANY (:'ids');
SELECT wm_discard(NULL);

-- A live view runs its functions with the rollup's search_path, and applies a policy.
CREATE FUNCTION rate() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 3; END';
CREATE FUNCTION price(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 * rate(); END';
SELECT wm_create_rollup('priced', 'SELECT price(count(*)) FROM k', '1 minute');
INSERT INTO k VALUES ('2024-01-01 00:00+00');
SET search_path = public;
SELECT price FROM sv.priced_live;
SET search_path = sv, public;
ALTER TABLE priced ENABLE ROW LEVEL SECURITY;
ALTER VIEW priced_live SET (security_invoker);
GRANT SELECT ON k, priced, priced_live TO regress_sv;
SET ROLE regress_sv;
SELECT price FROM priced_live;
RESET ROLE;

-- A refresh leaves to a redrive the letter of a row that has been deleted.
CREATE TABLE g (ts timestamptz, v int);
SELECT wm_create_stream('g', 'ts', flush_interval => '0', max_skew => '0');
SELECT wm_create_rollup('sums', 'SELECT sum(v) FROM g', '1 day');
INSERT INTO g VALUES ('2024-01-01 02:00+00', 1), ('2024-01-01 02:05+00', 100), ('2024-01-01 02:10+00', 1);
DELETE FROM g WHERE v = 100;
SET watermark.fixed_clock = '2024-01-01 03:00+00';
SELECT wm_refresh('sums', '-infinity', 'infinity');
SELECT wm_redrive(ARRAY(SELECT id FROM wm_dead_letters WHERE stream = 'g'::regclass));
SELECT sum FROM sums_live;

-- Dropping says when the table that stays lacks something.
SELECT wm_drop_rollup('sums');

-- A partition's trigger is watched and mended like its parent's.
CREATE TABLE p (ts timestamptz) PARTITION BY RANGE (ts);
CREATE TABLE p1 PARTITION OF p DEFAULT;
SELECT wm_create_stream('p', 'ts', flush_interval => '0');
ALTER TABLE p1 DISABLE TRIGGER ALL;
SELECT status FROM wm_streams WHERE stream = 'p'::regclass;
SELECT wm_alter_stream('p');
SELECT status FROM wm_streams WHERE stream = 'p'::regclass;

-- A typed table's columns are renamed through its type.
CREATE TYPE shape AS (ts timestamptz);
CREATE TABLE typed OF shape;
SELECT wm_create_stream('typed', 'ts', flush_interval => '0');
ALTER TYPE shape RENAME ATTRIBUTE ts TO at CASCADE;
SELECT time_column FROM wm_streams WHERE stream = 'typed'::regclass;

-- Two ways to count wrongly.
SELECT wm_create_trigger('itself', 'g', 'ts', stream => 'g');
SELECT wm_create_stream('by_who', 'window_start', flush_interval => '0');

-- Buffered events do not stand in the way of dropping their types.
SET client_min_messages = warning;
SELECT wm_create_rollup('last_colour', 'SELECT max((t).c) FROM k', '1 minute');
BEGIN;
INSERT INTO k VALUES ('2024-01-01 02:00+00', (1, 'blue', NULL));
DROP SCHEMA sv CASCADE;
COMMIT;
DROP ROLE regress_sv;
