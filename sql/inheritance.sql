-- The rows of inheritance children count when the children carry the stream's row triggers.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

-- As TimescaleDB does for a chunk.
CREATE PROCEDURE copy_triggers(child text) LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN SELECT pg_get_triggerdef(oid) FROM pg_trigger
                     WHERE tgrelid = 'events'::regclass AND tgtype & 1 = 1 ORDER BY tgname LOOP
        EXECUTE replace(statement, 'ON scratch.events', 'ON ' || child);
    END LOOP;
END $$;
CREATE VIEW unclean AS
SELECT seconds(span_start) AS start, seconds(span_end) AS "end" FROM wm_catalog.caveat WHERE kind = 1 ORDER BY 1;
CREATE VIEW health AS SELECT status, status_detail FROM wm_streams WHERE stream = to_regclass('events');

-- A child may have more columns, and in other places. One without the triggers stays out.
CALL fresh();
CREATE TABLE plain () INHERITS (events);
CREATE TABLE shuffled (gone integer, value integer, note text, key text, ts timestamptz);
ALTER TABLE shuffled DROP gone, INHERIT events;
CREATE TABLE grandchild (extra integer) INHERITS (shuffled);
CREATE TABLE outsider () INHERITS (events);
CALL copy_triggers('plain');
CALL copy_triggers('shuffled');
CALL copy_triggers('grandchild');
INSERT INTO events VALUES (t(1), 'a', 1);
INSERT INTO plain VALUES (t(2), 'a', 2), (t(12), 'b', 4);
INSERT INTO shuffled VALUES (8, 'x', 'a', t(3)), (16, 'x', 'b', t(22));
COPY grandchild FROM stdin (FORMAT csv);
32,x,a,2024-01-01 00:00:32Z,0
\.
INSERT INTO outsider VALUES (t(4), 'a', 1000), (t(14), 'b', 1000);
SELECT * FROM rows_of('r_live');
TABLE health;

-- Backfill, refresh and wm_verify read the same rows.
CALL add_rollup('later');
SELECT wm_refresh('r', t(0), t(40));
TABLE r_live EXCEPT TABLE later_live;
SELECT * FROM wm_verify('r') UNION ALL SELECT * FROM wm_verify('later');
TABLE unclean;
SELECT wm_drop_rollup('later');

-- So do wm_erase and wm_purge.
SELECT wm_erase('events', '{"key": "b"}');
SELECT wm_purge('events', t(10));
SELECT tableoid::regclass, seconds(ts), key FROM events ORDER BY 2;
SELECT * FROM rows_of('r_live');

-- A change to a child's row is noticed.
UPDATE events SET value = value + 1;
SELECT wm_flush('events') IS NULL;
SELECT ignored_changes_total FROM wm_streams WHERE stream = 'events'::regclass;
TABLE unclean;

-- Dropping, detaching or truncating a child is a purge. A detached one is an ordinary table.
CALL fresh();
CREATE TABLE a () INHERITS (events);
CREATE TABLE b () INHERITS (events);
CREATE TABLE c () INHERITS (events);
CALL copy_triggers('a');
CALL copy_triggers('b');
CALL copy_triggers('c');
INSERT INTO a VALUES (t(1), 'a', 1);
INSERT INTO b VALUES (t(11), 'b', 1);
INSERT INTO c VALUES (t(21), 'c', 1);
DROP TABLE a;
ALTER TABLE b NO INHERIT events;
TRUNCATE c;
INSERT INTO b VALUES (t(31), 'b', 1);
SELECT * FROM rows_of('r_live');
SELECT seconds(window_start), problem FROM wm_verify('r');

-- Rows that join the stream with their table leave their windows not clean.
ALTER TABLE b INHERIT events;
CREATE TABLE d () INHERITS (events);
INSERT INTO d VALUES (t(51), 'd', 1), (NULL, 'd', 1);
CREATE TRIGGER wm_store AFTER INSERT ON d FOR EACH ROW
    WHEN (wm_catalog.capture(NEW.*)) EXECUTE FUNCTION wm_catalog.consume();
SELECT wm_flush('events') IS NULL;
TABLE unclean;

-- wm_alter_stream gives a child the triggers that it lacks, and those that a setting calls for.
TABLE health;
SELECT wm_alter_stream('events', on_insert => 'consume');
TABLE health;
INSERT INTO d VALUES (t(61), 'd', 1);
SELECT (SELECT count(*) FROM d), (SELECT n FROM r_live WHERE window_start = t(60));

-- A child that is a stream keeps its rows to itself.
SELECT wm_alter_stream('events', on_insert => 'store');
CREATE TABLE own () INHERITS (events);
SELECT wm_create_stream('own', 'ts', flush_interval => '0');
INSERT INTO own VALUES (t(71), 'e', 1);
SELECT wm_refresh('r', t(70), t(80));
SELECT count(*) FROM r_live WHERE key = 'e';

