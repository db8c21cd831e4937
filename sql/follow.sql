-- on_change => 'follow' and 'error'.
\i sql/include/plain.sql

CREATE FUNCTION totals() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY SELECT format('%s events, %s changes, %s not applied', events_total, changes_total,
		ignored_changes_total) FROM wm_streams WHERE stream = 'e'::regclass;
END $$;
CREATE VIEW letters AS SELECT reason, rollups, secs(event_time), event - 'ts' AS event, detail
	FROM wm_dead_letters ORDER BY id;
\set follow 'on_change => ''follow'''
\set sums 'SELECT k, count(*) AS n, sum(x) AS total FROM e GROUP BY k'
\set tops 'SELECT k, count(*) AS n, max(x) AS top FROM e GROUP BY k'

-- Changes reach the live view at once, and the table with the next flush.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
SELECT wm_create_rollup('r2', :'tops', size => '10 s');
INSERT INTO e VALUES (t(1), 'a', 1), (t(2), 'a', 5), (t(3), 'b', 2), (t(4), 'c', 3), (t(15), 'a', 7);
SELECT wm_flush('e');
BEGIN;
UPDATE e SET x = 4 WHERE ts = t(2);
DELETE FROM e WHERE k = 'b';
SELECT shown('r_live');
SELECT shown('r2_live');
COMMIT;
SELECT shown('r');
SELECT wm_flush('e');
SELECT shown('r2');

-- Only the groups that changed were written, and a change is no event.
SELECT k, revision FROM r ORDER BY k;
UPDATE e SET ts = t(500) WHERE k = 'c';
SELECT wm_flush('e');
SELECT secs(watermark), totals() FROM wm_streams;
SELECT shown('r2_live');

-- A column that one rollup does not read leaves its row alone.
CALL fresh($$size => '10 s'$$, :'follow');
SELECT wm_create_rollup('r2', :'sums', size => '10 s');
INSERT INTO e VALUES (t(1)), (t(15));
SELECT wm_flush('e');
UPDATE e SET x = 9;
SELECT wm_flush('e');
SELECT r.revision, r2.revision, r2.total FROM r, r2;

-- Upserts and MERGE; a savepoint takes its change back.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
CREATE UNIQUE INDEX ON e (ts);
INSERT INTO e VALUES (t(1), 'a', 1), (t(2), 'a', 2), (t(3), 'a', 4);
INSERT INTO e VALUES (t(1), 'b', 10), (t(4), 'a', 8) ON CONFLICT (ts) DO UPDATE SET k = excluded.k, x = excluded.x;
MERGE INTO e USING (VALUES (t(2)), (t(5))) v (ts) ON e.ts = v.ts
	WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (v.ts, 'b', 16);
BEGIN;
SAVEPOINT s;
DELETE FROM e;
SELECT count(*) FROM r_live;
ROLLBACK TO s;
COMMIT;
SELECT wm_flush('e', force => true);
SELECT shown('r');
SELECT totals();

-- Subtracting reads no other row, so it works beside unstored events and after a purge.
-- Computing again does not.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
SELECT wm_create_rollup('r2', :'tops', size => '10 s');
INSERT INTO e VALUES (t(1), 'a', 1), (t(5), 'a', 2), (t(11), 'a', 4), (t(25), 'a', 8);
SELECT wm_ingest('e', t(12), 'a', 16);
SELECT wm_purge('e', t(2));
UPDATE e SET x = 100;
SELECT shown('r2_live');
SELECT wm_flush('e', force => true);
SELECT shown('r');
SELECT shown('r2');
TABLE letters;
SELECT totals();

-- A redrive leaves those letters, and wm_discard gives them up. The window stays as it is.
SELECT wm_redrive();
SELECT wm_discard(array_agg(id)) FROM wm_dead_letters;
DELETE FROM e WHERE ts = t(5);
SELECT wm_flush('e');
TABLE letters;

