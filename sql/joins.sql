-- Lookup joins.
\i sql/include/plain.sql
SET client_min_messages = warning;
\set VERBOSITY terse
CREATE VIEW problems AS
SELECT secs(window_start), problem, actual, expected FROM wm_verify(to_regclass('r'));
CREATE VIEW letters AS
SELECT reason, rollups, event ->> 'k' AS k, detail FROM wm_dead_letters ORDER BY id;
CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	PERFORM wm_create_rollup('refused', query, '10 s');
	RAISE 'accepted';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLERRM;
END $$;

-- The stream e, with r as its rollup, over items that belong to shops.
CREATE PROCEDURE start(query text, settings text = '', windows text = $$size => '10 s'$$)
LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
	DROP TABLE IF EXISTS item, shop CASCADE;
	CREATE TABLE shop (id bigint PRIMARY KEY, city text, is_open boolean DEFAULT true);
	CREATE TABLE item (gone int, k varchar(10) PRIMARY KEY, price int, shop int);
	ALTER TABLE item DROP gone;
	INSERT INTO shop VALUES (1, 'Oslo'), (2, 'Rome');
	INSERT INTO item VALUES ('a', 10, 1), ('b', 20, 2), ('c', 30, NULL);
	CALL fresh(CASE WHEN query IS NOT NULL THEN windows END, settings, query);
END $$;
\set priced 'SELECT shop, sum(x * price) AS total FROM e JOIN item USING (k) GROUP BY shop'

-- The row is looked up when the event is counted. Without one, the event waits for a redrive.
CALL start(:'priced');
SELECT wm_create_rollup('r2', 'SELECT count(*) AS n FROM e', '10 s');
INSERT INTO e VALUES (t(1), 'a', 2), (t(2), 'b', 1), (t(3), 'z', 1), (t(4), NULL, 1);
SELECT shown('r_live') UNION ALL SELECT shown('r2_live');
TABLE letters;
TABLE problems;
INSERT INTO item VALUES ('z', 5, 1);
TABLE problems;
SELECT wm_redrive();
UPDATE item SET price = 100 WHERE k = 'a';
INSERT INTO e VALUES (t(5), 'a', 1), (t(11), 'y', 1);
SELECT wm_flush('e');
SELECT shown('r') UNION ALL SELECT shown('r2');

-- wm_verify and a refresh use today's rows. What a refresh has counted, no redrive counts again.
TABLE problems;
INSERT INTO item VALUES ('y', 7, 2);
SELECT wm_refresh('r', t(0), t(20));
SELECT wm_redrive();
SELECT shown('r_live');
TABLE problems;
DELETE FROM item WHERE k = 'b';
SELECT wm_refresh('r', t(0), t(10));
SELECT wm_refresh('r', t(0), t(10), force => true);
SELECT shown('r_live');
TABLE problems;

-- A chain. Each part of the WHERE is tested as early as it can be, and what it excludes is not invalid.
CALL start($$SELECT s.city, count(*) AS n, max(i.price) FROM e LEFT JOIN item i ON i.k = lower(e.k) AND i.price < 25
	JOIN shop s ON coalesce(i.shop, e.x) = s.id WHERE e.x > 0 AND i.price IS DISTINCT FROM 20 AND s.is_open GROUP BY 1$$);
INSERT INTO shop VALUES (3, 'Riga', false);
DELETE FROM shop WHERE id = 2;
SELECT k, x, wm_ingest('e', t(1), k, x)
FROM (VALUES ('A', 9), ('b', 1), ('c', 1), ('c', 3), ('c', 9), ('z', 0), (NULL, 1)) v (k, x);
SELECT shown('r_live');
TABLE letters;

