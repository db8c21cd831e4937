-- Changes that would make stored state mean something else. The event triggers refuse each. While
-- they are off, whatever uses the rollup refuses, and nothing is lost once the change is undone.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CREATE PROCEDURE unnoticed(statement text) LANGUAGE plpgsql AS $$
BEGIN
    ALTER EVENT TRIGGER wm_before_ddl DISABLE;
    ALTER EVENT TRIGGER wm_on_drop DISABLE;
    ALTER EVENT TRIGGER wm_after_ddl DISABLE;
    EXECUTE statement;
    ALTER EVENT TRIGGER wm_before_ddl ENABLE ALWAYS;
    ALTER EVENT TRIGGER wm_on_drop ENABLE ALWAYS;
    ALTER EVENT TRIGGER wm_after_ddl ENABLE ALWAYS;
END $$;

-- What is said to a change, and then to a read after the same change has gone unnoticed.
CREATE FUNCTION both_ways(VARIADIC changes text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    change text;
    detail text;
BEGIN
    FOREACH change IN ARRAY changes LOOP
        RETURN NEXT split_part(refusal(change), E'\n', 1);
        BEGIN
            PERFORM FROM r_live;
            CALL unnoticed(change);
            PERFORM FROM r_live;
            RAISE 'read' USING DETAIL = 'It fits.';
        EXCEPTION WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            RETURN NEXT format('    %s: %s', SQLERRM, detail);
        END;
    END LOOP;
END $$;

-- The type of an aggregate's state, and the aggregate itself.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE tally AS (total bigint, n bigint, mood mood);
CREATE FUNCTION step(tally, integer) RETURNS tally LANGUAGE sql IMMUTABLE AS $$SELECT $1.total + $2, $1.n + 1, $1.mood$$;
CREATE FUNCTION other(tally, integer) RETURNS tally LANGUAGE sql IMMUTABLE AS $$SELECT $1$$;
CREATE FUNCTION unite(tally, tally) RETURNS tally LANGUAGE sql IMMUTABLE AS $$SELECT $1.total + $2.total, $1.n + $2.n, $1.mood$$;
CREATE FUNCTION total(tally) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$SELECT $1.total$$;
\set replace 'CREATE OR REPLACE AGGREGATE mine(integer) (stype = tally, combinefunc = unite, finalfunc = total, '
:replace sfunc = step, initcond = '(0,0,sad)');
CALL fresh(windows => NULL);
SELECT wm_create_rollup('r', 'SELECT mine(value) FROM events', size => '10 s');
INSERT INTO events VALUES (t(1), 'a', 5);
SELECT both_ways('ALTER TYPE tally ADD ATTRIBUTE more integer', 'ALTER TYPE tally DROP ATTRIBUTE n',
    'ALTER TYPE tally ALTER ATTRIBUTE n TYPE integer', 'ALTER TYPE tally DROP ATTRIBUTE mood, ADD ATTRIBUTE mood mood',
    $$ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'$$,
    $$ALTER TYPE mood RENAME VALUE 'sad' TO 'x'; ALTER TYPE mood RENAME VALUE 'glad' TO 'sad'; ALTER TYPE mood RENAME VALUE 'x' TO 'glad'$$,
    :'replace' || $$sfunc = other, initcond = '(0,0,sad)')$$, :'replace' || $$sfunc = step, initcond = '(1,0,sad)')$$);

-- A function of the same name is another all the same.
\set VERBOSITY terse
BEGIN;
CREATE SCHEMA second;
CREATE FUNCTION second.step(tally, integer) RETURNS tally LANGUAGE sql IMMUTABLE AS $$SELECT $1$$;
:replace sfunc = second.step, initcond = '(0,0,sad)');
ROLLBACK;
BEGIN;
ALTER FUNCTION step RENAME TO former;
ALTER FUNCTION other RENAME TO step;
:replace sfunc = step, initcond = '(0,0,sad)');
ROLLBACK;
\set VERBOSITY default

-- These change nothing that the state relies on.
SELECT both_ways(:'replace' || $$sfunc = step, initcond = '(0,0,sad)')$$, $$ALTER TYPE mood ADD VALUE 'calm' BEFORE 'sad'$$,
    'ALTER FUNCTION step RENAME TO stride', 'ALTER AGGREGATE mine(integer) RENAME TO ours', 'ALTER TYPE mood RENAME TO feeling');

