-- No event, group, result row or rollup stops the others.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/plain.sql
CREATE VIEW state AS SELECT status, withheld_results FROM wm_streams;
CREATE VIEW letters AS SELECT reason, event - '{ts,window_start,window_end}'::text[], detail
FROM wm_dead_letters ORDER BY id;

-- A withheld result shows in the status and the metrics, for as long as it lasts.
CALL fresh($$size => '10 s'$$, $$dead_letter_retention => '1 s'$$, 'SELECT 100 / sum(x) AS q FROM e');
SELECT wm_ingest('e', t(1), 'a', 5), wm_flush('e', true);
SELECT wm_ingest('e', t(1), 'a', -5), wm_flush('e', true);
SET watermark.fixed_clock = '2030-01-02';
SELECT wm_flush('e');
SELECT status, status_detail FROM wm_streams;
SELECT name, value FROM wm_catalog.metric WHERE name ~ 'withheld';

-- Giving it up removes the row that is out of date. The next event brings one back.
SELECT wm_discard(array_agg(id)) FROM wm_dead_letters;
SELECT count(*) FROM r_live;
TABLE state;
SELECT wm_ingest('e', t(1), 'a', 4), wm_flush('e', true);
SELECT shown('r');

-- A row that a CHECK refuses is withheld, and a redrive publishes it once it can.
CALL fresh($$size => '10 s'$$);
ALTER TABLE r ADD CONSTRAINT small CHECK (n < 2);
INSERT INTO e SELECT t(1), i FROM generate_series(1, 1000) i UNION ALL VALUES (t(1), 7), (t(1), 900);
SELECT wm_flush('e', true);
TABLE letters;
SELECT wm_redrive();
TABLE state;
ALTER TABLE r DROP CONSTRAINT small;
SELECT wm_redrive();
SELECT count(*), sum(n) FROM r;
TABLE state;

-- So is one that NOT NULL, a unique or expression index or a foreign key refuses.
CALL fresh($$size => '10 s'$$);
ALTER TABLE r ALTER k SET NOT NULL;
CREATE UNIQUE INDEX one_case ON r (lower(k));
CREATE INDEX ON r ((1 / (n - 2)));
INSERT INTO e VALUES (t(1), NULL), (t(1), 'A'), (t(1), 'a'), (t(1), 'b'), (t(1), 'b'), (t(1), 'c');
SELECT wm_flush('e', true);
TABLE letters;
CREATE TABLE known (k text PRIMARY KEY);
INSERT INTO known VALUES ('a');
CALL fresh($$gap => '10 s'$$);
ALTER TABLE r ADD FOREIGN KEY (k) REFERENCES known;
INSERT INTO e VALUES (t(1), 'a'), (t(1), 'b');
SELECT wm_flush('e', true);
TABLE letters;
INSERT INTO known VALUES ('b');
SELECT wm_redrive();
SELECT shown('r');

-- And one whose key a domain has come to refuse.
CREATE DOMAIN code AS text;
CALL fresh($$size => '10 s'$$, query => 'SELECT k::code, count(*) AS n FROM e GROUP BY 1');
INSERT INTO e VALUES (t(1), 'a'), (t(1), 'long');
ALTER DOMAIN code ADD CONSTRAINT short CHECK (length(VALUE) = 1);
SELECT wm_flush('e', true);
TABLE letters;
ALTER DOMAIN code DROP CONSTRAINT short;
SELECT wm_redrive();

-- A withheld window keeps its state when it becomes final, until it is redriven.
CALL fresh($$size => '20 s', slide => '10 s'$$, $$allowed_lateness => '1 min'$$);
SELECT FROM wm_create_rollup('r2', 'SELECT count(*) AS n FROM e', gap => '10 s');
ALTER TABLE r ADD CONSTRAINT small CHECK (n < 2);
ALTER TABLE r2 ADD CONSTRAINT small CHECK (n < 2);
INSERT INTO e VALUES (t(9)), (t(11)), (t(200));
SELECT wm_flush('e');
SELECT wm_flush('e');
SELECT min(secs(final_before)) FROM wm_rollups;
ALTER TABLE r DROP CONSTRAINT small;
ALTER TABLE r2 DROP CONSTRAINT small;
SELECT wm_redrive();
SELECT shown('r') UNION ALL SELECT shown('r2');