-- A final window keeps its result. A refresh removes the letters, and needs no force for them.
CALL fresh($$size => '10 s'$$, :'follow' || $$, allowed_lateness => '5 s'$$, :'sums');
INSERT INTO e VALUES (t(1), 'a', 1), (t(2), 'a', 2), (t(3), 'a', 4), (t(4), 'a', 8), (t(30), 'a', 16);
SELECT wm_flush('e'), wm_flush('e');
DELETE FROM e WHERE ts = t(1);
UPDATE e SET x = 32 WHERE ts = t(2);
UPDATE e SET ts = t(31) WHERE ts = t(3);
SELECT wm_flush('e');
SELECT shown('r_live');
TABLE letters;
SELECT problem FROM wm_verify('r');
SELECT wm_refresh('r', t(0), t(10));
SELECT shown('r_live');
SELECT count(*) FROM letters;

-- But they excuse no other loss.
DELETE FROM e WHERE ts = t(2);
SELECT wm_purge('e', t(10));
\set VERBOSITY terse
SELECT wm_refresh('r', t(0), t(10));
\set VERBOSITY default

-- A group that has been emptied in an open window loses its row to a new query too.
CALL fresh($$size => '10 s'$$, :'follow');
INSERT INTO e VALUES (t(1), 'a'), (t(2), 'b'), (t(3), 'c');
SELECT wm_flush('e', force => true);
UPDATE e SET k = 'a' WHERE k = 'b';
DELETE FROM e WHERE k = 'c';
SELECT wm_alter_rollup('r', query => :'sums');
SELECT shown('r') UNION ALL SELECT shown('r_live');

-- A followed DELETE is no loss to a refresh, although its window has not been published again.
CALL fresh($$size => '10 s'$$, :'follow');
INSERT INTO e VALUES (t(1)), (t(2)), (t(15));
SELECT wm_flush('e');
DELETE FROM e WHERE ts = t(1);
SELECT wm_refresh('r', t(0), t(10));
SELECT shown('r');

-- An INSERT of a row that its transaction deleted cancels that, in a final window too.
CALL fresh($$size => '10 s'$$, :'follow' || $$, allowed_lateness => '0'$$, :'tops');
ALTER TABLE e ADD note text;
INSERT INTO e VALUES (t(1), 'a', 1), (t(1), 'a', 1), (t(30), 'a', 2);
SELECT wm_flush('e'), wm_flush('e');
WITH gone AS (DELETE FROM e RETURNING *) INSERT INTO e SELECT ts, k, x, 'again' FROM gone;
SELECT wm_flush('e');
SELECT totals(), count(*) FROM letters;

-- Only once, and not after a rollback of the DELETE. A rollback of the INSERT brings the DELETE back.
BEGIN;
DELETE FROM e WHERE ts = t(30);
SAVEPOINT s;
INSERT INTO e VALUES (t(30), 'a', 2);
ROLLBACK TO s;
INSERT INTO e VALUES (t(30), 'a', 2);
INSERT INTO e VALUES (t(30), 'a', 2);
SAVEPOINT s;
DELETE FROM e WHERE ts = t(30);
ROLLBACK TO s;
INSERT INTO e VALUES (t(30), 'a', 2);
COMMIT;
SELECT wm_flush('e');
SELECT totals(), shown('r_live');

-- A flush or a new rollup may come between the two.
BEGIN;
DELETE FROM e WHERE ts = t(30);
SELECT wm_flush('e');
INSERT INTO e VALUES (t(30), 'a', 2), (t(30), 'a', 2);
DELETE FROM e WHERE ts = t(30);
SELECT wm_create_rollup('r2', :'sums', size => '10 s');
INSERT INTO e VALUES (t(30), 'a', 2);
COMMIT;
SELECT wm_flush('e');
SELECT shown('r_live'), shown('r2_live');

