-- wm_erase.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql

-- The tables, the extension's and ours, in which the word occurs as text or within bytes.
CREATE FUNCTION traces(word text) RETURNS SETOF regclass LANGUAGE plpgsql AS $$
DECLARE
    name regclass;
    has boolean;
BEGIN
    FOR name IN SELECT oid FROM pg_class WHERE relkind = 'r'
            AND relnamespace IN ('wm_catalog'::regnamespace, 'scratch'::regnamespace) ORDER BY relname LOOP
        EXECUTE format('SELECT bool_or(strpos(x::text, $1) > 0 OR strpos(x::text, $2) > 0) FROM %s x', name)
            INTO has USING word, encode(convert_to(word, 'UTF8'), 'hex');
        IF has THEN
            RETURN NEXT name;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION counted(rollup regclass) RETURNS TABLE (what text, start numeric, "end" numeric, events bigint)
LANGUAGE sql AS $$
    SELECT what, seconds(s), seconds(e), events FROM wm_catalog.rollup r JOIN (
        SELECT rollup_id, 'pane', pane_start, pane_end, events FROM wm_catalog.pane UNION ALL
        SELECT rollup_id, 'window', window_start, window_end, events FROM wm_catalog.published_window UNION ALL
        SELECT rollup_id, 'purged', span_start, span_end, NULL FROM wm_catalog.caveat WHERE kind = 3
    ) x (id, what, s, e, events) USING (id) WHERE r.relid = $1 ORDER BY 1, 2, 3
$$;

-- Final, closed and open windows, unflushed events, dead letters and a source, in each kind of window.
CALL fresh($$allowed_lateness => '30 s'$$, source => 'key');
CALL add_rollup('hops', $$size => '20 s', slide => '10 s'$$);
CALL add_rollup('steps', $$size => '30 s', step => '10 s'$$);
CALL add_rollup('sessions', $$gap => '8 s'$$);
CALL add_rollup('large', condition => 'value > 1');
CREATE VIEW rollups AS SELECT unnest('{r,hops,steps,sessions,large}'::text[])::regclass AS rollup;
INSERT INTO events SELECT t(s), k, s % 3 FROM generate_series(1, 96, 5) s, unnest('{acme,other}'::text[]) k
WHERE k = 'acme' OR s NOT BETWEEN 20 AND 30 AND s NOT BETWEEN 70 AND 80;
SELECT FROM wm_flush('events', force => true);
SELECT FROM wm_flush('events');
SELECT seconds(final_before) AS final_before FROM wm_rollups WHERE rollup = 'r'::regclass;
INSERT INTO events VALUES (t(2), 'acme', 5), (t(3), 'other', 5), (NULL, 'acme', 5), (t(85), 'acme', 5), (t(86), 'other', 5);
SELECT * FROM traces('acme');
SELECT (SELECT count(*) FROM r WHERE key = 'acme') + (SELECT count(*) FROM hops WHERE key = 'acme') +
       (SELECT count(*) FROM steps WHERE key = 'acme') + (SELECT count(*) FROM sessions WHERE key = 'acme') +
       (SELECT count(*) FROM large WHERE key = 'acme') AS result_rows;

-- It rolls back like anything else.
BEGIN;
SELECT wm_erase('events', '{"key": "acme"}');
ROLLBACK;
SELECT count(*) AS acme, (SELECT count(*) FROM rollups, wm_verify(rollup)) AS problems FROM r_live WHERE key = 'acme';

-- The transaction's own events go too, from before and after a savepoint.
BEGIN;
INSERT INTO events VALUES (t(87), 'acme', 5);
SAVEPOINT s;
INSERT INTO events VALUES (t(88), 'acme', 5);
SELECT wm_erase('events', '{"key": "acme"}');
COMMIT;
SELECT FROM wm_flush('events');
SELECT * FROM traces('acme');
SELECT * FROM rows_of('r_live');
SELECT * FROM letters;
SELECT source FROM wm_sources WHERE stream = 'events'::regclass;
SELECT ignored_changes_total, (SELECT count(*) FROM wm_catalog.caveat) AS caveats FROM wm_streams;
SELECT * FROM rollups, wm_verify(rollup);

-- Each count is that of the events that remain, so a refresh needs no force.
SELECT * FROM counted('r');
SELECT * FROM counted('hops');
SELECT * FROM counted('large');
SELECT count(wm_refresh(rollup, '-infinity', 'infinity')) FROM rollups;

