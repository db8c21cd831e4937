-- Updates and deletes of stored rows that reach no result are counted.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/plain.sql
CREATE FUNCTION ignored() RETURNS bigint LANGUAGE sql AS $$
	SELECT wm_flush();
	SELECT ignored_changes_total FROM wm_streams
$$;

CALL fresh($$size => '10 s'$$);
INSERT INTO e SELECT t(i), 'a', i FROM generate_series(1, 6) i;

-- A column that no rollup reads does not count, nor does a value that stays the same.
UPDATE e SET x = x + 10, k = 'a';
SELECT ignored();

-- Only the session's first UPDATE is told.
UPDATE e SET k = 'b' WHERE x < 13;
UPDATE e SET ts = NULL WHERE x = 13;
DELETE FROM e WHERE x = 14;
SELECT ignored();
SELECT events_total FROM wm_streams;
SELECT shown('r_live');

-- It counts only if it commits.
BEGIN;
DELETE FROM e WHERE x = 15;
SAVEPOINT s;
DELETE FROM e;
ROLLBACK TO s;
COMMIT;
SELECT ignored();

-- Upserts and MERGE, also straight into a partition, and a row that moves under a foreign key.
CALL fresh(NULL);
DROP TABLE e;
CREATE TABLE e (id int PRIMARY KEY, ts timestamptz, x int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF e FOR VALUES FROM (0) TO (10);
SELECT FROM wm_create_stream('e', 'ts', flush_interval => '0');
SELECT FROM wm_create_rollup('r', 'SELECT sum(x + 1) FROM e', size => '10 s');
CREATE TABLE high (x int, ts timestamptz, id int NOT NULL);
ALTER TABLE e ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
CREATE TABLE refers (id int REFERENCES e);
INSERT INTO e VALUES (1, t(1), 1), (11, t(1), 1);
INSERT INTO e VALUES (1, t(1), 2), (2, t(1), 2) ON CONFLICT (id) DO UPDATE SET x = excluded.x;
MERGE INTO high USING (VALUES (11)) v (id) ON high.id = v.id WHEN MATCHED THEN UPDATE SET x = 5;
SELECT ignored();
UPDATE e SET id = 12, x = 9 WHERE id = 2;
SELECT ignored();

-- The functions serve only the stream's own triggers.
SELECT wm_catalog.capture_delete(tableoid) FROM e;
CREATE TRIGGER twin AFTER DELETE ON e FOR EACH ROW
	WHEN (wm_catalog.capture_delete(OLD.tableoid)) EXECUTE FUNCTION wm_catalog.consume();
DELETE FROM e;
DROP TRIGGER twin ON e;

-- The status tells when changes go unnoticed.
ALTER TABLE low DISABLE TRIGGER wm_updated;
SELECT status, status_detail FROM wm_streams;
ALTER TABLE low ENABLE TRIGGER wm_updated;
SELECT status FROM wm_streams;

-- A flush gives the triggers to a stream that lacks them, as one from a dump of 0.1.0 does.
DROP TRIGGER wm_deleted ON e;
DROP TRIGGER wm_truncated ON r;
SELECT wm_flush('e');
DELETE FROM low;
SELECT ignored(), (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'r'::regclass);

-- A stream that follows changes stays failing instead, and afterwards subtracts nothing unchecked.
CALL fresh($$size => '10 s'$$, $$on_change => 'follow'$$, 'SELECT sum(x) FROM e');
INSERT INTO e VALUES (t(1), 'a', 10), (t(2), 'a', 1);
DROP TRIGGER wm_updated ON e;
UPDATE e SET x = x + 1;
SELECT FROM wm_flush('e');
SELECT status, status_detail FROM wm_streams;
SELECT FROM wm_alter_stream('e');
DELETE FROM e WHERE ts = t(1);
SELECT sum FROM r_live;
ALTER TABLE e DISABLE TRIGGER wm_emptied;
SELECT status, status_detail FROM wm_streams;

-- Nor does one that ignored changes while it lacked a trigger.
CALL fresh($$size => '10 s'$$, query => 'SELECT sum(x) FROM e');
INSERT INTO e VALUES (t(1), 'a', 10), (t(2), 'a', 1);
DROP TRIGGER wm_updated ON e;
UPDATE e SET x = x + 1;
SELECT FROM wm_flush('e');
SELECT FROM wm_alter_stream('e', on_change => 'follow');
DELETE FROM e WHERE ts = t(1);
SELECT sum FROM r_live;

-- A TOASTed value is fetched only if it is in use and may have changed.
CALL fresh($$size => '10 s'$$, query => 'SELECT max(length(k)) FROM e');
ALTER TABLE e ADD note text, ALTER note SET STORAGE external, ALTER k SET STORAGE external;
INSERT INTO e VALUES (t(1), repeat('k', 10000), 1, repeat('n', 10000));
SELECT reltoastrelid AS toast FROM pg_class WHERE oid = 'e'::regclass \gset
BEGIN;
SELECT pg_stat_get_xact_blocks_fetched(:toast) AS before \gset
UPDATE e SET x = 2;
SELECT pg_stat_get_xact_blocks_fetched(:toast) - :before;
COMMIT;
UPDATE e SET k = k || '';
SELECT ignored();
UPDATE e SET k = k || 'k';
SELECT ignored();

CALL finish();