-- A row that moves to another partition counts once. A dropped partition is a purge.
SET client_min_messages = warning;
DROP TABLE e, r, r2 CASCADE;
RESET client_min_messages;
CREATE TABLE e (ts timestamptz, k text, x int, shard int) PARTITION BY LIST (shard);
CREATE TABLE e1 PARTITION OF e FOR VALUES IN (1);
CREATE TABLE e2 (shard int, x int, k text, ts timestamptz);
ALTER TABLE e ATTACH PARTITION e2 FOR VALUES IN (2);
SELECT wm_create_stream('e', 'ts', flush_interval => '0', :follow);
SELECT wm_create_rollup('r', :'tops', size => '10 s');
INSERT INTO e VALUES (t(1), 'a', 1, 1), (t(2), 'a', 2, 1), (t(3), 'a', 3, 1), (t(11), 'a', 4, 1), (t(12), 'a', 5, 1);
UPDATE e SET shard = 2 WHERE x = 1;
UPDATE e SET shard = 2, x = 0 WHERE x = 3;
UPDATE e2 SET x = 6 WHERE x = 1;
DELETE FROM e1 WHERE x = 5;
SELECT shown('r_live');
SELECT count(*) FROM wm_verify('r');
SELECT wm_flush('e');
SELECT totals();
DROP TABLE e2;
UPDATE e SET x = 9 WHERE x = 2;
SELECT wm_flush('e');
SELECT shown('r_live');
TABLE letters;

-- Removing a row that is a dead letter subtracts nothing, and removes the letter. An UPDATE can mend
-- a bad row, or make one.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
SELECT wm_create_rollup('r2', :'tops', size => '10 s');
SET watermark.fixed_clock = '2024-01-01';
INSERT INTO e VALUES (t(1), 'a', 1), (NULL, 'a', 2), (NULL, 'a', 4), (day(1), 'a', 8), (day(1), 'a', 16);
SET watermark.fixed_clock = '2030-01-01';
INSERT INTO e VALUES (day(1), 'a', 8), (day(1), 'a', 3);
DELETE FROM e WHERE x = 2 OR x = 3 OR ctid = (SELECT min(ctid) FROM e WHERE x = 8);
UPDATE e SET ts = t(2) WHERE x = 4;
UPDATE e SET ts = NULL WHERE x = 1;
SELECT shown('r_live'), shown('r2_live');
SELECT wm_flush('e');
SELECT shown('r_live'), shown('r2_live');
SELECT reason, rollups, event FROM letters;
SELECT totals();
SELECT * FROM wm_verify('r') UNION ALL SELECT * FROM wm_verify('r2');

-- A purged row's letter is not taken for that of an equal row, which was counted.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
SET watermark.fixed_clock = '2024-01-01';
INSERT INTO e VALUES (day(1), 'a', 8);
SET watermark.fixed_clock = '2030-01-01';
SELECT wm_purge('e', day(2));
INSERT INTO e VALUES (day(1), 'a', 8);
DELETE FROM e;
SELECT wm_flush('e');
SELECT reason FROM letters;

-- Nor is the letter of a row that went with its partition. A letter's own row just takes it along.
CREATE PROCEDURE parted(windows text) LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
	DROP TABLE IF EXISTS e, r, r2 CASCADE;
	CREATE TABLE e (ts timestamptz, k text DEFAULT 'a', x int) PARTITION BY RANGE (ts);
	CREATE TABLE e1 PARTITION OF e DEFAULT;
	PERFORM wm_create_stream('e', 'ts', flush_interval => '0', on_change => 'follow');
	EXECUTE format($sql$SELECT wm_create_rollup('r', 'SELECT k, sum(x) FROM e GROUP BY k', %s)$sql$, windows);
	PERFORM set_config('watermark.fixed_clock', '2024-01-01', false);
	INSERT INTO e VALUES (day(1), 'a', 8);
	PERFORM set_config('watermark.fixed_clock', '2030-01-01', false);
END $$;
CREATE FUNCTION after_deleting_eight(windows text, truncates boolean, others int) RETURNS text
LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
	CALL parted(windows);
	IF truncates THEN
		TRUNCATE e1;
		INSERT INTO e VALUES (day(1), 'a', 8);
	END IF;
	INSERT INTO e SELECT day(1), 'a', 1 FROM generate_series(1, others);
	DELETE FROM e WHERE x = 8;
	PERFORM wm_flush('e', force => true);
	RETURN format('sum %s, letters: %s', (SELECT sum FROM r), (SELECT string_agg(reason, ', ') FROM letters));