-- A transaction sees its own changes: those of the same statement, of a trigger, and none rolled back.
CALL start(:'priced');
BEGIN;
INSERT INTO e VALUES (t(1), 'a');
SAVEPOINT s;
UPDATE item SET price = 1000;
INSERT INTO e VALUES (t(1), 'a');
ROLLBACK TO s;
INSERT INTO e VALUES (t(1), 'a');
WITH i AS (INSERT INTO item SELECT n, 1, 3 FROM generate_series(1, 100) n RETURNING k)
INSERT INTO e SELECT t(1), k FROM i;
WITH i AS (UPDATE item SET price = 2, shop = 4 WHERE shop = 3 RETURNING k) INSERT INTO e SELECT t(1), k FROM i;
CREATE FUNCTION reprice() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO item VALUES (NEW.k, 1, 5) ON CONFLICT (k) DO UPDATE SET price = item.price * 10;
	RETURN NEW;
END $$;
CREATE TRIGGER reprice BEFORE INSERT ON e FOR EACH ROW EXECUTE FUNCTION reprice();
INSERT INTO e VALUES (t(1), 'n'), (t(1), 'n'), (t(1), 'n');
COMMIT;
SELECT shown('r_live');

-- Keys of several columns, of other types and collations, and more rows than memory holds.
CALL start(NULL);
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE DOMAIN code AS text COLLATE "C";
CREATE TABLE rate (m mood, n numeric, c code, day date, factor int, pad text, UNIQUE (m, n, c, day) INCLUDE (factor))
PARTITION BY LIST (m);
CREATE TABLE rate_all PARTITION OF rate DEFAULT;
INSERT INTO rate SELECT 'low', n + 0.0, 'a', '2024-01-01', n, repeat('x', 200) FROM generate_series(-500, 500) n;
INSERT INTO shop SELECT n, repeat('y', 200) FROM generate_series(-500, 500) n ON CONFLICT DO NOTHING;
SELECT wm_create_rollup('r', $$SELECT count(pad) AS n, sum(abs(factor)), count(city) AS cities FROM e
	JOIN rate ON m = 'low' AND n = x AND k = c AND day = ts AT TIME ZONE 'UTC' LEFT JOIN shop ON id = x$$, '10 s');
SET work_mem = '64kB';
INSERT INTO e SELECT t(0), 'a', n % 501 FROM generate_series(-1001, 1001) n;
RESET work_mem;
SELECT shown('r_live');
TABLE problems;

-- A backfill leaves out what it cannot match, and says so. Sessions and HAVING work over a join.
CALL start(NULL);
INSERT INTO e VALUES (t(1), 'a'), (t(3), 'a'), (t(4), 'z'), (t(9), 'a'), (t(9), 'b');
SELECT wm_create_rollup('r', 'SELECT shop, count(*) AS n FROM e NATURAL JOIN item GROUP BY 1 HAVING sum(price) > 10', gap => '5 s');
SELECT shown('r');
TABLE problems;

-- A letter whose row comes after its window is final says that instead.
CALL start(:'priced');
INSERT INTO e VALUES (t(1), 'z');
SELECT wm_advance('e', day(30));
INSERT INTO item VALUES ('z', 5, 1);
SELECT wm_redrive();
TABLE letters;

-- Changing the joins computes every window again, and adding an aggregate does so with today's rows.
CALL start(:'priced');
INSERT INTO e VALUES (t(1), 'a'), (t(2), 'b'), (t(3), 'z'), (t(11), 'c');
SELECT wm_flush('e');
SELECT wm_alter_rollup('r', query => replace(:'priced', 'JOIN', 'LEFT JOIN'));
SELECT wm_redrive();
UPDATE item SET shop = 1;
SELECT wm_alter_rollup('r', query => 'SELECT shop, sum(x * price) AS total, count(*) AS n FROM e LEFT JOIN item USING (k) GROUP BY shop');
SELECT shown('r_live');
TABLE problems;
SELECT wm_ingest('e', t(12), 'a');
SELECT wm_alter_rollup('r', query => :'priced');