-- A refused session keeps its earlier row and its revision. Giving it up removes that row.
CALL fresh($$gap => '10 s'$$);
ALTER TABLE r ADD CHECK (n NOT IN (2, 4));
SELECT wm_ingest('e', t(1)), wm_flush('e', true);
SELECT wm_ingest('e', t(2)), wm_flush('e', true);
SELECT secs(window_end), n, revision FROM r;
SELECT wm_ingest('e', t(3)), wm_flush('e', true);
SELECT secs(window_end), n, revision FROM r;
SELECT wm_ingest('e', t(4)), wm_flush('e', true);
SELECT wm_discard(array_agg(id)) FROM wm_dead_letters;
SELECT count(*) FROM r_live;

-- A stream on a result table gets its rows.
CALL fresh($$size => '10 s'$$);
SELECT FROM wm_create_stream('r', 'window_start', flush_interval => '0');
SELECT wm_ingest('e', t(1)), wm_flush('e', true), wm_flush('r');
SELECT events_total FROM wm_streams WHERE stream = 'r'::regclass;

-- A trigger's error fails the flush, whatever its code.
CALL fresh($$size => '10 s'$$);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE check_violation; END';
CREATE TRIGGER refuse BEFORE INSERT ON r FOR EACH ROW EXECUTE FUNCTION refuse();
INSERT INTO e VALUES (t(1));
\set SHOW_CONTEXT never
SELECT wm_flush('e', true);
SELECT count(*) FROM letters;

-- FORCE ROW LEVEL SECURITY stops no flush, revision or retention.
CREATE ROLE regress_wm_halts;
GRANT ALL ON SCHEMA scratch TO regress_wm_halts;
DROP TABLE e, r CASCADE;
SET ROLE regress_wm_halts;
CALL fresh($$size => '10 s', retention => '100 s'$$, $$allowed_lateness => '50 s'$$);
ALTER TABLE r ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT wm_ingest('e', t(1)), wm_flush('e', true);
SELECT wm_ingest('e', t(1)), wm_flush('e', true);
SELECT wm_ingest('e', t(500)), wm_flush('e', true);
SELECT wm_flush('e');
RESET ROLE;
SELECT shown('r');

-- It still binds what the table's triggers read.
CREATE TABLE hidden AS SELECT 1 AS x;
ALTER TABLE hidden OWNER TO regress_wm_halts, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE FUNCTION peek() RETURNS trigger LANGUAGE plpgsql
	AS $$BEGIN RAISE NOTICE '% hidden rows', (SELECT count(*) FROM hidden); RETURN NULL; END$$;
CREATE TRIGGER peek AFTER UPDATE ON r FOR EACH ROW EXECUTE FUNCTION peek();
SELECT wm_ingest('e', t(500)), wm_flush('e', true);

-- With a rule as well, its policies could hide rows from a flush.
CREATE RULE tell AS ON DELETE TO r DO ALSO NOTIFY gone;
SELECT wm_ingest('e', t(500)), wm_flush('e', true);

-- A rollup that cannot be written waits, and nothing of it becomes final. The other goes on.
SET ROLE regress_wm_halts;
CALL fresh($$size => '10 s'$$, $$allowed_lateness => '0'$$);
SELECT FROM wm_create_rollup('r2', 'SELECT count(*) AS n FROM e', size => '10 s');
ALTER TABLE r ADD CHECK (n > 0);
REVOKE INSERT ON r FROM regress_wm_halts;
INSERT INTO e VALUES (t(1)), (t(25));
SELECT wm_flush('e');
INSERT INTO e VALUES (t(35));
SELECT wm_flush('e');
SELECT status, status_detail FROM wm_streams;
SELECT DISTINCT final_before FROM wm_rollups;
GRANT INSERT ON r TO regress_wm_halts;
SELECT wm_flush('e');
SELECT shown('r') UNION ALL SELECT shown('r2');
RESET ROLE;
TABLE state;
DROP TABLE e, r, r2 CASCADE;

-- One that cannot even take in its events leaves them in the journal.
CREATE DOMAIN tag AS int;
CREATE TYPE pair AS (a tag, b float8);
CALL fresh($$size => '10 s'$$);
SELECT FROM wm_create_rollup('r2', 'SELECT (x, 0)::pair AS p, count(*) AS n FROM e GROUP BY 1', size => '10 s');
INSERT INTO e VALUES (t(1), 'a', 1), (t(1), 'a', 2);
ALTER DOMAIN tag ADD CONSTRAINT one CHECK (VALUE = 1) NOT VALID;
SELECT wm_flush('e', true);
SELECT wm_flush('e', true);
INSERT INTO e VALUES (t(1), 'a', 1);
SELECT wm_flush('e', true);
ALTER DOMAIN tag DROP CONSTRAINT one;
SELECT shown('r2_live');
SELECT wm_flush('e', true);
SELECT shown('r') UNION ALL SELECT shown('r2');
SELECT events_total, status FROM wm_streams;