END $$;
SELECT *, after_deleting_eight(windows, truncates, others)
FROM unnest(ARRAY[$$size => '10 s'$$, $$gap => '10 s'$$]) windows, unnest('{f, t}'::boolean[]) truncates,
	generate_series(0, 1) others;

-- Nor is that of a row that went while changes were ignored, even after a refresh.
CALL fresh($$size => '10 s'$$, '', :'sums');
SET client_min_messages = warning;
SET watermark.fixed_clock = '2023-01-01';
INSERT INTO e VALUES (t(1), 'a', 8);
SET watermark.fixed_clock = '2030-01-01';
TRUNCATE e;
SELECT wm_alter_stream('e', on_change => 'follow');
SELECT wm_refresh('r', t(0), t(10));
INSERT INTO e VALUES (t(1), 'a', 8);
DELETE FROM e;
SELECT wm_flush('e');
RESET client_min_messages;
SELECT reason FROM letters;

-- A letter that a flush has removed comes back with its row.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
SET client_min_messages = warning;
INSERT INTO e VALUES (NULL, 'a', 1), ('2031-01-01', 'a', 2);
BEGIN;
DELETE FROM e;
SELECT wm_flush('e');
INSERT INTO e VALUES (NULL, 'a', 1), ('2031-01-01', 'a', 2);
COMMIT;
RESET client_min_messages;
SELECT reason, event FROM letters;
SELECT count(*) FROM r_live;

-- Rows that were never counted are never subtracted: those from before the rollup, from while
-- inserts were ignored, from before a reset, and those that a backfill passed over as future.
CALL fresh(NULL, :'follow');
INSERT INTO e VALUES (t(1), 'a', 1);
SELECT wm_create_rollup('r', :'sums', size => '10 s', backfill => false);
INSERT INTO e VALUES (t(2), 'a', 2), (t(3), 'a', 4), (t(12), 'a', 8), (t(13), 'a', 16);
DELETE FROM e WHERE x IN (1, 8);
SELECT wm_flush('e');
SELECT shown('r_live');
TABLE letters;
CREATE FUNCTION after_deleting_first() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO e VALUES (day(1), 'a', 2), (day(1), 'a', 4);
	DELETE FROM e WHERE x = 1;
	PERFORM wm_flush('e');
	RETURN QUERY SELECT shown('r_live');
END $$;
CALL fresh($$size => '10 s'$$, $$on_insert => 'ignore'$$, :'sums');
INSERT INTO e VALUES (day(1), 'a', 1);
SELECT wm_alter_stream('e', on_insert => 'store', :follow);
SELECT after_deleting_first();
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
INSERT INTO e VALUES (day(1), 'a', 1);
SELECT wm_reset('e');
SELECT after_deleting_first();
CALL fresh(NULL);
SELECT wm_drop_stream('e');
INSERT INTO e VALUES (day(1), 'a', 1);
SET watermark.fixed_clock = '2024-01-01';
SELECT wm_create_stream('e', 'ts', flush_interval => '0', :follow);
SELECT wm_create_rollup('r', :'sums', size => '10 s');
SET watermark.fixed_clock = '2030-01-01';
SELECT after_deleting_first();

-- NaN cannot be subtracted, and so has its group computed again.
CALL fresh(NULL, :'follow');
ALTER TABLE e ALTER x TYPE numeric;
SELECT wm_create_rollup('r', :'sums', size => '10 s');
INSERT INTO e VALUES (t(1), 'a', 'NaN'), (t(2), 'a', 1.5), (t(3), 'a', 1e40), (t(11), 'a', 'Infinity'), (t(12), 'a', 2);
SELECT wm_flush('e');
DELETE FROM e WHERE x = 1e40;
SELECT wm_flush('e');
DELETE FROM e WHERE x IN ('NaN', 'Infinity');
SELECT wm_flush('e', force => true);
SELECT shown('r');

