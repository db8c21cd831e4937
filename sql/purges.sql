-- Removing old stored rows changes no result, and wm_verify knows of it.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/plain.sql
CREATE FUNCTION problems(rollup regclass) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT format('%s..%s %s', secs(window_start), secs(window_end), problem) FROM wm_verify(rollup)
$$;

CALL fresh($$size => '10 s'$$);
SELECT FROM wm_create_rollup('r2', 'SELECT k, count(*) AS n FROM e GROUP BY k', gap => '5 s');
INSERT INTO e VALUES (t(1), 'a'), (t(2), 'b'), (t(11), 'a'), (t(15), 'a'), (t(25), 'a'), (NULL, 'a');
SELECT wm_purge('e', t(15));
SELECT secs(ts) FROM e ORDER BY ts;
SELECT shown('r_live');
SELECT problems('r') UNION ALL SELECT problems('r2');
SELECT wm_flush('e', true), ignored_changes_total FROM wm_streams;
SELECT ignored_changes_total FROM wm_streams;
SELECT wm_purge('e', t(15)), wm_purge('e', '-infinity');

-- A refresh would lose them, and after a forced one the window can be verified again.
SELECT wm_refresh('r', t(10), t(20));
SELECT wm_refresh('r', t(10), t(20), force => true);
SELECT problems('r');

-- It is undone with its transaction.
BEGIN;
SELECT wm_purge('e', 'infinity');
ROLLBACK;
SELECT problems('r');

-- What a trigger deletes meanwhile is a change.
CREATE FUNCTION take_newest() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN DELETE FROM e WHERE ts = t(25); RETURN NULL; END';
CREATE TRIGGER take_newest AFTER DELETE ON e FOR EACH ROW EXECUTE FUNCTION take_newest();
SELECT wm_purge('e', t(20));
SELECT problems('r');
SELECT wm_flush('e');
SELECT ignored_changes_total FROM wm_streams;

-- A row that a refresh counts for the first time does not make up for one that has gone.
CREATE PROCEDURE late_row(settings text, removal text) LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
	CALL fresh($w$size => '10 s'$w$, settings);
	PERFORM wm_create_rollup('r2', 'SELECT k, count(*) AS n FROM e GROUP BY k', gap => '5 s');
	INSERT INTO e VALUES (t(1)), (day(30));
	PERFORM wm_flush('e');
	EXECUTE removal;
	INSERT INTO e VALUES (t(2));
END $$;
CALL late_row('', 'DELETE FROM e WHERE ts = t(1)');
SELECT wm_refresh('r', t(0), t(10));
SELECT wm_refresh('r2', t(0), t(10));
CALL late_row($$on_bad_event => 'discard'$$, $$SELECT wm_purge('e', t(10))$$);
SELECT wm_refresh('r', t(0), t(10));
SELECT wm_refresh('r2', t(0), t(10));
CALL late_row('', $$INSERT INTO e VALUES (t(3), 'b')$$);
SELECT wm_refresh('r', t(0), t(10)), wm_refresh('r2', t(0), t(10));

-- Times are compared as instants, in any unit and to the microsecond.
CALL fresh(NULL);
DROP TABLE e;
CREATE TABLE e ("the ""time""" float8);
SELECT FROM wm_create_stream('e', 'the "time"', flush_interval => '0');
INSERT INTO e VALUES (1704067201), (1704067201000), (1704067202), (1704067202000), ('NaN');
SELECT wm_purge('e', t(2));
TABLE e;

CREATE ROLE regress_wm_purger;
GRANT ALL ON e TO regress_wm_purger;
SELECT 'e'::regclass::oid AS e \gset
SET ROLE regress_wm_purger;
SELECT wm_purge(:e, now());
RESET ROLE;
SELECT wm_purge('e', NULL);
SELECT wm_catalog.is_before('e', 'text'::text, t(0));

-- Dropping, detaching and truncating a partition are purges too, flushed or not.
DROP TABLE e;
DROP ROLE regress_wm_purger;
CREATE TABLE e (ts timestamptz, k text) PARTITION BY RANGE (ts);
CREATE TABLE e0 PARTITION OF e FOR VALUES FROM (t(0)) TO (t(15));
CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (t(15)) TO (t(30));
CREATE TABLE e2 PARTITION OF e FOR VALUES FROM (t(30)) TO (t(40));
CREATE TABLE e3 PARTITION OF e FOR VALUES FROM (t(40)) TO (t(100));
SELECT FROM wm_create_stream('e', 'ts', flush_interval => '0');
SELECT FROM wm_create_rollup('r', 'SELECT k, count(*) AS n FROM e GROUP BY k', size => '10 s');
SELECT FROM wm_create_rollup('sessions', 'SELECT k, count(*) AS n FROM e GROUP BY k', gap => '5 s');
INSERT INTO e SELECT t(i), k FROM unnest('{1, 13, 16, 25, 35, 45, 55}'::int[]) i, unnest('{a, b}'::text[]) k;
SELECT problems('r') UNION ALL SELECT problems('sessions');
DROP TABLE e0;
SELECT problems('r');
SELECT wm_flush('e', true) > 0;
SELECT problems('r') UNION ALL SELECT problems('sessions');
ALTER TABLE e DETACH PARTITION e1;
TRUNCATE e2;

-- A DELETE is none, and nor is a result that was edited.
DELETE FROM e WHERE ts = t(45) AND k = 'a';
UPDATE r SET n = 9 WHERE window_start = t(50) AND k = 'b';
SELECT problems('r');

-- A dead letter that is given up explains no missing row.
CREATE TABLE e4 PARTITION OF e FOR VALUES FROM (t(100)) TO (t(200));
INSERT INTO e VALUES (t(101), 'a');
SELECT FROM wm_alter_stream('e', allowed_lateness => '0');
SELECT FROM wm_advance('e', t(200));
INSERT INTO e VALUES (t(102), 'a');
DROP TABLE e4;
SELECT wm_discard(array_agg(id)) FROM wm_dead_letters;
SELECT r, problem FROM unnest('{r, sessions}'::regclass[]) r, wm_verify(r, t(100));

-- Rows restored with "skip" may have left the results by a followed DELETE, so none is subtracted.
CREATE PROCEDURE restore_skipped() LANGUAGE sql SET check_function_bodies = off
	SET row_security = off SET watermark.restored_rows = skip AS $$
	SELECT set_config('search_path', '', true);
	INSERT INTO scratch.e VALUES (scratch.t(1), 'a'), (NULL, 'a')
$$;
CALL fresh($$size => '10 s'$$, $$on_change => 'follow'$$);
INSERT INTO e VALUES (t(1), 'a'), (t(11), 'a');
DELETE FROM e WHERE ts = t(1);
SELECT FROM wm_flush('e');
CALL restore_skipped();
INSERT INTO e VALUES (t(2), 'a');
DELETE FROM e WHERE ts IN (t(1), t(11));
SELECT FROM wm_flush('e');
SELECT shown('r_live') UNION ALL SELECT reason FROM wm_dead_letters;

CALL finish();
