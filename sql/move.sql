-- wm_move_stream: a stream moves to another table with all of its state.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/plain.sql
CREATE VIEW triggers AS
	SELECT tgrelid::regclass::text, string_agg(tgname || ':' || tgenabled::text, ' ' ORDER BY tgname)
	FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM pg_class WHERE relnamespace = 'scratch'::regnamespace)
		AND tgrelid NOT IN (SELECT rollup FROM wm_rollups)
	GROUP BY 1 ORDER BY 1;
CREATE ROLE regress_mover;
CREATE ROLE regress_reader;
GRANT ALL ON SCHEMA scratch TO regress_mover, regress_reader;

-- A swap by rename, to a table whose columns are in another order. There are published and open
-- windows, sessions, a source, a dead letter, events in the journal and in the transaction.
CREATE TABLE e (ts timestamptz, k text, x int, y int, spare text);
SELECT FROM wm_create_stream('e', 'ts', flush_interval => '0', delay => '0', idle_timeout => '0',
	source_column => 'k');
SELECT FROM wm_create_rollup('r', 'SELECT k, sum(x) AS x, sum(y) AS y FROM e GROUP BY k', size => '10 s');
SELECT FROM wm_create_rollup('s', 'SELECT b, max(c - d) FROM e z (a, b, c, d) WHERE d > 0 GROUP BY 1',
	gap => '5 s');
ALTER TABLE e RENAME x TO amount;
GRANT SELECT ON r_live TO regress_reader;
ALTER VIEW r_live SET (security_barrier);
CREATE VIEW over_live AS SELECT sum(x) AS x, sum(y) AS y FROM r_live;
INSERT INTO e VALUES (t(1), 'a', 1, 100), (t(11), 'a', 2, 200), ('2030-01-02', 'a', 7, 7);
SELECT wm_ingest('e', '2030-01-02'::timestamptz, 'b', 9, 900, 'gone');
SELECT wm_flush();
INSERT INTO e VALUES (t(12), 'a', 4, 400);
PREPARE total AS TABLE over_live;
PREPARE put AS INSERT INTO e (ts, k, amount, y) VALUES (t(13), 'a', 8, 800);
EXECUTE total;

CREATE TABLE new (gone int, y int, extra int, amount int, k text, ts timestamptz);
ALTER TABLE new DROP gone;
BEGIN;
EXECUTE put;
INSERT INTO new (ts, k, amount, y) SELECT ts, k, amount, y FROM e;
ALTER TABLE e RENAME TO old;
ALTER TABLE new RENAME TO e;
SELECT wm_move_stream('old', 'e');
EXECUTE put;
COMMIT;
EXECUTE total;
TABLE triggers;
INSERT INTO old VALUES (t(14), 'a', 1000, 1000);
SELECT wm_ingest('old', t(14));
DROP TABLE old;

INSERT INTO e (ts, k, amount, y) VALUES (t(2), 'a', 16, 1), (t(31), 'a', 0, 1);
SELECT wm_flush();
SELECT shown('r');
SELECT shown('s');
SELECT count(*) FROM (SELECT FROM wm_verify('r') UNION ALL SELECT FROM wm_verify('s')) v;
SELECT stream, secs(watermark), events_total, status FROM wm_streams;
SELECT stream, source FROM wm_sources;
SELECT rollup, query ~ 'amount' FROM wm_rollups ORDER BY 1;
SELECT reloptions, has_table_privilege('regress_reader', oid, 'SELECT') FROM pg_class WHERE oid = 'r_live'::regclass;

-- Dead letters lose the columns that the target lacks, and can be redriven.
SELECT stream, event FROM wm_dead_letters ORDER BY id;
SET watermark.fixed_clock = '2030-01-02';
SELECT wm_redrive();
EXECUTE total;
SET watermark.fixed_clock = '2030-01-01';

-- The new columns are followed and protected, as the old ones were.
ALTER TABLE e RENAME y TO x;
ALTER TABLE e RENAME amount TO y;
INSERT INTO e (ts, k, y, x) VALUES (t(32), 'a', 1, 10000);
EXECUTE total;
\set VERBOSITY terse
ALTER TABLE e DROP x;
ALTER TABLE e ALTER ts TYPE timestamp;
\set VERBOSITY default
DROP VIEW over_live;
SELECT FROM wm_flush(force => true), wm_drop_rollup('s', drop_table => true);