-- A refresh or a backfill may follow the removal or the marking of a letter in the same flush.
CALL fresh($$size => '10 s'$$, $$on_change => 'follow', allowed_lateness => '0'$$, :'sums');
SELECT wm_advance('e', t(20));
INSERT INTO e VALUES (t(1), 'a', 1);
UPDATE e SET x = 2;
SELECT wm_refresh('r', t(0), t(10));
INSERT INTO e VALUES (t(2), 'a', 3);
SELECT count(wm_create_rollup(name, :'sums', size => '10 s', concurrently => true)) FROM unnest('{r2, r3}'::text[]) name;
SELECT wm_flush('e');
SELECT shown(rollup) FROM wm_rollups ORDER BY rollup;
DROP TABLE r3 CASCADE;

-- A session splits, shrinks, joins another and goes.
CALL fresh($$gap => '10 s'$$, :'follow');
INSERT INTO e VALUES (t(0)), (t(8)), (t(16)), (t(40)), (t(100));
INSERT INTO e VALUES (t(5), 'b');
SELECT wm_flush('e');
DELETE FROM e WHERE ts IN (t(8), t(5));
SELECT shown('r_live');
SELECT wm_flush('e');
SELECT secs(window_start), secs(window_end), n, revision FROM r ORDER BY 1;
UPDATE e SET ts = t(35) WHERE ts = t(0);
SELECT wm_flush('e');
SELECT secs(window_start), secs(window_end), n, revision FROM r ORDER BY 1;

-- With a join, the whole window is computed against the joined rows of that moment.
CREATE TABLE regions (k text PRIMARY KEY, region text);
INSERT INTO regions VALUES ('a', 'north'), ('b', 'north');
CALL fresh($$size => '10 s'$$, :'follow', 'SELECT region, sum(x) FROM e JOIN regions USING (k) GROUP BY region');
INSERT INTO e VALUES (t(1), 'a', 1), (t(2), 'b', 2), (t(3), 'c', 4), (t(11), 'b', 8);
UPDATE regions SET region = 'south' WHERE k = 'b';
UPDATE e SET x = 16 WHERE k = 'a';
SELECT shown('r_live');
UPDATE e SET k = 'a' WHERE k = 'c';
SELECT wm_flush('e', force => true);
SELECT shown('r');
SELECT count(*) FROM letters;

-- A writer does not judge a row that the join leaves out, so the flush finds that its session is final.
CALL fresh($$gap => '5 s'$$, :'follow' || $$, allowed_lateness => '0'$$, 'SELECT k, sum(x) FROM e JOIN regions USING (k) GROUP BY k');
INSERT INTO regions VALUES ('d', 'west');
INSERT INTO e VALUES (t(1), 'd', 1), (t(50), 'a', 2);
SELECT wm_flush('e');
SELECT wm_flush('e');
DELETE FROM regions WHERE k = 'd';
DELETE FROM e WHERE k = 'd';
SELECT shown('r_live');
SELECT wm_flush('e');
SELECT reason, detail FROM letters;

-- A row comes and goes with its HAVING.
CALL fresh($$size => '10 s'$$, :'follow', 'SELECT k, sum(x) FROM e GROUP BY k HAVING sum(x) > 2');
INSERT INTO e VALUES (t(1), 'a', 3), (t(2), 'b', 1), (t(20), 'c', 0);
SELECT wm_flush('e');
UPDATE e SET x = 4 - x WHERE k < 'c';
SELECT wm_flush('e');
SELECT shown('r');

-- Waiting changes outlast a rename, and an expression's error reaches the writer.
CALL fresh($$size => '10 s'$$, :'follow' || $$, allowed_lateness => '0'$$, 'SELECT sum(10 / x) FROM e');
INSERT INTO e VALUES (t(1), 'a', 1), (t(20), 'a', 1);
SELECT wm_flush('e');
UPDATE e SET x = 0 WHERE ts = t(20);
DELETE FROM e WHERE ts = t(1);
ALTER TABLE e RENAME x TO y;
ALTER TABLE e DROP k;
SELECT wm_flush('e');
SELECT event FROM letters;