-- A second trigger cannot count a child's rows again.
CREATE TRIGGER twice AFTER INSERT ON d FOR EACH ROW
    WHEN (wm_catalog.capture(NEW.*)) EXECUTE FUNCTION wm_catalog.consume();
SELECT refusal($$INSERT INTO d VALUES (t(81), 'd', 1)$$);
DROP TRIGGER twice ON d;
SELECT wm_drop_stream('events', cascade => true);
SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('b'::regclass, 'c'::regclass, 'd'::regclass);

-- A stream's old table brings counted rows to its new parent. Any other partition does not.
CALL fresh();
INSERT INTO events VALUES (t(1), 'a', 1);
BEGIN;
CREATE TABLE whole (LIKE events) PARTITION BY RANGE (ts);
SELECT wm_move_stream('events', 'whole');
ALTER TABLE whole ATTACH PARTITION events FOR VALUES FROM (MINVALUE) TO (t(10));
COMMIT;
CREATE TABLE loaded (value integer, key text, ts timestamptz) PARTITION BY RANGE (ts);
CREATE TABLE loaded_rest PARTITION OF loaded DEFAULT;
INSERT INTO loaded VALUES (1, 'a', t(25)), (1, 'a', t(45));
ALTER TABLE whole ATTACH PARTITION loaded DEFAULT;
SELECT wm_flush('whole') IS NULL;
TABLE unclean;
SELECT wm_refresh('r', t(20), t(50));
TABLE unclean;

-- A dropped child stays a purge when the table has none left, and after a move.
CALL fresh($$on_change => 'follow'$$);
CREATE TABLE last_child () INHERITS (events);
CALL copy_triggers('last_child');
INSERT INTO last_child VALUES (t(1), 'a', 1);
SELECT wm_flush('events');
DROP TABLE last_child;
ANALYZE events;
SELECT problem FROM wm_verify('r');
CREATE TABLE successor (LIKE events);
SELECT wm_move_stream('events', 'successor');
SELECT problem FROM wm_verify('r');
SELECT refusal('TRUNCATE successor');

-- A child that is given the triggers fires them for replicated rows too. It cannot become a stream.
CALL fresh($$on_change => 'follow'$$);
CREATE TABLE kid () INHERITS (events);
CALL copy_triggers('kid');
SET session_replication_role = replica;
INSERT INTO kid VALUES (t(1), 'a', 1), (t(2), 'a', 2);
RESET session_replication_role;
SELECT n, total FROM r_live;
SELECT wm_create_stream('kid', 'ts');

-- What came while a trigger was gone is not subtracted once it is made again by hand.
SELECT pg_get_triggerdef(oid) AS remake FROM pg_trigger WHERE tgrelid = 'events'::regclass AND tgname = 'wm_store' \gset
DROP TRIGGER wm_store ON events;
INSERT INTO events VALUES (t(3), 'a', 100);
:remake;
ALTER TABLE events ENABLE ALWAYS TRIGGER wm_store;
DELETE FROM events WHERE value = 100;
SELECT n, total FROM r_live;

-- A child leaves the stream with its last trigger.
DROP TRIGGER wm_store ON kid;
DROP TRIGGER wm_updated ON kid;
DROP TRIGGER wm_deleted ON kid;

-- A foreign partition may have rows from the start.
CALL clear();
CREATE TABLE events (ts timestamptz, key text, value integer) PARTITION BY RANGE (ts);
SELECT wm_create_stream('events', 'ts', flush_interval => '0', on_change => 'follow');
CALL add_rollup('r');
CREATE FOREIGN DATA WRAPPER regress_nothing;
CREATE SERVER regress_nowhere FOREIGN DATA WRAPPER regress_nothing;
CREATE FOREIGN TABLE remote PARTITION OF events DEFAULT SERVER regress_nowhere;
SELECT wm_flush('events');
SELECT "end" > 86400 FROM unclean;

-- A command that is skipped brings no rows, whoever gives it.
ALTER TABLE events DETACH PARTITION remote;
CREATE TABLE near PARTITION OF events DEFAULT;
INSERT INTO events VALUES (t(1), 'a', 1);
SELECT wm_refresh('r', '-infinity', 'infinity');
CREATE FOREIGN TABLE IF NOT EXISTS near PARTITION OF events DEFAULT SERVER regress_nowhere;
ALTER TABLE IF EXISTS absent ATTACH PARTITION near DEFAULT;
SELECT wm_flush('events');
SELECT count(*) FROM unclean;
DROP FOREIGN DATA WRAPPER regress_nothing CASCADE;

DROP SCHEMA scratch CASCADE;