-- A second call finds nothing, and a later event of the customer starts from nothing.
SELECT wm_erase('events', '{"key": "acme"}');
INSERT INTO events VALUES (t(75), 'acme', 1), (t(85), 'acme', 2);
SELECT FROM wm_flush('events');
SELECT * FROM rows_of('r') WHERE key = 'acme';
SELECT * FROM rollups, wm_verify(rollup);

-- Random events, some of them too late, with a flush or an erasure now and then. Each window's count
-- stays that of its results, and none has had to be marked.
TRUNCATE events;
SELECT wm_reset('events');
DO $$
BEGIN
    FOR i IN 1 .. 60 LOOP
        INSERT INTO events SELECT t(i * 5 - below(50)), 'k' || below(4), below(4) FROM generate_series(1, 6);
        COMMIT;
        CASE below(6)
            WHEN 0 THEN PERFORM wm_erase('events', jsonb_build_object('key', 'k' || below(4)));
            WHEN 1 THEN NULL;
            ELSE PERFORM wm_flush('events', force => below(2) = 0);
        END CASE;
        COMMIT;
    END LOOP;
    PERFORM wm_flush('events', force => true);
END $$;
SELECT * FROM rollups, LATERAL (
    SELECT * FROM (SELECT start, "end", sum(n) AS events FROM rows_of(rollup) GROUP BY 1, 2) results
        NATURAL FULL JOIN (SELECT * FROM counted(rollup) WHERE what <> 'pane') records
    WHERE results.start IS NULL OR records.start IS NULL) wrong
WHERE rollup <> 'sessions'::regclass;
SELECT * FROM rollups, wm_verify(rollup);
DROP VIEW rollups;

-- Panes of several blocks and runs, and more result rows than are deleted at a time.
CALL fresh(columns => 'ts timestamptz, key text, value integer, item integer', windows => NULL);
SELECT FROM wm_create_rollup('items', 'SELECT item, max(value), key FROM events GROUP BY key, item', size => '10 s');
INSERT INTO events SELECT t(1), k, i, i FROM generate_series(1, 9000) i, unnest('{acme,other}'::text[]) k;
SELECT FROM wm_flush('events', force => true);
INSERT INTO events SELECT t(2), k, -i, i FROM generate_series(1, 500) i, unnest('{acme,other}'::text[]) k;
SELECT wm_erase('events', '{"key": "acme"}');
SELECT wm_erase('events', '{"key": "other", "item": 7}');
SELECT * FROM traces('acme');
SELECT count(*), sum(max), (SELECT count(*) FROM wm_verify('items')) AS problems FROM items_live;
SELECT * FROM counted('items');

-- A rollup without the columns as plain keys keeps its figures, and no refresh shrinks it unasked.
CALL fresh($$allowed_lateness => '0'$$);
SELECT FROM wm_create_rollup('overall', 'SELECT sum(value) FROM events', size => '10 s');
SELECT FROM wm_create_rollup('initials', 'SELECT left(key, 1), count(*) FROM events WHERE value > 1 GROUP BY 1', gap => '5 s');
INSERT INTO events VALUES (t(1), 'acme', 1), (t(2), 'other', 2), (t(11), 'other', 4), (t(21), 'acme', 8);
SELECT FROM wm_flush('events');
SELECT wm_erase('events', '{"key": "acme"}');
SELECT seconds(window_start), sum FROM overall_live ORDER BY 1;
SELECT * FROM counted('overall');
SELECT * FROM counted('initials');
SELECT refusal($$SELECT wm_refresh('overall', t(0), t(10))$$);
SELECT wm_erase('events', '{"key": "other", "value": 2}');
SELECT * FROM rows_of('r_live');

-- A final window whose rows do not tell how many events went is marked as purged: in the first, one
-- of acme's rows was deleted beforehand. The second took unstored events, and the third is imported.
CALL fresh($$allowed_lateness => '0'$$);
INSERT INTO events VALUES (t(1), 'acme', 1), (t(2), 'acme', 2), (t(3), 'other', 4), (t(11), 'other', 1);
SELECT wm_ingest('events', t(12), 'acme', 1), wm_ingest('events', t(31), 'acme', 1);
INSERT INTO events VALUES (t(32), 'other', 1);
DELETE FROM events WHERE ts = t(2);
SELECT FROM wm_flush('events', force => true);
SELECT FROM wm_flush('events');
INSERT INTO r VALUES (t(-10), t(0), 'acme', 1, 1, 1, 0);
SELECT wm_erase('events', '{"key": "acme"}');
SELECT * FROM traces('acme');
SELECT * FROM counted('r');