-- TRUNCATE is a reset, by the owner alone, unless that would lose what the rows cannot give back.
CALL fresh($$size => '10 s'$$, :'follow');
INSERT INTO e VALUES (t(1)), (t(15));
SELECT wm_flush('e');
CREATE ROLE regress_truncater;
GRANT USAGE ON SCHEMA scratch TO regress_truncater;
GRANT TRUNCATE ON e TO regress_truncater;
SET ROLE regress_truncater;
TRUNCATE e;
RESET ROLE;
TRUNCATE e;
SELECT totals(), count(*) FROM r_live;
INSERT INTO e VALUES (t(1)), (t(15));
SELECT wm_purge('e', t(10));
TRUNCATE e;
SELECT wm_reset('e');
SELECT wm_ingest('e', t(21));
TRUNCATE e;
SELECT wm_reset('e');
TRUNCATE e, r;

-- "error" refuses all three, and no purge.
CALL fresh($$size => '10 s'$$, $$on_change => 'error'$$);
INSERT INTO e VALUES (t(1)), (t(15));
UPDATE e SET x = 2;
\set VERBOSITY terse
DELETE FROM e;
TRUNCATE e;
\set VERBOSITY default
SELECT wm_purge('e', t(10));
SELECT wm_alter_stream('e', on_change => 'ignore');
TRUNCATE e;
SELECT shown('r_live');

-- A change that waits for a flush is applied, though its window is purged or becomes final first.
CALL fresh($$size => '10 s'$$, :'follow', :'tops');
INSERT INTO e VALUES (t(1), 'a', 1), (t(15), 'a', 1), (t(25), 'a', 1);
SELECT wm_flush('e');
UPDATE e SET x = 2 WHERE ts = t(1);
SELECT wm_purge('e', t(10));
UPDATE e SET x = 3 WHERE ts = t(15);
SELECT wm_alter_stream('e', allowed_lateness => '0');
SELECT shown('r_live');
SELECT wm_flush('e', force => true);
SELECT shown('r');
TABLE letters;

-- A group that was emptied loses its row, though an erasure takes the rest of the window.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
INSERT INTO e VALUES (t(1), 'a', 1), (t(15), 'a', 1);
SELECT wm_flush('e');
INSERT INTO e VALUES (t(2), 'b', 1);
DELETE FROM e WHERE ts = t(1);
SELECT wm_erase('e', '{"k": "b"}');
SELECT shown('r_live');

-- A read that takes in the writes of its own statement counts their rows too.
CALL fresh($$size => '10 s'$$, :'follow', :'tops');
INSERT INTO e VALUES (t(1), 'a', 2), (t(3), 'a', 4);
UPDATE e SET x = 3 WHERE x = 4;
DELETE FROM e WHERE x = 2 RETURNING (SELECT (n, top) FROM r_live WHERE r_live.k = e.k);
INSERT INTO e VALUES (t(2), 'a', 1) RETURNING (SELECT (n, top) FROM r_live WHERE r_live.k = e.k);

-- Stores a row that is a "future" letter, in a window that then takes others.
CREATE PROCEDURE early(x int) LANGUAGE sql SET watermark.fixed_clock = '2023-01-01'
	SET client_min_messages = error AS 'INSERT INTO e (ts, x) VALUES (t(1), x)';
CREATE FUNCTION outcome() RETURNS text LANGUAGE sql SET client_min_messages = error AS $$
	SELECT wm_flush('e', force => true);
	SELECT format('%s; letters: %s', (SELECT string_agg(s, ', ') FROM shown('r') s),
		(SELECT string_agg(reason || ' ' || (event ->> 'x'), ', ') FROM letters)) $$;

-- A change waits while its column is widened. It is told from a letter by that column too.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
CALL early(100);
INSERT INTO e VALUES (t(1), 'a', 2), (t(3), 'a', 4);
DELETE FROM e WHERE x = 2;
ALTER TABLE e ALTER x TYPE bigint;
SELECT outcome();

-- A value is subtracted with more decimals than it was added with.
CALL fresh(NULL, :'follow');
ALTER TABLE e ALTER x TYPE numeric(10, 2);
SELECT wm_create_rollup('r', :'sums', size => '10 s');
CALL early(100);
INSERT INTO e VALUES (t(2), 'a', 1.5), (t(3), 'a', 2.5);
DELETE FROM e WHERE x = 100;
ALTER TABLE e ALTER x TYPE numeric(12, 4);
UPDATE e SET x = 1.2345 WHERE x = 1.5;
SELECT outcome();