-- To wm_erase, a joined column is a plain key if an inner join equates it with the stream's.
CALL start('SELECT id, city, count(*) AS n FROM e JOIN shop ON id = x GROUP BY 1, 2');
SELECT wm_create_rollup('r2', 'SELECT item.k, count(*) AS n FROM e JOIN item ON item.k = e.k GROUP BY 1', '10 s');
SELECT wm_create_rollup('merged', 'SELECT x, count(*) AS n FROM e LEFT JOIN shop s (x) USING (x) GROUP BY 1', '10 s');
SELECT wm_create_rollup('outer_id', 'SELECT id, count(*) AS n FROM e LEFT JOIN shop ON id = x GROUP BY 1', '10 s');
INSERT INTO shop VALUES (-1, 'Riga');
INSERT INTO e VALUES (t(1), 'a', -1), (t(2), 'b', 2), (t(3), 'c', 1), (t(11), 'a', -1);
SELECT wm_flush('e');
INSERT INTO merged VALUES (t(-10), t(0), 4294967295, 1, 1, 0);
DELETE FROM shop WHERE id = -1;
SELECT wm_erase('e', '{"x": -1}');
SELECT shown('r_live') UNION ALL SELECT shown('merged_live');
TABLE problems;
DROP TABLE merged, outer_id CASCADE;
SELECT wm_erase('e', '{"k": "b"}');
SELECT shown('r2_live');

-- Followed changes. A row that goes with its joined row, or follows it to a new key, is applied.
CALL start(:'priced', $$on_change => 'follow'$$);
ALTER TABLE e ADD FOREIGN KEY (k) REFERENCES item ON DELETE CASCADE ON UPDATE CASCADE;
INSERT INTO e VALUES (t(1), 'a'), (t(2), 'a'), (t(3), 'b'), (t(4), 'c'), (t(11), 'a'), (t(21), 'b');
SELECT wm_flush('e');
DELETE FROM item WHERE k = 'a';
UPDATE item SET k = 'd', price = 7 WHERE k = 'b';
SELECT shown('r_live');
SELECT wm_flush('e');
SELECT shown('r');
TABLE letters;
TABLE problems;
SELECT wm_refresh('r', t(0), t(30));

-- A window is not computed again if a row that stays would be lost with its joined row.
ALTER TABLE e DROP CONSTRAINT e_k_fkey;
DELETE FROM item;
DELETE FROM e WHERE k = 'c';
SELECT wm_flush('e');
SELECT shown('r');
SELECT reason, k FROM letters;

-- Rows that went with a child table are not taken for ones that the WHERE now excludes.
CALL start('SELECT sum(x) AS n FROM e JOIN item USING (k) WHERE price > 15', $$on_change => 'follow'$$);
CREATE TABLE parted (LIKE e) PARTITION BY LIST (x);
CREATE TABLE dropped PARTITION OF parted FOR VALUES IN (100);
CREATE TABLE kept PARTITION OF parted DEFAULT;
SELECT wm_move_stream('e', 'parted');
INSERT INTO parted VALUES (t(1), 'a', 1), (t(2), 'b', 2), (t(3), 'b', 100);
DROP TABLE dropped;
INSERT INTO e TABLE parted;
SELECT wm_move_stream('parted', 'e');
DROP TABLE parted;
UPDATE e SET x = 3 WHERE x = 2;
SELECT wm_flush('e');
SELECT shown('r_live');
SELECT reason, k FROM letters;

-- Rows that the WHERE now excludes do leave. One on which its joined row now fails can be deleted.
CALL start('SELECT sum(60 / price) AS n FROM e JOIN item USING (k) WHERE shop > 0 AND x > 0', $$on_change => 'follow'$$);
INSERT INTO e VALUES (t(1), 'a'), (t(2), 'b'), (t(3), 'b'), (t(11), 'a'), (t(12), 'a'), (t(13), 'b');
UPDATE item SET shop = 0 WHERE k = 'a';
DELETE FROM e WHERE ts IN (t(2), t(11));
SELECT shown('r_live');
UPDATE item SET price = 0 WHERE k = 'b';
DELETE FROM e WHERE ts IN (t(3), t(13));
SELECT wm_flush('e', force => true);
SELECT shown('r');
TABLE letters;