-- A rollback puts everything back.
CALL fresh($$size => '10 s'$$);
CREATE TABLE other (x int, k text, ts timestamptz);
BEGIN;
INSERT INTO e VALUES (t(1));
SAVEPOINT s;
SELECT wm_move_stream('e', 'other');
INSERT INTO other VALUES (1, 'b', t(1));
SELECT wm_flush('other', force => true);
ROLLBACK TO s;
INSERT INTO e VALUES (t(2));
INSERT INTO other VALUES (1, 'c', t(1));
COMMIT;
SELECT shown('r_live');
TABLE triggers;

-- A conversion to a partitioned table, with the old one attached afterwards.
CREATE TABLE whole (k text, x int, ts timestamptz) PARTITION BY RANGE (ts);
CREATE TABLE later PARTITION OF whole FOR VALUES FROM (t(10)) TO (MAXVALUE);
SELECT wm_move_stream('e', 'whole');
ALTER TABLE whole ATTACH PARTITION e FOR VALUES FROM (MINVALUE) TO (t(10));
INSERT INTO whole VALUES ('a', 1, t(3)), ('a', 1, t(13));
INSERT INTO e VALUES (t(4));
SELECT shown('r_live');
TABLE triggers;

-- Back down to the partition, and up again, now that it is attached beforehand.
SELECT wm_move_stream('whole', 'e');
TABLE triggers;
ALTER TABLE whole DETACH PARTITION e;
ALTER TABLE whole ATTACH PARTITION e FOR VALUES FROM (MINVALUE) TO (t(10));
CREATE TABLE top (LIKE whole) PARTITION BY LIST (k);
ALTER TABLE top ATTACH PARTITION whole DEFAULT;
SELECT wm_move_stream('e', 'top');
INSERT INTO top VALUES ('a', 1, t(5)), ('a', 1, t(15));
INSERT INTO e VALUES (t(6));
SELECT shown('r_live');
SELECT count(*) FROM wm_verify('r');
SELECT stream, status FROM wm_streams;
SELECT FROM wm_flush(force => true), wm_drop_stream('top', cascade => true);
DROP TABLE top;

-- Each column in use must be there as it is, also one that planning leaves out.
CALL fresh(NULL);
ALTER TABLE e ALTER k TYPE varchar(5), ADD spare int;
SELECT FROM wm_create_rollup('r', 'SELECT k, count(*) FROM e WHERE true OR x > 0 GROUP BY k', size => '10 s');
CREATE TABLE bad (k varchar(6), spare text);
SELECT wm_move_stream('e', 'bad');
ALTER TABLE bad ADD ts timestamp;
SELECT wm_move_stream('e', 'bad');
ALTER TABLE bad ALTER ts TYPE timestamptz;
SELECT wm_move_stream('e', 'bad');
ALTER TABLE bad ALTER k TYPE varchar(5) COLLATE "C";
SELECT wm_move_stream('e', 'bad');
ALTER TABLE bad ALTER k TYPE varchar(5);
SELECT wm_move_stream('e', 'bad');
ALTER TABLE bad ADD x int;

-- Tables that cannot take the stream.
\set VERBOSITY terse
CREATE TEMPORARY TABLE passing (LIKE e);
CREATE TABLE parted (LIKE e) PARTITION BY RANGE (ts);
CREATE TABLE part PARTITION OF parted DEFAULT;
SELECT wm_move_stream('e', NULL);
SELECT wm_move_stream('e', 0);
SELECT wm_move_stream('e', 'e');
SELECT wm_move_stream('bad', 'other');
SELECT wm_move_stream('e', 'r');
SELECT wm_move_stream('e', 'r_live');
SELECT wm_move_stream('e', 'r_window_start_window_end_k_idx');
SELECT wm_move_stream('e', 'passing');
SELECT FROM wm_create_stream('part', 'ts', flush_interval => '0');
SELECT wm_move_stream('e', 'part');
SELECT wm_move_stream('e', 'parted');
SELECT FROM wm_drop_stream('part'), wm_alter_stream('e', on_insert => 'consume');
SELECT wm_move_stream('e', 'parted');
INSERT INTO e SELECT t(1) FROM wm_move_stream('e', 'bad');
INSERT INTO bad (ts) SELECT t(1) FROM wm_move_stream('e', 'bad');

-- It takes ownership of both tables, and not of the rollups.
ALTER TABLE bad OWNER TO regress_mover;
SET ROLE regress_mover;
SELECT wm_move_stream('e', 'bad');
RESET ROLE;
ALTER TABLE e OWNER TO regress_mover;
SET ROLE regress_mover;
SELECT wm_move_stream('e', 'other');
SELECT wm_move_stream('e', 'bad');
INSERT INTO bad (ts, k) VALUES (t(1), 'a');
RESET ROLE;
\set VERBOSITY default
SELECT shown('r_live'), (SELECT count(*) FROM bad);
SELECT FROM wm_flush(force => true), wm_drop_stream('bad', cascade => true);