-- A letter's row is known by any NaN, and whatever has become of the columns that are not in use.
CREATE TYPE mood AS ENUM ('low');
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
ALTER TABLE e ADD m mood DEFAULT 'low', ADD y float8 DEFAULT 'inf'::float8 - 'inf';
SELECT wm_create_rollup('r2', 'SELECT count(y) FROM e', size => '10 s');
CALL early(100);
INSERT INTO e VALUES (t(1), 'a', 2), (t(3), 'a', 4);
DELETE FROM e WHERE x = 100;
ALTER TYPE mood RENAME VALUE 'low' TO 'high';
SELECT outcome();

-- If it has changed in a column that came into use later, it is still not subtracted.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
ALTER TABLE e ADD y int DEFAULT 1;
CALL early(100);
UPDATE e SET y = 2;
SELECT wm_create_rollup('r2', 'SELECT sum(y) FROM e', size => '10 s');
INSERT INTO e VALUES (t(1), 'a', 2), (t(3), 'a', 4);
DELETE FROM e WHERE x = 100;
SELECT outcome();

-- Nor is a row that came while the triggers were off, however they came back.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
INSERT INTO e VALUES (t(1), 'a', 2), (t(3), 'a', 4);
ALTER TABLE e DISABLE TRIGGER USER;
INSERT INTO e VALUES (t(2), 'a', 100);
BEGIN;
ALTER TABLE e ENABLE TRIGGER USER;
DELETE FROM e WHERE x = 100;
SELECT outcome();
ROLLBACK;
SELECT wm_alter_stream('e');
DELETE FROM e WHERE x = 100;
SELECT outcome();

-- After a reset, an INSERT puts nothing back.
CALL fresh($$size => '10 s'$$, :'follow', :'sums');
INSERT INTO e VALUES (t(1));
BEGIN;
DELETE FROM e;
TRUNCATE e;
INSERT INTO e VALUES (t(1));
COMMIT;
SELECT outcome();
SELECT totals();

-- A generated column's expression can be changed from PostgreSQL 17 on, but not behind our back.
ALTER TABLE e ADD g int GENERATED ALWAYS AS (x + 1) STORED;
SELECT wm_create_rollup('r2', 'SELECT sum(g) FROM e', size => '10 s');
DO $$ BEGIN
	EXECUTE 'ALTER TABLE e ALTER g SET EXPRESSION AS (x + 2)';
EXCEPTION WHEN syntax_error OR feature_not_supported THEN RAISE NOTICE 'refused';
END $$;

-- Row security that binds the table's owner hides no row from a recount. It refuses a backfill.
CREATE ROLE regress_follower;
GRANT USAGE ON SCHEMA scratch TO regress_follower;
CALL fresh($$size => '10 s'$$, :'follow', :'tops');
ALTER TABLE e OWNER TO regress_follower, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
INSERT INTO e VALUES (t(1), 'a', 2), (t(3), 'a', 4);
UPDATE e SET x = 3 WHERE x = 4;
SELECT shown('r_live');
SELECT outcome();
\set VERBOSITY terse
SELECT wm_create_rollup('r2', :'sums', size => '10 s', concurrently => true);
\set VERBOSITY default

-- A live read checks an old row's domains as the stream's owner, and not as the rollup's.
CREATE FUNCTION tell() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	RAISE NOTICE 'as the stream''s owner: %', current_user = 'regress_follower';
	RETURN true;
END $$;
CREATE DOMAIN told AS int CHECK (tell());
CALL fresh(NULL, :'follow');
ALTER TABLE e OWNER TO regress_follower, ADD z told[];
SELECT wm_create_rollup('r', 'SELECT count(z) FROM e', size => '10 s');
SET client_min_messages = error;
INSERT INTO e (z) VALUES ('{1}');
RESET client_min_messages;
DELETE FROM e;
SELECT shown('r_live');

SELECT wm_alter_stream('e', on_change => 'track');
SELECT wm_alter_stream('e', on_insert => 'consume', :follow);

CALL finish();
DROP ROLE regress_truncater, regress_follower;