-- A row that fails the WHERE by itself is nothing to the rollup, in a final window or a session.
CALL start('SELECT sum(price) AS n FROM e JOIN item USING (k) WHERE x > 0', $$on_change => 'follow', allowed_lateness => '0'$$);
SELECT wm_create_rollup('r2', 'SELECT sum(price) AS n FROM e JOIN item USING (k) WHERE x > 0', gap => '10 s');
INSERT INTO e VALUES (t(1), 'a', 0), (t(100), 'a', 0);
SELECT wm_flush('e');
SELECT wm_flush('e');
DELETE FROM e;
SELECT wm_flush('e');
TABLE letters;

-- Sessions by a joined column follow changes only if a group's rows all join the same row.
\set by_item 'SELECT k, shop, sum(x) AS total FROM e JOIN item USING (k) GROUP BY k, shop'
CALL start(:'priced', '', $$gap => '10 s'$$);
SELECT wm_alter_stream('e', on_change => 'follow');
CALL start(:'by_item', $$on_change => 'follow'$$, $$gap => '10 s'$$);
SELECT wm_create_rollup('r2', :'priced', gap => '10 s');
SELECT wm_alter_rollup('r', query => 'SELECT shop, sum(x) AS total FROM e JOIN item USING (k) GROUP BY shop');
SELECT wm_create_rollup('r2', 'SELECT k, shop FROM e JOIN item USING (k) WHERE x < price GROUP BY 1, 2', gap => '10 s');
SELECT wm_create_rollup('r2', 'SELECT i.k, city FROM e JOIN item i ON i.k = e.k JOIN shop ON id = shop WHERE x > 0 GROUP BY 1, 2',
	gap => '10 s');
INSERT INTO e VALUES (t(1), 'a'), (t(2), 'b'), (t(3), 'c');
SELECT wm_flush('e', force => true);
UPDATE item SET shop = 3 - shop;
DELETE FROM e WHERE k <> 'b';
SELECT wm_flush('e', force => true);
SELECT shown('r');
SELECT reason, rollups, k FROM letters;

-- A refresh does not move an event into one session and leave it in another.
CALL start(:'priced', '', $$gap => '10 s'$$);
INSERT INTO e VALUES (t(0), 'a'), (t(8), 'b');
SELECT wm_refresh('r', t(15), t(16));
UPDATE item SET shop = 2;
\set VERBOSITY default
SELECT wm_refresh('r', t(15), t(16), force => true);
\set VERBOSITY terse
SELECT wm_refresh('r', t(0), t(16), force => true);
SELECT shown('r');

-- Nor does a new query. The session of shop 2 looks complete, but its stored row is another.
CALL start(:'priced', '', $$gap => '10 s'$$);
INSERT INTO e VALUES (t(1), 'a'), (t(1), 'b'), (t(50), 'c');
UPDATE item SET shop = shop + 1;
SELECT wm_alter_rollup('r', query => replace(:'priced', ' FROM', ', max(x) AS most FROM'));
SELECT shown('r_live');

-- The stream moves, and the joined table is renamed. Its columns in use stay.
CALL start('SELECT city, sum(x * price) AS total FROM (e JOIN item i (k, price, id) USING (k)) j JOIN shop USING (id) GROUP BY 1');
ALTER TABLE e ADD unused int;
INSERT INTO e VALUES (t(1), 'a');
CREATE TABLE e2 (x int, city text, k text, ts timestamptz);
INSERT INTO e2 (x, k, ts) SELECT x, k, ts FROM e;
SELECT wm_move_stream('e', 'e2');
ALTER TABLE item RENAME price TO cost;
ALTER TABLE item RENAME TO article;
CREATE TABLE item (LIKE article);
INSERT INTO e2 VALUES (2, NULL, 'a', t(2));
SELECT shown('r_live');
TABLE problems;
ALTER TABLE article ALTER cost TYPE bigint;
ALTER TABLE article DROP cost;
DROP TABLE article;

-- Without its unique key, an event that matches several rows is invalid.
ALTER TABLE article DROP CONSTRAINT item_pkey, ADD CONSTRAINT item_pkey UNIQUE (k);
ALTER TABLE article DROP CONSTRAINT item_pkey;
INSERT INTO article VALUES ('b', 21, 2);
INSERT INTO e2 VALUES (1, NULL, 'a', t(3)), (1, NULL, 'b', t(3));
TABLE letters;
DELETE FROM article WHERE cost = 20;
SELECT wm_redrive();
SELECT shown('r_live');
DROP TABLE article CASCADE;
SELECT count(*) FROM wm_rollups;
DROP TABLE e2;