-- The open window has no unstored event left, and so can be computed again.
SELECT wm_refresh('r', t(30), t(40));

-- Withheld results go, and another group's can still be published in a final window.
CALL fresh($$allowed_lateness => '0'$$);
CALL add_rollup('sessions', $$gap => '5 s'$$);
ALTER TABLE r ADD CONSTRAINT small CHECK (total < 5);
ALTER TABLE sessions ADD CONSTRAINT small CHECK (total < 5);
SELECT count(wm_ingest('events', t(s), k, 9)) FROM (VALUES (1, 'acme'), (2, 'other'), (31, 'last')) v (s, k);
SELECT FROM wm_flush('events');
SELECT FROM wm_flush('events');
SELECT * FROM traces('acme');
SELECT wm_erase('events', '{"key": "acme"}');
SELECT * FROM traces('acme');
ALTER TABLE r DROP CONSTRAINT small;
ALTER TABLE sessions DROP CONSTRAINT small;
SELECT wm_redrive();
SELECT * FROM rows_of('r') UNION ALL SELECT * FROM rows_of('sessions');

-- Rows that a trigger has set aside or given up, whatever else is wrong with them. They are matched
-- as the stream would take them: 7.2 becomes 7.
CALL fresh(columns => 'ts timestamptz, key text, value smallint, account integer, tag text GENERATED ALWAYS AS (upper(key)) STORED');
CREATE TABLE inbox (ts timestamptz, key text, value integer, account numeric);
SELECT FROM wm_create_trigger('feed', 'inbox', 'ts', stream => 'events', poll_interval => '0', start_at => '-infinity');
INSERT INTO inbox VALUES (t(1), 'acme', 99999, 1), (t(2), 'seven', 99999, 7.2), (t(3), 'other', 99999, 2);
SELECT wm_poll('feed');
INSERT INTO inbox VALUES (t(4), 'fine', 1, 3);
CALL set_clock(86410);
SELECT wm_poll('feed');
CALL set_clock(86420);
INSERT INTO inbox VALUES (t(5), 'acme', 99999, 1), (t(6), 'other', 99999, 2);
SELECT wm_poll('feed');
CREATE VIEW kept AS
SELECT 'letter' AS kind, event ->> 'key' AS key FROM wm_dead_letters UNION ALL
SELECT 'set aside', image ->> 'key' FROM wm_catalog.trigger_retry WHERE trigger_id > 0 ORDER BY 1, 2;
SELECT * FROM kept;
SELECT wm_erase('events', '{"tag": "ACME"}'), wm_erase('events', '{"account": 7}');
CALL set_clock(86430);
SELECT wm_poll('feed');
SELECT * FROM kept;
SELECT wm_drop_trigger('feed');
DROP VIEW kept;

-- Values are compared by the column's type, and are neither rounded nor read as SQL.
CREATE TYPE plan AS ENUM ('free', 'paid');
CREATE DOMAIN known_plan AS plan NOT NULL;
CREATE TYPE pair AS (a integer, b integer);
CREATE FUNCTION erased(type text, given text[], match jsonb)
RETURNS TABLE (results bigint, stored text, groups text, letters bigint) LANGUAGE plpgsql AS $$
BEGIN
    CALL fresh(windows => NULL, columns => 'ts timestamptz, "a key" ' || type);
    PERFORM wm_create_rollup('r', 'SELECT "a key" AS k, count(*) FROM events GROUP BY 1', size => '10 s');
    EXECUTE format('INSERT INTO events SELECT ts, v::%s FROM unnest($1) v, (VALUES (t(1)), (NULL)) x (ts)', type) USING given;
    PERFORM wm_flush('events', force => true);
    results := wm_erase('events', jsonb_build_object('a key', match));
    EXECUTE 'SELECT array_agg("a key"::text ORDER BY "a key"::text) FROM events WHERE ts IS NOT NULL' INTO stored;
    EXECUTE 'SELECT array_agg(k::text ORDER BY k::text) FROM r_live' INTO groups;
    letters := (SELECT count(*) FROM letters);
    RETURN NEXT;
