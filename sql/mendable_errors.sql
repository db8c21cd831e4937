-- An error in merging loses nothing: once its cause is mended, a redrive publishes the whole group.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql

CREATE FUNCTION helper(a integer, b integer) RETURNS integer LANGUAGE sql IMMUTABLE RETURN a + b;
CREATE FUNCTION combine(a integer, b integer) RETURNS integer LANGUAGE plpgsql IMMUTABLE STRICT
    AS 'BEGIN RETURN scratch.helper(a, b); END';
CREATE AGGREGATE total(integer) (STYPE = integer, SFUNC = int4pl, COMBINEFUNC = combine);
CREATE PROCEDURE begin_with(windows text) LANGUAGE plpgsql AS $$
BEGIN
    CALL fresh(windows => NULL);
    EXECUTE format('SELECT wm_create_rollup(''r'', $1, %s)', windows)
    USING 'SELECT key, count(*) AS n, total(value)::bigint FROM events GROUP BY key';
END $$;
CREATE PROCEDURE flush(force boolean = true) LANGUAGE plpgsql AS $$BEGIN PERFORM wm_flush('events', force); END$$;
\set results 'SELECT start, "end", key, n, total FROM rows_of(''r'')'
\set withheld 'SELECT DISTINCT reason, event ->> ''key'' AS key FROM letters'

-- Values 1 and 2 in two transactions. The group that needs no merging flows meanwhile.
CALL begin_with($$size => '10 s'$$);
INSERT INTO events VALUES (t(1), 'a', 1), (t(1), 'alone', 7);
INSERT INTO events VALUES (t(2), 'a', 2);
ALTER FUNCTION helper RENAME TO away;
CALL flush();
:results;
:withheld;
ALTER FUNCTION away RENAME TO helper;
SELECT wm_redrive();
CALL flush();
:results;
:withheld;

-- The group was published, takes more events over many flushes while the error lasts, and its window closes.
-- A redrive that comes too early changes nothing. The total is 1 + 2 + ... + 12.
CALL begin_with($$size => '10 s'$$);
CALL play('{1}', '{1}', force => true) \gset
ALTER FUNCTION helper RENAME TO away;
CALL play(array_fill(2, '{11}'), ARRAY[2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12], force => true) \gset
CALL play('{30}', key => 'later') \gset
SELECT wm_redrive();
CALL flush(force => false);
:withheld;
ALTER FUNCTION away RENAME TO helper;
SELECT wm_redrive() > 0 AS redriven;
CALL flush(force => false);
:results;
:withheld;

-- Hopping windows, which merge within a pane and across panes.
CALL begin_with($$size => '20 s', slide => '10 s'$$);
INSERT INTO events VALUES (t(1), 'a', 1);
INSERT INTO events VALUES (t(2), 'a', 2), (t(11), 'a', 4);
ALTER FUNCTION helper RENAME TO away;
CALL flush();
:withheld;
ALTER FUNCTION away RENAME TO helper;
SELECT wm_redrive() > 0 AS redriven;
CALL flush();
:results;
:withheld;

-- Two sessions, and an event that joins them.
CALL begin_with($$gap => '10 s'$$);
CALL play('{0, 15}', '{1, 2}', force => true) \gset
INSERT INTO events VALUES (t(8), 'a', 4);
ALTER FUNCTION helper RENAME TO away;
CALL flush();
:withheld;
ALTER FUNCTION away RENAME TO helper;
SELECT wm_redrive() > 0 AS redriven;
CALL flush();
:results;
:withheld;

DROP SCHEMA scratch CASCADE;