-- The rows are read with the owner's rights and policies. A writer needs none, and is shown no value.
CALL start(NULL);
CREATE ROLE regress_join_owner;
CREATE ROLE regress_join_writer;
GRANT ALL ON SCHEMA scratch TO regress_join_owner, regress_join_writer;
ALTER TABLE e OWNER TO regress_join_owner;
GRANT INSERT ON e TO regress_join_writer;
ALTER TABLE shop ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON shop USING (id = 1 AND current_user = 'regress_join_owner');
CREATE FUNCTION reader(city text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN current_user; END';
\set secret 'SELECT reader(city), sum(CASE k WHEN ''bad'' THEN city::int ELSE 1 END) FROM e JOIN shop ON id = x GROUP BY 1'
SET ROLE regress_join_owner;
SELECT refusal(:'secret');
RESET ROLE;
GRANT SELECT (id, city) ON shop TO regress_join_owner;
SET ROLE regress_join_owner;
SELECT wm_create_rollup('r', :'secret', '10 s');
SET ROLE regress_join_writer;
SET row_security = off;
INSERT INTO e VALUES (t(1), 'a', 1), (t(1), 'a', 2);
RESET row_security;
\set VERBOSITY default
INSERT INTO e VALUES (t(1), 'bad', 1);
RESET ROLE;
INSERT INTO e VALUES (t(1), 'bad', 1);
SELECT wm_alter_stream('e', on_error => 'keep', on_bad_event => 'error');
SET ROLE regress_join_writer;
INSERT INTO e VALUES (t(1), 'bad', 1);
RESET ROLE;
\set VERBOSITY terse
SELECT shown('r_live');
SELECT wm_discard(array_agg(id)) FROM wm_dead_letters;
TABLE problems;
REVOKE ALL ON shop FROM regress_join_owner;
INSERT INTO e VALUES (t(1), 'a', 1);
DROP OWNED BY regress_join_owner, regress_join_writer;
DROP ROLE regress_join_owner, regress_join_writer;

-- Any other join is refused.
CALL start(NULL);
CREATE VIEW shops AS TABLE shop;
CREATE TEMP TABLE passing (id int PRIMARY KEY);
CREATE TABLE loose (a int, b int, c int UNIQUE DEFERRABLE, d int, UNIQUE (a, b));
CREATE UNIQUE INDEX ON loose (a) WHERE b > 0;
CREATE UNIQUE INDEX ON loose (abs(d));
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (parent);
SELECT tables || ': ' || refusal('SELECT count(*) FROM ' || tables) FROM unnest(ARRAY[
	'e, shop WHERE id = x', 'e CROSS JOIN shop', 'e RIGHT JOIN shop ON id = x', 'e FULL JOIN shop ON id = x',
	'shop JOIN e ON id = x', 'e JOIN (item JOIN shop ON id = shop) USING (k)', 'e JOIN (TABLE shop) s ON id = x',
	'e JOIN shops ON id = x', 'e JOIN passing ON id = x', 'e JOIN e f USING (ts)', 'e JOIN pg_am ON oid = x',
	'e JOIN shop TABLESAMPLE system (1) ON id = x', 'e JOIN shop ON id >= x', 'e JOIN shop ON id = x OR id = 1',
	'e JOIN shop ON id = x + 0.5', 'e JOIN shop ON id = id', 'e JOIN shop ON city = k', 'e JOIN shop ON id = (SELECT 1)',
	'e JOIN shop ON id = random()::int', 'e JOIN shop ON id = x AND shop IS NOT NULL', 'e JOIN loose ON a = x',
	'e JOIN loose ON c = x', 'e JOIN loose ON abs(d) = x', 'e JOIN parent ON id = x', 'e JOIN ONLY parent ON id = x']) tables;
SELECT refusal('SELECT id, city, count(*) FROM e JOIN shop ON id = x GROUP BY id');
CALL finish();