-- One that has lost its unique index waits too, and so does the one stacked on it.
CALL fresh($$gap => '10 s'$$, $$allowed_lateness => '1 min'$$);
SELECT FROM wm_create_rollup('r2', 'SELECT count(*) AS n FROM e', size => '10 s');
SELECT FROM wm_create_rollup('r3', 'SELECT count(*) AS n FROM e', size => '10 s');
SELECT FROM wm_create_rollup('above', 'SELECT sum(n) AS n FROM r2', size => '20 s');
INSERT INTO e VALUES (t(1)), (t(15)), (t(35));
SELECT wm_flush('e');
DROP INDEX r_window_start_window_end_k_idx, r2_window_start_window_end_idx;
SELECT wm_ingest('e', t(8)), wm_ingest('e', t(200));
SELECT wm_flush('e');
SELECT wm_advance('e', t(220));
SELECT shown('r3');
SELECT status, status_detail FROM wm_streams;
SELECT wm_rewind('e', t(0));
SELECT FROM wm_alter_rollup('r');
SELECT FROM wm_alter_rollup('r2');
SELECT wm_flush('e');
SELECT shown('r') UNION ALL SELECT shown('r2') UNION ALL SELECT shown('above');
TABLE state;

-- A table with neither its index nor its SQL triggers is being restored, and the whole stream waits.
DROP INDEX r3_window_start_window_end_idx;
ALTER EVENT TRIGGER wm_before_ddl DISABLE;
DROP TRIGGER wm_imported ON r3;
ALTER EVENT TRIGGER wm_before_ddl ENABLE ALWAYS;
SELECT wm_flush('e');
DROP TABLE above, r3 CASCADE;

-- on_error: an event on which an expression fails is invalid in that rollup alone.
CALL fresh($$size => '10 s'$$, query => 'SELECT sum(10 / x) FILTER (WHERE k <> ''skip'') AS s FROM e');
SELECT FROM wm_create_rollup('r2', 'SELECT count(*) AS n FROM e WHERE k::int > 0', size => '10 s');
INSERT INTO e VALUES (t(1), '1', 0);
SELECT wm_alter_stream('e', on_error => 'ignore');
SELECT FROM wm_alter_stream('e', on_error => 'keep');
INSERT INTO e VALUES (t(1), '1', 0), (t(1), '1', 5), (t(1), 'skip', 0), (t(1), '1', 2);
SELECT wm_flush('e', true), wm_redrive();
SELECT shown('r') UNION ALL SELECT shown('r2');
SELECT reason, rollups, detail FROM wm_dead_letters ORDER BY id;
SELECT on_error, events_total, invalid_total FROM wm_streams;
SELECT wm_refresh('r', t(0), t(10));
SELECT shown('r');

-- A refresh does not take such an event for counted, so a redrive counts it once it can.
CREATE FUNCTION price(x int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 10 / x; END';
CALL fresh($$size => '10 s'$$, $$on_error => 'keep'$$, 'SELECT count(*) AS n, sum(price(x)) FROM e');
INSERT INTO e VALUES (t(1), 'a', 1), (t(1), 'a', 0);
SELECT wm_refresh('r', t(0), t(10));
CREATE OR REPLACE FUNCTION price(x int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 10; END';
SELECT wm_redrive();
SELECT shown('r_live');

-- Events that join many published sessions into one.
CALL fresh($$gap => '20 s'$$, $$allowed_lateness => '1 year'$$);
INSERT INTO e SELECT t(30 * i) FROM generate_series(0, 19999) i;
SELECT wm_flush('e', true);
INSERT INTO e SELECT t(30 * i + 15) FROM generate_series(0, 19999) i;
SELECT shown('r_live');
SELECT wm_flush('e', true);
SELECT shown('r');

-- And a refresh that parts them again.
DELETE FROM e WHERE secs(ts) % 30 = 15;
SELECT wm_refresh('r', t(0), t(1), force => true);

-- if_not_exists says what differs.
SELECT wm_create_rollup('r', 'select k, COUNT(*) n from e group by 1', gap => '20 seconds', if_not_exists => true);
SELECT wm_create_rollup('r', 'SELECT k, sum(x) AS n FROM e GROUP BY k', size => '1 day',
	time_zone => 'Asia/Tokyo', if_not_exists => true);
CALL finish();
DROP ROLE regress_wm_halts;