END $$;
SELECT type, match, e.* FROM (VALUES
    ('text', '{Acme,acme,NULL}'::text[], '"acme"'::jsonb),
    ('text', '{"null",NULL}', 'null'),
    ('text', ARRAY[$$x' OR true --$$, '%', 'x'], $$"x' OR true --"$$),
    ('text', '{7,07}', '7'),
    ('varchar(4)', '{acme,a}', '"acme corp"'),
    ('char(5)', '{acme,a}', '"acme"'),
    ('numeric', '{1.0,1.00,2}', '1'),
    ('numeric(3,1)', '{1.0}', '1.04'),
    ('bigint', '{9007199254740993,9007199254740992}', '9007199254740993'),
    ('real', '{0.1,NaN}', '0.1'),
    ('interval', '{1 day,24 hours,1 hour}', '"1440 minutes"'),
    ('known_plan', '{free,paid}', '"paid"'),
    ('integer[]', '{"{1,2}","{1}"}', '[1, 2]'),
    ('pair', '{"(,)","(1,2)",NULL}', 'null'),
    ('pair', '{"(,)","(1,2)",NULL}', '{"a": 1, "b": 2}'),
    ('jsonb', ARRAY['{"a": 1.0}', '"a"'], '{"a": 1}')) v (type, given, match), erased(type, given, match) e;

CALL clear();

-- Partitions, a dropped column, and a deferred foreign key that refers to the stream's table.
CREATE TABLE events (gone integer, ts timestamptz, key text, value integer, UNIQUE (ts, key)) PARTITION BY LIST (key);
CREATE TABLE rest PARTITION OF events DEFAULT;
ALTER TABLE events DROP COLUMN gone;
CREATE TABLE of_acme PARTITION OF events FOR VALUES IN ('acme');
CREATE TABLE notes (ts timestamptz, key text, FOREIGN KEY (ts, key) REFERENCES events (ts, key) DEFERRABLE INITIALLY DEFERRED);
SELECT FROM wm_create_stream('events', 'ts', flush_interval => '0');
CALL add_rollup('r');
INSERT INTO events VALUES (t(1), 'acme', 1), (t(1), 'other', 1);
SELECT wm_erase('events', '{"key": "acme"}');
SELECT FROM wm_flush('events');
SELECT * FROM traces('acme');
SELECT ignored_changes_total FROM wm_streams;

-- Refusals.
CALL fresh(columns => 'ts timestamptz, key text, value integer, doc json');
INSERT INTO events VALUES (t(1), 'acme', 1);
SELECT FROM wm_flush('events', force => true);
\a
SELECT refusals($$SELECT wm_erase('events', %s)$$, 'NULL', $$'{}'$$, $$'[]'$$, $$'"acme"'$$, $$'{"Key": "acme"}'$$,
    $$'{"ctid": "(0,1)"}'$$, $$'{"value": "many"}'$$, $$'{"key": ["acme", "other"]}'$$, $$'{"doc": 1}'$$);
SELECT refusals($$SELECT wm_erase(%s, '{"key": "acme"}')$$, 'NULL', $$'r'$$);
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT wm_erase('events', '{"key": "acme"}');
ROLLBACK;

-- A row that a trigger keeps would be left without its result, or its result without it.
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
SELECT refusals($$CREATE TRIGGER keep BEFORE DELETE ON %s FOR EACH ROW EXECUTE FUNCTION keep();
    SELECT wm_erase('events', '{"key": "acme"}')$$, 'events', 'r');

-- It takes ownership of the stream's table, and no right on a result table, whose policies hide nothing.
CREATE ROLE regress_erase_owner;
CREATE ROLE regress_erase_reporter;
GRANT USAGE ON SCHEMA scratch TO PUBLIC;
GRANT ALL ON events TO regress_erase_reporter;
ALTER TABLE events OWNER TO regress_erase_owner;
ALTER TABLE r OWNER TO regress_erase_reporter, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE regress_erase_reporter;
SELECT wm_erase('events', '{"key": "acme"}');
SET ROLE regress_erase_owner;
SELECT refusal($$ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    SELECT wm_erase('events', '{"key": "acme"}')$$);
SELECT wm_erase('events', '{"key": "acme"}');
RESET ROLE;
SELECT * FROM traces('acme');
\a

-- An update that was not applied loses its letter, while its old row still counts for another key.
CALL fresh($$allowed_lateness => '0', on_change => 'follow'$$);
INSERT INTO events VALUES (t(1), 'other', 5), (t(2), 'gone', 5), (t(20), 'other', 5);
SELECT FROM wm_flush('events');
SELECT FROM wm_flush('events');
UPDATE events SET key = 'acme' WHERE ts = t(1);
DELETE FROM events WHERE key = 'gone';
SELECT wm_erase('events', '{"key": "gone"}');
SELECT wm_erase('events', '{"key": "acme"}');
SELECT * FROM traces('acme');

CALL clear();
DROP SCHEMA scratch CASCADE;
DROP ROLE regress_erase_owner, regress_erase_reporter;