-- Id columns are in use too, and the ids are remembered.
CALL fresh($$size => '10 s'$$, $$id_columns => '{x}'$$);
SELECT wm_ingest('e', t(1), 'a', 7);
CREATE TABLE with_ids (k text, ts timestamptz);
SELECT wm_move_stream('e', 'with_ids');
ALTER TABLE with_ids ADD x int;
SELECT wm_move_stream('e', 'with_ids');
DROP TABLE e;
SELECT wm_ingest('with_ids', 'a', t(1), 7), wm_ingest('with_ids', 'a', t(1), 8);
SELECT FROM wm_flush(force => true), wm_drop_stream('with_ids', cascade => true);

-- A query that would find other operators when it is parsed again.
CALL fresh(NULL);
CREATE SCHEMA regress_ops;
CREATE FUNCTION same(text, int) RETURNS boolean IMMUTABLE RETURN true;
CREATE FUNCTION unlike(text, int) RETURNS boolean IMMUTABLE RETURN false;
CREATE OPERATOR = (leftarg = text, rightarg = int, function = same);
SELECT FROM wm_create_rollup('r', 'SELECT count(NULLIF(k, x)) FROM e', size => '10 s');
ALTER OPERATOR = (text, int) SET SCHEMA regress_ops;
CREATE OPERATOR = (leftarg = text, rightarg = int, function = unlike);
SELECT wm_move_stream('e', 'other');
CALL fresh($$size => '10 s'$$);
DROP OPERATOR regress_ops.= (text, int);
DROP SCHEMA regress_ops;

-- A polling trigger goes on feeding the stream. Its rows wait while its creator lacks a right.
CREATE TABLE src (id int PRIMARY KEY, ts timestamptz, k text);
CREATE INDEX ON src (ts);
GRANT SELECT ON src TO regress_reader;
GRANT INSERT ON e TO regress_reader;
SET ROLE regress_reader;
SELECT FROM wm_create_trigger('feed', 'src', 'ts', stream => 'e', poll_interval => '0');
RESET ROLE;
INSERT INTO src VALUES (1, t(1), 'a');
SELECT wm_poll('feed');
INSERT INTO src VALUES (2, t(2), 'a');
SELECT wm_move_stream('e', 'other');
DROP TABLE e;
GRANT INSERT ON other TO regress_reader;
SELECT wm_poll('feed');
SELECT shown('r_live');
SELECT source, stream, status FROM wm_triggers;
SELECT FROM wm_flush(force => true), wm_drop_stream('other', cascade => true);

-- One that feeds the stream its own rows moves to the target too, and each row counts once.
CALL fresh(NULL, $$on_insert => 'ignore'$$);
ALTER TABLE e ADD id serial PRIMARY KEY;
CREATE INDEX ON e (ts);
SELECT FROM wm_create_rollup('r', 'SELECT k, count(*) AS n FROM e GROUP BY k', size => '10 s');
SELECT FROM wm_create_trigger('own', 'e', 'ts', stream => 'e', poll_interval => '0');
INSERT INTO e VALUES (t(1));
SELECT wm_poll('own');
INSERT INTO e VALUES (t(2));
TRUNCATE other;
SELECT wm_move_stream('e', 'other');
ALTER TABLE other ADD id int;
INSERT INTO other SELECT x, k, ts, -id FROM e;
SELECT wm_move_stream('e', 'other');
UPDATE other SET id = -id;
SELECT wm_move_stream('e', 'other');
INSERT INTO other VALUES (1, 'a', t(1.5), 3);
INSERT INTO e VALUES (t(3));
SELECT wm_poll('own');
SELECT shown('r_live');
SELECT source, stream, status FROM wm_triggers;

-- Not one that reads either table in some other way.
SELECT FROM wm_drop_trigger('own');
CREATE VIEW through AS TABLE e;
SELECT FROM wm_create_trigger('indirect', 'through', 'ts', stream => 'other', poll_interval => '0');
SELECT wm_move_stream('other', 'e');
SELECT FROM wm_drop_trigger('indirect');

-- Only a stream's own table is told of the function when it is renamed.
ALTER TABLE r RENAME TO results;
ALTER TABLE IF EXISTS missing RENAME TO other;
ALTER TABLE other RENAME TO "Other one";

CALL finish();
DROP ROLE regress_mover, regress_reader;