-- Writers and flushes refuse too. The undoing is accepted, and the event is still there.
CALL unnoticed('ALTER TYPE tally ADD ATTRIBUTE more integer');
SELECT refusals('%s', $$SELECT wm_flush('events', true)$$, $$INSERT INTO events VALUES (t(1), 'a', 1)$$, $$SELECT wm_drop_rollup('r')$$);
ALTER TYPE tally DROP ATTRIBUTE more;
CALL unnoticed($$ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'$$);
ALTER TYPE mood RENAME VALUE 'blue' TO 'sad';
SELECT wm_flush('events', force => true);
SELECT mine FROM r;

-- Keys and arguments, at any depth. A label that was added later is held still too.
CREATE TYPE pair AS (a integer, b integer);
CALL fresh(windows => NULL, columns => 'ts timestamptz, pair pair, moods mood[]');
SELECT wm_create_rollup('r', 'SELECT pair, wm_last(moods, ts) FROM events GROUP BY 1', size => '10 s');
SELECT both_ways('ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE c integer', $$ALTER TYPE mood RENAME VALUE 'glad' TO 'merry'$$,
    'ALTER TYPE pair RENAME ATTRIBUTE a TO c');
ALTER TYPE mood ADD VALUE 'calm';
SELECT refusal($$ALTER TYPE mood RENAME VALUE 'calm' TO 'still'$$);

-- A parent's new column that merges with the child's leaves the child's type as it is.
CALL fresh(windows => NULL);
CREATE TABLE parent ();
CREATE TABLE child (n integer) INHERITS (parent);
SELECT wm_create_rollup('r', 'SELECT ROW(value)::child, count(*) FROM events GROUP BY 1', size => '10 s');
SELECT both_ways('ALTER TABLE parent ADD n integer');

-- The query of a live view. The rule is given its own text, with another wm_query.
CALL fresh(windows => NULL, columns => 'ts timestamptz, key text, a integer, b integer, c integer');
SELECT wm_create_rollup('r', 'SELECT key, sum(a) AS x, sum(b) AS y FROM events WHERE a > 0 GROUP BY key', size => '10 s');
INSERT INTO events VALUES (t(1), 'k', 1, 2, 3);
CREATE FUNCTION with_query(query text, command text = 'CREATE OR REPLACE RULE "_RETURN" AS ON SELECT TO r_live DO INSTEAD')
RETURNS text LANGUAGE sql
RETURN command || regexp_replace(pg_get_viewdef(to_regclass('r_live')), 'wm_query AS \(.*?\n +\)', format('wm_query AS (%s)', query));
SELECT both_ways(with_query('SELECT sum(a), key, sum(b) FROM events WHERE a > 0 GROUP BY key'),
    with_query('SELECT key, sum(b), sum(a) FROM events WHERE a > 0 GROUP BY key'),
    with_query('SELECT key, sum(a), sum(c) FROM events WHERE a > 0 GROUP BY key', 'CREATE OR REPLACE VIEW r_live AS'),
    with_query('SELECT key, sum(a), count(b) FROM events WHERE a > 0 GROUP BY key'),
    with_query('SELECT key, sum(a), sum(b) FROM events WHERE a > 1 GROUP BY key'),
    with_query('SELECT key, sum(a), sum(b) FROM events WHERE a < 0 GROUP BY key'),
    with_query('SELECT key, sum(a), sum(b) FROM events, generate_series(1, 2) WHERE a > 0 GROUP BY key'));

-- Nor does wm_alter_rollup take the swapped columns up, for an event and a flush to go by.
SELECT refusal(format('CALL unnoticed(%L); %s', with_query('SELECT sum(a), key, sum(b) FROM events WHERE a > 0 GROUP BY key'), next))
FROM unnest(ARRAY[$$SELECT wm_alter_rollup('r', retention => '1 day')$$, $$INSERT INTO events VALUES (t(1), 'k', 1, 2, 3)$$,
                  $$SELECT wm_flush('events', force => true)$$]) next;

-- A rollup that 0.1.0 made has no stored description, and its result table's types must do.
BEGIN;
UPDATE wm_catalog.rollup SET layouts = NULL WHERE relid = 'r'::regclass;
SELECT both_ways(with_query('SELECT sum(a), key, sum(b) FROM events WHERE a > 0 GROUP BY key'));
ROLLBACK;

-- The compiled copy does not outlast a change to the result table.
BEGIN;
SELECT wm_ingest('events', t(1), 'k', 1, 2, 3);
UPDATE pg_attribute SET atttypid = 'float8'::regtype WHERE attrelid = 'r'::regclass AND attname = 'flush_id';
SELECT wm_flush('events', force => true);
ROLLBACK;
SELECT key, x, y FROM r_live;

-- The stream knows its time column by name.
CALL unnoticed('ALTER TABLE events RENAME ts TO at');
SELECT key, x, y FROM r_live;
ALTER TABLE events RENAME at TO ts;
SELECT key, x, y FROM r_live;

DROP SCHEMA scratch CASCADE;
